/* How pool.c cuts a problem, and what that costs. Vectors run along the channels, or else along contiguous lines. */
#include "planning/planning.h"

/* Bytes are averaged in float32. Up to this many, the sum is exact and the quotient cannot round onto a tie. */
enum { MAX_BYTE_WINDOW = 1 << 15, MOST_JOB_CYCLES = 10000000, MOST_STAGED = 4096 };

static bool is_by_channel(const dsp_problem *problem) {
    return problem->x.strides[1] == 1 && dsp_is_dense(&problem->out, true);
}

static void nest(const dsp_problem *problem, dsp_plan *plan) {
    const dsp_operand *x = &problem->x;
    for (int from = 2, a = 5 - x->ndim; a < 3; from++, a++) {
        const dsp_sliding *window = &problem->windows[from];
        int64_t size = x->shape[from], outputs = problem->out.shape[from];
        int64_t longest = problem->pool.adaptive ? divide_up(size, outputs) + (outputs > 1) : window->kernel;
        plan->axis[a] = (dsp_axis){size, outputs, longest, window->stride, window->dilation, window->before,
                                   window->after, .tile = 1};
        plan->x.axis[a] = x->strides[from];
    }
    bool by_channel = is_by_channel(problem);
    plan->images = x->shape[0];
    plan->outputs = by_channel ? x->shape[1] : 1;
    plan->groups[LAST_GROUP_AXIS] = by_channel ? 1 : x->shape[1];
    plan->x.outer = x->strides[0], plan->x.channel = 1, plan->x.group[LAST_GROUP_AXIS] = x->strides[1];
    dsp_lay_out_result(plan, &problem->out, 1);
    plan->pool = problem->pool;
}

static bool is_unit(const dsp_axis *axis) {
    return axis->size == 1 && axis->kernel == 1 && axis->stride == 1 && axis->dilation == 1 && !axis->before &&
           !axis->after && axis->outputs == 1;
}

/* Sets the outputs of a piece of one line, and returns its cycles. */
static double cut_line(dsp_planner *planner) {
    dsp_plan *plan = planner->plan;
    const dsp_axis *last = &plan->axis[2];
    int64_t lanes = planner->tile.lanes, *pixels = &plan->block[3];
    double lines = (double)plan->axis[0].kernel * plan->axis[1].kernel;
    if (plan->outputs > 1) {
        double each = 30 + lines * last->kernel * divide_up(lesser(plan->outputs, plan->block_outputs), lanes);
        *pixels = lesser(last->outputs, MOST_STAGED / plan->block_outputs);
        *pixels = lesser(*pixels, whole(ceil(LONGEST_JOB_CYCLES / each)));
        return *pixels * each;
    }
    int64_t limit = last->size > MOST_STAGED ? whole((double)MOST_STAGED * last->outputs / last->size) : MOST_STAGED;
    *pixels = even_block(last->outputs, lesser(limit, whole(LONGEST_JOB_CYCLES / 2 / last->kernel)), 1);
    return *pixels * (8 + 2.0 * last->kernel) + floor(lines * last->size * *pixels / last->outputs / lanes);
}

const char *dsp_plan_pool(dsp_planner *planner) {
    const dsp_problem *problem = planner->problem;
    dsp_plan *plan = planner->plan;
    const dsp_axis *axis = plan->axis;
    const dsp_operand *x = &problem->x;
    bool by_line = (x->strides[x->ndim - 1] == 1 || x->shape[x->ndim - 1] == 1) && dsp_is_dense(&problem->out, false);
    if (!by_line && !is_by_channel(problem)) return "Neither the channels nor the lines are contiguous.";
    nest(problem, plan);
    double window = (double)axis[0].kernel * axis[1].kernel * axis[2].kernel;
    if (problem->pool.average && is_byte(plan->x.type) && window > MAX_BYTE_WINDOW)
        return "It averages up to 32768 8-bit values.";
    planner->tile = dsp_tile_of(planner->cpu, problem->sum_type == DSP_F64 ? DSP_MATH_F64 : DSP_MATH_F32);

    /* A global pool has only its channels to share out. */
    int64_t share = divide_up(plan->outputs * count_pixels(plan), problem->threads);
    plan->block_outputs = even_block(plan->outputs, lesser(256, share), 2 * planner->tile.lanes);
    double piece = cut_line(planner);
    int64_t pieces = dsp_count_groups(plan) * count_pixels(plan) / axis[2].outputs;
    pieces *= divide_up(axis[2].outputs, plan->block[3]) * divide_up(plan->outputs, plan->block_outputs);
    double cycles = pieces * (piece + 100);
    plan->threads = dsp_thread_count(planner, cycles);
    plan->block[2] = lesser(divide_up(pieces, plan->threads * JOBS_PER_THREAD), whole(ceil(MOST_JOB_CYCLES / piece)));
    plan->in_place = is_unit(&axis[0]) && is_unit(&axis[1]) && size_of(plan->x.type) == planner->tile.lane_bytes;
    plan->seconds = dsp_seconds(planner, cycles, planner->bytes, divide_up(pieces, plan->block[2]), 0);
    return NULL;
}
