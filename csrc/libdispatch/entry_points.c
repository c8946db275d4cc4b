/* The public functions: plans in the caller's memory, and their jobs on the caller's threads. */
#include "layer.h"

/* What a plan's memory holds, from its first aligned byte. The values by channel follow, then the packed weights. */
typedef struct {
    const void *self; /* shows that it was prepared, and has not moved */
    dsp_plan plan;
    dsp_values values;
    const void *bias;
    void *packed;
    dispatch_sizes sizes;
    size_t x_bytes, residual_bytes;
    int32_t parts, x_type, out_type, residual_type;
} prepared;

typedef struct {
    const void *start;
    size_t bytes;
} extent;

static char *aligned(const void *memory) { return (char *)memory + -(uintptr_t)memory % DSP_LINE; }

static bool overlap(extent a, extent b) {
    const uintptr_t first = (uintptr_t)a.start, second = (uintptr_t)b.start;
    return a.bytes && b.bytes && (first <= second ? second - first < a.bytes : first - second < b.bytes);
}

static int64_t bytes_by_channel(const dispatch_layer *layer, const void *values) {
    return values ? layer->outputs * (int64_t)sizeof(int32_t) : 0;
}

static size_t bytes_of(const int32_t shape[4], int32_t type) {
    return type ? (size_t)shape[0] * shape[1] * shape[2] * shape[3] * bytes_per_element(type) : 0;
}

static const char *measure(const dispatch_layer *layer, dsp_plan *plan, dispatch_sizes *sizes) {
    const char *refusal = dsp_layer_refusal(layer);
    if (!refusal) refusal = dsp_plan_layer(layer, plan);
    if (refusal) return refusal;
    const int64_t copied = bytes_by_channel(layer, layer->bias) + bytes_by_channel(layer, layer->scales) +
                           bytes_by_channel(layer, layer->w_zero_points);
    const int64_t plan_bytes = DSP_LINE + sizeof(prepared) + copied + plan->packed_bytes;
    const int64_t scratch_bytes = DSP_LINE + plan->scratch_bytes;
    if (greater(plan_bytes, scratch_bytes) > INT32_MAX) return "The plan or its scratch memory would take over 2 GiB.";
    *sizes = (dispatch_sizes){
        .out_shape = {layer->x_shape[0], count_windows(layer, 0), count_windows(layer, 1), count_out_channels(layer)},
        .plan_bytes = plan_bytes,
        .scratch_bytes = scratch_bytes,
    };
    sizes->out_bytes = bytes_of(sizes->out_shape, layer->out_type);
    return NULL;
}

static const char *scratch_refusal(const dispatch_sizes *sizes, const void *scratch, size_t bytes) {
    if (!scratch) return "scratch is NULL.";
    return bytes < sizes->scratch_bytes ? "scratch_bytes is less than dispatch_measure asked for." : NULL;
}

static void run_jobs(const prepared *ready, const dsp_arrays *arrays, int64_t first, int64_t end, void *scratch) {
    dsp_call call;
    const dsp_driver *driver = dsp_begin(&call, &ready->plan, &ready->values, arrays);
    dsp_job *job = arrays->out ? driver->run : driver->pack;
    dsp_worker worker = {aligned(scratch), -1, -1};
    for (int64_t index = first; index < end; index++) job(&call, &worker, index);
}

/* Returns the copy, and moves `next` past it. */
static const void *keep_by_channel(char **next, const dispatch_layer *layer, const void *values) {
    if (!values) return NULL;
    const void *copy = memcpy(*next, values, bytes_by_channel(layer, values));
    *next += bytes_by_channel(layer, values);
    return copy;
}

/* Zero points that are all 0 would only cost a correction. */
static const int32_t *needed_zero_points(const dispatch_layer *layer) {
    for (int32_t i = 0; layer->w_zero_points && i < layer->outputs; i++)
        if (layer->w_zero_points[i]) return layer->w_zero_points;
    return NULL;
}

static void keep_values(prepared *ready, const dispatch_layer *layer) {
    ready->values = (dsp_values){
        .low = layer->clamps ? layer->low : -__builtin_inf(),
        .high = layer->clamps ? layer->high : __builtin_inf(),
        .residual_scale = layer->residual_scale != 0 ? layer->residual_scale : 1,
        .x_zero = layer->x_zero_point,
        .out_zero = layer->out_zero_point,
        .residual_zero = layer->residual_zero_point,
    };
    char *next = (char *)(ready + 1);
    ready->bias = keep_by_channel(&next, layer, layer->bias);
    ready->values.scale = keep_by_channel(&next, layer, layer->scales);
    ready->values.w_zero = keep_by_channel(&next, layer, needed_zero_points(layer));
    ready->packed = next;
}

static bool overlaps_layer(extent written, const dispatch_layer *layer) {
    const int32_t w_shape[4] = {layer->outputs, one_for_0(layer->windows[0].kernel),
                                one_for_0(layer->windows[1].kernel), layer->x_shape[3] / one_for_0(layer->groups)};
    const extent read[] = {
        {layer, sizeof *layer},
        {layer->w, bytes_of(w_shape, layer->w_type)},
        {layer->bias, bytes_by_channel(layer, layer->bias)},
        {layer->scales, bytes_by_channel(layer, layer->scales)},
        {layer->w_zero_points, bytes_by_channel(layer, layer->w_zero_points)},
    };
    for (size_t i = 0; i < sizeof read / sizeof *read; i++)
        if (overlap(written, read[i])) return true;
    return false;
}

const char *dispatch_measure(const dispatch_layer *layer, dispatch_sizes *sizes) {
    dsp_plan plan;
    return sizes ? measure(layer, &plan, sizes) : "sizes is NULL.";
}

const char *dispatch_prepare(const dispatch_layer *layer, void *plan, size_t plan_bytes, void *scratch,
                             size_t scratch_bytes) {
    prepared made = {.self = plan};
    const char *refusal = measure(layer, &made.plan, &made.sizes);
    if (!refusal) refusal = scratch_refusal(&made.sizes, scratch, scratch_bytes);
    if (refusal) return refusal;
    if (!plan) return "plan is NULL.";
    if (plan_bytes < made.sizes.plan_bytes) return "plan_bytes is less than dispatch_measure asked for.";
    const extent kept = {plan, made.sizes.plan_bytes}, work = {scratch, made.sizes.scratch_bytes};
    if (overlap(kept, work)) return "scratch overlaps the plan.";
    if (overlaps_layer(kept, layer)) return "plan overlaps the layer, or an array that it points to.";
    if (overlaps_layer(work, layer)) return "scratch overlaps the layer, or an array that it points to.";

    made.parts = one_for_0(layer->parts);
    made.x_type = layer->x_type, made.out_type = layer->out_type, made.residual_type = layer->residual_type;
    made.x_bytes = bytes_of(layer->x_shape, layer->x_type);
    made.residual_bytes = bytes_of(made.sizes.out_shape, layer->residual_type);
    prepared *ready = memcpy(aligned(plan), &made, sizeof made);
    keep_values(ready, layer);
    run_jobs(ready, &(dsp_arrays){.w = layer->w, .packed = ready->packed}, 0, ready->plan.pack_jobs, scratch);
    return NULL;
}

static const char *array_refusal(const prepared *ready, const void *x, const void *residual, const void *out,
                                 const void *scratch) {
    if (!x) return "x is NULL.";
    if (!out) return "out is NULL.";
    if (!residual && ready->residual_type) return "residual is NULL, but the layer has a residual_type.";
    if (residual && !ready->residual_type) return "residual must be NULL, since the layer has no residual_type.";
    if (!is_aligned(x, ready->x_type)) return "x is not aligned to its elements.";
    if (!is_aligned(out, ready->out_type)) return "out is not aligned to its elements.";
    if (!is_aligned(residual, ready->residual_type)) return "residual is not aligned to its elements.";
    const extent result = {out, ready->sizes.out_bytes}, work = {scratch, ready->sizes.scratch_bytes};
    const extent read[] = {
        {x, ready->x_bytes}, {residual, ready->residual_bytes}, {ready->self, ready->sizes.plan_bytes}};
    for (size_t i = 0; i < sizeof read / sizeof *read; i++) {
        if (overlap(result, read[i])) return "out overlaps x, the residual or the plan.";
        if (overlap(work, read[i])) return "scratch overlaps x, the residual or the plan.";
    }
    return overlap(work, result) ? "scratch overlaps out." : NULL;
}

const char *dispatch_run(const void *plan, int32_t part, const void *x, const void *residual, void *out, void *scratch,
                         size_t scratch_bytes) {
    if (!plan) return "plan is NULL.";
    const prepared *ready = (const prepared *)aligned(plan);
    if (ready->self != plan) return "plan was not made by dispatch_prepare at this address.";
    if (part < 0 || part >= ready->parts) return "part must be at least 0, and less than the layer's parts.";
    const char *refusal = scratch_refusal(&ready->sizes, scratch, scratch_bytes);
    if (!refusal) refusal = array_refusal(ready, x, residual, out, scratch);
    if (refusal) return refusal;
    const dsp_arrays arrays = {.out = out, .x = x, .packed = ready->packed, .bias = ready->bias, .residual = residual};
    const int64_t jobs = ready->plan.jobs;
    run_jobs(ready, &arrays, jobs * part / ready->parts, jobs * (part + 1) / ready->parts, scratch);
    return NULL;
}

const char *dispatch_instruction_set(void) {
    dsp_machine machine;
    return dsp_describe_machine(&machine).name;
}
