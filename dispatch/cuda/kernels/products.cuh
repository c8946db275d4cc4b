// The operands of a sum of products, and its epilogue. The compiler contracts nothing, so each step of a requantization
// is rounded on its own, as on the CPU; the sums ask for their fused multiply-add by name.

typedef W_TYPE w_t;
typedef BIAS_TYPE bias_t;
typedef RESIDUAL_TYPE residual_t;
typedef VALUE_TYPE value_t;  // what the activation acts on

struct Call {
    const x_t* x;
    const w_t* w;
    out_t* out;
    const bias_t* bias;
    const residual_t* residual;
    const int* w_zero_points;  // per channel, as are the scales
    const float* scales;
    BOUND_TYPE low, high;
    int x_zero_point, out_zero_point, residual_zero_point;
    float residual_scale;
};

__device__ inline float multiply_add(float a, float b, float sum) { return fmaf(a, b, sum); }
__device__ inline double multiply_add(double a, double b, double sum) { return fma(a, b, sum); }
template <typename Integer>
__device__ inline Integer multiply_add(Integer a, Integer b, Integer sum) {
    return a * b + sum;
}

// The value of x that adds nothing.
__device__ inline x_t padding(const Call& call) {
#if QUANT
    return x_t(call.x_zero_point);
#else
    return x_t();
#endif
}

__device__ inline accumulator_t centred_x(const Call& call, x_t x) {
    return QUANT ? accumulator_t(x) - accumulator_t(call.x_zero_point) : accumulator_t(x);
}

__device__ inline int w_zero_point(const Call& call, index_t channel) {
    return QUANT ? call.w_zero_points[channel] : 0;
}

__device__ inline accumulator_t centred_w(w_t w, int zero_point) {
    return QUANT ? accumulator_t(w) - accumulator_t(zero_point) : accumulator_t(w);
}

// Comparisons, not fmin and fmax, so that NaN passes through.
__device__ inline value_t clamped(value_t v, value_t low, value_t high) {
    return v < low ? low : v > high ? high : v;
}

__device__ inline value_t activated(const Call& call, value_t v) {
#if defined(ACTIVATION_relu) || defined(ACTIVATION_clamp)
    return clamped(v, value_t(call.low), value_t(call.high));
#elif defined(ACTIVATION_gelu)
    return v * (value_t(0.5) * erfc(v * value_t(-0.70710678118654752)));
#elif defined(ACTIVATION_gelu_tanh)
    return v / (1 + exp(value_t(-1.5957691216057308) * (v + value_t(0.044715) * v * v * v)));
#elif defined(ACTIVATION_silu)
    return v / (1 + exp(-v));
#elif defined(ACTIVATION_sigmoid)
    return 1 / (1 + exp(-v));
#elif defined(ACTIVATION_hardswish)
    return v * (clamped(v + 3, 0, 6) / 6);
#else
    return v;
#endif
}

__device__ inline float centred_residual(const Call& call, float residual) {
    return residual - float(call.residual_zero_point);
}
template <typename Integer>
__device__ inline float centred_residual(const Call& call, Integer residual) {
    return float(int(unsigned(residual) - unsigned(call.residual_zero_point)));
}

__device__ inline void store(const Call& call, accumulator_t sum, index_t offset, index_t channel) {
    if (BIAS) sum += accumulator_t(call.bias[channel]);
#if SCALED
    float v = float(sum_t(sum)) * call.scales[channel];
    if (RESIDUAL) v += centred_residual(call, call.residual[offset]) * call.residual_scale;
    if (sizeof(out_t) == 1 && v != v) v = MINUS_INFINITY;  // a byte cannot hold NaN, so it takes the lowest bound
    v = activated(call, v);
    if (sizeof(out_t) == 1) {
        const float lowest = out_t(-1) < 0 ? -128 : 0;
        v = fminf(fmaxf(rintf(v) + float(call.out_zero_point), lowest), lowest + 255);
    }
    call.out[offset] = out_t(v);
#else
    if (RESIDUAL) sum += accumulator_t(call.residual[offset]);
    call.out[offset] = out_t(activated(call, sum_t(sum)));
#endif
}
