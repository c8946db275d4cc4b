/* NEON's dot products of bytes. They need both sides to have one sign, so unsigned input is shifted as it is staged. */
#include "targets.h"
#if BUILDS_neon_dotprod
#include <arm_neon.h>

BEGIN_ARM_TARGET(dotprod)
#include "neon.h"

#define ISA neon_dotprod
#define BASE neon
#define TYPE_i8 DSP_I8
#define DOTS_PER_CYCLE_i8 2.0

/* Bytes are only ever multiplied by a broadcast lane. */
#define dot_i8(a, b, c) ACCUMULATE("sdot %0.4s, %2.16b, %1.4b[0]", "w", FIRST_LANE(a), b, c)

#include "../kernels/extension.h"
END_TARGET
#endif
