/* Stages a block of one plane for the single-channel driver, with whatever lies beyond its edges. */
#include "planar.h"

/* Staged positions that come from evenly spaced ones of the input, or else hold the fill value. */
typedef struct {
    int64_t count, first, step;
    bool filled;
} span;

/* The first span of `count` positions, `step` apart from `at`. Only a filled boundary ever has a step. */
INLINE span span_from(int64_t at, int64_t step, int64_t count, int64_t size, dsp_boundary boundary) {
    int64_t ahead = at < 0 ? -at : size - at;
    if (ahead > 0 && step > 1) ahead = divide_up(ahead, step);
    int64_t alike = at < size ? lesser(count, ahead) : count;
    if (at >= 0 && at < size) return (span){alike, at, step, false};
    if (boundary == DSP_CONSTANT || boundary == DSP_ABSENT) return (span){.count = alike, .filled = true};
    if (boundary == DSP_NEAREST || size == 1) return (span){alike, at < 0 ? 0 : size - 1, 0, false};
    int64_t period = boundary == DSP_WRAP ? size : boundary == DSP_REFLECT ? 2 * size : 2 * size - 2;
    at = (at % period + period) % period;
    if (at < size) return (span){lesser(alike, size - at), at, 1, false};
    return (span){lesser(alike, period - at), period - at - (boundary == DSP_REFLECT), -1, false};
}

static dsp_scalar as_sum(double value, dsp_type type) {
    if (type == DSP_F32) return (dsp_scalar){.f32 = (float)value};
    if (type == DSP_F64) return (dsp_scalar){.f64 = value};
    return type == DSP_I32 ? (dsp_scalar){.i32 = (int32_t)(int64_t)value} : (dsp_scalar){.i64 = (int64_t)value};
}

void dsp_stage_block(const dsp_call *call, const dsp_patch_layout *layout, char *patch, const char *plane,
                     const int64_t origin[3], const int64_t extent[3], bool is_clean) {
    const dsp_plan *plan = call->plan;
    const dsp_axis *axis = plan->axis;
    const dsp_type type = shape_of(plan)->sum_type;
    const dsp_scalar fill = as_sum(plan->filter.fill, type);
    const int64_t size = size_of(plan->x.type), *stride = plan->x.axis, phases = axis[2].stride;
    for (int64_t z = 0; z < extent[0]; z++) {
        span deep = span_from(origin[0] + z, 1, 1, axis[0].size, plan->filter.boundary), down, along;
        for (int64_t y = 0; y < extent[1]; y += down.count) {
            down = span_from(origin[1] + y, 1, extent[1] - y, axis[1].size, plan->filter.boundary);
            if (is_clean && (deep.filled || down.filled)) continue;
            for (int64_t phase = 0; phase < lesser(phases, extent[2]); phase++) {
                char *to = patch + z * layout->plane_stride + y * layout->line_stride + phase * layout->phase_stride;
                int64_t left = phases == 1 ? extent[2] : divide_up(extent[2] - phase, phases);
                for (int64_t at = origin[2] + phase; left; at += along.count * phases) {
                    along = span_from(at, phases, left, axis[2].size, plan->filter.boundary);
                    int64_t offset = deep.first * stride[0] + down.first * stride[1] + along.first * stride[2];
                    dsp_matrix from = {plane + offset * size, plan->x.type, down.step * stride[1] * size,
                                       along.step * stride[2] * size};
                    bool filled = deep.filled || down.filled || along.filled;
                    if (filled) from = (dsp_matrix){(const char *)&fill, type, 0, 0};
                    if (!(filled && is_clean))
                        dsp_copy(plan->kernels, to, type, layout->line_stride, from, down.count, along.count, 0);
                    to += along.count * layout->size, left -= along.count;
                }
            }
        }
    }
}
