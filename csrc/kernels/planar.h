/* Single-channel filters, with vectors along the width. */
#include "../planar.h"

INLINE void OF_SUM(planar_put)(const dsp_planar *job, char *out, dsp_type type, VECTOR v, int64_t count) {
    if (job->clamps) v = MIN(SPLAT(VECTOR, job->high.SUM), MAX(SPLAT(VECTOR, job->low.SUM), v));
    STORE_SOME(SUM, out, type, count, v);
}

/* `vectors` vectors, `spread` apart, of which the last holds `last` sums. */
INLINE void OF_SUM(planar_put_row)(const dsp_planar *job, char *out, const VECTOR *sums, int vectors, int spread,
                                   int64_t last) {
    if (SUM_TYPE == DSP_F64 && job->out_type == DSP_F32) {
        UNROLL for (int v = 0; v < vectors; v++)
            OF_SUM(planar_put)(job, out + v * spread * VECTOR_BYTES / 2, DSP_F32, sums[v], v + 1 < vectors ? LANES : last);
    } else {
        UNROLL for (int v = 0; v < vectors; v++)
            OF_SUM(planar_put)(job, out + v * spread * VECTOR_BYTES, SUM_TYPE, sums[v], v + 1 < vectors ? LANES : last);
    }
}

INLINE void OF_SUM(planar_run)(VECTOR sums[PLANAR_ROWS][PLANAR_VECTORS], const dsp_planar *job,
                               const dsp_run_of_taps *run, const char *x, int rows, int vectors, int spread) {
    const char *w = job->w;
    int32_t count = run->count;
    do {
        VECTOR data[PLANAR_VECTORS];
        UNROLL for (int v = 0; v < vectors; v++) data[v] = LOAD(VECTOR, x + v * spread * VECTOR_BYTES);
        UNROLL for (int j = 0; j < PLANAR_ROWS; j++) {
            if (!(rows >> j & 1)) continue;
            VECTOR weight = SPLAT(VECTOR, LOAD(SCALAR, w + run->w[j]));
            UNROLL for (int v = 0; v < vectors; v++) sums[j][v] = FMA(data[v], weight, sums[j][v]);
        }
        x += job->x_step, w += job->w_step;
    } while (--count);
}

INLINE void OF_SUM(planar_tile)(const dsp_planar *job, const char *x, char *out, int64_t out_stride, int live_rows,
                                int vectors, int spread, int64_t last) {
    VECTOR sums[PLANAR_ROWS][PLANAR_VECTORS];
    UNROLL for (int j = 0; j < PLANAR_ROWS; j++)
        UNROLL for (int v = 0; v < vectors; v++) sums[j][v] = SPLAT(VECTOR, job->bias.SUM);
    for (const dsp_run_of_taps *run = job->taps, *end = run + job->count; run < end; run++) {
#define ROWS(n) case n: OF_SUM(planar_run)(sums, job, run, x + run->x, n, vectors, spread); break;
        /* Strides and dilations space a run's rows evenly, so 11 and 13 never arise. */
        switch (run->rows & live_rows) {
            ROWS(1) ROWS(2) ROWS(3) ROWS(4) ROWS(5) ROWS(6) ROWS(7) ROWS(8) ROWS(9) ROWS(10) ROWS(12) ROWS(14) ROWS(15)
        }
#undef ROWS
    }
    UNROLL for (int j = 0; j < PLANAR_ROWS; j++)
        if (live_rows >> j & 1) OF_SUM(planar_put_row)(job, out + j * out_stride, sums[j], vectors, spread, last);
}

static void OF_SUM(planar_tiles)(const dsp_planar *given) {
    const dsp_planar job = *given; /* a copy cannot alias the stores */
    const int size = size_of(job.out_type);
    for (int64_t row = 0; row < job.rows; row += PLANAR_ROWS) {
        const int live = (1 << lesser(job.rows - row, PLANAR_ROWS)) - 1;
        const char *x = job.x + row * job.x_stride;
        char *out = job.out + row * job.out_stride;
        for (int64_t left = job.columns, done; left > 0; left -= done, x += done * sizeof(SCALAR), out += done * size) {
#define TILE(n) done = n * LANES, OF_SUM(planar_tile)(&job, x, out, job.out_stride, live, n, 1, lesser(left - done, 0) + LANES)
            if (left > 4 * LANES || (left > 2 * LANES && left <= 3 * LANES)) TILE(3);
            else if (left > LANES) TILE(2); /* two of these do better than a wide one and a narrow one */
            else TILE(1);
#undef TILE
        }
    }
}

static void OF_SUM(planar_line)(const dsp_planar *given) {
    const dsp_planar job = *given;
    const int size = size_of(job.out_type);
    for (int64_t row = 0; row < job.rows; row++)
        for (int64_t at = 0; at < job.columns; at += PLANAR_ROWS * PLANAR_VECTORS * LANES)
            OF_SUM(planar_tile)(&job, job.x + row * job.x_stride + at * sizeof(SCALAR),
                                job.out + row * job.out_stride + at * size, LANES * size, (1 << PLANAR_ROWS) - 1,
                                PLANAR_VECTORS, PLANAR_ROWS, LANES);
}

INLINE void OF_SUM(planar_strip)(const dsp_planar *job, const char *x, char *out, int vectors, int64_t last) {
    VECTOR sums[8];
    UNROLL for (int v = 0; v < vectors; v++) sums[v] = SPLAT(VECTOR, job->bias.SUM);
    const dsp_term *term = job->taps, *end = term + job->count;
#define ADD_TERMS(until, value) \
    for (const dsp_term *stop = until; term < stop; term++) { \
        const char *near = opaque(x + term->x), *far __attribute__((unused)) = x + term->mirror; \
        VECTOR weight = SPLAT(VECTOR, LOAD(SCALAR, job->w + term->w)); \
        UNROLL for (int v = 0; v < vectors; v++) sums[v] += (value) * weight; \
    }
#define STAGED(line) LOAD(VECTOR, line + v * VECTOR_BYTES)
    ADD_TERMS(job->method == PLANAR_TERMS ? end : term + 1, STAGED(near))
#if SUM_IS_FLOAT
    if (job->method == PLANAR_SUMS) ADD_TERMS(end, STAGED(near) + STAGED(far))
    ADD_TERMS(end, STAGED(near) - STAGED(far))
#endif
#undef STAGED
#undef ADD_TERMS
    OF_SUM(planar_put_row)(job, out, sums, vectors, 1, last);
}

static void OF_SUM(planar_terms)(const dsp_planar *given) {
    const dsp_planar job = *given;
    const int size = size_of(job.out_type);
    for (int64_t row = 0; row < job.rows; row++) {
        const char *x = job.x + row * job.x_stride;
        char *out = job.out + row * job.out_stride;
        for (int64_t left = job.columns, done; left > 0; left -= done, x += done * sizeof(SCALAR), out += done * size) {
#define STRIP(n) done = n * LANES, OF_SUM(planar_strip)(&job, x, out, n, lesser(left - done, 0) + LANES)
            if (left > 7 * LANES) STRIP(8);
            else if (left > 2 * LANES) STRIP(3);
            else STRIP(1);
#undef STRIP
        }
    }
}

#ifndef PLANAR_TRUNCATE
#define PLANAR_TRUNCATE
/* As ndimage's C casts do: towards zero, then wrapping. */
static void truncate_in_place(char *sums, int64_t count, dsp_type type) {
    const int size = size_of(type);
    if (size == 8 || type == DSP_U32) {
        for (int64_t at = 0; at < count; at++) {
            int64_t whole = (int64_t)LOAD(double, sums + at * 8);
            if (size == 8) STORE(sums + at * 8, whole);
            else STORE(sums + at * 4, (uint32_t)whole);
        }
        return;
    }
    for (int64_t at = 0; at < count; at += LANES_32)
        store_as_i32(sums + at * size, type, LOAD_CONVERTED(vi32, double, sums + at * 8));
}
#endif

static void OF_SUM(planar)(const dsp_planar *job) {
    if (job->method == PLANAR_TILES) OF_SUM(planar_tiles)(job);
    else if (job->method == PLANAR_LINE) OF_SUM(planar_line)(job);
    else OF_SUM(planar_terms)(job);
    if (SUM_TYPE == DSP_F64 && job->truncated != DSP_F64)
        truncate_in_place(job->out, job->rows * job->out_stride / 8, job->truncated);
}
