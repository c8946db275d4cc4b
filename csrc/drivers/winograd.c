/* Fused Winograd convolution along the last one or two axes. The taps of the other axes join the sum.
 *
 * A job transforms a few tiles into scratch. Then, a sweep of output channels at a time, it multiplies each plane
 * and transforms the sums back. With dilation, each sub-grid of outputs is tiled as a dense problem of its own. */
#include "winograd.h"

enum { STRIP_BYTES = 24 * 1024 };

/* Tiles that are adjacent along the last axis. */
typedef struct {
    int64_t image, output[3], tiles;
} strip;

/* The first `outputs % dilation` sub-grids are one output longer than the rest. */
static int64_t subgrid_tiles(const dsp_axis *axis, bool longer) {
    return divide_up(axis->outputs / axis->dilation + longer, axis->tile);
}

static int64_t count_tiles(const dsp_axis *axis) {
    if (axis->tile == 1) return axis->outputs;
    int64_t longer = axis->outputs % axis->dilation;
    return longer * subgrid_tiles(axis, true) + (axis->dilation - longer) * subgrid_tiles(axis, false);
}

/* The first output of a tile, and how many tiles its sub-grid has from there on. */
static int64_t locate_tile(const dsp_axis *axis, int64_t tiles, int64_t index, int64_t *remaining) {
    *remaining = tiles - index;
    if (axis->tile == 1 || axis->dilation == 1) return index * axis->tile;
    int64_t longer = axis->outputs % axis->dilation, subgrid = 0, length = subgrid_tiles(axis, true);
    if (index >= longer * length) index -= longer * length, subgrid = longer, length = subgrid_tiles(axis, false);
    *remaining = length - index % length;
    return subgrid + index / length + index % length * axis->tile * axis->dilation;
}

static void prepare(dsp_plan *plan) {
    winograd_state *state = (winograd_state *)plan->derived;
    const dsp_tile_shape *shape = shape_of(plan);
    state->planes = 1, state->folded_taps = plan->axis[0].kernel, state->tile_count = plan->images;
    for (int i = 0; i < 3; i++) state->tile_count *= state->tiles[i] = count_tiles(&plan->axis[i]);
    for (int i = 0; i < 2; i++) {
        const dsp_axis *axis = &plan->axis[1 + i];
        state->outputs[i] = (int)axis->tile;
        state->planes *= state->points[i] = axis->tile == 1 ? 1 : (int)(axis->tile + axis->kernel - 1);
        if (axis->tile == 1) state->folded_taps *= axis->kernel;
    }
    int64_t lane = size_of(shape->sum_type), width = plan->sweep_outputs, tiles = plan->block[3];
    state->depth = round_up(divide_up(plan->inputs, shape->group), shape->depth_multiple);
    state->plane_depth = state->folded_taps * state->depth | (state->depth >= 64);
    state->column_bytes = state->planes * state->plane_depth * lane;
    state->channel_bytes = round_up(state->depth, shape->lanes) * lane;
    state->tile_stride = state->folded_taps * state->channel_bytes;
    if (state->tile_stride % 1024 == 0) state->tile_stride += DSP_LINE;
    state->input_plane = spread_stride(tiles * state->tile_stride);
    state->sums_plane = spread_stride(tiles * width * lane);
    state->strip_tiles = lesser(tiles, greater(4, STRIP_BYTES / (state->planes * state->channel_bytes)));
    state->tile_jobs = divide_up(state->tile_count, tiles);
    state->output_jobs = divide_up(plan->outputs, plan->block_outputs);
    state->panel_count = divide_up(plan->outputs, shape->vectors * shape->lanes);

    state->strips_at = reserve(plan, (tiles + 1) * sizeof(strip));
    state->staged_at = reserve(plan, state->strip_tiles * state->planes * state->channel_bytes);
    state->inputs_at = reserve(plan, state->planes * state->input_plane);
    state->rows_at = reserve(plan, tiles * sizeof(char *));
    state->runs_at = reserve(plan, state->planes * state->folded_taps * sizeof(int64_t));
    state->sums_at = reserve(plan, state->planes * state->sums_plane);
    state->pixels_at = reserve(plan, tiles * state->planes * width * lane);
    state->emit_at = reserve(plan, plan->out.channel == 1 ? 0 : emit_bytes(tiles * state->outputs[1], width));
    state->panel_at = reserve(plan, plan->shared_panels ? 0 : width * state->column_bytes);
    state->gather_at = reserve(plan, dsp_gather_bytes(plan));
    state->transformed_at = reserve(plan, state->planes * dsp_gather_inputs(plan) * width * lane);

    plan->jobs = dsp_count_groups(plan) * state->tile_jobs * state->output_jobs;
    plan->pack_jobs = dsp_count_weights(plan) * state->panel_count;
    plan->packed_bytes = dsp_count_weights(plan) * round_up(plan->outputs, shape->lanes) * state->column_bytes;
}

static char *shared_panel(const dsp_call *call, int64_t weights, int64_t column) {
    int64_t columns = round_up(call->plan->outputs, call->kernels->shape.lanes);
    return call->packed + (weights * columns + column) * state_of(call->plan)->column_bytes;
}

static void pack(dsp_call *call, dsp_worker *worker, int64_t job) {
    const dsp_tile_shape *shape = &call->kernels->shape;
    int64_t column = take_digit(&job, state_of(call->plan)->panel_count) * shape->vectors * shape->lanes;
    dsp_pack_winograd_panel(call, worker->scratch, shared_panel(call, job, column), dsp_distinct_weights(call, job),
                            job * call->plan->channel_step, column);
}

/* Cut a job's tiles into strips, and end the list with an empty one. */
static void list_strips(const dsp_plan *plan, strip *strips, int64_t tile, int64_t end) {
    const int64_t *tiles = state_of(plan)->tiles;
    for (; tile < end; tile += strips++->tiles) {
        int64_t rest = tile, remaining[3];
        for (int i = 3; i--;)
            strips->output[i] = locate_tile(&plan->axis[i], tiles[i], take_digit(&rest, tiles[i]), &remaining[i]);
        strips->image = rest, strips->tiles = lesser(remaining[2], end - tile);
    }
    strips->tiles = 0;
}

static void transform_strip(const dsp_call *call, char *scratch, const char *x, const strip *strip, char *planes) {
    const dsp_plan *plan = call->plan;
    const winograd_state *state = state_of(plan);
    const dsp_axis *axis = plan->axis;
    dsp_type type = call->kernels->shape.operand_type;
    dsp_staging staging = dsp_staging_for(call, type, plan->inputs, state->channel_bytes);
    const char *image = x + strip->image * plan->x.outer * size_of(plan->x.type);
    dsp_transform transform = transform_of(state);
    transform.channels = state->channel_bytes / size_of(type), transform.pixels = scratch + state->staged_at;
    transform.pixel_stride = state->channel_bytes;
    transform.plane_stride = state->input_plane, transform.tile_stride = state->tile_stride;

    for (int64_t first = 0; first < strip->tiles; first += state->strip_tiles) {
        transform.tiles = lesser(state->strip_tiles, strip->tiles - first);
        int64_t pixels = (transform.tiles - 1) * axis[2].tile + state->points[1];
        transform.line_stride = pixels * state->channel_bytes;
        for (int64_t folded = 0; folded < state->folded_taps; folded++) {
            int64_t slice = folded, line = take_digit(&slice, axis[1].tile == 1 ? axis[1].kernel : 1);
            int64_t at[3], taps[3] = {slice, line, first * axis[2].tile};
            for (int i = 0; i < 3; i++)
                at[i] = strip->output[i] * axis[i].stride - axis[i].before + taps[i] * axis[i].dilation;
            for (int point = 0; point < state->points[0]; point++, at[1] += axis[1].dilation)
                dsp_stage_line(call, &staging, transform.pixels + point * transform.line_stride, image, at,
                               axis[2].dilation, pixels);
            transform.planes = planes + first * state->tile_stride + folded * state->channel_bytes;
            call->kernels->winograd_input(&transform);
        }
    }
}

static void transform_inputs(const dsp_call *call, char *scratch, const char *x, int64_t first_tile, int64_t tiles) {
    const winograd_state *state = state_of(call->plan);
    strip *strips = (strip *)(scratch + state->strips_at);
    list_strips(call->plan, strips, first_tile, first_tile + tiles);
    for (char *planes = scratch + state->inputs_at; strips->tiles; planes += strips++->tiles * state->tile_stride)
        transform_strip(call, scratch, x, strips, planes);
    const char **rows = (const char **)(scratch + state->rows_at);
    for (int64_t tile = 0; tile < tiles; tile++) rows[tile] = scratch + state->inputs_at + tile * state->tile_stride;
    int64_t *run = (int64_t *)(scratch + state->runs_at);
    for (int plane = 0; plane < state->planes; plane++)
        for (int64_t folded = 0; folded < state->folded_taps; folded++)
            *run++ = plane * state->input_plane + folded * state->channel_bytes;
}

static void multiply_planes(const dsp_call *call, char *scratch, const char *panels, int64_t tiles, int64_t columns) {
    const winograd_state *state = state_of(call->plan);
    const dsp_tile_shape *shape = &call->kernels->shape;
    int64_t lane = size_of(shape->sum_type), width = shape->vectors * shape->lanes;
    dsp_product product = {
        .rows = (const char **)(scratch + state->rows_at),
        .runs = (const int64_t *)(scratch + state->runs_at),
        .row_count = tiles, .run_count = state->folded_taps, .depth = state->depth,
        .column_bytes = state->plane_depth * lane, .store.out_stride = columns * lane,
    };
    for (int plane = 0; plane < state->planes; plane++, product.runs += state->folded_taps) {
        for (int64_t column = 0; column < columns; column += width) {
            product.columns = lesser(width, columns - column);
            product.panels = panels + column * state->column_bytes + plane * product.columns * product.column_bytes;
            product.upcoming = product.panels + product.columns * product.column_bytes;
            product.store.out = scratch + state->sums_at + plane * state->sums_plane + column * lane;
            call->kernels->multiply(&product);
        }
    }
}

/* The outputs of a strip's first line, and how many of its lines exist. */
static dsp_region strip_region(const dsp_plan *plan, const dsp_group *group, const strip *strip, int64_t column,
                               int64_t width, int64_t *lines) {
    const dsp_axis *axis = plan->axis;
    const dsp_layout *out = &plan->out;
    int64_t left[3], offset = group->out + strip->image * out->outer + column * out->channel;
    for (int i = 0; i < 3; i++) {
        offset += strip->output[i] * out->axis[i], left[i] = axis[i].outputs - strip->output[i];
        if (axis[i].dilation > 1) left[i] = divide_up(left[i], axis[i].dilation);
    }
    *lines = lesser(axis[1].tile, left[1]);
    return (dsp_region){offset, axis[2].dilation * out->axis[2], 1, lesser(strip->tiles * axis[2].tile, left[2]),
                        group->channel + column, lesser(width, plan->outputs - column)};
}

static void emit_tiles(dsp_call *call, char *scratch, const dsp_group *group, int64_t column, int64_t width) {
    const dsp_plan *plan = call->plan;
    const winograd_state *state = state_of(plan);
    dsp_transform transform = transform_of(state);
    transform.channels = width, transform.pixels = scratch + state->pixels_at;
    transform.planes = scratch + state->sums_at, transform.plane_stride = state->sums_plane;
    transform.tile_stride = transform.pixel_stride = width * size_of(call->kernels->shape.sum_type);

    for (const strip *each = (const strip *)(scratch + state->strips_at); each->tiles; each++) {
        transform.tiles = each->tiles;
        transform.line_stride = each->tiles * plan->axis[2].tile * transform.pixel_stride;
        if (!call->kernels->winograd_output(&transform)) dsp_fail(call, DSP_NON_FINITE);
        transform.planes += each->tiles * transform.tile_stride;
        int64_t lines;
        dsp_region region = strip_region(plan, group, each, column, width, &lines);
        for (int64_t line = 0; line < lines; line++, region.offset += plan->axis[1].dilation * plan->out.axis[1])
            dsp_emit(call, &region, transform.pixels + line * transform.line_stride, transform.pixel_stride,
                     scratch + state->emit_at);
    }
}

static void run(dsp_call *call, dsp_worker *worker, int64_t job) {
    const dsp_plan *plan = call->plan;
    const winograd_state *state = state_of(plan);
    const dsp_tile_shape *shape = &call->kernels->shape;
    if (dsp_failed(call)) return;
    int64_t column = take_digit(&job, state->output_jobs) * plan->block_outputs, key = job;
    int64_t first_tile = take_digit(&job, state->tile_jobs) * plan->block[3];
    int64_t tiles = lesser(plan->block[3], state->tile_count - first_tile);
    dsp_group group = dsp_locate_group(call, job);
    if (replaces(&worker->input_key, key)) transform_inputs(call, worker->scratch, group.x, first_tile, tiles);

    for (int64_t end = lesser(column + plan->block_outputs, plan->outputs), width; column < end; column += width) {
        width = lesser(plan->sweep_outputs, round_up(end - column, shape->lanes));
        char *panel =
            plan->shared_panels ? shared_panel(call, group.weights, column) : worker->scratch + state->panel_at;
        if (!plan->shared_panels && replaces(&worker->weights_key, group.weights * plan->outputs + column))
            dsp_pack_winograd_panel(call, worker->scratch, panel, group.w, group.channel, column);
        multiply_planes(call, worker->scratch, panel, tiles, width);
        emit_tiles(call, worker->scratch, &group, column, width);
    }
}

const dsp_driver dsp_winograd_driver = {prepare, pack, run};
