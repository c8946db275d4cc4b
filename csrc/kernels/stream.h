/* A few rows times weights that are read once, where they lie, and converted in registers. */

/* sums += a[:, k:k + steps] b[k:k + steps, :]. For int16 math, `a` keeps only the low half of each lane. */
INLINE void OF_MATH(add_lines)(char *sums, int64_t stride, const dsp_matrix *a, const dsp_matrix *b, dsp_type type,
                               int64_t k, int64_t columns, int rows, int steps, bool far) {
    VECTOR factors[DSP_FEW][8];
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int s = 0; s < steps; s++) {
            factors[r][s] = SPLAT(VECTOR, LOAD(SCALAR, a->data + r * a->row_stride + (k + s) * sizeof(SCALAR)));
            if (GROUP > 1) factors[r][s] = (VECTOR)((vi32)factors[r][s] & 0xffff);
        }
    }
    const int64_t line_stride = b->row_stride;
    const char *line = b->data + k * line_stride;
    /* Prefetches run on into the next lines. One row has time for them only if b is far. A lead of a page suits
     * Zen 4, but on Zen 3 it is a fifth slower than none. */
    const int64_t bytes = columns * size_of(type), lead = lesser(bytes, VECTOR_BYTES == 64 ? 4096 : 512);
#define ADD_LINES(count) \
    VECTOR total[DSP_FEW]; \
    const int64_t ahead = columns * size_of(type) > lead ? lead : steps * line_stride + lead - bytes; \
    UNROLL for (int r = 0; r < rows; r++) total[r] = LOAD(VECTOR, sums + r * stride); \
    UNROLL for (int s = 0; s < steps; s++) { \
        VECTOR weights = LOAD_SOME(SUM, line + s * line_stride, type, count); \
        if (rows > 1 || far) __builtin_prefetch(line + s * line_stride + ahead, 0, 2); \
        UNROLL for (int r = 0; r < rows; r++) total[r] = DOT_SINGLES(factors[r][s], weights, total[r]); \
    } \
    UNROLL for (int r = 0; r < rows; r++) STORE(sums + r * stride, total[r]);
    for (; columns >= LANES; columns -= LANES, sums += VECTOR_BYTES, line += LANES * size_of(type)) { ADD_LINES(LANES) }
    if (columns) { ADD_LINES(columns % LANES) }
}

INLINE void OF_MATH(rows_by_lines)(char *sums, int64_t stride, const dsp_matrix *a, const dsp_matrix *b, dsp_type type,
                                   int64_t depth, int64_t columns, int rows, bool far) {
    const int steps = rows == 1 ? 8 : 4;
    int64_t k = 0;
    for (int r = 0; r < rows; r++) memset(sums + r * stride, 0, round_up(columns, LANES) * sizeof(SCALAR));
    for (; k + steps <= depth; k += steps) {
        if (rows == 1 && far) OF_MATH(add_lines)(sums, stride, a, b, type, k, columns, rows, steps, true);
        else OF_MATH(add_lines)(sums, stride, a, b, type, k, columns, rows, steps, false);
    }
    for (; k < depth; k++) OF_MATH(add_lines)(sums, stride, a, b, type, k, columns, rows, 1, false);
}

/* One vector of operands that are adjacent in depth. */
INLINE VECTOR OF_MATH(load_operands)(const char *from, dsp_type type, int64_t count) {
    vi32 spare;
    from = readable(from, type, count, LANES * GROUP, &spare);
    if (GROUP == 1) return OF_SUM(load_as)(from, type);
    return (VECTOR)(type == DSP_I8 ? load_i8_pairs(from) : type == DSP_U8 ? load_u8_pairs(from) : LOAD(vi32, from));
}

INLINE void OF_MATH(dot_columns)(char *sums, int64_t stride, const dsp_matrix *a, const char *b, int64_t column_stride,
                                 dsp_type type, int64_t depth, int rows, int columns) {
    const dsp_type operand = OF_MATH(TYPE);
    const int step = LANES * GROUP;
    const char *x = a->data;
    VECTOR total[DSP_FEW][8] = {0};
#define ADD_DOTS(count) \
    UNROLL for (int c = 0; c < columns; c++) { \
        VECTOR weights = OF_MATH(load_operands)(b + c * column_stride, type, count); \
        UNROLL for (int r = 0; r < rows; r++) \
            total[r][c] = DOT(OF_MATH(load_operands)(x + r * a->row_stride, operand, count), weights, total[r][c]); \
    }
    const int per_line = DSP_LINE / (step * size_of(type));
    for (; depth >= per_line * step; depth -= per_line * step) {
        /* Columns are too short for the hardware to notice in time that the next ones will be wanted. */
        UNROLL for (int c = 0; c < columns; c++) __builtin_prefetch(b + (columns + c) * column_stride, 0, 2);
        _Pragma("GCC unroll 2") for (int i = 0; i < per_line; i++, x += VECTOR_BYTES, b += step * size_of(type)) {
            ADD_DOTS(step)
        }
    }
    for (; depth >= step; depth -= step, x += VECTOR_BYTES, b += step * size_of(type)) { ADD_DOTS(step) }
    if (depth) { ADD_DOTS(depth % step) }
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int c = 0; c < columns; c++)
            STORE(sums + r * stride + c * sizeof(SCALAR), OF_SUM(add_lanes)(total[r][c]));
}

INLINE void OF_MATH(rows_by_columns)(char *sums, int64_t stride, const dsp_matrix *a, const dsp_matrix *b,
                                     dsp_type type, int64_t depth, int64_t columns, int rows, bool far) {
    const int together = rows <= 2 ? 4 : rows == 3 ? 3 : 2;
    const char *column = b->data;
    for (; columns >= together; columns -= together, column += together * b->column_stride,
         sums += together * sizeof(SCALAR))
        OF_MATH(dot_columns)(sums, stride, a, column, b->column_stride, type, depth, rows, together);
    for (; columns--; column += b->column_stride, sums += sizeof(SCALAR))
        OF_MATH(dot_columns)(sums, stride, a, column, 0, type, depth, rows, 1);
}

/* Fix the row count and the weights' type. The planner offers no other types. */
#define WITH_ROWS(kernel, type) \
    FOR_CONSTANT(fixed, DSP_FEW, if (rows == fixed) kernel(sums, stride, a, b, type, depth, columns, fixed, far))
#define WITH_TYPE_AND_ROWS(kernel) \
    if (GROUP == 2 && b->type == DSP_I8) { WITH_ROWS(kernel, DSP_I8); } \
    else if (GROUP == 2 && b->type == DSP_U8) { WITH_ROWS(kernel, DSP_U8); } \
    else if (SUM_TYPE == DSP_F32 && b->type == DSP_F16) { WITH_ROWS(kernel, DSP_F16); } \
    else if (SUM_TYPE == DSP_F32 && b->type == DSP_BF16) { WITH_ROWS(kernel, DSP_BF16); } \
    else { WITH_ROWS(kernel, OF_MATH(TYPE)); }

static void OF_MATH(stream_rows)(char *sums, int64_t stride, const dsp_matrix *a, const dsp_matrix *b, int64_t rows,
                                 int64_t depth, int64_t columns, bool far) {
    WITH_TYPE_AND_ROWS(OF_MATH(rows_by_lines))
}

static void OF_MATH(stream_columns)(char *sums, int64_t stride, const dsp_matrix *a, const dsp_matrix *b, int64_t rows,
                                    int64_t depth, int64_t columns, bool far) {
    WITH_TYPE_AND_ROWS(OF_MATH(rows_by_columns))
}
