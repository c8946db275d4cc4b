/* Products with so few rows that packing the weights would cost more than multiplying by them. Each weight comes
 * from memory once, where it lies; rows past the first few find it in cache. A job is a block of columns. */
#include "driver.h"

typedef struct {
    int64_t output_jobs, row_stride, sums_stride, rows_at, sums_at, partial_at, totals_at, emit_at;
} few_rows_state;
DRIVER_STATE(few_rows_state)

static void prepare(dsp_plan *plan) {
    few_rows_state *state = (few_rows_state *)plan->derived;
    int64_t rows = plan->axis[2].outputs, size = size_of(shape_of(plan)->sum_type);
    state->output_jobs = divide_up(plan->outputs, plan->block_outputs);
    state->row_stride = spread_stride(plan->block_inputs * size);
    state->sums_stride = spread_stride(plan->block_outputs * size);
    state->rows_at = reserve(plan, rows * state->row_stride);
    state->sums_at = reserve(plan, rows * state->sums_stride);
    state->partial_at = reserve(plan, rows * state->sums_stride);
    int64_t chunks = divide_up(plan->inputs, plan->block_inputs);
    state->totals_at = reserve(plan, dsp_totals_bytes(plan, chunks, rows * state->sums_stride));
    state->emit_at = reserve(plan, plan->out.channel == 1 ? 0 : emit_bytes(rows, plan->block_outputs));
    plan->jobs = dsp_count_groups(plan) * state->output_jobs;
    if (!plan->shared_panels) return;
    plan->pack_jobs = dsp_count_weights(plan) * state->output_jobs;
    plan->packed_bytes = dsp_count_weights(plan) * plan->outputs * plan->inputs * size_of(plan->w.type);
}

/* The only packing here turns integers to lie by column, where each multiplication takes twice as many. */
static char *packed_column(const dsp_call *call, int64_t weights, int64_t column) {
    const dsp_plan *plan = call->plan;
    return call->packed + (weights * plan->outputs + column) * plan->inputs * size_of(plan->w.type);
}

static void pack(dsp_call *call, dsp_worker *worker, int64_t job) {
    const dsp_plan *plan = call->plan;
    int64_t column = take_digit(&job, state_of(plan)->output_jobs) * plan->block_outputs, size = size_of(plan->w.type);
    const char *w = dsp_distinct_weights(call, job) + column * plan->w.outer * size;
    dsp_matrix columns = {w, plan->w.type, plan->w.outer * size, plan->w.channel * size};
    dsp_copy(plan->kernels, packed_column(call, job, column), plan->w.type, plan->inputs * size, columns,
             lesser(plan->block_outputs, plan->outputs - column), plan->inputs, 0);
}

/* sum(a (w - zero)) = sum(a w) - zero sum(a), so the kernels need not touch the zero points. */
static void subtract_zero_points(int32_t *sums, const int32_t *zero, int64_t columns, const char *row, dsp_type type,
                                 int64_t depth) {
    int32_t total = 0;
    for (int64_t k = 0; k < depth; k++)
        total += type == DSP_I16 ? ((const int16_t *)row)[k] : ((const int32_t *)row)[k];
    for (int64_t column = 0; column < columns; column++) sums[column] -= zero[column] * total;
}

static void emit(const dsp_call *call, char *scratch, const dsp_region *region, const char *sums, const char *partial) {
    const int64_t stride = state_of(call->plan)->sums_stride;
    const dsp_store whole = dsp_open_store(call, region, scratch + state_of(call->plan)->emit_at);
    dsp_store store = whole;
    store.partial = partial, store.partial_stride = stride;
    store.one_channel = call->plan->swapped && call->epilogue.bias; /* the rows are then the channels */
    int64_t step = store.one_channel ? 1 : region->pixels;
    for (int64_t row = 0; row < region->pixels; row += step) {
        if (store.one_channel) store.channel = row;
        call->kernels->sums->finish(&store, sums + row * stride, stride, step, region->channels);
        store.out += step * store.out_stride;
        if (store.residual) store.residual += step * store.residual_stride;
        if (store.partial) store.partial += step * stride;
    }
    dsp_close_store(call, region, &whole);
}

static void run(dsp_call *call, dsp_worker *worker, int64_t job) {
    const dsp_plan *plan = call->plan;
    const few_rows_state *state = state_of(plan);
    const dsp_product_kernels *kernels = call->kernels;
    int64_t column = take_digit(&job, state->output_jobs) * plan->block_outputs, rows = plan->axis[2].outputs;
    int64_t columns = lesser(plan->block_outputs, plan->outputs - column), stride = state->sums_stride;
    int64_t x_size = size_of(plan->x.type), w_size = size_of(plan->w.type);
    dsp_group group = dsp_locate_group(call, job);
    bool by_column = plan->w.channel == 1 || plan->shared_panels;
    dsp_type type = by_column ? kernels->shape.operand_type : kernels->shape.sum_type;
    char *staged = worker->scratch + state->rows_at, *sums = worker->scratch + state->sums_at;
    char *partial = worker->scratch + state->partial_at;
    dsp_region region = {
        group.out + column * plan->out.channel, plan->out.axis[2], 1, rows, group.channel + column, columns};

    for (int64_t input = 0; input < plan->inputs; input += plan->block_inputs) {
        int64_t depth = lesser(plan->block_inputs, plan->inputs - input);
        dsp_matrix a = {group.x + input * plan->x.channel * x_size, plan->x.type, plan->x.axis[2] * x_size,
                        plan->x.channel * x_size};
        if (a.type != type || plan->x.channel != 1 || call->values->x_zero) {
            if (replaces(&worker->input_key, group.input * plan->inputs + input))
                dsp_copy(plan->kernels, staged, type, state->row_stride, a, rows, depth, -call->values->x_zero);
            a = (dsp_matrix){staged, type, state->row_stride, size_of(type)};
        }
        dsp_matrix b = {group.w + (input * plan->w.channel + column * plan->w.outer) * w_size, plan->w.type,
                        plan->w.channel * w_size, plan->w.outer * w_size};
        if (plan->shared_panels)
            b = (dsp_matrix){packed_column(call, group.weights, column) + input * w_size, b.type, w_size,
                             plan->inputs * w_size};
        dsp_few_rows_kernel *stream = by_column ? kernels->stream_columns : kernels->stream_rows;
        for (int64_t row = 0; row < rows; row += DSP_FEW) {
            dsp_matrix few = {a.data + row * a.row_stride, type, a.row_stride, a.column_stride};
            stream(sums + row * stride, stride, &few, &b, lesser(DSP_FEW, rows - row), depth, columns,
                   plan->has_far_weights);
        }
        for (int64_t row = 0; call->values->w_zero && row < rows; row++)
            subtract_zero_points((int32_t *)(sums + row * stride), call->values->w_zero + region.channel, columns,
                                 a.data + row * a.row_stride, type, depth);

        dsp_store store = {.out = partial, .out_stride = stride, .partial = input ? partial : NULL};
        store.partial_stride = stride;
        if (input + depth == plan->inputs) return emit(call, worker->scratch, &region, sums, store.partial);
        kernels->sums->finish(&store, sums, stride, rows, columns);
        dsp_partial_sums chain = {partial, worker->scratch + state->totals_at, stride, rows, columns};
        dsp_carry(plan, &chain, input / plan->block_inputs + 1, (plan->inputs - input - 1) / plan->block_inputs - 1);
    }
}

const dsp_driver dsp_few_rows_driver = {prepare, pack, run};
