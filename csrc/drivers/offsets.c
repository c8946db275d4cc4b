/* Zero points for kernels that multiply bytes, which have no room to subtract them first. With a and b the bytes
 * as the kernel sees them, p and q their zero points, and K products,
 *
 *     sum((a - p)(b - q)) = sum(ab) + sum(a) (-q) + 1 (K p q - p sum(b))     modulo 2^32.
 *
 * sum(b) ends each panel. sum(a) is a product with a column of ones, and is skipped when every q is 0. The two
 * corrections together are a matrix product of depth 2. */
#include "direct.h"

typedef struct {
    int64_t has_row_sums, terms, starts, row_sums, ones, end;
} offsets_layout;

static int64_t vector_bytes(const dsp_plan *plan) { return shape_of(plan)->lanes * (int64_t)sizeof(int32_t); }

static offsets_layout lay_out(const dsp_plan *plan) {
    int64_t pixels = product_of_four(plan->block);
    int64_t line = round_up(plan->sweep_outputs * sizeof(int32_t), DSP_LINE);
    offsets_layout at = {.terms = DSP_LINE};
    at.starts = at.terms + 2 * line;
    at.row_sums = at.starts + pixels * line;
    at.ones = at.row_sums + pixels * vector_bytes(plan);
    at.end = at.ones + shape_of(plan)->lanes * dsp_column_bytes(plan, plan->block_inputs);
    return at;
}

int64_t dsp_offsets_bytes(const dsp_plan *plan) { return lay_out(plan).end; }

/* Each row of `sums` becomes a vector that starts with sum(a) and 1. */
static void sum_rows(const dsp_call *call, char *sums, char *panel, dsp_product product, int64_t inputs) {
    const dsp_plan *plan = call->plan;
    const dsp_tile_shape *shape = &call->kernels->shape;
    static const int32_t first_lane[DSP_LINE / sizeof(int32_t)] = {1}, second_lane[DSP_LINE / sizeof(int32_t)] = {0, 1};
    memset(panel, 0, shape->lanes * product.column_bytes);
    for (int64_t run = 0; run < product.run_count; run++)
        call->kernels->place(panel, run * product.depth * shape->group, (const char *)first_lane, 0,
                             patch_of(plan)->run_taps * inputs, shape->lanes);
    product.panels = product.upcoming = panel, product.columns = shape->lanes;
    product.store = (dsp_store){.out = sums, .out_stride = vector_bytes(plan), .partial = (const char *)second_lane};
    call->kernels->multiply(&product);
}

/* Fill `factors` with -q, and return whether any is not 0. */
static bool negate_weight_zeros(const dsp_call *call, int32_t *factors, const dsp_group *group, int64_t first,
                                int64_t columns) {
    const int32_t *zeros = call->values->w_zero;
    int32_t shift = call->plan->w.type == DSP_U8 ? 128 : 0, any = 0;
    if (!zeros && !shift) return false;
    const int64_t channels = call->plan->is_spread ? call->plan->channel_step : call->plan->outputs;
    for (int64_t column = 0, channel = first % channels; column < columns; column++) {
        any |= factors[column] = shift - (zeros ? zeros[group->channel + channel] : 0);
        if (++channel == channels) channel = 0; /* the next phase */
    }
    return any;
}

void dsp_correct_offsets(const dsp_call *call, char *scratch, dsp_product *product, char *partial,
                         const dsp_group *group, int64_t first_column, int64_t inputs, bool same_rows) {
    const dsp_plan *plan = call->plan;
    const dsp_tile_shape *shape = &call->kernels->shape;
    const offsets_layout at = lay_out(plan);
    scratch += state_of(plan)->offsets_at;
    bool *has_row_sums = (bool *)(scratch + at.has_row_sums);
    if (!same_rows) *has_row_sums = false;

    int64_t columns = round_up(product->columns, shape->lanes), line = columns * sizeof(int32_t);
    int32_t *factors = (int32_t *)(scratch + at.terms), *constants = factors + columns;
    int32_t p = dsp_staging_for(call, shape->operand_type, 0, 0).padding, depth = (int32_t)(count_taps(plan) * inputs);
    bool by_row = negate_weight_zeros(call, factors, group, first_column, product->columns);
    if (!p && !by_row) return;
    for (int64_t first = 0, width; first < columns; first += width) {
        width = lesser(shape->vectors * shape->lanes, columns - first);
        const char *panel_end = product->panels + (first + width) * product->column_bytes;
        const int32_t *column_sums = (const int32_t *)panel_end - width;
        for (int64_t column = 0; column < width; column++)
            constants[first + column] = -p * (column_sums[column] + (by_row ? depth * factors[first + column] : 0));
    }

    char *starts = (char *)constants;
    int64_t stride = 0;
    if (by_row) {
        if (!*has_row_sums) sum_rows(call, scratch + at.row_sums, scratch + at.ones, *product, inputs);
        *has_row_sums = true, starts = scratch + at.starts, stride = line;
        call->kernels->sums->stack(&(dsp_stack){
            .out = starts,
            .a = {scratch + at.row_sums, DSP_I32, vector_bytes(plan), sizeof(int32_t)},
            .b = {(const char *)factors, DSP_I32, line, sizeof(int32_t)},
            .count = 1, .rows = product->row_count, .depth = 2, .columns = columns});
    }
    dsp_store *store = &product->store;
    if (!store->partial) {
        store->partial = starts, store->partial_stride = stride;
        return;
    }
    dsp_store onto = {.out = partial, .partial = partial};
    onto.out_stride = onto.partial_stride = store->partial_stride;
    call->kernels->sums->finish(&onto, starts, stride, product->row_count, columns);
}
