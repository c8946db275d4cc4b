/* The order in which the single-channel kernels visit the taps. It never depends on how the work is cut. */
#include "driver.h"
#include "planar.h"

static bool is_tiny(double value) { return !(__builtin_fabs(value) > __DBL_EPSILON__); }

static double weight_at(const dsp_planar *job, const dsp_patch_layout *patch, int64_t tap) {
    return patch->size == 8 ? ((const double *)job->w)[tap] : ((const float *)job->w)[tap];
}

static int64_t column_offset(const dsp_plan *plan, const dsp_patch_layout *patch, int64_t tap) {
    int64_t column = tap * plan->axis[2].dilation, phase = take_digit(&column, plan->axis[2].stride);
    return phase * patch->phase_stride + column * patch->size;
}

static int64_t tap_offset(const dsp_plan *plan, const dsp_patch_layout *patch, int64_t tap) {
    int64_t offset = column_offset(plan, patch, take_digit(&tap, plan->axis[2].kernel));
    offset += take_digit(&tap, plan->axis[1].kernel) * plan->axis[1].dilation * patch->line_stride;
    return offset + tap * plan->axis[0].dilation * patch->plane_stride;
}

static void add_term(dsp_planar *job, const dsp_plan *plan, const dsp_patch_layout *patch, int64_t tap) {
    int64_t mirror = job->method == PLANAR_TERMS ? 0 : tap_offset(plan, patch, count_taps(plan) - 1 - tap);
    job->terms[job->count++] = (dsp_term){tap_offset(plan, patch, tap), mirror, tap * patch->size};
}

/* ndimage's 1-D functions fold weights that are nearly even or odd, and begin with the middle or the last one. */
static void list_ndimage_line(dsp_planar *job, const dsp_plan *plan, const dsp_patch_layout *patch) {
    int64_t taps = count_taps(plan);
    bool even = taps % 2, odd = taps % 2;
    for (int64_t tap = 0; tap < taps / 2; tap++) {
        double near = weight_at(job, patch, tap), far = weight_at(job, patch, taps - 1 - tap);
        even &= is_tiny(far - near), odd &= is_tiny(far + near);
    }
    job->method = even ? PLANAR_SUMS : odd ? PLANAR_DIFFERENCES : PLANAR_TERMS;
    int64_t first = even || odd ? taps / 2 : taps - 1;
    add_term(job, plan, patch, first);
    for (int64_t tap = 0; tap < first; tap++) add_term(job, plan, patch, tap);
}

/* Cut `height` taps above one another into stacks, and list those that are `size` tall. None is left alone. */
static void add_stacks(dsp_planar *job, dsp_term top, int64_t height, int size) {
    for (int64_t taken; height; height -= taken, top.x += taken * job->x_step, top.w += taken * job->w_step) {
        bool can_stack = job->method == PLANAR_LINE || job->x_stride == job->x_step || job->x_stride == 2 * job->x_step;
        taken = !can_stack ? 1 : height == PLANAR_STACK + 1 ? 2 : lesser(height, PLANAR_STACK);
        if (taken != size) continue;
        job->terms[job->count++] = top;
        job->triples += size == 3, job->pairs += size == 2;
    }
}

static void list_tiles(dsp_planar *job, const dsp_plan *plan, const dsp_patch_layout *patch) {
    const int64_t height = plan->axis[1].kernel, width = plan->axis[2].kernel;
    job->method = PLANAR_TILES, job->count = job->triples = job->pairs = 0;
    job->x_step = plan->axis[1].dilation * patch->line_stride, job->w_step = width * patch->size;
    for (int size = PLANAR_STACK; size; size--)
        for (int64_t first = 0; first < count_taps(plan); first += height * width)
            for (int64_t tap = first; tap < first + width; tap++)
                add_stacks(job, (dsp_term){tap_offset(plan, patch, tap), .w = tap * patch->size}, height, size);
}

void dsp_list_line(dsp_planar *job, const dsp_plan *plan, const dsp_patch_layout *patch, int64_t width) {
    job->method = PLANAR_LINE, job->count = job->triples = job->pairs = 0;
    job->x_step = job->w_step = patch->lanes * patch->size;
    for (int size = PLANAR_STACK; size; size--) {
        for (int64_t z = 0; z < plan->axis[0].kernel; z++) {
            for (int64_t tap = 0; tap < lesser(width, patch->lanes); tap++) {
                int64_t x = z * plan->axis[0].dilation * patch->plane_stride + tap * patch->size;
                add_stacks(job, (dsp_term){x, .w = (z * width + tap) * patch->size}, divide_up(width - tap, patch->lanes), size);
            }
        }
    }
}

void dsp_list_taps(dsp_planar *job, const dsp_plan *plan, const dsp_patch_layout *patch) {
    const dsp_axis *width = &plan->axis[2];
    job->method = PLANAR_TERMS, job->count = 0;
    if (plan->terms == DSP_NDIMAGE_LINE) return list_ndimage_line(job, plan, patch);
    bool skips = plan->terms == DSP_NDIMAGE, ordered = skips && plan->out.type > DSP_BF16;
    for (int64_t tap = 0; skips && tap < count_taps(plan); tap++) ordered |= is_tiny(weight_at(job, patch, tap));
    if (!ordered && plan->axis[1].kernel > 1 && plan->axis[1].outputs > 1) return list_tiles(job, plan, patch);
    bool is_long = width->kernel >= 2 * patch->lanes && width->outputs >= 2 * PLANAR_ROWS * patch->lanes;
    if (!ordered && plan->axis[1].kernel == 1 && is_long && width->stride == 1 && width->dilation == 1)
        return dsp_list_line(job, plan, patch, width->kernel);
    for (int64_t tap = 0; tap < count_taps(plan); tap++)
        if (!skips || !is_tiny(weight_at(job, patch, tap))) add_term(job, plan, patch, tap);
}
