/* AVX-VNNI: integer dot products for processors that have no AVX-512. */
#include "targets.h"
#if BUILDS_avx_vnni
#include <immintrin.h>

#include "../kernels.h"

BEGIN_TARGET("avx2,fma,f16c,avxvnni")
#define ISA avx_vnni
#define BASE avx2
#define TYPE_i8 DSP_U8
#define DOTS_PER_CYCLE_i8 2.0
#define DOTS_PER_CYCLE_i16 2.0

#ifndef VEX /* without this prefix, assemblers choose the AVX-512 encoding */
#define VEX "%{vex%} "
#endif
#define dot_i8(a, b, c) IN_PLACE(VEX "vpdpbusd", "x", a, b, c)
#define dot_i16(a, b, c) IN_PLACE(VEX "vpdpwssd", "x", a, b, c)
#include "avx2.h"

#define WITH_OWN_I16
#include "../kernels/extension.h"
END_TARGET
#endif
