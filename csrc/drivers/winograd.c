/* Fused Winograd convolution along the last one or two axes. The taps of the other axes join the sum.
 *
 * A job transforms a few tiles into scratch. Then, a sweep of output channels at a time, it multiplies each plane
 * and transforms the sums back. With dilation, each sub-grid of outputs is tiled as a dense problem of its own. */
#include "winograd.h"

#include "patch.h"

enum { STRIP_BYTES = 24 * 1024 };

/* Tiles that are adjacent along the last axis. */
typedef struct {
    int64_t image, output[3], tiles;
} strip;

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
    state->planes = 1, state->folded_taps = folded_taps(plan), state->tile_count = plan->images;
    for (int i = 0; i < 3; i++) state->tile_count *= state->tiles[i] = count_tiles(&plan->axis[i]);
    for (int i = 0; i < 2; i++) {
        const dsp_axis *axis = &plan->axis[1 + i];
        state->outputs[i] = (int)axis->tile;
        state->planes *= state->points[i] = (int)count_points(axis);
    }
    int64_t lane = size_of(shape->sum_type), width = plan->sweep_outputs, tiles = plan->block[3];
    state->depth = round_up(divide_up(staged_inputs(plan), shape->group), shape->depth_multiple);
    state->plane_depth = state->folded_taps * state->depth;
    if (state->depth >= 64 && state->plane_depth % 2 == 0) state->plane_depth++;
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
    plan->packed_form = plan->axis[2].stride;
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

static bool lies_inside(const dsp_axis *axis, int64_t first, int64_t count) {
    return first >= 0 && first + (count - 1) * axis->dilation < axis->size;
}

static void stage_phases(const dsp_call *call, dsp_staging staging, const dsp_transform *to, const char *image,
                         const int64_t corner[3], int64_t pixels) {
    const dsp_axis *axis = call->plan->axis;
    const int64_t across = axis[2].stride, down = input_phases(&axis[1]);
    const int64_t phase_bytes = call->plan->inputs * size_of(staging.type);
    for (int64_t line = 0; line < to->points[0] * down; line++) {
        char *staged = to->pixels + line / down * to->line_stride;
        const bool is_padding = !lies_inside(&axis[0], corner[0], 1) || !lies_inside(&axis[1], corner[1] + line, 1);
        if (line % down == 0) memset(staged, 0, to->line_stride);
        staged += line % down * across * phase_bytes;
        for (int64_t phase = 0; phase < across && !is_padding; phase++, staged += phase_bytes) {
            const inside_range read = find_inside(corner[2] + phase, across, pixels, axis[2].size);
            const int64_t at[3] = {corner[0], corner[1] + line, corner[2] + phase + read.first * across};
            if (read.first < read.end)
                dsp_stage_line(call, &staging, staged + read.first * to->pixel_stride, image, at, across,
                               read.end - read.first);
        }
    }
}

/* Points `transform` at the pixels under its tiles, which start `at`. */
static void find_pixels(const dsp_call *call, char *scratch, const char *image, int64_t at[3],
                        dsp_transform *transform) {
    const dsp_plan *plan = call->plan;
    const winograd_state *state = state_of(plan);
    const dsp_axis *axis = plan->axis;
    const int64_t *strides = plan->x.axis, size = size_of(plan->x.type);
    const int64_t pixels = (transform->tiles - 1) * transform->advance + state->points[1];
    if (plan->in_place && lies_inside(&axis[0], at[0], 1) && lies_inside(&axis[1], at[1], state->points[0]) &&
        lies_inside(&axis[2], at[2], pixels)) {
        transform->pixels = (char *)image + (at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2]) * size;
        transform->line_stride = axis[1].dilation * strides[1] * size;
        transform->pixel_stride = axis[2].dilation * strides[2] * size;
        return;
    }
    dsp_staging staging = dsp_staging_for(call, call->kernels->shape.operand_type, plan->inputs, state->channel_bytes);
    transform->pixels = scratch + state->staged_at;
    transform->pixel_stride = state->channel_bytes, transform->line_stride = pixels * state->channel_bytes;
    if (has_input_phases(&axis[2])) return stage_phases(call, staging, transform, image, at, pixels);
    for (int point = 0; point < state->points[0]; point++, at[1] += axis[1].dilation)
        dsp_stage_line(call, &staging, transform->pixels + point * transform->line_stride, image, at, axis[2].dilation,
                       pixels);
}

/* How many of `most` tiles from `at` to transform together. Those that reach the padding are kept apart. */
static int64_t count_alike(const dsp_plan *plan, int64_t at, int64_t most) {
    const dsp_axis *axis = &plan->axis[2];
    const int64_t advance = axis->tile * axis->stride * axis->dilation;
    const int64_t room = axis->size - 1 - at - (count_points(axis) - 1) * axis->dilation;
    if (!plan->in_place || room < 0) return most;
    return lesser(most, at < 0 ? divide_up(-at, advance) : room / advance + 1);
}

static void transform_strip(const dsp_call *call, char *scratch, const char *x, const strip *strip, char *planes) {
    const dsp_plan *plan = call->plan;
    const winograd_state *state = state_of(plan);
    const dsp_axis *axis = plan->axis;
    const char *image = x + strip->image * plan->x.outer * size_of(plan->x.type);
    dsp_transform transform = transform_of(state);
    transform.channels = state->channel_bytes / size_of(call->kernels->shape.operand_type);
    transform.plane_stride = state->input_plane, transform.tile_stride = state->tile_stride;
    transform.advance = (int)(axis[2].tile * staged_stride(&axis[2]));

    for (int64_t first = 0; first < strip->tiles; first += transform.tiles) {
        int64_t corner[3];
        for (int i = 0; i < 3; i++) corner[i] = strip->output[i] * axis[i].stride - axis[i].before;
        corner[2] += first * axis[2].tile * axis[2].stride * axis[2].dilation;
        transform.tiles = count_alike(plan, corner[2], lesser(state->strip_tiles, strip->tiles - first));
        for (int64_t folded = 0; folded < state->folded_taps; folded++) {
            int64_t slice = folded, line = take_digit(&slice, axis[1].tile == 1 ? axis[1].kernel : 1);
            int64_t at[3] = {corner[0] + slice * axis[0].dilation, corner[1] + line * axis[1].dilation, corner[2]};
            find_pixels(call, scratch, image, at, &transform);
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

static void multiply_planes(const dsp_call *call, char *scratch, const char *panels, int64_t tiles,
                            int64_t real_columns) {
    const winograd_state *state = state_of(call->plan);
    const dsp_tile_shape *shape = &call->kernels->shape;
    int64_t lane = size_of(shape->sum_type), width = shape->vectors * shape->lanes;
    const int64_t columns = round_up(real_columns, shape->lanes);
    dsp_product product = {
        .rows = (const char **)(scratch + state->rows_at),
        .runs = (const int64_t *)(scratch + state->runs_at),
        .row_count = tiles, .run_count = state->folded_taps, .depth = state->depth,
        .column_bytes = state->plane_depth * lane, .store.out_stride = columns * lane,
    };
    for (int plane = 0; plane < state->planes; plane++, product.runs += state->folded_taps) {
        for (int64_t column = 0; column < columns; column += width) {
            const int64_t plane_bytes = lesser(width, columns - column) * product.column_bytes;
            product.columns = lesser(width, real_columns - column);
            product.panels = panels + column * state->column_bytes + plane * plane_bytes;
            product.upcoming = product.panels + plane_bytes;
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

/* Whether the output transform can apply the epilogue, and store its vectors straight into the result. */
static bool stores_directly(const dsp_call *call, const dsp_region *region) {
    const dsp_tile_shape *shape = &call->kernels->shape;
    bool has_vectors = call->plan->out.channel == 1 && region->channels % shape->lanes == 0;
    return has_vectors && call->epilogue.plain && !call->residual && shape->group == 1;
}

static void emit_strip(dsp_call *call, char *scratch, dsp_transform transform, dsp_region region) {
    const dsp_plan *plan = call->plan;
    const int64_t size = size_of(plan->out.type), line_step = plan->axis[1].dilation * plan->out.axis[1];
    if (stores_directly(call, &region)) {
        transform.epilogue = &call->epilogue, transform.channel = region.channel;
        transform.pixels = call->out + region.offset * size;
        transform.pixel_stride = region.pixel_stride * size, transform.line_stride = line_step * size;
    }
    if (!call->kernels->winograd_output(&transform)) dsp_fail(call, DSP_NON_FINITE);
    for (int64_t line = 0; !transform.epilogue && line < transform.lines; line++, region.offset += line_step)
        dsp_emit(call, &region, transform.pixels + line * transform.line_stride, transform.pixel_stride,
                 scratch + state_of(plan)->emit_at);
}

static void spread_strip(dsp_call *call, char *scratch, const dsp_group *group, const strip *strip,
                         dsp_transform transform, int64_t column) {
    const pixel_box box = {{strip->image, strip->output[0], strip->output[1], strip->output[2]},
                           {1, 1, transform.lines, transform.length}};
    const dsp_partial_sums sums = {.partial = transform.pixels, .stride = transform.pixel_stride,
                                   .columns = lesser(transform.channels, call->plan->outputs - column)};
    if (!call->kernels->winograd_output(&transform)) dsp_fail(call, DSP_NON_FINITE);
    dsp_spread_sums(call, scratch + state_of(call->plan)->emit_at, &box, group, &sums, column);
}

static void emit_tiles(dsp_call *call, char *scratch, const dsp_group *group, int64_t column, int64_t width) {
    const dsp_plan *plan = call->plan;
    const winograd_state *state = state_of(plan);
    dsp_transform transform = transform_of(state);
    transform.channels = width, transform.pixels = scratch + state->pixels_at;
    transform.planes = scratch + state->sums_at, transform.plane_stride = state->sums_plane;
    transform.tile_stride = transform.pixel_stride = width * size_of(call->kernels->shape.sum_type);

    for (const strip *each = (const strip *)(scratch + state->strips_at); each->tiles; each++) {
        const dsp_region region = strip_region(plan, group, each, column, width, &transform.lines);
        transform.tiles = each->tiles, transform.length = region.pixels;
        transform.line_stride = region.pixels * transform.pixel_stride;
        if (has_phases(plan)) spread_strip(call, scratch, group, each, transform, column);
        else emit_strip(call, scratch, transform, region);
        transform.planes += each->tiles * transform.tile_stride;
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
        multiply_planes(call, worker->scratch, panel, tiles, lesser(width, end - column));
        emit_tiles(call, worker->scratch, &group, column, width);
    }
}

const dsp_driver dsp_winograd_driver = {prepare, pack, run};
