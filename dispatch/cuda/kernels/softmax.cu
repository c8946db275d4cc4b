// Softmax over the middle axis of an array of shape (outer, length, inner). A team takes a line, whose second and
// third readings usually come from the cache.
#include "common.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    softmax(const x_t* x, out_t* out, long long lines, long long length, long long inner, int team_size) {
    const Team team(team_size, inner == 1);
    const index_t stride = inner, count = team.item < index_t(lines) ? index_t(length) : 0;
    const index_t start = count ? team.item / stride * count * stride + team.item % stride : 0;

    sum_t largest = MINUS_INFINITY;
    for (index_t i = team.member; i < count; i += team.size) largest = Larger()(largest, sum_t(x[start + i * stride]));
    largest = team.reduce(largest, Larger());

    const auto power = [&](index_t i) { return exp(sum_t(x[start + i * stride]) - largest); };
    accumulator_t own = 0;
    for (index_t i = team.member; i < count; i += team.size) own += power(i);
    const sum_t total = team.reduce(own, Add());

    for (index_t i = team.member; i < count; i += team.size) out[start + i * stride] = out_t(power(i) / total);
}
