/* How softmax.c cuts a dense array of `images` x `inputs` x `outputs`, whose middle axis is normalized. */
#include "planning/planning.h"

enum { VECTOR_CYCLES = 14, MOST_JOB_VECTORS = 1000000 };

const char *dsp_plan_softmax(dsp_planner *planner) {
    const dsp_operand *x = &planner->problem->x;
    dsp_plan *plan = planner->plan;
    int64_t size = dsp_count_elements(x), length = x->shape[planner->problem->axis];
    int64_t inner = length > 1 ? x->strides[planner->problem->axis] : size, outer = size / length / inner;
    plan->images = outer, plan->inputs = length, plan->outputs = inner;
    planner->tile = dsp_tile_of(planner->cpu, dsp_wide_math(planner->problem));

    int64_t lanes = planner->tile.lanes;
    double vectors = (double)outer * (inner == 1 ? divide_up(length, lanes) + 4 : length * divide_up(inner, lanes));
    plan->threads = dsp_thread_count(planner, VECTOR_CYCLES * vectors);
    int64_t wanted_jobs = greater(plan->threads * JOBS_PER_THREAD, whole(vectors / MOST_JOB_VECTORS));
    plan->block[0] = divide_up(outer, wanted_jobs);
    plan->block_outputs = even_block(inner, inner * outer / wanted_jobs, 64);
    double jobs = divide_up(outer, plan->block[0]) * divide_up(inner, plan->block_outputs);
    plan->seconds = dsp_seconds(planner, VECTOR_CYCLES * vectors, planner->bytes, jobs, 0);
    return NULL;
}
