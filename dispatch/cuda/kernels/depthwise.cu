// A convolution with one input channel per group. Nothing is shared between channels, so tiles would not help.
#include "common.cuh"
#include "products.cuh"
#include "window.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) depthwise(const Geometry g, const Call call) {
    const index_t item = index_t(blockIdx.x) * THREADS + index_t(threadIdx.x);
    if (item >= index_t(g.items)) return;
    const Place place = locate<RUN_LENGTH>(g, item, g.channels);
    accumulator_t sums[RUN_LENGTH] = {};
    add_window(g, call, place, 0, sums);
    const index_t offset = out_offset(g, place);
#pragma unroll
    for (int r = 0; r < RUN_LENGTH; r++) {
        if (place.at[0] + r < index_t(g.extent[0])) {
            store(call, sums[r], offset + r * index_t(g.out_axis[0]), place.channel);
        }
    }
}
