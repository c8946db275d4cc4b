// What CuPy's own kernels need besides.
#pragma once
#include <assert.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>
#undef __global__
#undef __device__
#undef __host__
#undef __constant__
#undef __forceinline__
#undef __launch_bounds__
#undef __shared__
#include "kernel.h"

#define __CUDACC_VER_MAJOR__ 13

template <typename A, typename B>
using Common = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>, std::common_type_t<A, B>>;
template <typename A, typename B>
Common<A, B> min(A a, B b) {
    return a < b || b != b ? a : b;
}
template <typename A, typename B>
Common<A, B> max(A a, B b) {
    return a > b || b != b ? a : b;
}
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline double normcdf(double x) { return erfc(-x / sqrt(2.0)) / 2; }
inline float normcdff(float x) { return normcdf(x); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }

#include <cupy/carray.cuh>
#include <cupy/complex.cuh>
#include <cupy/math_constants.h>
