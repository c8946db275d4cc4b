/* Pooling, for a float SUM. 8-bit values and their sums are exact in float32, so they pool here too. */

/* A comparison that holds is all ones, which is a NaN, and MAX keeps a NaN in its second operand. */
INLINE VECTOR OF_SUM(max_or_nan)(VECTOR largest, VECTOR v) { return (VECTOR)((vi32)MAX(v, largest) | (vi32)(v != v)); }

INLINE void OF_SUM(pool_vectors)(char *sums, const char *x, dsp_type type, const dsp_window *window, int64_t last_lanes,
                                 SCALAR divisor, bool average, int vectors) {
    VECTOR total[4], part[4];
    UNROLL for (int v = 0; v < vectors; v++) total[v] = SPLAT(VECTOR, average ? 0 : -(SCALAR)__builtin_inf());
    for (int64_t slice = 0; slice < window->count[0]; slice++) {
        for (int64_t line = 0; line < window->count[1]; line++) {
            const char *tap = x + slice * window->step[0] + line * window->step[1];
            for (int64_t left = window->count[2]; left > 0; left -= 256) { /* short partial sums lose less */
                UNROLL for (int v = 0; v < vectors; v++) part[v] = average ? (VECTOR){0} : total[v];
                for (int64_t count = lesser(left, 256); count--; tap += window->step[2]) {
                    UNROLL for (int v = 0; v < vectors; v++) {
                        VECTOR value = LOAD_SOME(SUM, tap + v * LANES * size_of(type), type, last_lanes);
                        if (average) part[v] += value;
                        else part[v] = size_of(type) == 1 ? MAX(value, part[v]) : OF_SUM(max_or_nan)(part[v], value);
                    }
                }
                UNROLL for (int v = 0; v < vectors; v++) total[v] = average ? total[v] + part[v] : part[v];
            }
        }
    }
    UNROLL for (int v = 0; v < vectors; v++) STORE(sums + v * VECTOR_BYTES, average ? total[v] / divisor : total[v]);
}

INLINE void OF_SUM(pool_columns)(char *sums, const char *x, dsp_type type, const dsp_window *window, int64_t columns,
                                 SCALAR divisor, bool average) {
    FOR_CONSTANT(pairs, 2, for (; columns >= 2 * pairs * LANES; columns -= 2 * pairs * LANES) {
        OF_SUM(pool_vectors)(sums, x, type, window, LANES, divisor, average, 2 * pairs);
        sums += 2 * pairs * VECTOR_BYTES, x += 2 * pairs * LANES * size_of(type);
    })
    for (; columns > 0; columns -= LANES, sums += VECTOR_BYTES, x += LANES * size_of(type))
        OF_SUM(pool_vectors)(sums, x, type, window, lesser(columns, LANES), divisor, average, 1);
}

static void OF_SUM(pool)(char *sums, const char *x, dsp_type type, const dsp_window *window, int64_t columns,
                         double divisor) {
#define POOL(constant) \
    (divisor ? OF_SUM(pool_columns)(sums, x, constant, window, columns, (SCALAR)divisor, true) \
             : OF_SUM(pool_columns)(sums, x, constant, window, columns, 0, false))
    if (type == SUM_TYPE || SUM_TYPE == DSP_F64) POOL(SUM_TYPE);
    else if (type == DSP_U8) POOL(DSP_U8);
    else if (type == DSP_I8) POOL(DSP_I8);
    else if (type == DSP_F16) POOL(DSP_F16);
    else POOL(DSP_BF16);
}

static void OF_SUM(pool_scalars)(char *sum, const char *x, int64_t count, int64_t step, double divisor) {
    const SCALAR *values = (const SCALAR *)x;
    if (divisor) {
        double total = 0;
        for (int64_t i = 0; i < count; i++) total += values[i * step];
        STORE(sum, (SCALAR)(total / divisor));
        return;
    }
    SCALAR largest = -(SCALAR)__builtin_inf();
    bool any_nan = false;
    for (int64_t i = 0; i < count; i++) {
        SCALAR value = values[i * step];
        largest = value > largest ? value : largest, any_nan |= value != value;
    }
    STORE(sum, any_nan ? (SCALAR)__builtin_nan("") : largest);
}
