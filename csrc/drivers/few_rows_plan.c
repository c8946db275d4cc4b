/* How few_rows.c cuts a product, and what that costs. */
#include "planning/planning.h"

enum { MAX_ROWS = 32 };
/* Depths summed before a partial sum is stored. They decide the order of additions, so they depend on no machine. */
enum {
    COLUMN_DEPTH = 4096, /* the lanes share it */
    LINE_DEPTH = 2048,
    REREAD_DEPTH = 48, /* where several groups of rows read the same lines */
};

static bool is_converted_in_registers(dsp_type type, const dsp_tile *tile) {
    if (tile->math == DSP_MATH_F32) return type == DSP_F16 || type == DSP_BF16;
    return tile->math == DSP_MATH_I16 && is_byte(type);
}

static const char *nest(dsp_planner *planner, bool swapped) {
    dsp_plan *plan = planner->plan;
    const dsp_problem *problem = planner->problem;
    const char *refusal = problem->kind == DSP_CONVOLUTION ? dsp_nest_pointwise(problem, plan)
                                                           : dsp_nest_product(problem, plan, swapped);
    if (refusal) return refusal;
    if (count_pixels(plan) > MAX_ROWS && problem->quant) return "With zero points or scales it serves up to 32 rows.";
    if (count_pixels(plan) > MAX_ROWS) return "It serves products with up to 32 rows or columns.";
    if (plan->w.channel != 1 && plan->w.outer != 1)
        return "The larger operand has neither its rows nor its columns contiguous.";
    if (plan->w.type != planner->tile.operand_type && !is_converted_in_registers(plan->w.type, &planner->tile))
        return "It does not convert the larger operand to the sum's type in registers.";
    return NULL;
}

/* The orientation with fewer rows comes first. It decides the order of additions, so no estimate has a say. */
static const char *orient(dsp_planner *planner) {
    const char *refusal = nest(planner, false);
    const dsp_problem *problem = planner->problem;
    if (problem->kind == DSP_CONVOLUTION || problem->quant) return refusal;
    int64_t rows = count_pixels(planner->plan);
    if (!refusal && rows <= planner->plan->outputs) return NULL;
    const char *swapped_refusal = nest(planner, true);
    if (!swapped_refusal && problem->bias && count_pixels(planner->plan) != count_channels(problem))
        return nest(planner, false); /* a batch has joined the rows, which the bias goes by */
    bool has_fewer_rows = count_pixels(planner->plan) < rows;
    if (!swapped_refusal && (refusal || has_fewer_rows)) return NULL;
    return refusal && has_fewer_rows ? swapped_refusal : nest(planner, false);
}

/* For one group. */
static double streaming_cycles(const dsp_planner *planner, bool by_column) {
    const dsp_plan *plan = planner->plan;
    const dsp_tile *tile = &planner->tile;
    int64_t rows = count_pixels(plan);
    double per_vector = rows * tile->dot_cycles + 0.3 * (plan->w.type != tile->operand_type) + 0.05 * rows;
    per_vector = most(per_vector, tile->vector_cycles);
    if (by_column) {
        if (plan->outputs < 4) per_vector *= tile->group == 1 ? 4 : 3; /* a few sums wait on their own additions */
        double column = divide_up(plan->inputs, tile->lanes * tile->group) * per_vector;
        return plan->outputs * (column + 5 * rows);
    }
    return plan->inputs * most(divide_up(plan->outputs, tile->lanes) * per_vector + rows, 6 * divide_up(rows, 4));
}

const char *dsp_plan_few_rows(dsp_planner *planner) {
    dsp_plan *plan = planner->plan;
    const dsp_tile *tile = &planner->tile;
    planner->tile = dsp_tile_of(planner->cpu, dsp_usual_math(planner->problem));
    const char *refusal = orient(planner);
    if (refusal) return refusal;
    bool prepacked = planner->problem->prepacked;
    plan->shared_panels = prepacked && !plan->swapped && tile->group > 1 && plan->w.channel > 1 && plan->inputs >= 64;
    plan->has_far_weights = planner->weights_bytes > dsp_usable_l3_bytes(planner->cpu);
    bool by_column = plan->w.channel == 1 || plan->shared_panels;
    int64_t rows = count_pixels(plan), groups = dsp_count_groups(plan), size = size_of(plan->w.type);
    double cycles = streaming_cycles(planner, by_column);
    plan->threads = dsp_thread_count(planner, groups * cycles);

    /* Streaming rows, a job's share of each should be long: prefetchers take a while to pick up a new stream. */
    int64_t splits = plan->threads == 1 ? 1 : divide_up(plan->threads * (by_column ? JOBS_PER_THREAD : 1), groups);
    if (!by_column) splits = lesser(splits, divide_up(plan->outputs, 512 / size));
    int64_t cached_sums = planner->cpu->l1_bytes / tile->lane_bytes / (rows == 1 ? 1 : 4);
    int64_t limit = lesser(divide_up(plan->outputs, splits), cached_sums);
    int64_t depth_by_line = rows <= DSP_FEW ? LINE_DEPTH : REREAD_DEPTH;
    plan->block_inputs = lesser(plan->inputs, by_column ? COLUMN_DEPTH : depth_by_line);
    if (rows > DSP_FEW) {
        limit = lesser(limit, planner->cpu->l2_bytes / 2 / (plan->block_inputs * size));
        double per_chunk = 100 + 2.5 * rows * plan->outputs / tile->lanes;
        cycles = (by_column ? 1.2 : 1.4) * cycles + divide_up(plan->inputs, plan->block_inputs) * per_chunk;
    }
    limit = scaled(lesser(limit, whole(plan->outputs * LONGEST_JOB_CYCLES / cycles)), planner->contender->outputs);
    plan->block_outputs = even_block(plan->outputs, limit, by_column ? 12 : tile->width);

    double jobs = (double)groups * divide_up(plan->outputs, plan->block_outputs);
    double constants = prepacked ? planner->weights_bytes : 0;
    cycles = groups * cycles + 180 * jobs + dsp_finishing_cycles(planner, false);
    plan->seconds = dsp_seconds(planner, cycles, planner->bytes - constants, jobs, constants);
    return NULL;
}
