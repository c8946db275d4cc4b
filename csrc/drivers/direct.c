/* Direct convolution, and with it every large matrix product.
 *
 * A job is a box of output pixels by a block of output channels. It sweeps those channels a few panels at a time,
 * once per chunk of input channels. No im2col matrix exists: tiles read each window through run offsets. */
#include "direct.h"

enum { SUMS_BYTES = 12 * 1024 };

static int64_t padded_outputs(const dsp_plan *plan) { return round_up(plan->outputs, shape_of(plan)->lanes); }

static int64_t chunk_inputs(const dsp_plan *plan, int64_t chunk) {
    return lesser(plan->block_inputs, plan->inputs - chunk * plan->block_inputs);
}

static void prepare(dsp_plan *plan) {
    direct_state *state = (direct_state *)plan->derived;
    dsp_lay_out_patch(plan);
    state->pixel_jobs = product_of_four(state->patch.boxes);
    state->output_jobs = divide_up(plan->outputs, plan->block_outputs);
    state->chunks = divide_up(plan->inputs, plan->block_inputs);
    int64_t pixels = product_of_four(plan->block), column_bytes = dsp_column_bytes(plan, plan->block_inputs);
    state->group_bytes = state->chunks * padded_outputs(plan) * column_bytes;
    int64_t kept_columns = state->chunks > 1 ? plan->block_outputs : plan->sweep_outputs;
    state->partial_stride = spread_stride(kept_columns * size_of(shape_of(plan)->sum_type));
    int64_t runs = count_taps(plan) / state->patch.run_taps;
    int64_t chained_runs = greater(1, DSP_PRODUCT_CHAIN / dsp_run_depth(plan, plan->block_inputs));
    state->parts = shape_of(plan)->sum_type == DSP_F32 ? divide_up(runs, chained_runs) : 1;
    int64_t parts = state->chunks * state->parts;

    bool keeps_sums = parts > 1 || multiplies_bytes(plan) || plan->is_spread;
    state->partial_at = reserve(plan, keeps_sums ? pixels * state->partial_stride : 0);
    state->totals_at = reserve(plan, dsp_totals_bytes(plan, parts, pixels * state->partial_stride));
    state->starts_at = reserve(plan, state->parts > 1 ? runs * sizeof(int64_t) : 0);
    state->inside_at = reserve(plan, plan->direct.skips_padding ? dsp_inside_bytes(plan) : 0);
    state->offsets_at = reserve(plan, multiplies_bytes(plan) ? dsp_offsets_bytes(plan) : 0);
    state->ones_at = reserve(plan, multiplies_bytes(plan) ? column_bytes : 0);
    state->panels_at = reserve(plan, plan->shared_panels ? 0 : plan->sweep_outputs * column_bytes);
    state->sums_at = reserve(plan, greater(SUMS_BYTES, shape_of(plan)->rows * state->partial_stride));
    state->gather_at = reserve(plan, dsp_gather_bytes(plan));
    state->emit_at = reserve(plan, plan->out.channel == 1 ? 0 : emit_bytes(pixels, plan->sweep_outputs));

    plan->jobs = dsp_count_groups(plan) * state->pixel_jobs * state->output_jobs;
    plan->pack_jobs = dsp_count_weights(plan) * state->chunks * divide_up(plan->outputs, plan->sweep_outputs);
    plan->packed_bytes = dsp_count_weights(plan) * state->group_bytes;
    plan->packed_form = shape_of(plan)->group > 1 ? state->patch.run_taps : 1;
}

/* Shared panels lie as [weights][chunk][column]. */
static char *shared_panels(const dsp_call *call, int64_t weights, int64_t chunk, int64_t column, int64_t column_bytes) {
    const direct_state *state = state_of(call->plan);
    int64_t chunk_offset = chunk ? chunk * (state->group_bytes / state->chunks) : 0;
    return call->packed + weights * state->group_bytes + chunk_offset + column * column_bytes;
}

static void pack(dsp_call *call, dsp_worker *worker, int64_t job) {
    const dsp_plan *plan = call->plan;
    int64_t column = take_digit(&job, divide_up(plan->outputs, plan->sweep_outputs)) * plan->sweep_outputs;
    int64_t chunk = take_digit(&job, state_of(plan)->chunks), input = chunk * plan->block_inputs;
    int64_t column_bytes = dsp_column_bytes(plan, chunk_inputs(plan, chunk));
    dsp_pack_panels(call, worker->scratch, shared_panels(call, job, chunk, column, column_bytes),
                    dsp_distinct_weights(call, job), job * plan->channel_step, input, column,
                    lesser(plan->sweep_outputs, plan->outputs - column));
}

typedef struct {
    dsp_group group;
    pixel_box box;
    int64_t pixel_job, first_column, end_column;
    dsp_region region; /* of the first channel */
} direct_job;

static direct_job locate_job(const dsp_call *call, int64_t index) {
    const dsp_plan *plan = call->plan;
    const direct_state *state = state_of(plan);
    direct_job job;
    if (plan->outputs_outer) job.pixel_job = take_digit(&index, state->pixel_jobs);
    job.first_column = take_digit(&index, state->output_jobs) * plan->block_outputs;
    if (!plan->outputs_outer) job.pixel_job = take_digit(&index, state->pixel_jobs);
    job.end_column = lesser(job.first_column + plan->block_outputs, plan->outputs);
    job.group = dsp_locate_group(call, index);
    job.box = dsp_locate_box(plan, job.pixel_job);
    int64_t offset = job.group.out + job.box.first[0] * plan->out.outer, *count = job.box.count;
    for (int a = 0; a < 3; a++) offset += job.box.first[1 + a] * plan->out.axis[a];
    job.region =
        (dsp_region){offset, plan->out.axis[2], count[0], count[1] * count[2] * count[3], job.group.channel, 0};
    return job;
}

static void multiply(const dsp_call *call, char *scratch, const dsp_product *product) {
    call->kernels->multiply(product);
}

static bool tile_finishes(const dsp_call *call) {
    if (call->epilogue.plain || call->plan->math == DSP_MATH_I8_TILES) return true;
    return call->epilogue.requantizes && call->kernels->shape.group > 1;
}

/* An epilogue that the tile cannot do in its registers is cheaper on a block of rows than tile by tile. */
static void multiply_then_finish(const dsp_call *call, char *scratch, const dsp_product *whole) {
    const dsp_tile_shape *shape = &call->kernels->shape;
    char *sums = scratch + state_of(call->plan)->sums_at;
    dsp_product rest = *whole, block = *whole;
    int64_t stride = round_up(whole->columns, shape->lanes) * size_of(shape->sum_type);
    int64_t most = greater(1, SUMS_BYTES / stride / shape->rows) * shape->rows;
    block.store = (dsp_store){.out = sums, .out_stride = stride, .partial_stride = whole->store.partial_stride};
    for (int64_t left = whole->row_count; left; left -= block.row_count, skip_rows(&rest, block.row_count)) {
        const bool would_leave_a_sliver = most < left && left < most + shape->rows;
        block.row_count = would_leave_a_sliver ? left / 2 : lesser(left, most);
        block.rows = rest.rows, block.store.partial = rest.store.partial;
        call->kernels->multiply(&block);
        dsp_store store = rest.store;
        store.partial = NULL;
        call->kernels->sums->finish(&store, sums, stride, block.row_count, whole->columns);
    }
}

static void find_panels(const dsp_call *call, dsp_worker *worker, const direct_job *job, dsp_product *product,
                        int64_t chunk, int64_t column) {
    const dsp_plan *plan = call->plan;
    const direct_state *state = state_of(plan);
    if (plan->shared_panels) {
        product->panels = shared_panels(call, job->group.weights, chunk, column, product->column_bytes);
        bool more = column + product->columns < (plan->outputs_outer ? job->end_column : plan->outputs);
        product->upcoming = product->panels + more * product->columns * product->column_bytes;
        return;
    }
    char *panels = worker->scratch + state->panels_at;
    product->panels = product->upcoming = panels;
    /* In a dense stack of matrices that each take one sweep, the next is what gets packed next. */
    int64_t step = plan->w.group[LAST_GROUP_AXIS];
    if (step == count_taps(plan) * chunk_inputs(plan, chunk) * product->columns)
        product->upcoming = job->group.w + step * size_of(plan->w.type);
    if (replaces(&worker->weights_key, (job->group.weights * state->chunks + chunk) * plan->outputs + column))
        dsp_pack_panels(call, worker->scratch, panels, job->group.w, job->group.channel, chunk * plan->block_inputs,
                        column, product->columns);
}

/* Keeps of a chunk's runs only those of one part. */
static void take_part(const dsp_plan *plan, char *scratch, dsp_product *product, int64_t part) {
    int64_t *starts = (int64_t *)(scratch + state_of(plan)->starts_at), parts = state_of(plan)->parts;
    int64_t first = part * product->run_count / parts;
    product->run_count = (part + 1) * product->run_count / parts - first;
    product->runs += first, product->starts = starts;
    for (int64_t run = 0; run < product->run_count; run++) starts[run] = (first + run) * product->depth;
}

/* A matrix times its own transpose is symmetric, bit for bit, so nothing below the diagonal is multiplied. */
static bool mirrors(const dsp_call *call) { return call->plan->direct.may_mirror && call->x == call->w; }

static void mirror(const dsp_call *call, const direct_job *job, const dsp_product *product, int64_t column) {
    const int64_t size = size_of(call->plan->out.type), stride = product->store.out_stride, top = job->box.first[3];
    if (column <= top) return;
    const dsp_matrix above = {product->store.out, call->plan->out.type, size, stride};
    call->plan->kernels->move(call->out + (job->group.out + top) * size + column * stride, stride, size, &above,
                              product->columns, lesser(product->row_count, column - top));
}

static void sweep(const dsp_call *call, dsp_worker *worker, const direct_job *job, dsp_product product, int64_t chunk,
                  int64_t column) {
    const dsp_plan *plan = call->plan;
    const direct_state *state = state_of(plan);
    char *scratch = worker->scratch;
    product.columns = lesser(plan->sweep_outputs, job->end_column - column);
    if (mirrors(call)) product.row_count = lesser(product.row_count, column + product.columns - job->box.first[3]);
    if (product.row_count <= 0) return;

    int64_t input_key = (job->group.input * state->pixel_jobs + job->pixel_job) * state->chunks + chunk;
    int64_t inputs = chunk_inputs(plan, chunk);
    bool new_input = replaces(&worker->input_key, input_key);
    if (new_input) dsp_find_input(call, scratch, job->group.x, &job->box, chunk * plan->block_inputs, inputs);
    find_panels(call, worker, job, &product, chunk, column);

    dsp_region region = job->region;
    region.offset += column * plan->out.channel, region.channel += column, region.channels = product.columns;
    int64_t at = state->chunks > 1 ? (column - job->first_column) * size_of(call->kernels->shape.sum_type) : 0;
    const dsp_partial_sums sums = {scratch + state->partial_at + at, scratch + state->totals_at + 2 * at,
                                   state->partial_stride, product.row_count, product.columns};
    for (int64_t part = 0; part < state->parts; part++) {
        int64_t added = chunk * state->parts + part, remaining = state->chunks * state->parts - added - 1;
        dsp_product piece = product;
        if (state->parts > 1) take_part(plan, scratch, &piece, part);
        const bool is_final = !remaining && !plan->is_spread;
        piece.store = is_final ? dsp_open_store(call, &region, scratch + state->emit_at)
                               : (dsp_store){.out = sums.partial, .out_stride = sums.stride};
        if (is_final && plan->swapped && call->epilogue.bias) /* the rows are the channels */
            piece.store.one_channel = true, piece.store.channel = job->box.first[3];
        if (added) piece.store.partial = sums.partial, piece.store.partial_stride = sums.stride;
        if (multiplies_bytes(plan))
            dsp_correct_offsets(call, scratch, &piece, sums.partial, &job->group, column, inputs, !new_input);
        dsp_multiplier *step = !is_final || tile_finishes(call) ? multiply : multiply_then_finish;
        if (plan->direct.skips_padding) dsp_multiply_inside(call, scratch, &job->box, piece, step);
        else step(call, scratch, &piece);
        if (remaining) dsp_carry(plan, &sums, added + 1, remaining - 1);
        else if (is_final) dsp_close_store(call, &region, &piece.store);
        else dsp_spread_sums(call, scratch + state->emit_at, &job->box, &job->group, &sums, column);
        if (is_final && mirrors(call)) mirror(call, job, &piece, column);
    }
}

static void run(dsp_call *call, dsp_worker *worker, int64_t index) {
    const dsp_plan *plan = call->plan;
    const direct_state *state = state_of(plan);
    direct_job job = locate_job(call, index);
    for (int64_t chunk = 0; chunk < state->chunks; chunk++) {
        int64_t inputs = chunk_inputs(plan, chunk);
        dsp_product product = {
            .rows = (const char **)(worker->scratch + state->patch.rows_at),
            .runs = (const int64_t *)(worker->scratch + state->patch.runs_at),
            .row_count = product_of_four(job.box.count),
            .run_count = count_taps(plan) / state->patch.run_taps,
            .depth = dsp_run_depth(plan, inputs),
            .column_bytes = dsp_column_bytes(plan, inputs),
        };
        for (int64_t column = job.first_column; column < job.end_column; column += plan->sweep_outputs)
            sweep(call, worker, &job, product, chunk, column);
    }
}

const dsp_driver dsp_direct_driver = {prepare, pack, run};
