/* exp and the smooth activations, for a float SUM. */

INLINE VECTOR OF_SUM(polynomial)(VECTOR x, const double *coefficients, int count) {
    VECTOR y = SPLAT(VECTOR, (SCALAR)coefficients[0]);
    UNROLL for (int i = 1; i < count; i++) y = FMA(y, x, SPLAT(VECTOR, (SCALAR)coefficients[i]));
    return y;
}

/* Returns 2^n, and sets `rest` so that exp(sign x) is that times 2^rest in float32, or e^rest in float64. The clamp
 * makes 2^n exactly 0 or Inf out of range, and lets NaN through. */
INLINE VECTOR OF_SUM(split_exp)(VECTOR x, SCALAR sign, VECTOR *rest) {
    const bool wide = sizeof(SCALAR) == 8;
    const SCALAR rounder = wide ? 0x1.8p52 + 1023 : 0x1.8p23 + 127; /* leaves the biased n in the low bits */
    const SCALAR least = wide ? -709 : -88, most = wide ? 710 : 89;
    const VECTOR log2_e = SPLAT(VECTOR, sign * (SCALAR)1.4426950408889634);
    const VECTOR ln2_high = SPLAT(VECTOR, (SCALAR)0x1.62e42feep-1);
    const VECTOR ln2_low = SPLAT(VECTOR, (SCALAR)0x1.a39ef35793c76p-33);
    x = MIN(SPLAT(VECTOR, sign > 0 ? most : -least), MAX(SPLAT(VECTOR, sign > 0 ? least : -most), x));
    VECTOR biased = FMA(x, log2_e, SPLAT(VECTOR, rounder)), minus_n = rounder - biased;
    *rest = wide ? FMA(minus_n, ln2_low, FMA(minus_n, ln2_high, x * sign)) : FMA(x, log2_e, minus_n);
    return wide ? (VECTOR)((vi64)biased << 52) : (VECTOR)((vi32)biased << 23);
}

/* The rest is a minimax fit on [-1/2, 1/2] in float32, and Taylor's series in float64. */
INLINE VECTOR OF_SUM(exp)(VECTOR x) {
    static const double fit[] = {0.0013264729641377926, 0.009671512991189957, 0.05550733581185341,
                                 0.24022242426872253,   0.6931470036506653,   1};
    static const double taylor[] = {1 / 6227020800., 1 / 479001600., 1 / 39916800., 1 / 3628800., 1 / 362880.,
                                    1 / 40320.,      1 / 5040.,      1 / 720.,      1 / 120.,     1 / 24.,
                                    1 / 6.,          1 / 2.,         1,             1};
    VECTOR rest, power = OF_SUM(split_exp)(x, 1, &rest);
    return power * (sizeof(SCALAR) == 8 ? OF_SUM(polynomial)(rest, taylor, 14) : OF_SUM(polynomial)(rest, fit, 6));
}

/* It divides anyway, so in float32 it takes 2^r as q(r) / q(-r), with a quadratic q that is good to 5e-7. */
INLINE VECTOR OF_SUM(sigmoid)(VECTOR x) {
    if (sizeof(SCALAR) == 8) return 1 / (1 + OF_SUM(exp)(-x));
    VECTOR r, power = OF_SUM(split_exp)(x, -1, &r), even = FMA(r, r, SPLAT(VECTOR, (SCALAR)25.039127349853516));
    VECTOR odd = r * (SCALAR)8.67784595489502, below = even - odd;
    return below / FMA(power, even + odd, below);
}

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
    const VECTOR gate = SPLAT(VECTOR, (SCALAR)1.5957691216057308); /* sqrt(8 / pi) */
    switch (activation) {
    case DSP_GELU: return x * OF_SUM(normal_cdf)(x);
    case DSP_GELU_TANH: return x * OF_SUM(sigmoid)(x * FMA(x * x, gate * (SCALAR)0.044715, gate));
    case DSP_SILU: return x * OF_SUM(sigmoid)(x);
    case DSP_SIGMOID: return OF_SUM(sigmoid)(x);
    default: return x * (MIN(SPLAT(VECTOR, (SCALAR)6), MAX((VECTOR){0}, x + 3)) / 6);
    }
}
