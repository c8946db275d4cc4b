/* Stacks of matrices too small to repay packing. A job is `block[0]` products along the last group axis. */
#include "driver.h"

typedef struct {
    int64_t blocks, a_at, b_at;
} small_state;
DRIVER_STATE(small_state)

static void prepare(dsp_plan *plan) {
    small_state *state = (small_state *)plan->derived;
    int64_t length = plan->groups[LAST_GROUP_AXIS], size = size_of(shape_of(plan)->sum_type);
    state->blocks = divide_up(length, plan->block[0]);
    state->a_at = reserve(plan, plan->in_place ? 0 : plan->axis[2].outputs * plan->inputs * size);
    state->b_at = reserve(plan, plan->in_place ? 0 : plan->inputs * plan->outputs * size);
    plan->jobs = dsp_count_groups(plan) / length * state->blocks;
}

static dsp_matrix staged(const dsp_call *call, char *to, dsp_matrix from, int64_t rows, int64_t columns) {
    dsp_type type = call->kernels->shape.sum_type;
    dsp_copy(call->plan->kernels, to, type, columns * size_of(type), from, rows, columns, 0);
    return (dsp_matrix){to, type, columns * size_of(type), size_of(type)};
}

static void run(dsp_call *call, dsp_worker *worker, int64_t job) {
    const dsp_plan *plan = call->plan;
    const small_state *state = state_of(plan);
    int64_t first = take_digit(&job, state->blocks) * plan->block[0], size = size_of(plan->out.type);
    int64_t x_size = size_of(plan->x.type), w_size = size_of(plan->w.type);
    dsp_group group = dsp_locate_group(call, job * plan->groups[LAST_GROUP_AXIS] + first);
    dsp_stack stack = {
        .out = call->out + group.out * size, .as_dots = plan->as_dots,
        .a = {group.x, plan->x.type, plan->x.axis[2] * x_size, plan->x.channel * x_size},
        .b = {group.w, plan->w.type, plan->w.channel * w_size, plan->w.outer * w_size},
        .count = lesser(plan->block[0], plan->groups[LAST_GROUP_AXIS] - first),
        .a_step = plan->x.group[LAST_GROUP_AXIS] * x_size, .b_step = plan->w.group[LAST_GROUP_AXIS] * w_size,
        .rows = plan->axis[2].outputs, .depth = plan->inputs, .columns = plan->outputs,
    };
    if (plan->in_place) return call->kernels->sums->stack(&stack);
    for (int64_t i = 0; i < stack.count; i++) {
        dsp_stack one = stack;
        one.count = 1, one.out += i * stack.rows * stack.columns * size;
        one.a.data += i * stack.a_step, one.b.data += i * stack.b_step;
        if (one.a.type != plan->out.type)
            one.a = staged(call, worker->scratch + state->a_at, one.a, one.rows, one.depth);
        one.b = staged(call, worker->scratch + state->b_at, one.b, one.depth, one.columns);
        call->kernels->sums->stack(&one);
    }
}

const dsp_driver dsp_small_driver = {prepare, NULL, run};
