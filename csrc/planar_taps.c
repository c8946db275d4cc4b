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

int64_t dsp_planar_taps_bytes(const dsp_plan *plan, const dsp_patch_layout *patch) {
    const dsp_axis *axis = plan->axis;
    int64_t runs = PLANAR_ROWS * axis[0].kernel * (axis[1].kernel + 1) * lesser(axis[2].stride, axis[2].kernel);
    return greater(runs * sizeof(dsp_run_of_taps), count_taps(plan) * sizeof(dsp_term));
}

static void add_term(dsp_planar *job, const dsp_plan *plan, const dsp_patch_layout *patch, int64_t tap) {
    int64_t mirror = job->method == PLANAR_TERMS ? 0 : tap_offset(plan, patch, count_taps(plan) - 1 - tap);
    ((dsp_term *)job->taps)[job->count++] = (dsp_term){tap_offset(plan, patch, tap), mirror, tap * patch->size};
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

static void list_tiles(dsp_planar *job, const dsp_plan *plan, const dsp_patch_layout *patch) {
    const dsp_axis *depth = &plan->axis[0], *height = &plan->axis[1], *width = &plan->axis[2];
    int64_t lines = (PLANAR_ROWS - 1) * height->stride + (height->kernel - 1) * height->dilation + 1;
    job->method = PLANAR_TILES, job->x_step = width->dilation * patch->size, job->w_step = width->stride * patch->size;
    for (int64_t z = 0; z < depth->kernel; z++) {
        int64_t next[PLANAR_ROWS] = {0}; /* each row's next line of the kernel */
        for (int64_t line = 0; line < lines; line++) {
            dsp_run_of_taps run = {0};
            for (int j = 0; j < PLANAR_ROWS; j++) {
                if (next[j] == height->kernel || line != j * height->stride + next[j] * height->dilation) continue;
                run.rows |= 1 << j, run.w[j] = (z * height->kernel + next[j]++) * width->kernel * patch->size;
            }
            for (int64_t tap = 0; run.rows && tap < lesser(width->stride, width->kernel); tap++) {
                run.count = divide_up(width->kernel - tap, width->stride);
                run.x = z * depth->dilation * patch->plane_stride + line * patch->line_stride;
                run.x += column_offset(plan, patch, tap);
                ((dsp_run_of_taps *)job->taps)[job->count++] = run;
                for (int j = 0; j < PLANAR_ROWS; j++) run.w[j] += patch->size;
            }
        }
    }
}

/* Row j of a tile lies j vectors to the right of row 0, so it meets each input that many taps earlier. */
void dsp_list_line(dsp_planar *job, void *taps, const dsp_plan *plan, const dsp_patch_layout *patch, int64_t width) {
    job->method = PLANAR_LINE, job->taps = taps, job->count = 0, job->x_step = job->w_step = patch->size;
    for (int64_t z = 0; z < plan->axis[0].kernel; z++) {
        for (int64_t at = 0, end = width + (PLANAR_ROWS - 1) * patch->lanes; at < end;) {
            int64_t count = end - at;
            dsp_run_of_taps run = {.x = z * plan->axis[0].dilation * patch->plane_stride + at * patch->size};
            for (int j = 0; j < PLANAR_ROWS; j++) {
                int64_t tap = at - j * patch->lanes;
                if (tap < width) count = lesser(count, tap < 0 ? -tap : width - tap);
                if (tap >= 0 && tap < width) run.rows |= 1 << j, run.w[j] = (z * width + tap) * patch->size;
            }
            run.count = count, at += count;
            ((dsp_run_of_taps *)taps)[job->count++] = run;
        }
    }
}

void dsp_list_taps(dsp_planar *job, void *taps, const dsp_plan *plan, const dsp_patch_layout *patch) {
    const dsp_axis *width = &plan->axis[2];
    job->method = PLANAR_TERMS, job->taps = taps, job->count = 0;
    if (plan->terms == DSP_NDIMAGE_LINE) return list_ndimage_line(job, plan, patch);
    bool skips = plan->terms == DSP_NDIMAGE, ordered = skips && plan->out.type > DSP_BF16;
    for (int64_t tap = 0; skips && tap < count_taps(plan); tap++) ordered |= is_tiny(weight_at(job, patch, tap));
    if (!ordered && plan->axis[1].kernel > 1 && plan->axis[1].outputs > 1) return list_tiles(job, plan, patch);
    bool is_long = width->kernel >= 2 * patch->lanes && width->outputs >= 2 * PLANAR_ROWS * patch->lanes;
    if (!ordered && plan->axis[1].kernel == 1 && is_long && width->stride == 1 && width->dilation == 1)
        return dsp_list_line(job, taps, plan, patch, width->kernel);
    for (int64_t tap = 0; tap < count_taps(plan); tap++)
        if (!skips || !is_tiny(weight_at(job, patch, tap))) add_term(job, plan, patch, tap);
}
