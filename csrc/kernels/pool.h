/* Pooling, for a float SUM. 8-bit values and their sums are exact in float32, so they pool here too. */

/* A comparison that holds is all ones, which is a NaN, and MAX keeps a NaN in its second operand. */
INLINE VECTOR OF_SUM(max_or_nan)(VECTOR largest, VECTOR v) { return (VECTOR)((vi32)MAX(v, largest) | (vi32)(v != v)); }

typedef struct {
    dsp_type type;
    int vectors;
    bool average, is_long;
} OF_SUM(pool_form);

#define EACH_POOLED UNROLL for (int v = 0; v < form.vectors; v++)

INLINE void OF_SUM(pool_taps)(VECTOR *pooled, const char *tap, int64_t count, int64_t step, int64_t lanes,
                              OF_SUM(pool_form) form) {
    for (; count--; tap += step) {
        EACH_POOLED {
            VECTOR value = LOAD_SOME(SUM, tap + v * LANES * size_of(form.type), form.type, lanes);
            if (form.average) pooled[v] += value;
            else pooled[v] = size_of(form.type) == 1 ? MAX(value, pooled[v]) : OF_SUM(max_or_nan)(pooled[v], value);
        }
    }
}

INLINE void OF_SUM(pool_window)(char *sums, const char *x, const dsp_window *window, int64_t lanes,
                                const VECTOR *divisors, OF_SUM(pool_form) form) {
    VECTOR pooled[4];
    double totals[4][LANES] = {0};
    int64_t room = DSP_SUM_BLOCK;
    EACH_POOLED pooled[v] = SPLAT(VECTOR, form.average ? 0 : -(SCALAR)__builtin_inf());
    for (int64_t slice = 0; slice < window->count[0]; slice++) {
        for (int64_t line = 0; line < window->count[1]; line++) {
            const char *tap = x + slice * window->step[0] + line * window->step[1];
            int64_t left = window->count[2];
            for (; form.is_long && left >= room; left -= room, tap += room * window->step[2], room = DSP_SUM_BLOCK) {
                OF_SUM(pool_taps)(pooled, tap, room, window->step[2], lanes, form);
                EACH_POOLED OF_SUM(carry)(totals[v], pooled[v]), pooled[v] = (VECTOR){0};
            }
            OF_SUM(pool_taps)(pooled, tap, left, window->step[2], lanes, form);
            room -= left;
        }
    }
    EACH_POOLED {
        if (form.is_long) OF_SUM(carry)(totals[v], pooled[v]), pooled[v] = LOAD_CONVERTED(VECTOR, double, totals[v]);
        STORE(sums + v * VECTOR_BYTES, form.average ? pooled[v] / divisors[v] : pooled[v]);
    }
}

/* Each of `form.vectors` vectors from `column` on has `lanes` columns. */
INLINE void OF_SUM(pool_vectors)(char *sums, const char *x, const dsp_window *window, int64_t column, int64_t lanes,
                                 SCALAR divisor, OF_SUM(pool_form) form) {
    VECTOR divisors[4];
    EACH_POOLED {
        divisors[v] = SPLAT(VECTOR, divisor);
        if (window->divisors) divisors[v] *= LOAD(VECTOR, window->divisors + (column + v * LANES) * sizeof(SCALAR));
    }
    sums += column * sizeof(SCALAR), x += column * size_of(form.type);
    for (int64_t left = window->repeats; left--; sums += window->sums_stride, x += window->repeat_step)
        OF_SUM(pool_window)(sums, x, window, lanes, divisors, form);
}

INLINE void OF_SUM(pool_columns)(char *sums, const char *x, dsp_type type, dsp_window window, int64_t columns,
                                 SCALAR divisor, bool average, bool is_long) {
    int64_t column = 0;
    FOR_CONSTANT(pairs, 2, for (; column + 2 * pairs * LANES <= columns; column += 2 * pairs * LANES) {
        OF_SUM(pool_form) form = {type, 2 * pairs, average, is_long};
        OF_SUM(pool_vectors)(sums, x, &window, column, LANES, divisor, form);
    })
    for (OF_SUM(pool_form) form = {type, 1, average, is_long}; column < columns; column += LANES)
        OF_SUM(pool_vectors)(sums, x, &window, column, lesser(columns - column, LANES), divisor, form);
}

static void OF_SUM(pool)(char *sums, const char *x, dsp_type type, const dsp_window *window, int64_t columns,
                         double divisor) {
    const bool is_long = window->count[0] * window->count[1] * window->count[2] > DSP_SUM_BLOCK;
#define POOL_AS(constant, ...) OF_SUM(pool_columns)(sums, x, constant, *window, columns, (SCALAR)divisor, __VA_ARGS__)
#define POOL(constant) \
    if (!divisor) POOL_AS(constant, false, false); \
    else if (is_long && size_of(constant) > 1) POOL_AS(constant, true, true); \
    else POOL_AS(constant, true, false);
    if (type == SUM_TYPE || SUM_TYPE == DSP_F64) { POOL(SUM_TYPE) }
    else if (type == DSP_U8) { POOL(DSP_U8) }
    else if (type == DSP_I8) { POOL(DSP_I8) }
    else if (type == DSP_F16) { POOL(DSP_F16) }
    else { POOL(DSP_BF16) }
}

static void OF_SUM(pool_scalars)(char *sum, const char *x, int64_t count, int64_t step, double divisor) {
    enum { FOLDED = 4 * LANES };
    SCALAR folded[2 * FOLDED];
    const SCALAR *values = (const SCALAR *)x;
    if (step == 1 && count >= 2 * FOLDED) { /* vectors reduce it to a few values, which the remainder joins */
        dsp_window window = {{1, 1, count / FOLDED}, {0, 0, 4 * VECTOR_BYTES}, .repeats = 1};
        OF_SUM(pool)((char *)folded, x, SUM_TYPE, &window, FOLDED, divisor != 0);
        memcpy(folded + FOLDED, values + count - count % FOLDED, count % FOLDED * sizeof(SCALAR));
        values = folded, count = FOLDED + count % FOLDED;
    }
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
