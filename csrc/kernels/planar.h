/* Single-channel filters, with vectors along the width. */
#include "../planar.h"

#ifndef in_register
/* Left alone, compilers load a vector anew for each multiplication that uses it. */
#ifdef __x86_64__
#define in_register(vector) ({ __auto_type vector_ = (vector); __asm__("" : "+v"(vector_)); vector_; })
#else
#define in_register(vector) (vector)
#endif
#endif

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

/* A tile's rows are `stride` lines apart, and a stack's taps are one. */
INLINE void OF_SUM(planar_stacks)(VECTOR sums[PLANAR_ROWS][PLANAR_VECTORS], const dsp_planar *job, const dsp_term *term,
                                  int64_t count, const char *x, int64_t line_step, int height, int stride, int vectors,
                                  int spread) {
    for (const dsp_term *end = term + count; term < end; term++) {
        VECTOR weights[PLANAR_STACK];
        const char *w = job->w + term->w, *line = x + term->x;
        UNROLL for (int k = 0; k < height; k++) weights[k] = SPLAT(VECTOR, LOAD(SCALAR, w + k * job->w_step));
        UNROLL for (int y = 0; y < (PLANAR_ROWS - 1) * stride + height; y++, line = opaque(line + line_step)) {
            UNROLL for (int v = 0; v < vectors; v++) {
                VECTOR data = in_register(LOAD(VECTOR, line + v * spread * VECTOR_BYTES));
                UNROLL for (int j = 0; j < PLANAR_ROWS; j++) {
                    const int k = y - j * stride;
                    if (k >= 0 && k < height) sums[j][v] = FMA(data, weights[k], sums[j][v]);
                }
            }
        }
    }
}

INLINE void OF_SUM(planar_tile)(const dsp_planar *job, const char *x, int64_t x_stride, char *out, int64_t out_stride,
                                int64_t rows, int vectors, int spread, int64_t last) {
    VECTOR sums[PLANAR_ROWS][PLANAR_VECTORS];
    UNROLL for (int j = 0; j < PLANAR_ROWS; j++)
        UNROLL for (int v = 0; v < vectors; v++) sums[j][v] = SPLAT(VECTOR, job->bias.SUM);
    const dsp_term *pairs = job->terms + job->triples, *singles = pairs + job->pairs;
#define STACKS(stride) \
    OF_SUM(planar_stacks)(sums, job, job->terms, job->triples, x, job->x_step, 3, stride, vectors, spread), \
        OF_SUM(planar_stacks)(sums, job, pairs, job->pairs, x, job->x_step, 2, stride, vectors, spread)
    if (spread > 1 || x_stride == job->x_step) STACKS(1);
    else STACKS(2);
#undef STACKS
    OF_SUM(planar_stacks)(sums, job, singles, job->terms + job->count - singles, x, x_stride, 1, 1, vectors, spread);
    UNROLL for (int j = 0; j < PLANAR_ROWS; j++)
        if (j < rows) OF_SUM(planar_put_row)(job, out + j * out_stride, sums[j], vectors, spread, last);
}

static void OF_SUM(planar_tiles)(const dsp_planar *job) {
    const int size = size_of(job->out_type);
    for (int64_t row = 0; row < job->rows; row += PLANAR_ROWS) {
        const char *x = job->x + row * job->x_stride;
        char *out = job->out + row * job->out_stride;
        for (int64_t left = job->columns, done; left > 0; left -= done, x += done * sizeof(SCALAR), out += done * size) {
#define TILE(n, last) \
    done = n * LANES, OF_SUM(planar_tile)(job, x, job->x_stride, out, job->out_stride, job->rows - row, n, 1, last)
            if (left > 4 * LANES || (left > 2 * LANES && left <= 3 * LANES)) TILE(3, lesser(left - 2 * LANES, LANES));
            else if (left > LANES) TILE(2, lesser(left - LANES, LANES)); /* two beat a wide and a narrow one */
            else TILE(1, left);
#undef TILE
        }
    }
}

static void OF_SUM(planar_line)(const dsp_planar *job) {
    const int64_t bytes = job->columns * sizeof(SCALAR);
    for (int64_t row = 0; row < job->rows; row++) {
        const char *x = job->x + row * job->x_stride;
        char *out = job->out + row * job->out_stride;
        for (int64_t at = 0; at < bytes; at += PLANAR_ROWS * PLANAR_VECTORS * VECTOR_BYTES)
            OF_SUM(planar_tile)(job, x + at, VECTOR_BYTES, out + at, VECTOR_BYTES, PLANAR_ROWS, PLANAR_VECTORS,
                                PLANAR_ROWS, LANES);
    }
}

INLINE void OF_SUM(planar_strip)(const dsp_planar *job, const char *x, char *out, int vectors, int64_t last) {
    VECTOR sums[8];
    UNROLL for (int v = 0; v < vectors; v++) sums[v] = SPLAT(VECTOR, job->bias.SUM);
    const dsp_term *term = job->terms, *end = term + job->count;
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
