/* Direct convolution, and with it every large matrix product.
 *
 * A job is a box of output pixels by a block of output channels. It sweeps those channels a few panels at a time,
 * once per chunk of input channels. No im2col matrix exists: tiles read each window through run offsets. */
#include "direct.h"

enum { SUMS_BYTES = 12 * 1024 };

static int64_t box_pixels(const int64_t count[4]) { return count[0] * count[1] * count[2] * count[3]; }
static int64_t extent_of(const dsp_plan *plan, int i) { return i ? plan->axis[i - 1].outputs : plan->images; }
static int64_t padded_outputs(const dsp_plan *plan) { return round_up(plan->outputs, shape_of(plan)->lanes); }

static void prepare(dsp_plan *plan) {
    direct_state *state = (direct_state *)plan->derived;
    dsp_lay_out_patch(plan, state);
    for (int i = 0; i < 4; i++) state->pixel_blocks[i] = divide_up(extent_of(plan, i), plan->block[i]);
    state->pixel_jobs = box_pixels(state->pixel_blocks);
    state->output_jobs = divide_up(plan->outputs, plan->block_outputs);
    state->chunks = divide_up(plan->inputs, plan->block_inputs);
    int64_t pixels = box_pixels(plan->block), column_bytes = dsp_column_bytes(plan, plan->block_inputs);
    state->group_bytes = state->chunks * padded_outputs(plan) * column_bytes;
    state->partial_stride = spread_stride(plan->block_outputs * size_of(shape_of(plan)->sum_type));

    state->rows_at = reserve(plan, pixels * sizeof(char *));
    state->runs_at = reserve(plan, count_taps(plan) * sizeof(int64_t));
    state->partial_at = reserve(plan, state->chunks > 1 || multiplies_bytes(plan) ? pixels * state->partial_stride : 0);
    state->offsets_at = reserve(plan, multiplies_bytes(plan) ? dsp_offsets_bytes(plan) : 0);
    state->panels_at = reserve(plan, plan->shared_panels ? 0 : plan->sweep_outputs * column_bytes);
    state->sums_at = reserve(plan, greater(SUMS_BYTES, shape_of(plan)->rows * state->partial_stride));
    state->gather_at = reserve(plan, dsp_gather_bytes(plan));
    state->emit_at = reserve(plan, plan->out.channel == 1 ? 0 : emit_bytes(pixels, plan->sweep_outputs));

    plan->jobs = dsp_count_groups(plan) * state->pixel_jobs * state->output_jobs;
    plan->pack_jobs = dsp_count_weights(plan) * state->chunks * divide_up(plan->outputs, plan->sweep_outputs);
    plan->packed_bytes = dsp_count_weights(plan) * state->group_bytes;
    plan->packed_form = shape_of(plan)->group > 1 ? state->run_taps : 1;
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
    int64_t column_bytes = dsp_column_bytes(plan, lesser(plan->block_inputs, plan->inputs - input));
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
    int64_t offset = job.group.out, *count = job.box.count;
    for (int64_t i = 4, rest = job.pixel_job; i--;) {
        job.box.first[i] = take_digit(&rest, state->pixel_blocks[i]) * plan->block[i];
        count[i] = lesser(plan->block[i], extent_of(plan, i) - job.box.first[i]);
        offset += job.box.first[i] * (i ? plan->out.axis[i - 1] : plan->out.outer);
    }
    job.region =
        (dsp_region){offset, plan->out.axis[2], count[0], count[1] * count[2] * count[3], job.group.channel, 0};
    return job;
}

/* An epilogue that the tile cannot do in its registers is cheaper on a block of rows than tile by tile. */
static void multiply_then_finish(const dsp_call *call, char *sums, dsp_product product) {
    const dsp_tile_shape *shape = &call->kernels->shape;
    dsp_store store = product.store;
    int64_t stride = round_up(product.columns, shape->lanes) * size_of(shape->sum_type), left = product.row_count;
    int64_t most = greater(1, SUMS_BYTES / stride / shape->rows) * shape->rows;
    product.store = (dsp_store){.out = sums, .out_stride = stride, .partial = store.partial,
                                .partial_stride = store.partial_stride};
    for (store.partial = NULL; left; left -= product.row_count) {
        int64_t rows = product.row_count = left <= most ? left : left < most + shape->rows ? left / 2 : most;
        call->kernels->multiply(&product);
        call->kernels->sums->finish(&store, sums, stride, rows, product.columns);
        product.rows += rows, store.out += rows * store.out_stride;
        if (store.residual) store.residual += rows * store.residual_stride;
        if (product.store.partial) product.store.partial += rows * product.store.partial_stride;
    }
}

static void sweep(const dsp_call *call, dsp_worker *worker, const direct_job *job, dsp_product product, int64_t chunk,
                  int64_t column) {
    const dsp_plan *plan = call->plan;
    const direct_state *state = state_of(plan);
    bool last = chunk == state->chunks - 1;
    int64_t input = chunk * plan->block_inputs, inputs = lesser(plan->block_inputs, plan->inputs - input);
    char *scratch = worker->scratch;
    product.columns = lesser(plan->sweep_outputs, job->end_column - column);

    int64_t input_key = (job->group.input * state->pixel_jobs + job->pixel_job) * state->chunks + chunk;
    bool new_input = replaces(&worker->input_key, input_key);
    if (new_input) dsp_find_input(call, scratch, job->group.x, &job->box, input, inputs);

    if (plan->shared_panels) {
        product.panels = shared_panels(call, job->group.weights, chunk, column, product.column_bytes);
        bool more = column + product.columns < (plan->outputs_outer ? job->end_column : plan->outputs);
        product.upcoming = product.panels + more * product.columns * product.column_bytes;
    } else {
        product.panels = product.upcoming = scratch + state->panels_at;
        /* In a dense stack of matrices that each take one sweep, the next is what gets packed next. */
        int64_t step = plan->w.group[DSP_GROUP_AXES - 1];
        if (step == count_taps(plan) * inputs * product.columns)
            product.upcoming = job->group.w + step * size_of(plan->w.type);
        if (replaces(&worker->weights_key, (job->group.weights * state->chunks + chunk) * plan->outputs + column))
            dsp_pack_panels(call, scratch, scratch + state->panels_at, job->group.w, job->group.channel, input, column,
                            product.columns);
    }

    dsp_region region = job->region;
    region.offset += column * plan->out.channel, region.channel += column, region.channels = product.columns;
    char *partial = scratch + state->partial_at + (column - job->first_column) * size_of(call->kernels->shape.sum_type);
    product.store = last ? dsp_open_store(call, &region, scratch + state->emit_at)
                         : (dsp_store){.out = partial, .out_stride = state->partial_stride};
    if (chunk) product.store.partial = partial, product.store.partial_stride = state->partial_stride;
    if (multiplies_bytes(plan))
        dsp_correct_offsets(call, scratch, &product, partial, region.channel, inputs, !new_input);
    bool finishes_itself = call->epilogue.plain || plan->math == DSP_MATH_I8_TILES;
    if (last && !finishes_itself) multiply_then_finish(call, scratch + state->sums_at, product);
    else call->kernels->multiply(&product);
    if (last) dsp_close_store(call, &region, &product.store);
}

static void run(dsp_call *call, dsp_worker *worker, int64_t index) {
    const dsp_plan *plan = call->plan;
    const direct_state *state = state_of(plan);
    direct_job job = locate_job(call, index);
    for (int64_t chunk = 0; chunk < state->chunks; chunk++) {
        int64_t inputs = lesser(plan->block_inputs, plan->inputs - chunk * plan->block_inputs);
        dsp_product product = {
            .rows = (const char **)(worker->scratch + state->rows_at),
            .runs = (const int64_t *)(worker->scratch + state->runs_at),
            .row_count = box_pixels(job.box.count),
            .run_count = count_taps(plan) / state->run_taps,
            .depth = dsp_run_depth(plan, inputs),
            .column_bytes = dsp_column_bytes(plan, inputs),
        };
        for (int64_t column = job.first_column; column < job.end_column; column += plan->sweep_outputs)
            sweep(call, worker, &job, product, chunk, column);
    }
}

const dsp_driver dsp_direct_driver = {prepare, pack, run};
