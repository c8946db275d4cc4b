/* Depthwise convolution with vectors along the channels. Each loaded pixel feeds every output that it is under. */

INLINE void OF_MATH(add_segment)(VECTOR *sums, const char *pixel, int64_t pixel_stride, uint64_t mask,
                                 const VECTOR *weights, int length, int taps, int stride) {
    VECTOR line[7];
    UNROLL for (int tap = 0; tap < taps; tap++) line[tap] = weights[tap];
    UNROLL for (int j = 0; j < (length - 1) * stride + taps; j++) {
        VECTOR x = {0};
        if (__builtin_expect(mask >> j & 1, 1)) x = LOAD(VECTOR, pixel);
        pixel = opaque(pixel + pixel_stride);
        UNROLL for (int tap = 0; tap < taps; tap++)
            if (j >= tap && (j - tap) % stride == 0 && (j - tap) / stride < length)
                sums[(j - tap) / stride] = DOT_SINGLES(x, line[tap], sums[(j - tap) / stride]);
        __asm__("" ::: "memory"); /* as in the tile */
    }
}

INLINE void OF_MATH(strip_vectors)(const dsp_strip *given, int length, int taps, int stride) {
    const dsp_strip s = *given;
    const dsp_epilogue *e = s.store.epilogue;
    const VECTOR *weights = (const VECTOR *)s.weights;
    const int64_t last = (s.channels - LANES) * sizeof(SCALAR);
    for (int64_t next = 0; next < last + VECTOR_BYTES; next += VECTOR_BYTES) {
        const int64_t at = lesser(next, last);
        VECTOR sums[DSP_STRIP] = {0};
        for (const dsp_segment *segment = s.segments; segment < s.segments + s.segment_count; segment++) {
            const uint64_t all = (UINT64_C(1) << ((length - 1) * stride + taps)) - 1;
            const char *pixels = segment->pixels + at;
            if (taps <= 3 && (segment->mask & all) == all)
                OF_MATH(add_segment)(sums, pixels, s.pixel_stride, all, weights, length, taps, stride);
            else OF_MATH(add_segment)(sums, pixels, s.pixel_stride, segment->mask, weights, length, taps, stride);
            weights += taps;
        }
#define EACH_OUTPUT UNROLL for (int i = 0; i < length; i++)
        if (e) {
            if (e->bias) EACH_OUTPUT sums[i] += LOAD(VECTOR, e->bias + s.store.channel * sizeof(SCALAR) + at);
            if (s.store.residual)
                EACH_OUTPUT if (i < s.outputs)
                    sums[i] += LOAD(VECTOR, s.store.residual + i * s.store.residual_stride + at);
            if (e->clamps_low) EACH_OUTPUT sums[i] = MAX(SPLAT(VECTOR, e->low.SUM), sums[i]);
            if (e->clamps_high) EACH_OUTPUT sums[i] = MIN(SPLAT(VECTOR, e->high.SUM), sums[i]);
        }
        if (SUM_TYPE == DSP_F32 && s.as_integers)
            EACH_OUTPUT sums[i] = (VECTOR)__builtin_convertvector((vf32)sums[i], vi32);
        char *out = s.store.out + at;
        EACH_OUTPUT {
            if (i == s.outputs) break;
            STORE(out, sums[i]);
            out = opaque(out + s.store.out_stride);
        }
    }
}

INLINE void OF_MATH(strip_of_length)(const dsp_strip *strip, int length) {
    if (strip->taps == 1) OF_MATH(strip_vectors)(strip, length, 1, 1);
    FOR_CONSTANT(half, 3, FOR_CONSTANT(stride, 2,
        if (strip->taps == 2 * half + 1 && strip->stride == stride)
            OF_MATH(strip_vectors)(strip, length, 2 * half + 1, stride)))
}

static void OF_MATH(depthwise)(const dsp_strip *strip) {
    if (SUM_TYPE == DSP_F32 && strip->outputs <= DSP_STRIP / 2) OF_MATH(strip_of_length)(strip, DSP_STRIP / 2);
    else OF_MATH(strip_of_length)(strip, DSP_STRIP);
}
