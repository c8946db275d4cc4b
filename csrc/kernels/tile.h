/* The register tile behind matrix products, direct convolution and Winograd. */

typedef struct {
    VECTOR at[TILE_ROWS][TILE_VECTORS];
} OF_MATH(tile);

INLINE void OF_MATH(step)(OF_MATH(tile) *sums, const char *const *a, int64_t offset, const VECTOR *b, int rows,
                          int vectors) {
    VECTOR weights[TILE_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) weights[v] = b[v];
    UNROLL for (int r = 0; r < rows; r++) {
        VECTOR x = SPLAT(VECTOR, LOAD(SCALAR, a[r] + offset));
        UNROLL for (int v = 0; v < vectors; v++) sums->at[r][v] = DOT_BROADCAST(x, weights[v], sums->at[r][v]);
        __asm__("" ::: "memory"); /* loads hoisted above this point would push sums out of their registers */
    }
}

/* Where a tile is, and what it prefetches on every second step. */
typedef struct {
    int64_t row, column;
    const char *upcoming;
    int64_t upcoming_step;
} OF_MATH(cursor);

INLINE void OF_MATH(accumulate)(OF_MATH(tile) *sums, const dsp_product *p, OF_MATH(cursor) *cursor, int rows,
                                int vectors) {
    const int lane = sizeof(SCALAR);
    const VECTOR *b = (const VECTOR *)(p->panels + cursor->column * p->column_bytes);
    const char *a[TILE_ROWS], *upcoming = cursor->upcoming;
    const int64_t depth = p->depth, upcoming_step = cursor->upcoming_step;
    UNROLL for (int r = 0; r < rows; r++) a[r] = p->rows[cursor->row + r];
    for (const int64_t *run = p->runs, *end_run = run + p->run_count; run < end_run; run++) {
        if (SUM_IS_FLOAT && __builtin_expect(p->starts != NULL, false))
            b = (const VECTOR *)(p->panels + cursor->column * p->column_bytes) + p->starts[run - p->runs] * vectors;
        int64_t at = *run, end = at + (depth & ~3) * lane;
        for (; at < end; at += 4 * lane, b += 4 * vectors, upcoming += 2 * upcoming_step) {
            __builtin_prefetch(upcoming, 0, 2), __builtin_prefetch(upcoming + upcoming_step, 0, 2);
            UNROLL for (int k = 0; k < 4; k++) OF_MATH(step)(sums, a, at + k * lane, b + k * vectors, rows, vectors);
        }
        for (end += (depth & 3) * lane; at < end; at += lane, b += vectors)
            OF_MATH(step)(sums, a, at, b, rows, vectors);
    }
    cursor->upcoming = upcoming;
}

#define EACH_SUM UNROLL for (int r = 0; r < rows; r++) UNROLL for (int v = 0; v < vectors; v++)

/* In a network a result's memory is cold, and a short sum would wait for it. */
INLINE void OF_MATH(fetch_tile_below)(const char *tile, int64_t stride, int rows, int vectors) {
    tile += rows * stride;
    UNROLL for (int r = 0; r < rows; r++, tile = opaque(tile + stride))
        UNROLL for (int at = 0; at < vectors * VECTOR_BYTES; at += DSP_LINE) __builtin_prefetch(tile + at);
}

/* The epilogue is plain, or there is none. With one, the last vector may have only `last_bytes` of real columns. */
INLINE void OF_MATH(store_tile)(OF_MATH(tile) *sums, const dsp_product *p, int64_t row, int64_t column, int rows,
                                int vectors) {
    const dsp_store *store = &p->store;
    const dsp_epilogue *e = store->epilogue;
    const int64_t at = column * sizeof(SCALAR), stride = store->out_stride;
    const int64_t last_bytes = (p->columns - column - (vectors - 1) * LANES) * sizeof(SCALAR);
    const bool ragged = __builtin_expect(e && last_bytes < VECTOR_BYTES, false);
    char *out = store->out + row * stride + at;
#define IS_PART(ragged) ((ragged) && v == vectors - 1)
#define ADD_BLOCK(block, stride, ragged) \
    EACH_SUM { \
        const char *from = (block) + (row + r) * (stride) + at + v * VECTOR_BYTES; \
        sums->at[r][v] += IS_PART(ragged) ? (VECTOR)load_part(from, last_bytes) : LOAD(VECTOR, from); \
    }
#define FINISH_TILE(ragged) \
    if (e && e->bias) ADD_BLOCK(e->bias + store->channel * sizeof(SCALAR), 0, ragged) \
    if (e && store->residual) ADD_BLOCK(store->residual, store->residual_stride, ragged) \
    if (e && e->clamps_low) EACH_SUM sums->at[r][v] = MAX(SPLAT(VECTOR, e->low.SUM), sums->at[r][v]); \
    if (e && e->clamps_high) EACH_SUM sums->at[r][v] = MIN(SPLAT(VECTOR, e->high.SUM), sums->at[r][v]); \
    UNROLL for (int r = 0; r < rows; r++, out = opaque(out + stride)) { \
        UNROLL for (int v = 0; v < vectors; v++) { \
            if (IS_PART(ragged)) store_part(out + v * VECTOR_BYTES, (vi32)sums->at[r][v], last_bytes); \
            else STORE(out + v * VECTOR_BYTES, sums->at[r][v]); \
        } \
    }
    if (e) OF_MATH(fetch_tile_below)(out, stride, rows, vectors);
    if (e && store->residual)
        OF_MATH(fetch_tile_below)(store->residual + row * store->residual_stride + at, store->residual_stride, rows,
                                  vectors);
    if (store->partial) ADD_BLOCK(store->partial, store->partial_stride, false)
    if (ragged) {
        FINISH_TILE(true)
    } else {
        FINISH_TILE(false)
    }
}

INLINE void OF_MATH(run_tile)(const dsp_product *p, OF_MATH(cursor) *cursor, int rows, int vectors) {
    OF_MATH(tile) sums;
    EACH_SUM sums.at[r][v] = (VECTOR){0};
#ifdef OWN_ACCUMULATE
    OWN_ACCUMULATE(sums.at, p, cursor->row, cursor->column, rows, vectors);
#else
    OF_MATH(accumulate)(&sums, p, cursor, rows, vectors);
#endif
    OF_MATH(store_tile)(&sums, p, cursor->row, cursor->column, rows, vectors);
}

INLINE void OF_MATH(run_row)(const dsp_product *p, OF_MATH(cursor) *cursor, int rows) {
    for (cursor->column = 0; p->columns - cursor->column > (TILE_VECTORS - 1) * LANES;
         cursor->column += TILE_VECTORS * LANES)
        OF_MATH(run_tile)(p, cursor, rows, TILE_VECTORS);
    FOR_CONSTANT(vectors, TILE_VECTORS - 1,
        if (divide_up(p->columns - cursor->column, LANES) == vectors) OF_MATH(run_tile)(p, cursor, rows, vectors))
}

/* Rows are dealt evenly to the fewest tiles, since a tile of one or two rows cannot hide the multiplier's latency. */
static void OF_MATH(multiply)(const dsp_product *p) {
    int64_t tiles = divide_up(p->row_count, TILE_ROWS);
    OF_MATH(cursor) cursor = {0, 0, p->upcoming, lesser(DSP_LINE, 2 * TILE_VECTORS * VECTOR_BYTES / (uint32_t)tiles)};
    FOR_CONSTANT(rows, TILE_ROWS,
        for (; p->row_count - cursor.row > tiles * (rows - 1); cursor.row += rows, tiles--)
            OF_MATH(run_row)(p, &cursor, rows))
}

static void OF_MATH(place)(char *panel, int64_t first, const char *weights, int64_t stride, int64_t count,
                           int64_t width) {
    const int64_t bytes = width * sizeof(SCALAR);
    for (uint64_t depth = first; count--; depth++, weights += stride) {
        char *lanes = panel + depth / GROUP * bytes;
        if (GROUP == 2 && count && depth % 2 == 0) { /* both halves at once */
            for (int64_t at = 0; at < bytes; at += VECTOR_BYTES)
                STORE(lanes + at, (LOAD(vu32, weights + at) & 0xffff) | LOAD(vu32, weights + stride + at) << 16);
            count--, depth++, weights += stride;
            continue;
        }
        for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) {
            vu32 v = LOAD(vu32, weights + at);
            const int bits = 32 / GROUP, shift = depth % GROUP * bits;
            if (GROUP > 1) v = LOAD(vu32, lanes + at) | (v & UINT32_MAX >> (32 - bits)) << shift;
            STORE(lanes + at, v);
        }
    }
}
