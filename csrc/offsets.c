/* Zero points for kernels that multiply bytes, which have no room to subtract them first. With a and b the bytes
 * as the kernel sees them, p and q their zero points, and K products,
 *
 *     sum((a - p)(b - q)) = sum(ab) - p sum(b) - q (sum(a) - K p)     modulo 2^32.
 *
 * sum(b) ends each panel. sum(a) is a product with a column of ones, and is skipped when every q is 0. */
#include "direct.h"

static int64_t vector_bytes(const dsp_plan *plan) { return shape_of(plan)->lanes * (int64_t)sizeof(int32_t); }
static int64_t job_pixels(const dsp_plan *plan) {
    return plan->block[0] * plan->block[1] * plan->block[2] * plan->block[3];
}

int64_t dsp_offsets_bytes(const dsp_plan *plan) {
    int64_t ones = shape_of(plan)->lanes * dsp_column_bytes(plan, plan->block_inputs);
    return job_pixels(plan) * vector_bytes(plan) + ones;
}

static void sum_rows(const dsp_call *call, char *sums, dsp_product product, int64_t inputs) {
    const dsp_plan *plan = call->plan;
    const dsp_tile_shape *shape = &call->kernels->shape;
    _Alignas(DSP_LINE) static const int32_t ones[DSP_LINE / sizeof(int32_t)] = {1};
    char *panel = sums + job_pixels(plan) * vector_bytes(plan);
    memset(panel, 0, shape->lanes * product.column_bytes);
    for (int64_t run = 0; run < product.run_count; run++)
        call->kernels->place(panel, run * product.depth * shape->group, (const char *)ones, 0,
                             state_of(plan)->run_taps * inputs, shape->lanes);
    product.panels = product.upcoming = panel, product.columns = shape->lanes;
    product.store = (dsp_store){.out = sums, .out_stride = vector_bytes(plan)};
    call->kernels->multiply(&product);
}

static int32_t weight_zero(const dsp_call *call, int64_t channel) {
    return (call->values->w_zero ? call->values->w_zero[channel] : 0) - (call->plan->w.type == DSP_U8 ? 128 : 0);
}

void dsp_correct_offsets(const dsp_call *call, char *scratch, dsp_product *product, char *partial, int64_t channel,
                         int64_t inputs, bool same_rows) {
    const dsp_plan *plan = call->plan;
    const dsp_tile_shape *shape = &call->kernels->shape;
    int32_t p = dsp_staging_for(call, shape->operand_type, 0, 0).padding;
    int64_t stride = state_of(plan)->partial_stride, tile_width = shape->vectors * shape->lanes;
    char *row_sums = scratch + state_of(plan)->offsets_at;
    bool continued = product->store.partial, by_row = call->values->w_zero || plan->w.type == DSP_U8;
    if (by_row && !same_rows) sum_rows(call, row_sums, *product, inputs);
    int64_t rows = by_row || continued ? product->row_count : 1;

    for (int64_t first = 0; first < product->columns; first += tile_width) {
        int64_t columns = lesser(tile_width, product->columns - first), width = round_up(columns, shape->lanes);
        const int32_t *column_sums = (const int32_t *)(product->panels + (first + width) * product->column_bytes) - width;
        int32_t q[4 * DSP_LINE / sizeof(int32_t)] = {0};
        for (int64_t column = 0; column < columns; column++) q[column] = weight_zero(call, channel + first + column);
        for (int64_t row = 0; row < rows; row++) {
            int32_t *start = (int32_t *)(partial + row * stride) + first, centred = 0;
            if (by_row) centred = *(int32_t *)(row_sums + row * vector_bytes(plan)) - (int32_t)(count_taps(plan) * inputs * p);
            if (!continued) memset(start, 0, width * sizeof *start);
            for (int64_t column = 0; column < width; column++)
                start[column] -= p * column_sums[column] + q[column] * centred;
        }
    }
    product->store.partial = partial, product->store.partial_stride = rows > 1 ? stride : 0;
}
