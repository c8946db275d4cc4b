/* AVX2 with FMA and F16C. */
#if defined(__x86_64__)
#include <immintrin.h>

#include "../kernels.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,f16c")
#endif

#define ISA avx2
#include "avx2.h"

#include "../kernels/all.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
