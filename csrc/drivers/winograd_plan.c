/* How winograd.c cuts a problem, and what that costs. */
#include "planning/planning.h"
#include "winograd.h"

enum {
    SWEEP_BYTES = 256,
    MAX_PRODUCT_ROWS = 1728, /* over all the planes of a job; more would push their sums out of the cache */
};

/* One group's products. */
typedef struct {
    int64_t tiles, planes;
    double depth, tile_bytes, weights_bytes;
} tiling;

/* Narrow groups side by side in one panel, with zeros off the diagonal. Plain sums cannot do this, since a zero times
 * Inf would reach another group. Here that call is redone anyway. */
static void merge_groups(dsp_plan *plan, int64_t width) {
    int64_t count = greater(width / plan->outputs, 1);
    if (plan->w.group[LAST_GROUP_AXIS] != plan->outputs * plan->w.outer || has_phases(plan)) return;
    if (count_input_phases(plan) > 1) return;
    while (plan->groups[LAST_GROUP_AXIS] % count) count--;
    plan->groups[LAST_GROUP_AXIS] /= count;
    plan->x.group[LAST_GROUP_AXIS] *= count;
    plan->w.group[LAST_GROUP_AXIS] *= count;
    plan->out.group[LAST_GROUP_AXIS] *= count;
    plan->inputs *= count;
    plan->channel_step = plan->outputs *= count;
    plan->merged = count;
}

static tiling tiling_of(const dsp_plan *plan, const dsp_tile *tile) {
    tiling made = {plan->images, 1, (double)folded_taps(plan) * round_up(staged_inputs(plan), tile->group)};
    for (int a = 0; a < 3; a++) made.tiles *= count_tiles(&plan->axis[a]), made.planes *= count_points(&plan->axis[a]);
    made.tile_bytes = made.planes * made.depth * tile->operand_bytes;
    made.weights_bytes = made.tile_bytes * round_up(plan->outputs, tile->lanes);
    return made;
}

static void cut(dsp_planner *planner, const tiling *work) {
    dsp_plan *plan = planner->plan;
    const dsp_tile *tile = &planner->tile;
    int64_t tiles = work->tiles, groups = dsp_count_groups(plan), cache = planner->cpu->l2_bytes;
    double cycles = (double)groups * work->planes * dsp_tile_cycles(tile, tiles, work->depth, plan->outputs);
    int threads = plan->threads = dsp_thread_count(planner, cycles);

    /* Transformed inputs should stay in the second-level cache, but weights that do not must be used many times. */
    int uses = work->weights_bytes < dsp_usable_l3_bytes(planner->cpu) / 5 ? 4 : 6;
    if (work->weights_bytes < cache) uses = 2;
    int64_t limit = greater(whole(cache * 3 / 8 / work->tile_bytes), uses * tile->rows);
    limit = scaled(lesser(limit, MAX_PRODUCT_ROWS / work->planes), planner->contender->tiles);
    int64_t tile_jobs = greater(1, whole(rint((double)tiles / limit)));
    if (tile_jobs > 1 && groups % threads && tiles >= threads * tile->rows * 2)
        tile_jobs = round_up(tile_jobs, threads);
    int64_t block = round_up(divide_up(tiles, tile_jobs), tile_jobs >= threads * JOBS_PER_THREAD ? tile->rows : 1);
    int64_t blocks = groups * divide_up(tiles, block);
    plan->block[0] = plan->block[1] = plan->block[2] = 1, plan->block[3] = block;

    /* Integer weights are proved exact before anything is written, so they are always packed first. */
    plan->shared_panels = planner->problem->prepacked || block < tiles || tile->group > 1;
    /* Wide sweeps reuse each plane of inputs and store whole lines, which is worth a coarser split. */
    int64_t wide_sweep = scaled(greater(tile->width, SWEEP_BYTES / tile->lane_bytes), planner->contender->sweep);
    int64_t sweep = plan->shared_panels ? wide_sweep : tile->width;
    int64_t splits = threads == 1 ? 1 : divide_up(threads * JOBS_PER_THREAD, blocks);
    if (splits > 1)
        splits = round_up(lesser(splits, divide_up(plan->outputs, sweep)), threads / common_divisor(threads, blocks));
    plan->block_outputs = round_up(divide_up(plan->outputs, splits), tile->width);
    plan->sweep_outputs = plan->shared_panels ? even_block(plan->block_outputs, sweep, tile->width) : tile->width;
    bool has_vectors = plan->x.channel == 1 && plan->inputs % tile->lanes == 0 && count_input_phases(plan) == 1;
    plan->in_place = has_vectors && tile->group == 1 && plan->x.type == tile->operand_type;
}

static double price(const dsp_planner *planner, const tiling *work) {
    const dsp_plan *plan = planner->plan;
    const dsp_tile *tile = &planner->tile;
    const dsp_axis *lines = &plan->axis[1], *last = &plan->axis[2];
    int64_t groups = dsp_count_groups(plan), vectors = divide_up(plan->outputs, tile->lanes);
    int64_t tile_jobs = divide_up(work->tiles, plan->block[3]);
    int64_t output_jobs = divide_up(plan->outputs, plan->block_outputs);
    double strip = lesser(plan->block[3], divide_up(divide_up(last->outputs, last->dilation), last->tile));
    double jobs = (double)groups * tile_jobs * output_jobs, planes = work->planes;

    double transform = planes * (count_points(last) < 6 ? 1.8 : 3.2) * tile->vector_cycles; /* of one vector */
    double pixels = strip * last->tile * staged_stride(last) + 2, phases = count_input_phases(plan);
    double line = phases * dsp_staging_cycles(planner, pixels, plan->inputs, last->dilation * input_phases(last));
    double input_vectors = divide_up(staged_inputs(plan), tile->lanes * tile->group);
    double inputs = folded_taps(plan) * (count_points(lines) * line / strip + transform * input_vectors);
    double spilling = 1.5 * planes * tile->vector_cycles; /* a job's sums pass through the second-level cache */
    double storing = divide_up(plan->outputs, plan->sweep_outputs) * lines->tile * 90 / strip;
    double outputs = (transform + spilling) * vectors + storing;
    int64_t input_passes = lesser(output_jobs, divide_up(plan->threads, groups * tile_jobs));
    double cycles = work->tiles * (inputs * input_passes + outputs);
    double products = dsp_tile_cycles(tile, (double)work->tiles / tile_jobs, work->depth, plan->outputs);
    cycles += tile_jobs * planes * (products + 40 * divide_up(plan->outputs, tile->width));
    double placing = (tile->group == 1 ? 2 : 14) * tile->vector_cycles;
    if (!planner->problem->prepacked)
        cycles += dsp_packing_cycles(planner) + planes * work->depth * vectors * placing;
    cycles = groups * cycles + dsp_finishing_cycles(planner, false) + 300 * jobs;
    bool is_scattered = last->dilation > 1 || strip * last->tile < 8; /* or too short to transpose by vectors */
    if (plan->out.channel != 1 && is_scattered) cycles += dsp_count_elements(&planner->problem->out) * 0.8;

    double packed = groups * work->weights_bytes * plan->shared_panels, weights = planner->weights_bytes;
    double rereading = 0.3 * dsp_stream_seconds(planner->cpu, packed * (tile_jobs - 1), plan->threads, packed);
    if (planner->problem->prepacked)
        return rereading + dsp_seconds(planner, cycles, planner->bytes - weights, jobs, packed);
    /* No multiplication hides the fetching. */
    double fetching = dsp_stream_seconds(planner->cpu, weights + packed, plan->threads, weights + packed);
    return fetching + rereading + dsp_seconds(planner, cycles, planner->bytes + packed, jobs, 0);
}

/* The contender's own tile, or for an even number of taps the one that fits four or six points. */
static void choose_tile(dsp_axis *axis, int tile) {
    axis->tile = tile;
    if (tile == 2 && (phase_taps(axis) == 2 || phase_taps(axis) == 4)) axis->tile = 3;
}

static bool has_transform(const dsp_problem *problem, const dsp_axis *axis) {
    if (axis->kernel == 3) return axis->stride == 1 || (axis->stride == 2 && axis->tile == 2);
    if (is_integer(problem->sum_type) || staged_stride(axis) > 1) return false;
    return count_points(axis) == 4 ? phase_taps(axis) > 1 : count_points(axis) == 6;
}

static const char *refusal_of(const dsp_problem *problem, const dsp_plan *plan) {
    const dsp_axis *last = &plan->axis[2];
    if (last->stride > 1 && last->dilation > 1) return "Along the last axis it takes a stride or a dilation, not both.";
    if (!has_transform(problem, last)) {
        if (last->tile == 4)
            return "Along the last axis it needs 3 taps at stride 1, or for floats a kernel 3 strides wide.";
        return "Along the last axis it needs 3 taps at stride 1 or 2, or for floats a kernel 2 to 5 strides wide.";
    }
    for (int a = 1; a < 3 && has_phases(plan); a++)
        if (plan->axis[a].dilation > 1) return "With dilation it computes one phase at a time.";
    if (is_integer(problem->sum_type)) {
        bool is_exact = is_byte(problem->x.type) && is_byte(problem->w.type) && size_of(problem->sum_type) <= 4;
        return is_exact ? NULL : "Among integers it serves 8-bit operands with sums of up to 32 bits.";
    }
    if (problem->strict) return "precision=\"strict\" allows plain sums only.";
    /* Rounding error grows as the root of a sum's length. Up to these it stays under half of what is promised. */
    int64_t depth = staged_inputs(plan) * folded_taps(plan);
    if (count_points(last) < 6 && depth > 16384) return "Its rounding error is too large in sums of over 16384 terms.";
    if (count_points(last) == 6 && depth > 1536) return "Its rounding error is too large in sums of over 1536 terms.";
    return NULL;
}

const char *dsp_plan_winograd(dsp_planner *planner) {
    dsp_plan *plan = planner->plan;
    dsp_axis *lines = &plan->axis[1], *last = &plan->axis[2];
    dsp_nest_convolution(planner->problem, plan);
    choose_tile(last, planner->contender->tile);
    bool is_alike = lines->kernel == last->kernel && lines->stride == last->stride;
    if (is_alike && lines->outputs > 1 && (lines->stride == 1 || lines->dilation == 1)) lines->tile = last->tile;
    const char *refusal = refusal_of(planner->problem, plan);
    if (refusal) return refusal;
    for (dsp_axis *axis = lines; axis <= last; axis++) /* inputs beyond the last window would only add their errors */
        axis->size = greater(lesser(axis->size, span_of(axis, axis->outputs) - axis->before), 0);
    planner->tile = dsp_tile_of(planner->cpu, dsp_usual_math(planner->problem));
    merge_groups(plan, planner->tile.lanes);
    tiling work = tiling_of(plan, &planner->tile);
    cut(planner, &work);
    plan->seconds = price(planner, &work);
    return NULL;
}
