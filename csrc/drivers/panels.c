/* Packs weights for the direct driver: [run][tap in the run, input channel][column], one panel per tile width. */
#include "direct.h"

enum { FAR_BYTES = 2048, FAR_LINES = 16 };

int64_t dsp_run_depth(const dsp_plan *plan, int64_t inputs) {
    const dsp_tile_shape *shape = shape_of(plan);
    return round_up(divide_up(state_of(plan)->run_taps * inputs, shape->group), shape->depth_multiple);
}

/* A panel of bytes ends with a row that holds the sum of each column. */
int64_t dsp_column_bytes(const dsp_plan *plan, int64_t inputs) {
    int64_t lanes = count_taps(plan) / state_of(plan)->run_taps * dsp_run_depth(plan, inputs) + multiplies_bytes(plan);
    return lanes * size_of(shape_of(plan)->sum_type);
}

static void add_rows(int32_t *restrict totals, const dsp_weights *weights, int64_t rows) {
    const int32_t *values = (const int32_t *)weights->rows;
    for (int64_t row = 0; row < rows; row++, values += weights->width)
        for (int64_t column = 0; column < weights->width; column += 4)
            for (int i = 0; i < 4; i++) totals[column + i] += values[column + i];
}

/* With one tap and one operand per lane, gathering alone gives the panels' order. Where the lines of the matrix are
 * far apart no hardware prefetcher follows them, so a few are taken across all the panels while the next are fetched.
 */
static void pack_matrix(const dsp_call *call, char *panels, const char *w, int64_t channel, int64_t first_input,
                        int64_t inputs, int64_t first_column, int64_t columns) {
    const dsp_layout *layout = &call->plan->w;
    int64_t lane = size_of(call->kernels->shape.sum_type), size = size_of(layout->type);
    int64_t stride = layout->channel * size;
    int64_t step = layout->outer == 1 && stride > FAR_BYTES ? FAR_LINES : inputs;
    for (int64_t input = 0; input < inputs; input += step) {
        for (int64_t line = input + step; line < lesser(inputs, input + 2 * step); line++)
            for (int64_t at = 0; at < columns * size + DSP_LINE - 1; at += DSP_LINE)
                __builtin_prefetch(w + (first_input + line) * stride + first_column * size + at);
        for (int64_t column = 0; column < columns;) {
            dsp_weights weights = dsp_panel_weights(call, w, channel, first_column + column, NULL);
            weights.rows = panels + (column * inputs + input * weights.width) * lane;
            dsp_gather_weights(call, &weights, first_input + input, lesser(step, inputs - input));
            column += weights.width;
        }
    }
}

void dsp_pack_panels(const dsp_call *call, char *scratch, char *panel, const char *w, int64_t channel,
                     int64_t first_input, int64_t first_column, int64_t columns) {
    const dsp_plan *plan = call->plan;
    const direct_state *state = state_of(plan);
    const dsp_tile_shape *shape = &call->kernels->shape;
    int64_t inputs = lesser(plan->block_inputs, plan->inputs - first_input), taps = count_taps(plan);
    int64_t run = dsp_run_depth(plan, inputs) * shape->group, column_bytes = dsp_column_bytes(plan, inputs);
    int64_t step = dsp_gather_inputs(plan), tile_width = shape->vectors * shape->lanes;

    if (taps == 1 && shape->group == 1)
        return pack_matrix(call, panel, w, channel, first_input, inputs, first_column, columns);

    for (int64_t column = first_column; column < first_column + columns; column += tile_width) {
        dsp_weights weights = dsp_panel_weights(call, w, channel, column, scratch + state->gather_at);
        char *end = panel + weights.width * column_bytes;
        if (shape->group > 1) memset(panel, 0, end - panel);
        for (int64_t input = 0; input < inputs; input += step) {
            int64_t count = lesser(step, inputs - input);
            dsp_gather_weights(call, &weights, first_input + input, count);
            for (int64_t tap = 0; tap < taps; tap++) {
                int64_t depth = tap / state->run_taps * run + tap % state->run_taps * inputs + input;
                const char *rows = weights.rows + tap * weights.tap_stride;
                call->kernels->place(panel, depth, rows, weights.input_stride, count, weights.width);
            }
            if (multiplies_bytes(plan)) add_rows((int32_t *)end - weights.width, &weights, count * taps);
        }
        panel = end;
    }
}
