/* Depthwise convolution with vectors along the channels, so all the groups form one.
 *
 * A job is `block[2]` lines of `block[3]` outputs by `block_outputs` channels. It reads the input in place if that
 * has the sum's type and at least a vector of channels. Otherwise it stages each line once, in a ring. Padding is never
 * staged: the kernel masks it. */
#include "driver.h"

typedef struct {
    int taps, stride; /* of a segment; other widths, strides and dilations make a segment of each tap */
    int64_t phases;   /* with dilation, outputs this far apart slide over the same pixels */
    int64_t blocks[3], ring_lines, line_bytes, pixel_stride, sums_stride;
    int64_t ring_at, held_at, lines_at, segments_at, sums_at, emit_at, weights_at;
} depthwise_state;

static const depthwise_state *state_of(const dsp_plan *plan) { return (const depthwise_state *)plan->derived; }

static int64_t span_of(const dsp_axis *axis, int64_t outputs) {
    return (outputs - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1;
}

/* Less than a vector of channels joins the block before it. */
static int64_t widest_block(const dsp_plan *plan) {
    return lesser(plan->block_outputs + shape_of(plan)->lanes, round_up(plan->outputs, shape_of(plan)->lanes));
}

static int64_t block_channels(const dsp_plan *plan, int64_t first) {
    int64_t left = plan->outputs - first;
    return left < plan->block_outputs + shape_of(plan)->lanes ? left : plan->block_outputs;
}

static void prepare(dsp_plan *plan) {
    depthwise_state *state = (depthwise_state *)plan->derived;
    const dsp_axis *axis = plan->axis;
    int64_t size = size_of(shape_of(plan)->sum_type), lines = axis[0].kernel * axis[1].kernel, width = axis[2].kernel;
    bool slides = (width == 3 || width == 5 || width == 7) && axis[2].stride <= 2 &&
                  (axis[2].dilation == 1 || (axis[2].stride == 1 && 4 * axis[2].dilation <= axis[2].outputs));
    state->phases = slides ? axis[2].dilation : 1;
    state->taps = slides ? (int)width : 1, state->stride = slides ? (int)axis[2].stride : 1;
    state->blocks[0] = divide_up(axis[1].outputs, plan->block[2]);
    state->blocks[1] = divide_up(axis[2].outputs, plan->block[3]);
    state->blocks[2] = greater(1, divide_up(plan->outputs - shape_of(plan)->lanes + 1, plan->block_outputs));
    state->sums_stride = state->pixel_stride = widest_block(plan) * size;
    state->line_bytes = spread_stride(lesser(axis[2].size, span_of(&axis[2], plan->block[3])) * state->pixel_stride);
    state->ring_lines = plan->in_place ? 0 : lines;

    state->ring_at = reserve(plan, state->ring_lines * state->line_bytes);
    state->held_at = reserve(plan, lines * sizeof(int64_t));
    state->lines_at = reserve(plan, lines * sizeof(char *));
    state->segments_at = reserve(plan, count_taps(plan) * sizeof(dsp_segment));
    state->sums_at = reserve(plan, plan->block[3] * state->sums_stride);
    state->emit_at = reserve(plan, plan->out.channel == 1 ? 0 : emit_bytes(plan->block[3], widest_block(plan)));
    state->weights_at = reserve(plan, plan->shared_panels ? 0 : count_taps(plan) * widest_block(plan) * size);
    plan->jobs = plan->images * axis[0].outputs * state->blocks[0] * state->blocks[1] * state->blocks[2];
    plan->pack_jobs = state->blocks[2], plan->packed_form = plan->in_float;
    plan->packed_bytes = count_taps(plan) * round_up(plan->outputs, shape_of(plan)->lanes) * size;
}

static int64_t channel_bytes(const dsp_call *call) {
    return count_taps(call->plan) * size_of(call->kernels->shape.sum_type);
}

typedef union {
    float f32;
    int32_t i32;
} lane;

/* As [vector of channels][tap]. An int16 weight takes the low half of its lane, so the data's high half is ignored. */
static void pack_channels(const dsp_call *call, char *to, int64_t first) {
    const dsp_plan *plan = call->plan;
    const dsp_tile_shape *shape = &call->kernels->shape;
    int64_t taps = count_taps(plan), size = size_of(shape->sum_type), vector = shape->lanes * size;
    int64_t end = first + block_channels(plan, first), last = greater(first, end - shape->lanes);
    for (int64_t channel = first; channel < end; channel += shape->lanes, to += taps * vector) {
        dsp_weights weights = dsp_panel_weights(call, call->w, 0, lesser(channel, last), to);
        weights.columns = lesser(weights.columns, weights.width = shape->lanes);
        dsp_gather_weights(call, &weights, 0, 1);
        for (int64_t i = 0; shape->group > 1 && i < taps * shape->lanes; i++) {
            int32_t weight = ((int32_t *)to)[i];
            ((lane *)to)[i] = plan->in_float ? (lane){.f32 = (float)weight} : (lane){.i32 = weight & 0xffff};
        }
    }
}

static void pack(dsp_call *call, dsp_worker *worker, int64_t job) {
    int64_t first = job * call->plan->block_outputs;
    pack_channels(call, call->packed + first * channel_bytes(call), first);
}

typedef struct {
    char *scratch;
    const char *image;
    int64_t channel, channels, first_output, outputs;
    int64_t first_pixel, pixels; /* the part of each input line that the outputs are over */
} depthwise_job;

/* Repeat each staged channel once per output that reads it. Going backwards, that works in place. */
static void repeat_channels(char *pixel, int64_t size, int64_t multiplier, int64_t skipped, int64_t outputs) {
    int64_t from = (skipped + outputs - 1) / multiplier, left = (skipped + outputs - 1) % multiplier;
    for (int64_t to = outputs; to--;) {
        if (size == 4) ((uint32_t *)pixel)[to] = ((uint32_t *)pixel)[from];
        else ((uint64_t *)pixel)[to] = ((uint64_t *)pixel)[from];
        if (left-- == 0) from--, left = multiplier - 1;
    }
}

/* The address of `first_pixel` in an input line, or NULL for padding. `slot` is its place in the ring. */
static const char *find_line(const dsp_call *call, const depthwise_job *job, int64_t at[3], int64_t slot) {
    const dsp_plan *plan = call->plan;
    const depthwise_state *state = state_of(plan);
    const dsp_layout *x = &plan->x;
    if (at[0] < 0 || at[0] >= plan->axis[0].size || at[1] < 0 || at[1] >= plan->axis[1].size) return NULL;
    if (plan->in_place)
        return job->image + (at[0] * x->axis[0] + at[1] * x->axis[1] + at[2] * x->axis[2]) * size_of(x->type);
    char *line = job->scratch + state->ring_at + slot * state->line_bytes;
    if (replaces((int64_t *)(job->scratch + state->held_at) + slot, at[1]) && job->pixels > 0) {
        dsp_type type = plan->in_float ? DSP_F32 : call->kernels->shape.sum_type;
        int64_t multiplier = plan->multiplier, skipped = job->channel % multiplier;
        dsp_staging staging =
            dsp_staging_for(call, type, divide_up(skipped + job->channels, multiplier), state->pixel_stride);
        dsp_stage_line(call, &staging, line, job->image, at, 1, job->pixels);
        for (int64_t pixel = 0; multiplier > 1 && pixel < job->pixels; pixel++)
            repeat_channels(line + pixel * state->pixel_stride, size_of(type), multiplier, skipped, job->channels);
    }
    return line;
}

/* Bits for those of 32 pixels, `step` apart from `first`, that lie in [0, end). */
static uint64_t existing(int64_t first, int64_t step, int64_t end) {
    int64_t skipped = first >= 0 ? 0 : step == 1 ? -first : divide_up(-first, step);
    int64_t count = end <= first ? 0 : step == 1 ? end - first : divide_up(end - first, step);
    return ((UINT64_C(1) << lesser(count, 32)) - 1) & -(UINT64_C(1) << lesser(skipped, 32));
}

static void convolve_line(const dsp_call *call, const depthwise_job *job, dsp_strip strip) {
    const dsp_plan *plan = call->plan;
    const depthwise_state *state = state_of(plan);
    const dsp_axis *axis = &plan->axis[2];
    const char **lines = (const char **)(job->scratch + state->lines_at);
    dsp_segment *segments = (dsp_segment *)(job->scratch + state->segments_at);
    int64_t pixel_stride = plan->in_place ? plan->x.axis[2] * size_of(plan->x.type) : state->pixel_stride;
    int64_t line_count = plan->axis[0].kernel * plan->axis[1].kernel, per_line = state->taps > 1 ? 1 : axis->kernel;
    int64_t phases = state->phases, step = state->taps > 1 ? phases : axis->stride;
    const dsp_store store = strip.store;
    strip.segments = segments, strip.segment_count = line_count * per_line, strip.pixel_stride = step * pixel_stride;
    strip.store.out_stride *= phases, strip.store.residual_stride *= phases;

    for (int64_t phase = 0; phase < phases; phase++) {
        for (int64_t done = phase; done < job->outputs; done += DSP_STRIP * phases) {
            int64_t first = (job->first_output + done) * axis->stride - axis->before - job->first_pixel;
            for (int64_t tap = 0; tap < per_line; tap++, first += axis->dilation) {
                uint64_t mask = existing(first, step, job->pixels);
                for (int64_t line = 0; line < line_count; line++)
                    segments[line * per_line + tap] = lines[line]
                                                          ? (dsp_segment){lines[line] + first * pixel_stride, mask}
                                                          : (dsp_segment){job->scratch, 0};
            }
            strip.outputs =
                lesser(DSP_STRIP, phases == 1 ? job->outputs - done : divide_up(job->outputs - done, phases));
            strip.store.out = store.out + done * store.out_stride;
            if (store.residual) strip.store.residual = store.residual + done * store.residual_stride;
            (plan->in_float ? plan->kernels->products[DSP_MATH_F32] : call->kernels)->depthwise(&strip);
        }
    }
}

static void run(dsp_call *call, dsp_worker *worker, int64_t index) {
    const dsp_plan *plan = call->plan;
    const depthwise_state *state = state_of(plan);
    const dsp_axis *axis = plan->axis;
    depthwise_job job = {.scratch = worker->scratch};
    job.channel = take_digit(&index, state->blocks[2]) * plan->block_outputs;
    job.channels = block_channels(plan, job.channel);
    job.first_output = take_digit(&index, state->blocks[1]) * plan->block[3];
    job.outputs = lesser(plan->block[3], axis[2].outputs - job.first_output);
    int64_t start = job.first_output * axis[2].stride - axis[2].before;
    job.first_pixel = greater(0, start);
    job.pixels = lesser(axis[2].size, start + span_of(&axis[2], job.outputs)) - job.first_pixel;
    int64_t first_line = take_digit(&index, state->blocks[0]) * plan->block[2],
            slice = take_digit(&index, axis[0].outputs);
    job.image =
        call->x + (index * plan->x.outer + job.channel / plan->multiplier * plan->x.channel) * size_of(plan->x.type);

    dsp_strip strip = {.channels = greater(job.channels, call->kernels->shape.lanes), .taps = state->taps,
                       .as_integers = plan->in_float,
                       .stride = state->stride, .weights = job.scratch + state->weights_at};
    if (plan->shared_panels) strip.weights = call->packed + job.channel * channel_bytes(call);
    else if (replaces(&worker->weights_key, job.channel))
        pack_channels(call, job.scratch + state->weights_at, job.channel);
    bool fused = call->epilogue.plain && strip.channels == job.channels && !plan->in_float;
    dsp_store sums = {.out = job.scratch + state->sums_at, .out_stride = state->sums_stride};
    memset(job.scratch + state->held_at, -1, state->ring_lines * sizeof(int64_t));

    for (int64_t line = first_line; line < lesser(first_line + plan->block[2], axis[1].outputs); line++) {
        const char **found = (const char **)(job.scratch + state->lines_at);
        int64_t top = line * axis[1].stride, turn = plan->in_place ? 0 : top / axis[1].dilation % axis[1].kernel;
        for (int64_t i = 0; i < axis[0].kernel; i++) {
            for (int64_t j = 0; j < axis[1].kernel; j++) {
                int64_t at[3] = {slice * axis[0].stride - axis[0].before + i * axis[0].dilation,
                                 top - axis[1].before + j * axis[1].dilation, job.first_pixel};
                int64_t slot = turn + j - (turn + j < axis[1].kernel ? 0 : axis[1].kernel);
                *found++ = find_line(call, &job, at, i * axis[1].kernel + slot);
            }
        }
        const dsp_layout *out = &plan->out;
        int64_t offset =
            index * out->outer + slice * out->axis[0] + line * out->axis[1] + job.first_output * out->axis[2];
        dsp_region region = {
            offset + job.channel * out->channel, out->axis[2], 1, job.outputs, job.channel, job.channels};
        dsp_store store = dsp_open_store(call, &region, job.scratch + state->emit_at);
        strip.store = fused ? store : sums;
        convolve_line(call, &job, strip);
        if (!fused) call->kernels->sums->finish(&store, sums.out, sums.out_stride, job.outputs, job.channels);
        dsp_close_store(call, &region, &store);
    }
}

const dsp_driver dsp_depthwise_driver = {prepare, pack, run};
