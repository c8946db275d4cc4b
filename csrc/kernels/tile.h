/* The register tile behind matrix products, direct convolution and Winograd. */

typedef struct {
    VECTOR at[DSP_TALL][TILE_VECTORS];
} OF_MATH(tile);

INLINE void OF_MATH(step)(OF_MATH(tile) *sums, const char *const *a, int64_t offset, const VECTOR *b, int rows,
                          int vectors, bool ends_in_half) {
    VECTOR weights[TILE_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) weights[v] = b[v];
    UNROLL for (int r = 0; r < rows; r++) {
        VECTOR x = SPLAT(VECTOR, LOAD(SCALAR, a[r] + offset));
        UNROLL for (int v = 0; v < vectors; v++) {
            if (ends_in_half && v == vectors - 1) sums->at[r][v] = HALF_DOT(x, weights[v], sums->at[r][v]);
            else sums->at[r][v] = DOT_BROADCAST(x, weights[v], sums->at[r][v]);
        }
        __asm__("" ::: "memory"); /* loads hoisted above this point would push sums out of their registers */
    }
}

/* Prefetches in four steps: one to 24 multiplications is about what main memory can deliver. */
#define FETCHES (VECTOR_BYTES * TILE_VECTORS > DSP_LINE ? 4 : 2)

/* Where a tile is, and what it prefetches. */
typedef struct {
    int64_t row, column;
    const char *upcoming;
    int64_t upcoming_step;
} OF_MATH(cursor);

INLINE void OF_MATH(accumulate)(OF_MATH(tile) *sums, const dsp_product *p, OF_MATH(cursor) *cursor, int rows,
                                int vectors, bool ends_in_half) {
    const int lane = sizeof(SCALAR);
    const VECTOR *b = (const VECTOR *)(p->panels + cursor->column * p->column_bytes);
    const char *a[DSP_TALL], *upcoming = cursor->upcoming;
    const int64_t depth = p->depth, upcoming_step = cursor->upcoming_step;
    UNROLL for (int r = 0; r < rows; r++) a[r] = p->rows[cursor->row + r];
    for (const int64_t *run = p->runs, *end_run = run + p->run_count; run < end_run; run++) {
        if (SUM_IS_FLOAT && __builtin_expect(p->starts != NULL, false))
            b = (const VECTOR *)(p->panels + cursor->column * p->column_bytes) + p->starts[run - p->runs] * vectors;
        int64_t at = *run, end = at + (depth & ~3) * lane;
        for (; at < end; at += 4 * lane, b += 4 * vectors) {
            if (upcoming_step)
                UNROLL for (int i = 0; i < FETCHES; i++, upcoming += upcoming_step) __builtin_prefetch(upcoming, 0, 2);
            UNROLL for (int k = 0; k < 4; k++)
                OF_MATH(step)(sums, a, at + k * lane, b + k * vectors, rows, vectors, ends_in_half);
        }
        for (end += (depth & 3) * lane; at < end; at += lane, b += vectors)
            OF_MATH(step)(sums, a, at, b, rows, vectors, ends_in_half);
    }
    cursor->upcoming = upcoming;
}

#include "tile_store.h"

INLINE void OF_MATH(run_tile)(const dsp_product *p, OF_MATH(cursor) *cursor, int rows, int vectors, bool ends_in_half) {
    OF_MATH(tile) sums;
    EACH_SUM sums.at[r][v] = (VECTOR){0};
#ifdef OWN_ACCUMULATE
    OWN_ACCUMULATE(sums.at, p, cursor->row, cursor->column, rows, vectors);
    OF_MATH(add_integer_terms)(&sums, p, cursor->row, cursor->column, rows, vectors);
#else
    if (!SUM_IS_FLOAT) OF_MATH(add_integer_terms)(&sums, p, cursor->row, cursor->column, rows, vectors);
    if (GROUP > 1) EACH_SUM renew(sums.at[r][v]);
    OF_MATH(accumulate)(&sums, p, cursor, rows, vectors, ends_in_half);
    if (GROUP > 1) EACH_SUM renew(sums.at[r][v]);
#endif
    OF_MATH(store_tile)(&sums, p, cursor->row, cursor->column, rows, vectors);
}

/* A tile that ends a row. Only those of full height repay a second form, for a last vector that is half empty. */
INLINE void OF_MATH(run_last_tile)(const dsp_product *p, OF_MATH(cursor) *cursor, int rows, int vectors) {
    const bool has_form = HAS_HALF_DOT && (rows == DSP_TALL || (rows == TILE_ROWS && vectors > 1));
    if (has_form && p->columns - cursor->column <= vectors * LANES - LANES / 2)
        OF_MATH(run_tile)(p, cursor, rows, vectors, true);
    else OF_MATH(run_tile)(p, cursor, rows, vectors, false);
}

INLINE void OF_MATH(run_row)(const dsp_product *p, OF_MATH(cursor) *cursor, int rows) {
    for (cursor->column = 0; p->columns - cursor->column > (TILE_VECTORS - 1) * LANES;
         cursor->column += TILE_VECTORS * LANES)
        OF_MATH(run_tile)(p, cursor, rows, TILE_VECTORS, false);
    FOR_CONSTANT(vectors, TILE_VECTORS - 1,
        if (divide_up(p->columns - cursor->column, LANES) == vectors) OF_MATH(run_last_tile)(p, cursor, rows, vectors))
}

/* A narrow product has registers to spare for taller tiles. Other rows are dealt evenly to the fewest tiles, since a
 * tile of one or two rows cannot hide the multiplier's latency. */
static void OF_MATH(multiply)(const dsp_product *p) {
    int64_t tiles = divide_up(p->row_count, TILE_ROWS);
    const int64_t share = 4 * TILE_VECTORS * VECTOR_BYTES / FETCHES / (uint32_t)tiles;
    OF_MATH(cursor) cursor = {0, 0, p->upcoming, p->upcoming == p->panels ? 0 : lesser(DSP_LINE, share)};
    FOR_CONSTANT(vectors, TALL_VECTORS, if (divide_up(p->columns, LANES) == vectors) {
        for (; p->row_count - cursor.row == DSP_TALL || p->row_count - cursor.row > DSP_TALL + 4;
             cursor.row += DSP_TALL)
            OF_MATH(run_last_tile)(p, &cursor, DSP_TALL, vectors);
        tiles = divide_up(p->row_count - cursor.row, TILE_ROWS);
    })
    FOR_CONSTANT(rows, TILE_ROWS,
        for (; p->row_count - cursor.row > tiles * (rows - 1); cursor.row += rows, tiles--)
            OF_MATH(run_row)(p, &cursor, rows))
}
