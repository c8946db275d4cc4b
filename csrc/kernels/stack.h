/* Products of small matrices, both read in place. */

INLINE void OF_SUM(stack_block)(const dsp_stack *s, char *out, const char *a, const char *b, int64_t last_lanes,
                                int rows, int vectors) {
    VECTOR sums[4][2] = {0};
    for (int64_t k = s->depth; k--; a += s->a.column_stride, b += s->b.row_stride) {
        VECTOR line[2];
        UNROLL for (int v = 0; v < vectors; v++)
            line[v] = LOAD_SOME(SUM, b + v * VECTOR_BYTES, SUM_TYPE, v < vectors - 1 ? LANES : last_lanes);
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < vectors; v++)
                sums[r][v] = FMA(SPLAT(VECTOR, LOAD(SCALAR, a + r * s->a.row_stride)), line[v], sums[r][v]);
    }
    UNROLL for (int r = 0; r < rows; r++, out += s->columns * sizeof(SCALAR)) {
        UNROLL for (int v = 0; v < vectors; v++) {
            if (v < vectors - 1 || last_lanes == LANES) STORE(out + v * VECTOR_BYTES, sums[r][v]);
            else store_part(out + v * VECTOR_BYTES, (vi32)sums[r][v], last_lanes * sizeof(SCALAR));
        }
    }
}

INLINE void OF_SUM(stack_columns)(const dsp_stack *s, char *out, const char *a, const char *b, int64_t last_lanes,
                                  int vectors) {
    int64_t rows = s->rows;
    for (; rows >= 4; rows -= 4, a += 4 * s->a.row_stride, out += 4 * s->columns * sizeof(SCALAR))
        OF_SUM(stack_block)(s, out, a, b, last_lanes, 4, vectors);
    if (rows == 3) OF_SUM(stack_block)(s, out, a, b, last_lanes, 3, vectors);
    if (rows == 2) OF_SUM(stack_block)(s, out, a, b, last_lanes, 2, vectors);
    if (rows == 1) OF_SUM(stack_block)(s, out, a, b, last_lanes, 1, vectors);
}

INLINE void OF_SUM(stack_dots)(const dsp_stack *s, char *out, const char *a, int rows) {
    VECTOR sums[4] = {0};
#define ADD_TO_DOTS(count) \
    VECTOR column = LOAD_SOME(SUM, s->b.data + at, SUM_TYPE, count); \
    UNROLL for (int r = 0; r < rows; r++) \
        sums[r] = FMA(LOAD_SOME(SUM, a + r * s->a.row_stride + at, SUM_TYPE, count), column, sums[r]);
    int64_t at = 0;
    for (int64_t left = s->depth / LANES; left--; at += VECTOR_BYTES) { ADD_TO_DOTS(LANES) }
    if (s->depth % LANES) { ADD_TO_DOTS(s->depth % LANES) }
    UNROLL for (int r = 0; r < rows; r++) STORE(out + r * sizeof(SCALAR), OF_SUM(add_lanes)(sums[r]));
}

static void OF_SUM(stack_of_dots)(dsp_stack s) {
    for (; s.count--; s.a.data += s.a_step, s.b.data += s.b_step) {
        int64_t row = 0;
        for (; row + 4 <= s.rows; row += 4, s.out += 4 * sizeof(SCALAR))
            OF_SUM(stack_dots)(&s, s.out, s.a.data + row * s.a.row_stride, 4);
        for (; row < s.rows; row++, s.out += sizeof(SCALAR))
            OF_SUM(stack_dots)(&s, s.out, s.a.data + row * s.a.row_stride, 1);
    }
}

static void OF_SUM(stack)(const dsp_stack *stack) {
    if (stack->as_dots) return OF_SUM(stack_of_dots)(*stack);
    dsp_stack s = *stack;
    for (; s.count--; s.a.data += s.a_step, s.b.data += s.b_step, s.out += s.rows * s.columns * sizeof(SCALAR)) {
        int64_t left = s.columns, at = 0;
        for (; left >= 2 * LANES; left -= 2 * LANES, at += 2 * VECTOR_BYTES)
            OF_SUM(stack_columns)(&s, s.out + at, s.a.data, s.b.data + at, LANES, 2);
        if (left > LANES) OF_SUM(stack_columns)(&s, s.out + at, s.a.data, s.b.data + at, left % LANES, 2);
        else if (left == LANES) OF_SUM(stack_columns)(&s, s.out + at, s.a.data, s.b.data + at, LANES, 1);
        else if (left) OF_SUM(stack_columns)(&s, s.out + at, s.a.data, s.b.data + at, left % LANES, 1);
    }
}
