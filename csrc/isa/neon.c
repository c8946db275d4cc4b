/* NEON, which every AArch64 processor has. */
#include "targets.h"
#if BUILDS_neon
#include <arm_neon.h>

#include "neon.h"

#define ISA neon
#define DOTS_PER_CYCLE_f32 2.0
#define DOTS_PER_CYCLE_f64 2.0
#define DOTS_PER_CYCLE_i16 0.8
#define DOTS_PER_CYCLE_i32 0.7
#define DOTS_PER_CYCLE_i64 0.2

/* No instruction adds adjacent int16 products. smlal and smlal2 multiply one half of a vector each, so a vector of
 * weights holds four columns' first operands and then their second. Only the total of dot_i16's lanes is as usual. */
#define dot_i16(a, b, c) ACCUMULATE("smlal %0.4s, %2.4h, %1.4h\n\tsmlal2 %0.4s, %2.8h, %1.8h", "w", a, b, c)
#define FOR_I16(value, otherwise) __builtin_choose_expr(GROUP == 2, value, otherwise)
#define LOW_HALVES(v) vmovn_s32((int32x4_t)(v))
#define DOT_SINGLES(a, b, c) FOR_I16((vi32)vmlal_s16((int32x4_t)(c), LOW_HALVES(a), LOW_HALVES(b)), DOT(a, b, c))
#define PLACE FOR_I16(place_halves, OF_MATH(place))

/* Multiplying by an element saves the broadcast. An int16 element must be in one of the first 16 registers. */
#define DOT_BROADCAST OF_MATH(by_element)
#define by_element_f32(a, b, c) ACCUMULATE("fmla %0.4s, %2.4s, %1.s[0]", "w", (a)[0], b, c)
#define by_element_f64(a, b, c) ACCUMULATE("fmla %0.2d, %2.2d, %1.d[0]", "w", (a)[0], b, c)
#define by_element_i16(a, b, c) \
    ACCUMULATE("smlal %0.4s, %2.4h, %1.h[0]\n\tsmlal2 %0.4s, %2.8h, %1.h[1]", "x", PAIR_OF(a), b, c)
#ifdef __clang__ /* it gives those registers to whole vectors only */
#define PAIR_OF(a) (a)
#else
#define PAIR_OF FIRST_LANE
#endif
#define by_element_i32 dot_i32
#define by_element_i64 dot_i64

#include "../kernels/vectors.h"

static void place_halves(char *panel, int64_t first, const char *weights, int64_t stride, int64_t count,
                         int64_t width) {
    const int64_t bytes = width * sizeof(int32_t);
    for (uint64_t depth = first; count--; depth++, weights += stride) {
        char *halves = panel + depth / 2 * bytes + depth % 2 * (VECTOR_BYTES / 2);
        for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) store_16(halves + at, LOAD(vi32, weights + at));
    }
}

#include "../kernels/all.h"
#endif
