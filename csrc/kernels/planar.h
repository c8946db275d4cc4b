/* Single-channel filters, with vectors along the width. */

/* Left alone, x86 compilers load a vector anew for each use, or overwrite it with a sum, which sends the sums
 * wandering through the registers until one spills. */
#ifdef __x86_64__
#define load_once(vector) __asm__("" : "+v"(vector))
#define hold(vector) __asm__ volatile("" : : "v"(vector))
#else
#define load_once(vector)
#define hold(vector)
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
            OF_SUM(planar_put)(job, out + v * spread * VECTOR_BYTES / 2, DSP_F32, sums[v],
                               v + 1 < vectors ? LANES : last);
    } else if (SUM_TYPE == DSP_F32 && job->accumulates) {
        UNROLL for (int v = 0; v < vectors; v++) {
            char *to = out + v * spread * VECTOR_BYTES;
            STORE_SOME(SUM, to, SUM_TYPE, v + 1 < vectors ? LANES : last, sums[v] + LOAD(VECTOR, to));
        }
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
                VECTOR data = LOAD(VECTOR, line + v * spread * VECTOR_BYTES);
                load_once(data);
                UNROLL for (int j = 0; j < PLANAR_ROWS; j++) {
                    const int k = y - j * stride;
                    if (k >= 0 && k < height) sums[j][v] = FMA(data, weights[k], sums[j][v]);
                }
                hold(data);
            }
        }
        UNROLL for (int k = 0; k < height; k++) hold(weights[k]);
    }
}

INLINE void OF_SUM(planar_tile)(const dsp_planar *job, const char *x, int64_t x_stride, char *out, int64_t out_stride,
                                int64_t rows, int vectors, int spread, int64_t last) {
    VECTOR sums[PLANAR_ROWS][PLANAR_VECTORS];
    UNROLL for (int j = 0; j < PLANAR_ROWS; j++)
        UNROLL for (int v = 0; v < vectors; v++) sums[j][v] = SPLAT(VECTOR, job->bias.SUM);
    const dsp_term *term = job->terms;
#define STACKS(height, line_step, stride) \
    OF_SUM(planar_stacks)(sums, job, term, job->stacks[height], x, line_step, height, stride, vectors, spread), \
        term += job->stacks[height]
#define TALL_STACKS(stride) \
    STACKS(5, job->x_step, stride), STACKS(4, job->x_step, stride), STACKS(3, job->x_step, stride), \
        STACKS(2, job->x_step, stride)
    if (spread > 1 || x_stride == job->x_step) TALL_STACKS(1);
    else TALL_STACKS(2);
    STACKS(1, x_stride, 1);
#undef TALL_STACKS
#undef STACKS
    UNROLL for (int j = 0; j < PLANAR_ROWS; j++)
        if (j < rows) OF_SUM(planar_put_row)(job, out + j * out_stride, sums[j], vectors, spread, last);
}

static void OF_SUM(planar_tiles)(const dsp_planar *job) {
    const int size = size_of(job->out_type);
    for (int64_t row = 0; row < job->rows; row += PLANAR_ROWS) {
        const char *x = job->x + row * job->x_stride;
        char *out = job->out + row * job->out_stride;
        uintptr_t upcoming = job->upcoming + row * job->upcoming_row;
        for (int64_t left = job->columns; left > 0; left -= PLANAR_VECTORS * LANES) {
            UNROLL for (int j = 0; j < PLANAR_ROWS; j++)
                __builtin_prefetch((const char *)(upcoming + j * job->upcoming_row), 0, 2);
#define TILE(n, last) OF_SUM(planar_tile)(job, x, job->x_stride, out, job->out_stride, job->rows - row, n, 1, last)
            if (left > LANES) TILE(2, lesser(left - LANES, LANES));
            else TILE(1, left);
#undef TILE
            x += PLANAR_VECTORS * VECTOR_BYTES, out += PLANAR_VECTORS * LANES * size;
            upcoming += PLANAR_VECTORS * LANES * job->upcoming_column;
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
    ADD_TERMS(job->method == PLANAR_TERMS ? end : term + !job->accumulates, STAGED(near))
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
