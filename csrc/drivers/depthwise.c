/* Depthwise convolution with vectors along the channels, so all the groups form one.
 *
 * A job is `block[2]` lines of `block[3]` outputs by `block_outputs` channels. Each input line, staged or in place,
 * enters a ring once, as lists of its pixels' addresses. */
#include "driver.h"

typedef struct {
    /* A line's list `i` has the pixels at `i * list_step + j * pixel_step` from the first window's corner. */
    int64_t lists, list_length, list_step, pixel_step;
    int64_t phases; /* with joined taps, outputs this far apart slide over the same list */
    int64_t blocks[3], line_bytes, pixel_stride, sums_stride;
    int64_t parts; /* of the segments, where one float32 chain over them all would be too long */
    int64_t part_at, totals_at;
    int64_t ring_at, held_at, lists_at, segments_at, zeros_at, sums_at, emit_at, weights_at, gather_at;
} depthwise_state;
DRIVER_STATE(depthwise_state)

/* Less than a vector of channels joins the block before it. */
static int64_t widest_block(const dsp_plan *plan) {
    return lesser(plan->block_outputs + shape_of(plan)->lanes, round_up(plan->outputs, shape_of(plan)->lanes));
}

static int64_t block_stride(const dsp_plan *plan, int64_t size) {
    int64_t bytes = widest_block(plan) * size;
    return bytes % 512 ? bytes : spread_stride(bytes);
}

static int64_t block_channels(const dsp_plan *plan, int64_t first) {
    int64_t left = plan->outputs - first;
    return left < plan->block_outputs + shape_of(plan)->lanes ? left : plan->block_outputs;
}

static void lay_out_lists(const dsp_plan *plan, depthwise_state *state) {
    const dsp_axis *axis = &plan->axis[2];
    state->phases = plan->joins_taps ? axis->dilation : 1;
    int64_t outputs = divide_up(plan->block[3], state->phases) + DSP_STRIP - 1;
    if (plan->joins_taps) {
        state->lists = lesser(state->phases, plan->block[3]), state->list_step = 1, state->pixel_step = state->phases;
        state->list_length = (outputs - 1) * axis->stride + axis->kernel;
    } else { /* adjacent taps that are a stride apart share a list */
        state->lists = axis->dilation == 1 ? lesser(axis->stride, axis->kernel) : axis->kernel;
        state->list_step = axis->dilation, state->pixel_step = axis->stride;
        state->list_length = outputs + (axis->kernel - 1) / state->lists;
    }
}

static dsp_type pixel_type(const dsp_plan *plan) {
    return plan->depthwise.reads_bytes ? DSP_U8 : shape_of(plan)->sum_type;
}

static bool has_four_taps_in_a_lane(const dsp_plan *plan) { return plan->math == DSP_MATH_I8; }

/* Bytes keep their zero point, so their weights end with their total. */
static int64_t packed_rows(const dsp_plan *plan) {
    if (has_four_taps_in_a_lane(plan)) return divide_up(count_taps(plan), 4) + 2;
    return count_taps(plan) + plan->depthwise.reads_bytes;
}

static void prepare(dsp_plan *plan) {
    depthwise_state *state = (depthwise_state *)plan->derived;
    const dsp_axis *axis = plan->axis;
    int64_t size = size_of(shape_of(plan)->sum_type), lines = axis[0].kernel * axis[1].kernel;
    lay_out_lists(plan, state);
    state->blocks[0] = divide_up(axis[1].outputs, plan->block[2]);
    state->blocks[1] = divide_up(axis[2].outputs, plan->block[3]);
    state->blocks[2] = greater(1, divide_up(plan->outputs - shape_of(plan)->lanes + 1, plan->block_outputs));
    state->sums_stride = block_stride(plan, size);
    state->pixel_stride = block_stride(plan, size_of(pixel_type(plan)));
    /* Less than a vector of channels is staged in one piece. The lanes that reach the next pixel are never stored. */
    if (plan->outputs < shape_of(plan)->lanes) state->pixel_stride = plan->outputs * size_of(pixel_type(plan));
    state->line_bytes = spread_stride(lesser(axis[2].size, span_of(&axis[2], plan->block[3])) * state->pixel_stride);

    state->ring_at = reserve(plan, plan->in_place ? 0 : lines * state->line_bytes);
    state->held_at = reserve(plan, lines * sizeof(int64_t));
    state->lists_at = reserve(plan, lines * state->lists * state->list_length * sizeof(char *));
    state->segments_at = reserve(plan, count_taps(plan) * sizeof(char **));
    state->zeros_at = reserve(plan, state->sums_stride);
    state->sums_at = reserve(plan, plan->block[3] * state->sums_stride);
    state->parts = shape_of(plan)->sum_type == DSP_F32 ? divide_up(count_taps(plan), DSP_PRODUCT_CHAIN) : 1;
    state->part_at = reserve(plan, state->parts > 1 ? plan->block[3] * state->sums_stride : 0);
    state->totals_at = reserve(plan, dsp_totals_bytes(plan, state->parts, plan->block[3] * state->sums_stride));
    state->emit_at = reserve(plan, plan->out.channel == 1 ? 0 : emit_bytes(plan->block[3], widest_block(plan)));
    state->weights_at = reserve(plan, plan->shared_panels ? 0 : packed_rows(plan) * widest_block(plan) * size);
    if (has_four_taps_in_a_lane(plan))
        state->gather_at = reserve(plan, count_taps(plan) * shape_of(plan)->lanes * size);
    plan->jobs = plan->images * axis[0].outputs * state->blocks[0] * state->blocks[1] * state->blocks[2];
    plan->pack_jobs = state->blocks[2], plan->packed_form = plan->depthwise.reads_bytes;
    plan->packed_bytes = packed_rows(plan) * round_up(plan->outputs, shape_of(plan)->lanes) * size;
}

static int64_t channel_bytes(const dsp_call *call) {
    return packed_rows(call->plan) * size_of(call->kernels->shape.sum_type);
}

typedef union {
    float f32;
    int32_t i32;
} lane;

/* An int16 weight takes the low half of its lane, so the data's high half is ignored. */
static void convert_integer_weights(const dsp_call *call, lane *weights) {
    const dsp_tile_shape *shape = &call->kernels->shape;
    const bool reads_bytes = call->plan->depthwise.reads_bytes, in_float = reads_bytes && shape->depthwise_in_float;
    int32_t totals[DSP_LINE / sizeof(int32_t)] = {0};
    for (int64_t taps = count_taps(call->plan); taps--;) {
        for (int i = 0; i < shape->lanes; i++, weights++) {
            totals[i] += weights->i32;
            *weights = in_float ? (lane){.f32 = (float)weights->i32} : (lane){.i32 = weights->i32 & 0xffff};
        }
    }
    if (reads_bytes) memcpy(weights, totals, shape->lanes * sizeof(int32_t));
}

/* Gathering has made the bytes signed, so their zero points move likewise. */
static void place_in_fours(const dsp_call *call, char *to, const dsp_weights *gathered) {
    const int64_t taps = count_taps(call->plan), lanes = gathered->width, row_bytes = lanes * sizeof(int32_t);
    const int32_t *given_zeros = call->values->w_zero, *weights = (const int32_t *)gathered->rows;
    int32_t *zeros = (int32_t *)(to + divide_up(taps, 4) * row_bytes), *totals = zeros + lanes;
    memset(to, 0, packed_rows(call->plan) * row_bytes);
    call->kernels->place(to, 0, gathered->rows, row_bytes, taps, lanes);
    for (int64_t i = 0; i < gathered->columns; i++) {
        int32_t zero = given_zeros ? given_zeros[gathered->column + i] : 0;
        if (call->plan->w.type == DSP_U8) zero -= 128;
        zeros[i] = (uint8_t)zero * 0x1010101u;
        for (int64_t tap = 0; tap < taps; tap++) totals[i] += weights[tap * lanes + i] - zero;
    }
}

/* As [vector of channels][tap]. */
static void pack_channels(const dsp_call *call, char *scratch, char *to, int64_t first) {
    const dsp_tile_shape *shape = &call->kernels->shape;
    const bool in_fours = has_four_taps_in_a_lane(call->plan);
    int64_t end = first + block_channels(call->plan, first), last = greater(first, end - shape->lanes);
    for (int64_t channel = first; channel < end; channel += shape->lanes, to += shape->lanes * channel_bytes(call)) {
        char *rows = in_fours ? scratch + state_of(call->plan)->gather_at : to;
        dsp_weights weights = dsp_panel_weights(call, call->w, 0, lesser(channel, last), rows);
        weights.columns = lesser(weights.columns, weights.width = shape->lanes);
        dsp_gather_weights(call, &weights, 0, 1);
        if (in_fours) place_in_fours(call, to, &weights);
        else if (shape->group > 1) convert_integer_weights(call, (lane *)to);
    }
}

static void pack(dsp_call *call, dsp_worker *worker, int64_t job) {
    int64_t first = job * call->plan->block_outputs;
    pack_channels(call, worker->scratch, call->packed + first * channel_bytes(call), first);
}

typedef struct {
    char *scratch;
    const char *image;
    int64_t channel, channels, first_output, outputs;
    int64_t corner, first_pixel, pixels; /* where the first window starts, and the part of each line that is read */
} depthwise_job;

/* Repeat each staged channel once per output that reads it. Going backwards, that works in place. */
static void repeat_channels(char *pixel, int64_t size, int64_t multiplier, int64_t skipped, int64_t outputs) {
    int64_t from = (skipped + outputs - 1) / multiplier, left = (skipped + outputs - 1) % multiplier;
    for (int64_t to = outputs; to--;) {
        if (size == 1) pixel[to] = pixel[from];
        else if (size == 4) ((uint32_t *)pixel)[to] = ((uint32_t *)pixel)[from];
        else ((uint64_t *)pixel)[to] = ((uint64_t *)pixel)[from];
        if (left-- == 0) from--, left = multiplier - 1;
    }
}

static void stage(const dsp_call *call, const depthwise_job *job, char *line, const int64_t at[3]) {
    const dsp_plan *plan = call->plan;
    dsp_type type = pixel_type(plan);
    int64_t multiplier = plan->multiplier, skipped = job->channel % multiplier, stride = state_of(plan)->pixel_stride;
    dsp_staging staging = dsp_staging_for(call, type, divide_up(skipped + job->channels, multiplier), stride);
    dsp_stage_line(call, &staging, line, job->image, at, 1, job->pixels);
    for (int64_t pixel = 0; multiplier > 1 && pixel < job->pixels; pixel++)
        repeat_channels(line + pixel * stride, size_of(type), multiplier, skipped, job->channels);
}

static int64_t input_stride(const dsp_plan *plan) {
    return plan->in_place ? plan->x.axis[2] * size_of(plan->x.type) : state_of(plan)->pixel_stride;
}

static const char **lists_of(const dsp_plan *plan, const depthwise_job *job, int64_t slot) {
    const depthwise_state *state = state_of(plan);
    return (const char **)(job->scratch + state->lists_at) + slot * state->lists * state->list_length;
}

/* Put the input line that starts `at` into a slot of the ring. */
static void enter_line(const dsp_call *call, const depthwise_job *job, const int64_t at[3], int64_t slot) {
    const dsp_plan *plan = call->plan;
    const depthwise_state *state = state_of(plan);
    const dsp_layout *x = &plan->x;
    bool exists = at[0] >= 0 && at[0] < plan->axis[0].size && at[1] >= 0 && at[1] < plan->axis[1].size;
    int64_t pixels = exists ? greater(0, job->pixels) : 0;
    int64_t stride = input_stride(plan);
    char *staged = job->scratch + state->ring_at + slot * state->line_bytes;
    const char *line = staged, *zeros = job->scratch + state->zeros_at, **entry = lists_of(plan, job, slot);
    if (pixels && plan->in_place)
        line = job->image + (at[0] * x->axis[0] + at[1] * x->axis[1] + at[2] * x->axis[2]) * size_of(x->type);
    else if (pixels) stage(call, job, staged, at);

    const int64_t length = state->list_length, step = state->pixel_step;
    for (int64_t list = 0; list < state->lists; list++) {
        const char **end = entry + length;
        int64_t pixel = job->corner - job->first_pixel + list * state->list_step;
        for (; entry < end && pixel < 0; pixel += step) *entry++ = zeros;
        int64_t count = lesser(end - entry, step == 1 ? pixels - pixel : divide_up(pixels - pixel, step));
        _Pragma("GCC unroll 8")
        for (int64_t j = 0, offset = pixel * stride; j < count; j++, offset += step * stride) *entry++ = line + offset;
        while (entry < end) *entry++ = zeros;
    }
}

/* Fill in the first phase's segments for one line of outputs, and return how many there are. */
static int64_t find_segments(const dsp_call *call, const depthwise_job *job, int64_t slice, int64_t line) {
    const dsp_plan *plan = call->plan;
    const depthwise_state *state = state_of(plan);
    const dsp_axis *axis = plan->axis;
    const char ***segments = (const char ***)(job->scratch + state->segments_at);
    int64_t *held = (int64_t *)(job->scratch + state->held_at), count = 0;
    int64_t top = line * axis[1].stride, turn = top / axis[1].dilation % axis[1].kernel;
    for (int64_t i = 0; i < axis[0].kernel; i++) {
        for (int64_t j = 0; j < axis[1].kernel; j++) {
            int64_t padded = top + j * axis[1].dilation;
            int64_t slot = i * axis[1].kernel + turn + j - (turn + j < axis[1].kernel ? 0 : axis[1].kernel);
            const int64_t at[3] = {slice * axis[0].stride - axis[0].before + i * axis[0].dilation,
                                   padded - axis[1].before, job->first_pixel};
            if (replaces(&held[slot], padded)) enter_line(call, job, at, slot);
            const char **lists = lists_of(plan, job, slot);
            for (int64_t tap = 0, list = 0; tap < (plan->joins_taps ? 1 : axis[2].kernel); tap++) {
                segments[count++] = lists + list * state->list_length;
                if (++list == state->lists) list = 0, lists++;
            }
        }
    }
    return count;
}

static void convolve_line(const dsp_call *call, const depthwise_job *job, dsp_line line) {
    const depthwise_state *state = state_of(call->plan);
    const char ***segments = (const char ***)line.segments;
    const int64_t phases = state->phases, stride = line.store.out_stride;
    line.store.out_stride *= phases;
    for (int64_t phase = 0; phase < lesser(phases, job->outputs); phase++, line.store.out += stride) {
        line.outputs = divide_up(job->outputs - phase, phases);
        (call->plan->depthwise.reads_bytes ? call->kernels->depthwise_bytes : call->kernels->depthwise)(&line);
        for (int64_t i = 0; i < line.segment_count; i++) segments[i] += state->list_length;
    }
}

static void convolve_in_parts(const dsp_call *call, const depthwise_job *job, const dsp_line *whole) {
    const depthwise_state *state = state_of(call->plan);
    const int64_t stride = state->sums_stride, vector_bytes = call->kernels->shape.lanes * sizeof(float);
    dsp_store onto = whole->store;
    onto.partial = onto.out, onto.partial_stride = stride;
    const dsp_partial_sums sums = {onto.out, job->scratch + state->totals_at, stride, job->outputs, job->channels};
    for (int64_t part = 0; part < state->parts; part++) {
        dsp_line line = *whole;
        int64_t first = part * whole->segment_count / state->parts;
        line.segment_count = (part + 1) * whole->segment_count / state->parts - first;
        line.segments += first, line.weights += first * line.taps * vector_bytes;
        if (part) line.store.out = job->scratch + state->part_at;
        convolve_line(call, job, line);
        if (part) call->kernels->sums->finish(&onto, line.store.out, stride, job->outputs, job->channels);
        dsp_carry(call->plan, &sums, part + 1, state->parts - part - 1);
    }
}

static void run(dsp_call *call, dsp_worker *worker, int64_t index) {
    const dsp_plan *plan = call->plan;
    const depthwise_state *state = state_of(plan);
    const dsp_axis *axis = plan->axis;
    depthwise_job job = {.scratch = worker->scratch};
    int64_t pillar = take_digit(&index, state->blocks[1] * state->blocks[2]), rest = pillar;
    job.channel = take_digit(&rest, state->blocks[2]) * plan->block_outputs;
    job.channels = block_channels(plan, job.channel);
    job.first_output = rest * plan->block[3];
    job.outputs = lesser(plan->block[3], axis[2].outputs - job.first_output);
    job.corner = job.first_output * axis[2].stride - axis[2].before, job.first_pixel = greater(0, job.corner);
    job.pixels = lesser(axis[2].size, job.corner + span_of(&axis[2], job.outputs)) - job.first_pixel;
    int64_t first_line = take_digit(&index, state->blocks[0]) * plan->block[2];
    int64_t ring_key = index * state->blocks[1] * state->blocks[2] + pillar;
    int64_t slice = take_digit(&index, axis[0].outputs), image = index;
    int64_t x_offset = image * plan->x.outer + job.channel / plan->multiplier * plan->x.channel;
    job.image = call->x + x_offset * size_of(plan->x.type);

    dsp_line line = {
        .segments = (const char *const *const *)(job.scratch + state->segments_at),
        .channels = greater(job.channels, call->kernels->shape.lanes),
        .pixel_stride = input_stride(plan),
        .far = plan->depthwise.far,
        .zero = dsp_staging_for(call, pixel_type(plan), 0, 0).padding,
        .taps = plan->joins_taps ? (int)axis[2].kernel : 1,
        .stride = plan->joins_taps ? (int)axis[2].stride : 1,
        .has_weight_zeros = call->values->w_zero || plan->w.type == DSP_U8,
        .weights = job.scratch + state->weights_at,
        .vector_weights = packed_rows(plan),
    };
    if (plan->shared_panels) line.weights = call->packed + job.channel * channel_bytes(call);
    else if (replaces(&worker->weights_key, job.channel))
        pack_channels(call, job.scratch, job.scratch + state->weights_at, job.channel);
    if (worker->input_key < 0) memset(job.scratch + state->zeros_at, line.zero, state->sums_stride);
    if (replaces(&worker->input_key, ring_key)) /* otherwise this job lies below the last, and shares lines with it */
        memset(job.scratch + state->held_at, -1, axis[0].kernel * axis[1].kernel * sizeof(int64_t));
    bool fused = plan->depthwise.reads_bytes ? call->epilogue.requantizes : call->epilogue.plain && !call->residual;
    fused &= line.channels == job.channels && state->parts == 1;
    const dsp_store sums = {.out = job.scratch + state->sums_at, .out_stride = state->sums_stride};

    const dsp_layout *out = &plan->out;
    int64_t offset = image * out->outer + slice * out->axis[0] + job.first_output * out->axis[2];
    dsp_region region = {0, out->axis[2], 1, job.outputs, job.channel, job.channels};
    for (int64_t y = first_line; y < lesser(first_line + plan->block[2], axis[1].outputs); y++) {
        line.segment_count = find_segments(call, &job, slice, y);
        region.offset = offset + y * out->axis[1] + job.channel * out->channel;
        dsp_store store = dsp_open_store(call, &region, job.scratch + state->emit_at);
        line.store = fused ? store : sums;
        if (state->parts == 1) convolve_line(call, &job, line);
        else convolve_in_parts(call, &job, &line);
        if (!fused) call->kernels->sums->finish(&store, sums.out, sums.out_stride, job.outputs, job.channels);
        dsp_close_store(call, &region, &store);
    }
}

const dsp_driver dsp_depthwise_driver = {prepare, pack, run};
