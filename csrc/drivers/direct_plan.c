/* How direct.c cuts a problem, and what that costs. A job is a box of outputs, consecutive in the flattened result, by
 * a block of channels. */
#include "direct.h"
#include "planning/planning.h"

/* Lanes summed before a partial sum is stored. It decides the order of additions, so it depends on no machine. */
enum {
    CHUNK_DEPTH = 1024,
    WINDOW_CHUNK_DEPTH = 2304, /* windows overlap, so their input takes less cache */
    SHALLOW_CHUNK_DEPTH = 64,
};
enum { MOST_SKIPPING_TAPS = 16, SMALLEST_MIRRORED = 64 };
enum { HUGE_WEIGHTS_BYTES = 16 << 20, LOOKUP_CYCLES = 800 /* of the packed form */ };

static int64_t count_boxes(const dsp_plan *plan) { return dsp_count_groups(plan) * dsp_count_boxes(plan); }

/* Of all the taps of all the windows. Only axes with few taps are counted. */
static double share_inside(const dsp_plan *plan) {
    double share = 1;
    for (const dsp_axis *axis = plan->axis; axis < plan->axis + 3; axis++) {
        if (!(axis->before || axis->after) || axis->kernel > MOST_SKIPPING_TAPS) continue;
        double inside = 0;
        for (int64_t tap = 0; tap < axis->kernel; tap++) {
            int64_t start = tap * axis->dilation - axis->before;
            inside_range outputs = find_inside(start, axis->stride, axis->outputs, axis->size);
            inside += outputs.end - outputs.first;
        }
        share *= inside / axis->kernel / axis->outputs;
    }
    return share;
}

/* The products' time with the padding skipped, over their time without. Outputs that have the same taps inside lie in
 * stretches along a line, and fewer than four of them leave the multipliers waiting. */
static double skipping_cost(const dsp_plan *plan, const dsp_tile *tile) {
    const dsp_axis *last = &plan->axis[2];
    double changes = least(divide_up(last->before + last->after, last->dilation), last->outputs - 1);
    double stretch = changes ? most(1, least(last->dilation / last->stride, last->outputs / 2)) : last->outputs;
    double short_share = changes ? least(1, (double)(last->before + last->after) / last->stride / last->outputs) : 1;
    double taps = count_taps(plan), products = taps * plan->block_inputs * divide_up(plan->outputs, tile->lanes) / 2;
    double listing = short_share * (100 + 6 * taps) / stretch / products;
    return (0.03 + 1.1 * share_inside(plan)) * (1 + short_share * (most(1, 4 / stretch) - 1)) + listing;
}

static bool should_skip_padding(const dsp_planner *planner) {
    const dsp_plan *plan = planner->plan;
    bool is_float = planner->tile.math == DSP_MATH_F32 || planner->tile.math == DSP_MATH_F64;
    bool is_one_part = count_taps(plan) * plan->block_inputs <= DSP_PRODUCT_CHAIN;
    if (!is_float || !is_one_part || plan->inputs < 16 || count_taps(plan) == 1) return false;
    return skipping_cost(plan, &planner->tile) < 0.96;
}

static double share_multiplied(const dsp_plan *plan) { return plan->direct.skips_padding ? share_inside(plan) : 1; }

/* Whether w is laid out as x's transpose. If it also is x, the result is symmetric. */
static bool may_mirror(const dsp_planner *planner) {
    const dsp_problem *problem = planner->problem;
    const dsp_plan *plan = planner->plan;
    const dsp_layout *x = &plan->x, *w = &plan->w;
    if (!can_swap(problem) || problem->residual || problem->prepacked || plan->out.channel != 1) return false;
    for (int axis = 0; axis < DSP_GROUP_AXES; axis++)
        if (x->group[axis] != w->group[axis]) return false;
    bool is_square = plan->outputs == plan->axis[2].outputs && plan->outputs >= SMALLEST_MIRRORED;
    bool is_transposed = x->type == w->type && x->axis[2] == w->outer && x->channel == w->channel;
    return is_square && is_transposed && planner->tile.operand_bytes > 1; /* offsets.c keeps sums of all the rows */
}

static bool reads_in_place(const dsp_planner *planner) {
    const dsp_plan *plan = planner->plan;
    const dsp_tile *tile = &planner->tile;
    for (int a = 0; a < 3; a++)
        if ((plan->axis[a].before || plan->axis[a].after) && !plan->direct.skips_padding) return false;
    /* Int16 operands with a zero point are never offered this tile, and bytes keep theirs. */
    if (tile->group == 1 && planner->problem->quant) return false;
    bool whole_lanes = plan->inputs % (tile->group * tile->depth_multiple) == 0;
    return plan->x.type == tile->operand_type && plan->x.channel == 1 && whole_lanes;
}

static int64_t chunk_inputs(const dsp_planner *planner, bool has_two_orientations) {
    const dsp_plan *plan = planner->plan;
    const dsp_tile *tile = &planner->tile;
    int64_t taps = count_taps(plan), depth = taps == 1 ? CHUNK_DEPTH : WINDOW_CHUNK_DEPTH;
    bool by_line = taps == 1 && plan->w.outer == 1 && !planner->problem->prepacked;
    bool is_huge = (double)plan->inputs * plan->outputs * size_of(plan->w.type) > HUGE_WEIGHTS_BYTES;
    /* There packing is most of the work, and main memory is fastest in long lines. But the depth decides the order of
     * additions, so both orientations of a product must agree on it. */
    if (by_line && is_huge && count_pixels(plan) <= 64 && !has_two_orientations) depth = SHALLOW_CHUNK_DEPTH;
    int64_t multiple = greater(16, tile->group * tile->depth_multiple);
    return lesser(plan->inputs, even_block(plan->inputs, depth * tile->group / taps, multiple));
}

/* The depth that a tile runs through, with each run padded, and starting one counted as a step. */
static double count_steps(const dsp_plan *plan, const dsp_tile *tile) {
    int64_t run = plan->joins_taps ? plan->axis[2].kernel : 1;
    double run_steps = round_up(run * plan->inputs, tile->group * tile->depth_multiple) + tile->group;
    return count_taps(plan) / run * run_steps * (plan->direct.skips_padding ? skipping_cost(plan, tile) : 1);
}

static double column_bytes(const dsp_planner *planner) {
    return (double)count_taps(planner->plan) * planner->plan->block_inputs * planner->tile.operand_bytes;
}

/* A sweep's panels stay in the second-level cache while the job's rows pass by them. */
static int64_t sweep_outputs(const dsp_planner *planner) {
    const dsp_plan *plan = planner->plan;
    int64_t cache = planner->cpu->l2_bytes, width = planner->tile.width, percent = planner->contender->sweep;
    int64_t widest = (plan->out.channel == 1 && !plan->is_spread ? 64 : 4) * width;
    if (plan->direct.may_mirror) widest = lesser(widest, plan->outputs / 6); /* a row skips only whole sweeps */
    if (plan->outputs <= widest && plan->outputs * column_bytes(planner) <= cache * 3 / 8)
        return even_block(plan->outputs, round_up(scaled(plan->outputs, percent), width), width);
    return even_block(plan->outputs, scaled(lesser(widest, whole(cache / 4 / column_bytes(planner))), percent), width);
}

static void cut(dsp_planner *planner, bool has_two_orientations) {
    dsp_plan *plan = planner->plan;
    const dsp_tile *tile = &planner->tile;
    int64_t cache = planner->cpu->l2_bytes, pixels = count_pixels(plan), groups = dsp_count_groups(plan);
    plan->block_inputs = chunk_inputs(planner, has_two_orientations);
    plan->direct.skips_padding = should_skip_padding(planner), plan->direct.may_mirror = may_mirror(planner);
    /* Short pixels side by side form one run. */
    bool is_one_chain = tile->math != DSP_MATH_F32 || plan->inputs * plan->axis[2].kernel <= DSP_PRODUCT_CHAIN;
    plan->joins_taps = plan->inputs <= 32 && plan->axis[2].dilation == 1 && is_one_chain && !plan->direct.skips_padding;
    double cycles = groups * dsp_tile_cycles(tile, pixels, count_steps(plan, tile), plan->outputs);
    int threads = plan->threads = dsp_thread_count(planner, cycles);
    int64_t wanted_jobs = dsp_job_count(cycles, threads);
    plan->in_place = reads_in_place(planner);
    int64_t sweep = sweep_outputs(planner);

    /* A thread that can keep all the weights packs them once. Otherwise packing per job needs many rows to pay. */
    bool is_one_chunk = plan->block_inputs == plan->inputs, is_kept = sweep >= plan->outputs && is_one_chunk;
    bool few_boxes = pixels <= (plan->in_place && count_taps(plan) * plan->block_inputs >= 256 ? 1024 : 512);
    bool is_private = (is_kept || few_boxes) && (plan->swapped || !planner->problem->prepacked);
    int64_t box_limit, patch_bytes;
    if (is_private && !is_kept) {
        box_limit = 1024, patch_bytes = 4 * cache;
    } else if (pixels <= 256 && !is_kept) {
        box_limit = 256, patch_bytes = cache / 2;
    } else {
        /* Windows that overlap share their staged lines within a box, so they repay a taller one. */
        int64_t usual = plan->axis[1].kernel > plan->axis[1].stride ? 640 : 192;
        int64_t count = greater(divide_up(pixels, usual), divide_up(wanted_jobs, groups));
        count = round_up(count, threads / common_divisor(threads, groups));
        box_limit = greater(8 * tile->rows, divide_up(pixels, count)), patch_bytes = cache / 3;
    }
    int64_t most_sums = greater(1, whole((double)groups * pixels * plan->outputs * LONGEST_JOB_CYCLES / cycles));
    box_limit = lesser(box_limit, most_sums / lesser(plan->outputs, whole(sqrt(most_sums))));
    bool transposes = plan->out.channel != 1 || plan->x.channel != 1;
    int64_t multiple = transposes ? tile->rows * 8 / common_divisor(tile->rows, 8) : tile->rows;
    int64_t patch = whole(patch_bytes / most(share_multiplied(plan), 0.2) / (plan->block_inputs * tile->operand_bytes));
    dsp_fit_box(plan, scaled(box_limit, planner->contender->pixels), patch, multiple);

    /* With too few boxes the channels are split too, down to single panels. */
    int64_t boxes = count_boxes(plan), splits = boxes % threads || !is_kept ? divide_up(wanted_jobs, boxes) : 1;
    int64_t outputs_limit = lesser(divide_up(plan->outputs, splits), 1024);
    outputs_limit = lesser(outputs_limit, most_sums / product_of_four(plan->block));
    plan->block_outputs = even_block(plan->outputs, outputs_limit, tile->width);
    plan->sweep_outputs = even_block(plan->block_outputs, sweep, tile->width);
    if (is_private && !is_kept && is_one_chunk) plan->block_outputs = plan->sweep_outputs;
    plan->outputs_outer = is_private && plan->in_place;
    plan->shared_panels = !is_private;

    /* A few whole panels do not share out evenly, so their rows are split as well. */
    int64_t jobs = boxes * divide_up(plan->outputs, plan->block_outputs), rows = product_of_four(plan->block);
    if (jobs % threads && jobs < 4 * threads && plan->in_place && !is_private && rows >= 2 * threads * tile->rows) {
        dsp_fit_box(plan, round_up(divide_up(rows, threads), tile->rows), patch, multiple);
        plan->outputs_outer = true;
    }
}

static double price(const dsp_planner *planner) {
    const dsp_plan *plan = planner->plan;
    const dsp_tile *tile = &planner->tile;
    int64_t boxes = count_boxes(plan), chunks = divide_up(plan->inputs, plan->block_inputs);
    int64_t output_jobs = divide_up(plan->outputs, plan->block_outputs), packings = dsp_count_weights(plan);
    double rows = (double)dsp_count_groups(plan) * count_pixels(plan) / boxes, jobs = (double)boxes * output_jobs;
    double cycles = boxes * dsp_tile_cycles(tile, rows, count_steps(plan, tile), plan->outputs) + 250 * jobs * chunks;
    cycles += dsp_finishing_cycles(planner, !plan->is_spread);
    if (!plan->in_place) {
        double stagings = chunks > 1 ? output_jobs : lesser(output_jobs, divide_up(plan->threads, boxes));
        cycles += boxes * stagings * share_multiplied(plan) * dsp_patch_cycles(planner, plan->inputs);
    }
    double depth = (double)count_taps(plan) * plan->inputs;
    double packed = packings * depth * round_up(plan->outputs, tile->lanes) * tile->operand_bytes;
    if (planner->problem->prepacked && !plan->swapped)
        return dsp_seconds(planner, cycles + LOOKUP_CYCLES, planner->bytes - planner->weights_bytes, jobs, packed);
    if (!plan->shared_panels) {
        bool is_reused = chunks == 1 && (plan->outputs_outer || plan->sweep_outputs >= plan->outputs);
        packings = is_reused ? lesser(boxes, greater(packings, plan->threads / output_jobs)) : boxes;
    }
    cycles += packings * dsp_packing_cycles(planner);
    /* No multiplication hides the fetching. */
    double fetching = dsp_stream_seconds(planner->cpu, planner->weights_bytes, plan->threads, planner->weights_bytes);
    return fetching + dsp_seconds(planner, cycles, planner->bytes + 2 * packed * plan->shared_panels, jobs, 0);
}

/* Returns how many there are. */
static int suitable_maths(const dsp_planner *planner, dsp_math *maths) {
    const dsp_problem *problem = planner->problem;
    int count = 0;
    maths[count++] = dsp_usual_math(problem);
    if (maths[0] == DSP_MATH_I16 && is_byte(problem->x.type) && is_byte(problem->w.type))
        for (dsp_math math = DSP_MATH_I8; math <= DSP_MATH_I8_TILES; math++)
            if (planner->cpu->shapes[math]) maths[count++] = math;
    for (int i = 0; i < count; i++) {
        if (planner->contender->math != 1 + (int)maths[i]) continue;
        maths[0] = maths[i]; /* tuning has chosen it */
        return 1;
    }
    return count;
}

/* A channels-first 1x1 layer needs no transposing if its pixels are the columns. Only the tile adds a bias by row. */
static bool may_run_along_pixels(const dsp_problem *problem, const dsp_plan *plan) {
    bool is_plain = problem->out.type == problem->sum_type && plan->residual_type == problem->sum_type;
    bool is_float = !is_integer(problem->sum_type) && !is_smooth(problem);
    bool is_whole = !problem->is_spread && !problem->offsets.x && !problem->offsets.w;
    return problem->kind == DSP_CONVOLUTION && plan->out.channel != 1 && is_plain && is_float && is_whole;
}

const char *dsp_plan_direct(dsp_planner *planner) {
    const dsp_problem *problem = planner->problem;
    dsp_plan *best = planner->plan, nests[2];
    nests[0] = *best;
    const char *refusal = NULL;
    if (problem->kind == DSP_CONVOLUTION) dsp_nest_convolution(problem, &nests[0]);
    else refusal = dsp_nest_product(problem, &nests[0], false);
    if (refusal) return refusal;
    int orientations = 1;
    nests[1] = *best;
    if (can_swap(problem) && nests[0].outputs == 1) /* a product with one column may be faster transposed */
        orientations += !dsp_nest_product(problem, &nests[1], true);
    if (may_run_along_pixels(problem, &nests[0])) orientations += !dsp_nest_pointwise(problem, &nests[1]);
    dsp_math maths[3];
    dsp_planner trial = *planner;
    best->seconds = INFINITY;
    for (int i = 0, count = suitable_maths(planner, maths); i < count * orientations; i++) {
        trial.plan = &nests[i % orientations];
        trial.tile = dsp_tile_of(planner->cpu, maths[i / orientations]);
        cut(&trial, orientations == 2);
        trial.plan->seconds = price(&trial);
        if (trial.plan->seconds < best->seconds) *best = *trial.plan, planner->tile = trial.tile;
    }
    return NULL;
}
