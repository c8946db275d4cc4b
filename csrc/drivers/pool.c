/* Max and average pools. With channels last, vectors run along the channels. With channels first, the lines under each
 * line of outputs are first pooled into one row. Rows are then transposed, so that they can stand in for channels.
 *
 * A piece is `block[3]` outputs of a line by `block_outputs` channels or rows, and a job is `block[2]` pieces. */
#include "driver.h"

typedef struct {
    int64_t lines, line_pieces, channel_pieces, pieces;
    int64_t pixel_stride, row_stride, sums_at, rows_at, turned_at, divisors_at;
} pool_state;
DRIVER_STATE(pool_state)

/* The taps of a window that lie inside the input. */
typedef struct {
    int64_t first, count, divisor;
} reach;

INLINE reach reach_of(const dsp_plan *plan, const dsp_axis *axis, int64_t output) {
    if (plan->pool.adaptive) {
        int64_t first = output * axis->size / axis->outputs;
        int64_t count = divide_up((output + 1) * axis->size, axis->outputs) - first;
        return (reach){first, count, count};
    }
    int64_t start = output * axis->stride - axis->before, stop = start + span_of(axis, 1);
    if (start >= 0 && stop <= axis->size) return (reach){start, axis->kernel, axis->kernel};
    int64_t first = start >= 0 ? start : start + round_up(-start, axis->dilation), end = lesser(stop, axis->size);
    int64_t count = end > first ? divide_up(end - first, axis->dilation) : 0;
    int64_t divisor = plan->pool.count_padding ? lesser(stop, axis->size + axis->after) - start : count;
    return (reach){count ? first : 0, count, greater(divisor, 1)};
}

/* How many outputs, from this one up to `most`, have whole windows that are evenly spaced. At least 1. */
INLINE int64_t count_alike(const dsp_plan *plan, const dsp_axis *axis, int64_t output, reach taps, int64_t most) {
    if (plan->pool.adaptive || taps.count < axis->kernel || most == 1) return 1;
    return lesser(most, (axis->size + axis->before - span_of(axis, 1)) / axis->stride + 1 - output);
}

static void prepare(dsp_plan *plan) {
    pool_state *state = (pool_state *)plan->derived;
    const dsp_axis *last = &plan->axis[2];
    const bool by_row = plan->outputs == 1, turns = plan->pool.turns_rows;
    int64_t size = size_of(shape_of(plan)->sum_type);
    state->lines = plan->images * dsp_count_groups(plan) * plan->axis[0].outputs * plan->axis[1].outputs;
    state->line_pieces = divide_up(last->outputs, plan->block[3]);
    state->channel_pieces = divide_up(by_row ? state->lines : plan->outputs, plan->block_outputs);
    state->pieces = (by_row ? 1 : state->lines) * state->line_pieces * state->channel_pieces;
    state->pixel_stride = round_up(plan->block_outputs * size, DSP_LINE);
    state->sums_at = reserve(plan, plan->block[3] * (by_row && !turns ? size : state->pixel_stride));
    plan->jobs = divide_up(state->pieces, plan->block[2]);
    if (!by_row) return;
    int64_t step = plan->pool.adaptive ? last->size / last->outputs + 1 : last->stride;
    int64_t span = lesser(last->size, (plan->block[3] - 1) * step + last->kernel * last->dilation + 1);
    state->row_stride = spread_stride(greater(span, plan->block[3]) * size);
    state->rows_at = reserve(plan, plan->in_place && !turns ? 0 : plan->block_outputs * state->row_stride);
    state->turned_at = reserve(plan, turns ? span * state->pixel_stride : 2 * plan->block[3] * size);
    state->divisors_at = reserve(plan, state->pixel_stride);
}

/* Some outputs of a line, and the inputs under them. */
typedef struct {
    int64_t first, count, begin, end;
} stretch;

static stretch stretch_of(const dsp_plan *plan, int64_t piece) {
    const dsp_axis *axis = &plan->axis[2];
    int64_t first = piece * plan->block[3], count = lesser(plan->block[3], axis->outputs - first), last = first + count;
    if (plan->pool.adaptive)
        return (stretch){first, count, first * axis->size / axis->outputs, divide_up(last * axis->size, axis->outputs)};
    int64_t begin = lesser(axis->size, greater(0, first * axis->stride - axis->before));
    return (stretch){first, count, begin, greater(begin, lesser(axis->size, span_of(axis, last) - axis->before))};
}

/* Fills in the first two axes of the window for one line of outputs. Returns x at the start of its first line. */
static const char *find_lines(const dsp_call *call, int64_t line, dsp_window *window, double *divisor, int64_t most) {
    const dsp_plan *plan = call->plan;
    int64_t size = size_of(plan->x.type), offset = 0;
    *divisor = plan->pool.average; /* 0 asks the kernels for the largest value */
    for (int i = 2; i--;) {
        int64_t output = take_digit(&line, plan->axis[i].outputs);
        reach taps = reach_of(plan, &plan->axis[i], output);
        window->count[i] = taps.count, window->step[i] = plan->axis[i].dilation * plan->x.axis[i] * size;
        offset += taps.first * plan->x.axis[i], *divisor *= taps.divisor;
        if (i) window->repeats = count_alike(plan, &plan->axis[i], output, taps, most);
    }
    window->repeat_step = plan->axis[1].stride * plan->x.axis[1] * size;
    offset += take_digit(&line, plan->groups[LAST_GROUP_AXIS]) * plan->x.group[LAST_GROUP_AXIS];
    return call->x + (offset + line * plan->x.outer) * size;
}

/* `pixels` begins at the stretch's first input, and has a row for each. */
static void pool_pixels(const dsp_call *call, char *sums, dsp_matrix pixels, int64_t channels, dsp_window window,
                        double divisor, stretch part) {
    const dsp_plan *plan = call->plan;
    const dsp_axis *axis = &plan->axis[2];
    window.step[2] = axis->dilation * pixels.row_stride, window.repeat_step = axis->stride * pixels.row_stride;
    window.sums_stride = state_of(plan)->pixel_stride;
    for (int64_t done = 0; done < part.count; done += window.repeats) {
        reach taps = reach_of(plan, axis, part.first + done);
        window.count[2] = taps.count;
        window.repeats = count_alike(plan, axis, part.first + done, taps, part.count - done);
        const char *x = pixels.data + (taps.count ? taps.first - part.begin : 0) * pixels.row_stride;
        call->kernels->sums->pool(sums + done * window.sums_stride, x, pixels.type, &window, channels,
                                  divisor * taps.divisor);
    }
}

static void pool_channels(const dsp_call *call, char *scratch, int64_t piece) {
    const dsp_plan *plan = call->plan;
    const pool_state *state = state_of(plan);
    int64_t channel = take_digit(&piece, state->channel_pieces) * plan->block_outputs, size = size_of(plan->x.type);
    int64_t channels = lesser(plan->block_outputs, plan->outputs - channel);
    stretch part = stretch_of(plan, take_digit(&piece, state->line_pieces));
    dsp_window window = {0};
    double divisor;
    const char *x = find_lines(call, piece, &window, &divisor, 1) + (part.begin * plan->x.axis[2] + channel) * size;
    char *sums = scratch + state->sums_at;
    pool_pixels(call, sums, (dsp_matrix){x, plan->x.type, plan->x.axis[2] * size}, channels, window, divisor, part);
    int64_t offset = (piece * plan->axis[2].outputs + part.first) * plan->outputs + channel;
    dsp_store store = {
        .out = call->out + offset * size, .out_stride = plan->outputs * size, .epilogue = &call->epilogue};
    call->kernels->sums->finish(&store, sums, state->pixel_stride, part.count, channels);
}

/* The largest values or the sums down each row's lines. Each row's divisor waits, so that a mean is rounded once. */
static dsp_matrix gather_rows(const dsp_call *call, char *scratch, int64_t first, int64_t rows, stretch part) {
    const dsp_plan *plan = call->plan;
    const pool_state *state = state_of(plan);
    const dsp_type type = call->kernels->shape.sum_type;
    const int64_t size = size_of(type), skipped = part.begin * size_of(plan->x.type);
    dsp_window window = {.count[2] = 1, .sums_stride = state->row_stride};
    double divisor;
    if (plan->in_place) {
        int64_t stride = (dsp_count_groups(plan) > 1 ? plan->x.group[LAST_GROUP_AXIS] : plan->x.outer) * size;
        return (dsp_matrix){call->x + first * stride + skipped, type, stride, size};
    }
    for (int64_t row = 0; row < rows;) {
        const char *x = find_lines(call, first + row, &window, &divisor, rows - row) + skipped;
        call->kernels->sums->pool(scratch + state->rows_at + row * state->row_stride, x, plan->x.type, &window,
                                  part.end - part.begin, plan->pool.average);
        for (int64_t end = row + window.repeats; row < end; row++) {
            if (type == DSP_F32) ((float *)(scratch + state->divisors_at))[row] = (float)divisor;
            else ((double *)(scratch + state->divisors_at))[row] = divisor;
        }
    }
    return (dsp_matrix){scratch + state->rows_at, type, state->row_stride, size};
}

static void pool_turned_rows(const dsp_call *call, char *scratch, dsp_matrix from, int64_t rows, stretch part,
                             const dsp_store *store) {
    const dsp_plan *plan = call->plan;
    const pool_state *state = state_of(plan);
    const int64_t size = from.column_stride, stride = state->pixel_stride;
    char *turned = scratch + state->turned_at, *sums = scratch + state->sums_at, *back = scratch + state->rows_at;
    dsp_window window = {.count = {1, 1}, .divisors = plan->in_place ? NULL : scratch + state->divisors_at};
    plan->kernels->move(turned, stride, size, &(dsp_matrix){from.data, from.type, size, from.row_stride},
                        part.end - part.begin, rows);
    pool_pixels(call, sums, (dsp_matrix){turned, from.type, stride}, rows, window, plan->pool.average, part);
    dsp_matrix pooled = {sums, from.type, size, stride};
    if (plan->out.type == from.type)
        return plan->kernels->move(store->out, store->out_stride, size, &pooled, rows, part.count);
    plan->kernels->move(back, state->row_stride, size, &pooled, rows, part.count);
    call->kernels->sums->finish(store, back, state->row_stride, rows, part.count);
}

/* At a stride of 1 or 2, vectors along the row pool a window at every place, and the right ones are kept. */
static void pool_one_row(const dsp_call *call, char *to, char *spare, dsp_matrix from, double divisor, stretch part) {
    const dsp_plan *plan = call->plan;
    const dsp_axis *axis = &plan->axis[2];
    const int64_t size = from.column_stride;
    for (int64_t done = 0, count; done < part.count; done += count, to += count * size) {
        reach taps = reach_of(plan, axis, part.first + done);
        const char *x = from.data + (taps.count ? taps.first - part.begin : 0) * size;
        count = axis->stride <= 2 ? count_alike(plan, axis, part.first + done, taps, part.count - done) : 1;
        if (count == 1) {
            call->kernels->sums->pool_scalars(to, x, taps.count, axis->dilation, divisor * taps.divisor);
            continue;
        }
        dsp_window window = {{1, 1, taps.count}, {0, 0, axis->dilation * size}, .repeats = 1};
        call->kernels->sums->pool(spare, x, from.type, &window, (count - 1) * axis->stride + 1, divisor * taps.divisor);
        plan->kernels->move(to, 0, size, &(dsp_matrix){spare, from.type, 0, axis->stride * size}, 1, count);
    }
}

static void pool_rows(const dsp_call *call, char *scratch, int64_t piece) {
    const dsp_plan *plan = call->plan;
    const pool_state *state = state_of(plan);
    stretch part = stretch_of(plan, take_digit(&piece, state->line_pieces));
    int64_t first = piece * plan->block_outputs, rows = lesser(plan->block_outputs, state->lines - first);
    int64_t size = size_of(plan->out.type), stride = plan->axis[2].outputs * size;
    dsp_store store = {
        .out = call->out + first * stride + part.first * size, .out_stride = stride, .epilogue = &call->epilogue};
    dsp_matrix from = gather_rows(call, scratch, first, rows, part);
    if (plan->pool.turns_rows) return pool_turned_rows(call, scratch, from, rows, part, &store);
    double divisor;
    find_lines(call, first, &(dsp_window){0}, &divisor, 1);
    char *sums = plan->out.type == from.type ? store.out : scratch + state->sums_at;
    pool_one_row(call, sums, scratch + state->turned_at, from, divisor, part);
    if (sums != store.out) call->kernels->sums->finish(&store, sums, 0, 1, part.count);
}

static void run(dsp_call *call, dsp_worker *worker, int64_t job) {
    int64_t pieces = state_of(call->plan)->pieces, block = call->plan->block[2];
    for (int64_t piece = job * block; piece < lesser(pieces, (job + 1) * block); piece++)
        (call->plan->outputs == 1 ? pool_rows : pool_channels)(call, worker->scratch, piece);
}

const dsp_driver dsp_pool_driver = {prepare, NULL, run};
