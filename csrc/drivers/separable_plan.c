/* How separable.c cuts a sweep, and what that costs. */
#include "planning/planning.h"
#include "separable.h"

enum { MOST_CHANNELS = 48 };
enum { ROW_BYTES = 1024 /* starting a row of an array costs as much as reading this much of it */ };
#define MOST_STAGED_BYTES 0x1p24

static uint64_t with_axis(uint64_t chosen, const dsp_loop *loop) {
    return __builtin_popcountll(chosen) < DSP_SWEEP_LOOPS ? chosen | UINT64_C(1) << loop->axis : chosen;
}

/* The loops of a block are those with a pass, the fastest of out and of x, and then the innermost others. */
static const char *nest(const dsp_problem *problem, dsp_plan *plan) {
    dsp_sweep *sweep = &plan->separable.sweep;
    dsp_loop loops[DSP_MAX_AXES], groups[DSP_MAX_AXES];
    uint64_t filtered = 0;
    *sweep = problem->sweep;
    for (int i = 0; i < sweep->count; i++) filtered |= UINT64_C(1) << sweep->passes[i].axis;
    const int count = dsp_join_axes(problem, filtered, loops);
    int fastest = 0, group_count = 0, a = greater(DSP_SWEEP_LOOPS - count, 0);
    for (int i = 0; i < count; i++)
        if (magnitude(loops[i].x) <= magnitude(loops[fastest].x)) fastest = i;
    uint64_t chosen = filtered;
    /* Beside the filtered axes, as there is room: the result's last, x's fastest, then the others from the last. */
    if (count) chosen = with_axis(with_axis(chosen, &loops[count - 1]), &loops[fastest]);
    for (int i = count; i--;) chosen = with_axis(chosen, &loops[i]);

    int64_t *sizes = plan->separable.sizes, *out = plan->separable.out;
    for (int unused = 0; unused < a; unused++) sizes[unused] = 1;
    for (const dsp_loop *loop = loops; loop < loops + count; loop++) {
        if (!(chosen >> loop->axis & 1)) {
            groups[group_count++] = *loop;
            continue;
        }
        for (int i = 0; i < sweep->count; i++)
            if (problem->sweep.passes[i].axis == loop->axis) sweep->passes[i].axis = a;
        sizes[a] = loop->size, plan->separable.x[a] = loop->x, out[a++] = loop->out;
    }
    plan->separable.has_channels =
        !pass_along(plan, LAST_LOOP) && sizes[LAST_LOOP] <= MOST_CHANNELS && out[LAST_LOOP - 1] == sizes[LAST_LOOP];
    return dsp_place_groups(plan, groups, group_count) ? NULL : "It takes at most eight axes that cannot be merged.";
}

/* Per vector of outputs. */
static double pass_cycles(const dsp_planner *planner, const dsp_pass *pass) {
    double loads = pass->taps;
    if (pass->kind == DSP_BOX)
        loads = 5 + least(loads, LONGEST_PLAIN_BOX) + 4 * log2(most(loads / LONGEST_PLAIN_BOX, 1));
    return planner->tile.vector_cycles * (3 + loads * (pass->axis == LAST_LOOP ? 0.9 : 0.55));
}

static double staged_bytes(const dsp_planner *planner) {
    double bytes = planner->tile.lane_bytes;
    for (int a = 0; a < DSP_SWEEP_LOOPS; a++) bytes *= block_along(planner->plan, a) + halo_along(planner->plan, a);
    return bytes;
}

static double count_jobs(const dsp_plan *plan) {
    return (double)dsp_count_groups(plan) * plan->block[0] * plan->block[1] * plan->block[2] * plan->block[3];
}

static double rows_cycles(const dsp_planner *planner, const double *count, double per_vector, double per_row) {
    const bool has_channels = planner->plan->separable.has_channels;
    const double columns = count[3] * (has_channels ? count[2] : 1);
    return count[0] * count[1] * (has_channels ? 1 : count[2]) *
           (per_row + per_vector * ceil(columns / planner->tile.lanes));
}

static double total_cycles(const dsp_planner *planner) {
    const dsp_plan *plan = planner->plan;
    const dsp_sweep *sweep = &plan->separable.sweep;
    double count[DSP_SWEEP_LOOPS];
    for (int a = 0; a < DSP_SWEEP_LOOPS; a++)
        count[a] = block_along(plan, a) + halo_along(plan, a) * (plan->block[a] > 1);
    double cycles = 300 + rows_cycles(planner, count, plan->separable.x[LAST_LOOP] == 1 ? 3 : planner->tile.lanes, 20);
    for (const dsp_pass *pass = sweep->passes; pass < sweep->passes + sweep->count; pass++) {
        count[pass->axis] = block_along(plan, pass->axis);
        const double halo = (double)(pass->taps - 1) / plan->block[pass->axis];
        cycles += 200 + rows_cycles(planner, count, pass_cycles(planner, pass), 10 + halo * (pass->axis == LAST_LOOP));
    }
    return cycles * count_jobs(plan);
}

/* A block must hold whatever a reflection at its edge brings back. In place, no other may read its input. */
static int64_t most_blocks(const dsp_planner *planner, int a) {
    const dsp_plan *plan = planner->plan;
    const dsp_pass *pass = pass_along(plan, a);
    if (pass ? plan->separable.sweep.in_place : a == LAST_LOOP && plan->separable.has_channels) return 1;
    int64_t shortest = pass ? greater(pass->before + 1, pass->taps - pass->before) : 1;
    return plan->separable.sizes[a] / greater(shortest, a == LAST_LOOP ? planner->tile.lanes : 1);
}

/* The share of more work that halving the blocks along this loop would bring. */
static double harm_of_cutting(const dsp_plan *plan, int a) {
    const dsp_pass *pass = pass_along(plan, a);
    /* The halo of the first pass is only staged. */
    double wasted = halo_along(plan, a) * (pass == plan->separable.sweep.passes ? 0.3 : 0.7);
    if (plan->separable.has_channels && a == LAST_LOOP - 1)
        wasted += 0.3 * ROW_BYTES / size_of(plan->out.type) / plan->separable.sizes[LAST_LOOP];
    else if (a == LAST_LOOP || magnitude(plan->separable.x[a]) == 1)
        wasted += 0.3 * ROW_BYTES / size_of(plan->out.type);
    return wasted / block_along(plan, a);
}

static void cut(dsp_planner *planner, double cycles) {
    dsp_plan *plan = planner->plan;
    const double room = scaled(planner->cpu->l2_bytes / 2, planner->contender->pixels);
    const double wanted_jobs = dsp_job_count(cycles, plan->threads);
    const double fewest_jobs = most(plan->threads, cycles / MOST_JOB_CYCLES);
    for (;;) {
        const double bytes = staged_bytes(planner), jobs = count_jobs(plan);
        if (bytes <= room / 2 && jobs >= most(wanted_jobs, fewest_jobs)) return;
        int best = -1;
        double harm = bytes > 4 * room || jobs < fewest_jobs ? INFINITY : bytes > room ? 0.2 : 0.05;
        for (int a = 0; a < DSP_SWEEP_LOOPS; a++)
            if (plan->block[a] < most_blocks(planner, a) && harm_of_cutting(plan, a) < harm)
                best = a, harm = harm_of_cutting(plan, a);
        if (best < 0) return;
        plan->block[best] = lesser(plan->block[best] + divide_up(plan->block[best], 3), most_blocks(planner, best));
    }
}

const char *dsp_plan_separable(dsp_planner *planner) {
    dsp_plan *plan = planner->plan;
    const char *refusal = nest(planner->problem, plan);
    if (refusal) return refusal;
    planner->tile = dsp_tile_of(planner->cpu, dsp_wide_math(planner->problem));
    double longest_line = 0;
    for (int a = 0; a < DSP_SWEEP_LOOPS; a++) {
        plan->block[a] = 1;
        longest_line = most(longest_line, plan->separable.sizes[a] + halo_along(plan, a));
    }
    const double uncut = total_cycles(planner);
    plan->threads = dsp_thread_count(planner, uncut);
    cut(planner, uncut);
    if (staged_bytes(planner) > most(MOST_STAGED_BYTES, 2 * longest_line * planner->tile.lane_bytes))
        return "Even the smallest block of input is too large to stage.";
    plan->seconds = dsp_seconds(planner, total_cycles(planner), planner->bytes, count_jobs(plan), 0);
    return NULL;
}
