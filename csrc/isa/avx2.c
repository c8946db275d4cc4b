/* AVX2 with FMA and F16C. */
#include "targets.h"
#if BUILDS_avx2
#include <immintrin.h>

#include "../kernels.h"

BEGIN_TARGET("avx2,fma,f16c")
#include "avx2.h"

#define ISA avx2
#include "../kernels/all.h"
END_TARGET
#endif
