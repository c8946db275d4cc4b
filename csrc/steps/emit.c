/* Sums on their way out. Kernels store adjacent channels, so a channels-first result passes through scratch. */
#include "driver.h"

static bool channels_are_adjacent(const dsp_call *call) { return call->plan->out.channel == 1; }

dsp_store dsp_open_store(const dsp_call *call, const dsp_region *region, char *scratch) {
    const dsp_plan *plan = call->plan;
    int64_t out_size = size_of(plan->out.type), size = size_of(plan->residual_type);
    dsp_store store = {.epilogue = &call->epilogue, .channel = region->channel};
    if (channels_are_adjacent(call)) {
        store.out = call->out + region->offset * out_size, store.out_stride = region->pixel_stride * out_size;
        if (call->residual) store.residual = call->residual + region->offset * size;
        store.residual_stride = region->pixel_stride * size;
        return store;
    }
    store.out = scratch, store.out_stride = spread_stride(region->channels * out_size);
    if (!call->residual) return store;
    char *to = scratch + region->images * region->pixels * store.out_stride;
    store.residual = to, store.residual_stride = spread_stride(region->channels * size);
    for (int64_t image = 0; image < region->images; image++, to += region->pixels * store.residual_stride) {
        const char *first = call->residual + (region->offset + image * plan->out.outer) * size;
        dsp_matrix from = {first, plan->residual_type, region->pixel_stride * size, plan->out.channel * size};
        plan->kernels->move(to, store.residual_stride, size, &from, region->pixels, region->channels);
    }
    return store;
}

void dsp_close_store(const dsp_call *call, const dsp_region *region, const dsp_store *store) {
    const dsp_plan *plan = call->plan;
    int64_t size = size_of(plan->out.type);
    if (channels_are_adjacent(call)) return;
    for (int64_t image = 0; image < region->images; image++) {
        dsp_matrix from = {store->out + image * region->pixels * store->out_stride, plan->out.type, size,
                           store->out_stride};
        char *to = call->out + (region->offset + image * plan->out.outer) * size;
        plan->kernels->move(to, plan->out.channel * size, region->pixel_stride * size, &from, region->channels,
                            region->pixels);
    }
}

void dsp_emit(const dsp_call *call, const dsp_region *region, const char *sums, int64_t stride, char *scratch) {
    dsp_store store = dsp_open_store(call, region, scratch);
    call->kernels->sums->finish(&store, sums, stride, region->images * region->pixels, region->channels);
    dsp_close_store(call, region, &store);
}
