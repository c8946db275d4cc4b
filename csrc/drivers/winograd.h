/* What Winograd's driver, its planner and its weight packer share. */
#pragma once
#include "driver.h"

typedef struct {
    int points[2], outputs[2], planes;
    int64_t folded_taps;  /* taps of the axes that are not transformed, each a run of the product */
    int64_t depth;        /* lanes per run */
    int64_t plane_depth;  /* lanes per plane, odd from 64 on, so that planes do not compete for cache sets */
    int64_t column_bytes; /* a panel is [plane][folded tap][lane][column] */
    int64_t tiles[3], tile_count, tile_jobs, output_jobs, panel_count;
    int64_t channel_bytes, tile_stride, input_plane, sums_plane, strip_tiles;
    int64_t strips_at, staged_at, inputs_at, rows_at, runs_at, sums_at, pixels_at, emit_at;
    int64_t panel_at, gather_at, transformed_at;
} winograd_state;
DRIVER_STATE(winograd_state)

/* A long kernel with a stride is several short ones without, one for each phase of the input. Those phases are staged
 * side by side, as further input channels. */
INLINE bool has_input_phases(const dsp_axis *axis) {
    return axis->tile > 1 && axis->stride > 1 && axis->kernel > greater(axis->stride, 3);
}

INLINE int64_t input_phases(const dsp_axis *axis) { return has_input_phases(axis) ? axis->stride : 1; }
INLINE int64_t phase_taps(const dsp_axis *axis) { return divide_up(axis->kernel, input_phases(axis)); }

INLINE int64_t count_input_phases(const dsp_plan *plan) {
    return input_phases(&plan->axis[1]) * input_phases(&plan->axis[2]);
}

INLINE int64_t staged_inputs(const dsp_plan *plan) { return plan->inputs * count_input_phases(plan); }
INLINE int64_t staged_stride(const dsp_axis *axis) { return has_input_phases(axis) ? 1 : axis->stride; }

INLINE int64_t folded_taps(const dsp_plan *plan) {
    return plan->axis[0].kernel * (plan->axis[1].tile == 1 ? plan->axis[1].kernel : 1);
}

INLINE int64_t count_points(const dsp_axis *axis) {
    return axis->tile == 1 ? 1 : (axis->tile - 1) * staged_stride(axis) + phase_taps(axis);
}

/* Each phase of a dilation is a sub-grid with its own tiles. The first `outputs % dilation` are one output longer. */
INLINE int64_t subgrid_tiles(const dsp_axis *axis, bool longer) {
    return divide_up(axis->outputs / axis->dilation + longer, axis->tile);
}

INLINE int64_t count_tiles(const dsp_axis *axis) {
    if (axis->tile == 1) return axis->outputs;
    int64_t longer = axis->outputs % axis->dilation;
    return longer * subgrid_tiles(axis, true) + (axis->dilation - longer) * subgrid_tiles(axis, false);
}

INLINE dsp_transform transform_of(const winograd_state *state) {
    return (dsp_transform){.points = {state->points[0], state->points[1]},
                           .outputs = {state->outputs[0], state->outputs[1]}};
}

void dsp_pack_winograd_panel(dsp_call *call, char *scratch, char *panel, const char *w, int64_t channel,
                             int64_t column);
