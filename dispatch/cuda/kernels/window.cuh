// Plain sums over a convolution's window, one thread at a time.

// A small kernel's size is a constant, so that these loops unroll.
__device__ inline index_t taps(const Geometry& g, int axis) {
    const int fixed = axis == 0 ? TAPS_0 : axis == 1 ? TAPS_1 : TAPS_2;
    return fixed ? fixed : index_t(g.kernel[axis]);
}

// Adds the products of one input channel to RUN outputs along the first axis, which share each weight.
template <int RUN>
__device__ inline void add_window(const Geometry& g, const Call& call, const Place& place, index_t input,
                                  accumulator_t (&sums)[RUN]) {
    const index_t group = place.channel / index_t(g.outputs);
    const x_t* x = call.x + (place.image * index_t(g.x_image) + group * index_t(g.x_group[0]) +
                             input * index_t(g.x_input));
    const w_t* w = call.w + (place.channel * index_t(g.w_output) + input * index_t(g.w_input));
    const int zero_point = w_zero_point(call, place.channel);
    const index_t stride = SLIDING ? 1 : index_t(g.stride[0]), gap = SLIDING ? 1 : index_t(g.dilation[0]);
#pragma unroll
    for (index_t j = 0; j < taps(g, 1); j++) {
#pragma unroll
        for (index_t k = 0; k < taps(g, 2); k++) {
            const index_t tap[3] = {0, j, k};
            index_t x_offset = 0, w_offset = 0;
            bool inside = true;
#pragma unroll
            for (int a = 1; a < RANK; a++) {
                inside &= within(position(g, place, a, tap[a]), index_t(g.size[a]));
                x_offset += position(g, place, a, tap[a]) * index_t(g.x_axis[a]);
                w_offset += tap[a] * index_t(g.w_axis[a]);
            }
            const auto load = [&](index_t at) {
                const bool real = inside && within(at, index_t(g.size[0]));
                return centred_x(call, real ? x[x_offset + at * index_t(g.x_axis[0])] : padding(call));
            };
            accumulator_t values[RUN];
#pragma unroll
            for (index_t i = 0; i < taps(g, 0); i++) {
                const accumulator_t weight = centred_w(w[w_offset + i * index_t(g.w_axis[0])], zero_point);
#pragma unroll
                for (int r = 0; r < RUN; r++) {
                    // At a stride and a dilation of 1, each output meets the value that the next one has just used.
                    const bool is_held = SLIDING && i > 0 && r + 1 < RUN;
                    values[r] = is_held ? values[(r + 1) % RUN] : load(position(g, place, 0, 0) + r * stride + i * gap);
                    sums[r] = multiply_add(values[r], weight, sums[r]);
                }
            }
        }
    }
}

// One output's whole sum, where a faster method has failed it.
__device__ inline accumulator_t plain_sum(const Geometry& g, const Call& call, const Place& place) {
    accumulator_t sum[1] = {};
    for (index_t input = 0; input < index_t(g.inputs); input++) add_window(g, call, place, input, sum);
    return sum[0];
}
