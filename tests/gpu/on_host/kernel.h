// As much of CUDA C++ as it takes to compile a kernel for the host.
#pragma once
#include <math.h>
#include <stddef.h>

#include <utility>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one after another

struct Coordinates {
    unsigned x, y, z;
};
extern Coordinates threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();

inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

template <typename... Parameters, size_t... index>
void call_with(void (*kernel)(Parameters...), void** arguments, std::index_sequence<index...>) {
    kernel(*static_cast<Parameters*>(arguments[index])...);
}
template <typename... Parameters>
void call_with(void (*kernel)(Parameters...), void** arguments) {
    call_with(kernel, arguments, std::index_sequence_for<Parameters...>());
}
