/* Max and average pools. With channels last, vectors run along the channels. With channels first, each plane is an
 * image of one channel: vectors pool its lines, and scalars pool along the result.
 *
 * A piece is `block[3]` outputs of one line by `block_outputs` channels, and a job is `block[2]` pieces. */
#include "driver.h"

typedef struct {
    int64_t line_pieces, channel_pieces, pieces, sums_stride, sums_at, line_at;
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

static void prepare(dsp_plan *plan) {
    pool_state *state = (pool_state *)plan->derived;
    const dsp_axis *last = &plan->axis[2];
    int64_t size = size_of(shape_of(plan)->sum_type);
    int64_t step = plan->pool.adaptive ? last->size / last->outputs + 1 : last->stride;
    state->line_pieces = divide_up(last->outputs, plan->block[3]);
    state->channel_pieces = divide_up(plan->outputs, plan->block_outputs);
    state->pieces = plan->images * dsp_count_groups(plan) * plan->axis[0].outputs * plan->axis[1].outputs *
                    state->line_pieces * state->channel_pieces;
    state->sums_stride = plan->outputs == 1 ? size : round_up(plan->block_outputs * size, DSP_LINE);
    state->sums_at = reserve(plan, plan->block[3] * state->sums_stride);
    int64_t span = lesser(last->size, plan->block[3] * step + last->kernel * last->dilation + 1);
    state->line_at = reserve(plan, plan->outputs == 1 && !plan->in_place ? span * size : 0);
    plan->jobs = divide_up(state->pieces, plan->block[2]);
}

static void pool_pixels(const dsp_call *call, char *sums, const char *x, dsp_window window, double divisor,
                        int64_t first, int64_t count, int64_t channels) {
    const dsp_plan *plan = call->plan;
    int64_t step = plan->x.axis[2] * size_of(plan->x.type), stride = state_of(plan)->sums_stride;
    window.step[2] = plan->axis[2].dilation * step;
    for (int64_t output = first; output < first + count; output++, sums += stride) {
        reach taps = reach_of(plan, &plan->axis[2], output);
        window.count[2] = taps.count;
        call->kernels->sums->pool(sums, x + taps.first * step, plan->x.type, &window, channels, divisor * taps.divisor);
    }
}

static void pool_plane(const dsp_call *call, char *sums, char *line, const char *x, dsp_window window, double divisor,
                       int64_t first, int64_t count) {
    const dsp_plan *plan = call->plan;
    const dsp_axis *axis = &plan->axis[2];
    int64_t size = size_of(call->kernels->shape.sum_type), begin = 0;
    if (!plan->in_place) {
        int64_t last = first + count - 1, end;
        if (plan->pool.adaptive) {
            begin = first * axis->size / axis->outputs, end = divide_up((last + 1) * axis->size, axis->outputs);
        } else {
            begin = lesser(axis->size, greater(0, first * axis->stride - axis->before));
            end = lesser(axis->size, span_of(axis, last + 1) - axis->before);
        }
        window.count[2] = 1;
        call->kernels->sums->pool(line, x + begin * size_of(plan->x.type), plan->x.type, &window, end - begin,
                                  plan->pool.average);
        x = line;
    }
    for (int64_t output = first; output < first + count; output++, sums += size) {
        reach taps = reach_of(plan, axis, output);
        call->kernels->sums->pool_scalars(sums, x + (taps.first - begin) * size, taps.count, axis->dilation,
                                          divisor * taps.divisor);
    }
}

static void run_piece(const dsp_call *call, char *scratch, int64_t piece) {
    const dsp_plan *plan = call->plan;
    const pool_state *state = state_of(plan);
    int64_t channel = take_digit(&piece, state->channel_pieces) * plan->block_outputs;
    int64_t first = take_digit(&piece, state->line_pieces) * plan->block[3], size = size_of(plan->x.type);
    int64_t channels = lesser(plan->block_outputs, plan->outputs - channel);
    int64_t count = lesser(plan->block[3], plan->axis[2].outputs - first);
    int64_t x_offset = channel, out_offset = channel + first * plan->out.axis[2];
    double divisor = plan->pool.average; /* 0 asks the kernels for the largest value */
    dsp_window window;
    for (int i = 2; i--;) {
        int64_t output = take_digit(&piece, plan->axis[i].outputs);
        reach taps = reach_of(plan, &plan->axis[i], output);
        window.count[i] = taps.count, window.step[i] = plan->axis[i].dilation * plan->x.axis[i] * size;
        x_offset += taps.first * plan->x.axis[i], out_offset += output * plan->out.axis[i], divisor *= taps.divisor;
    }
    dsp_group group = dsp_locate_group(call, take_digit(&piece, plan->groups[DSP_GROUP_AXES - 1]));
    const char *x = group.x + (x_offset + piece * plan->x.outer) * size;
    char *sums = scratch + state->sums_at;
    dsp_store store = {.out = call->out + (group.out + out_offset + piece * plan->out.outer) * size,
                       .out_stride = plan->out.axis[2] * size, .epilogue = &call->epilogue};
    if (plan->outputs == 1) {
        pool_plane(call, sums, scratch + state->line_at, x, window, divisor, first, count);
        call->kernels->sums->finish(&store, sums, 0, 1, count);
    } else {
        pool_pixels(call, sums, x, window, divisor, first, count, channels);
        call->kernels->sums->finish(&store, sums, state->sums_stride, count, channels);
    }
}

static void run(dsp_call *call, dsp_worker *worker, int64_t job) {
    int64_t pieces = state_of(call->plan)->pieces, block = call->plan->block[2];
    for (int64_t piece = job * block; piece < lesser(pieces, (job + 1) * block); piece++)
        run_piece(call, worker->scratch, piece);
}

const dsp_driver dsp_pool_driver = {prepare, NULL, run};
