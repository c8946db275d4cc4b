/* exp and the smooth activations, for a float SUM. */

INLINE VECTOR OF_SUM(polynomial)(VECTOR x, const double *coefficients, int count) {
    VECTOR y = SPLAT(VECTOR, (SCALAR)coefficients[0]);
    UNROLL for (int i = 1; i < count; i++) y = FMA(y, x, SPLAT(VECTOR, (SCALAR)coefficients[i]));
    return y;
}

/* exp(sign x) = 2^n p(r), with p a minimax fit of 2^r on [-1/2, 1/2] in float32, and Taylor's series in float64.
 * The clamp makes 2^n exactly 0 or Inf out of range, and lets NaN through. */
INLINE VECTOR OF_SUM(signed_exp)(VECTOR x, SCALAR sign) {
    static const double fit[] = {0.0013264729641377926, 0.009671512991189957, 0.05550733581185341,
                                 0.24022242426872253,   0.6931470036506653,   1};
    static const double taylor[] = {1 / 6227020800., 1 / 479001600., 1 / 39916800., 1 / 3628800., 1 / 362880.,
                                    1 / 40320.,      1 / 5040.,      1 / 720.,      1 / 120.,     1 / 24.,
                                    1 / 6.,          1 / 2.,         1,             1};
    const bool wide = sizeof(SCALAR) == 8;
    const SCALAR rounder = wide ? 0x1.8p52 + 1023 : 0x1.8p23 + 127; /* leaves the biased n in the low bits */
    const SCALAR least = wide ? -709 : -88, most = wide ? 710 : 89;
    const VECTOR log2_e = SPLAT(VECTOR, sign * (SCALAR)1.4426950408889634);
    x = MIN(SPLAT(VECTOR, sign > 0 ? most : -least), MAX(SPLAT(VECTOR, sign > 0 ? least : -most), x));
    VECTOR biased = FMA(x, log2_e, SPLAT(VECTOR, rounder)), minus_n = rounder - biased;
    if (!wide) return (VECTOR)((vi32)biased << 23) * OF_SUM(polynomial)(FMA(x, log2_e, minus_n), fit, 6);
    const VECTOR ln2_high = SPLAT(VECTOR, (SCALAR)0x1.62e42feep-1);
    const VECTOR ln2_low = SPLAT(VECTOR, (SCALAR)0x1.a39ef35793c76p-33);
    VECTOR r = FMA(minus_n, ln2_low, FMA(minus_n, ln2_high, x * sign));
    return (VECTOR)((vi64)biased << 52) * OF_SUM(polynomial)(r, taylor, 14);
}

INLINE VECTOR OF_SUM(exp)(VECTOR x) { return OF_SUM(signed_exp)(x, 1); }

/* The normal tail is exp(-z^2 / 2) P(t - 1/2) with t = 1 / (1 + z/4). P is a Chebyshev fit, good to 9e-8 or 2e-16. */
INLINE VECTOR OF_SUM(normal_cdf)(VECTOR x) {
    static const double narrow[] = {-0.09748133101466629, 0.02860918774656754, 0.2741520902870742, 0.4937980472779831,
                                    0.573562498862646,    0.49752308741828555, 0.3407964254969546, 0.09441060331823112};
    static const double wide[] = {
        0.0012479721640892795, -0.00363396422473688,   0.0012236989987563706, 0.006201468061327183,
        -0.005697181497339357, -0.0066485046003381355, 0.010741184638637793,  0.00678804813761539,
        -0.01761555301307032,  -0.009485492553081974,  0.029335015101656786,  0.02332414272985225,
        -0.04791913206886325,  -0.08176817533443671,   0.03248397171567959,   0.2717470554896982,
        0.49383686571585544,   0.5736592587012085,     0.4975170213569753,    0.34079544309691295,
        0.09441064130196901};
    VECTOR t = 4 / (4 + MAX(-x, x)) - (SCALAR)0.5;
    VECTOR fit = sizeof(SCALAR) == 8 ? OF_SUM(polynomial)(t, wide, 21) : OF_SUM(polynomial)(t, narrow, 8);
    VECTOR tail = OF_SUM(exp)(x * x * (SCALAR)-0.5) * fit;
    return SELECT(x < 0, tail, 1 - tail);
}

INLINE VECTOR OF_SUM(activate)(VECTOR x, dsp_activation activation) {
    const VECTOR gate = SPLAT(VECTOR, (SCALAR)-1.5957691216057308); /* -sqrt(8 / pi) */
    switch (activation) {
    case DSP_GELU: return x * OF_SUM(normal_cdf)(x);
    case DSP_GELU_TANH: return x / (1 + OF_SUM(exp)(x * FMA(x * x, gate * (SCALAR)0.044715, gate)));
    case DSP_SILU: return x / (1 + OF_SUM(signed_exp)(x, -1));
    case DSP_SIGMOID: return 1 / (1 + OF_SUM(signed_exp)(x, -1));
    default: return x * (MIN(SPLAT(VECTOR, (SCALAR)6), MAX((VECTOR){0}, x + 3)) / 6);
    }
}
