/* The order in which the single-channel kernels visit the taps. It never depends on how the work is cut. */
#include "planar.h"

static bool is_tiny(double value) { return !(__builtin_fabs(value) > __DBL_EPSILON__); }

static double weight_of(const dsp_planar *job, const dsp_patch_layout *patch, dsp_term term) {
    return patch->size == 8 ? *(const double *)(job->w + term.w) : *(const float *)(job->w + term.w);
}

INLINE dsp_term term_at(const dsp_plan *plan, const dsp_patch_layout *patch, int64_t z, int64_t y, int64_t x) {
    const dsp_axis *axis = plan->axis;
    int64_t column = x * axis[2].dilation, phase = take_digit(&column, axis[2].stride);
    int64_t offset = z * axis[0].dilation * patch->plane_stride + y * axis[1].dilation * patch->line_stride;
    int64_t tap = (z * axis[1].kernel + y) * axis[2].kernel + x;
    return (dsp_term){offset + phase * patch->phase_stride + column * patch->size, .w = tap * patch->size};
}

/* Every tap, in the order of the caller's axes. */
static void list_terms(dsp_planar *job, const dsp_plan *plan, const dsp_patch_layout *patch) {
    static const int orders[3][3] = {{0, 1, 2}, {0, 2, 1}, {2, 0, 1}};
    const int *order = orders[plan->filter.width_depth];
    const int outer = order[0], middle = order[1], inner = 3 - outer - middle;
    int64_t at[3], count = 0;
    for (at[outer] = 0; at[outer] < plan->axis[outer].kernel; at[outer]++)
        for (at[middle] = 0; at[middle] < plan->axis[middle].kernel; at[middle]++)
            for (at[inner] = 0; at[inner] < plan->axis[inner].kernel; at[inner]++)
                job->terms[count++] = term_at(plan, patch, at[0], at[1], at[2]);
    job->method = PLANAR_TERMS, job->count = count;
}

static void drop_tiny_terms(dsp_planar *job, const dsp_patch_layout *patch) {
    int64_t kept = 0;
    for (int64_t at = 0; at < job->count; at++)
        if (!is_tiny(weight_of(job, patch, job->terms[at]))) job->terms[kept++] = job->terms[at];
    job->count = kept;
}

/* ndimage's 1-D functions fold weights that are nearly even or odd, and begin with the middle or the last one. */
static void order_as_ndimage_line(dsp_planar *job, const dsp_patch_layout *patch) {
    dsp_term *terms = job->terms;
    bool even = job->count % 2, odd = even;
    for (int64_t near = 0, far = job->count - 1; near < far; near++, far--) {
        double first = weight_of(job, patch, terms[near]), second = weight_of(job, patch, terms[far]);
        even &= is_tiny(second - first), odd &= is_tiny(second + first);
        terms[near].mirror = terms[far].x;
    }
    if (even || odd) job->method = even ? PLANAR_SUMS : PLANAR_DIFFERENCES, job->count = job->count / 2 + 1;
    dsp_term moving = terms[job->count - 1], displaced;
    for (int64_t at = 0; at < job->count; at++) displaced = terms[at], terms[at] = moving, moving = displaced;
}

/* Cut `height` taps above one another into the fewest stacks of at most `most`, as alike as can be. List those that
 * are `size` tall and hold a weight from offset `first` up to `end`. `taps` counts those of the others too. */
INLINE void add_stacks(dsp_planar *job, dsp_term top, int64_t height, int64_t most, int size, int64_t first,
                       int64_t end, int64_t *taps) {
    const int64_t stacks = divide_up(height, most), shorter = height / stacks, taller = height % stacks;
    int64_t count = size == shorter ? stacks - taller : size == shorter + 1 ? taller : 0;
    for (int64_t at = size == shorter ? taller * (size + 1) : 0; count--; at += size, *taps += size) {
        dsp_term stack = {top.x + at * job->x_step, .chain = *taps / DSP_FILTER_CHAIN, .w = top.w + at * job->w_step};
        if (stack.w < end && stack.w + (size - 1) * job->w_step >= first)
            job->terms[job->count++] = stack, job->stacks[size]++;
    }
}

static void list_tiles(dsp_planar *job, const dsp_plan *plan, const dsp_patch_layout *patch) {
    const dsp_axis *height = &plan->axis[1];
    const int most = height->stride == height->dilation || height->stride == 2 * height->dilation ? PLANAR_STACK : 1;
    job->method = PLANAR_TILES, job->count = 0;
    job->x_step = height->dilation * patch->line_stride, job->w_step = plan->axis[2].kernel * patch->size;
    int64_t taps = 0;
    for (int size = PLANAR_STACK; size; size--) {
        job->stacks[size] = 0;
        for (int64_t z = 0; z < plan->axis[0].kernel && size <= height->kernel; z++)
            for (int64_t x = 0; x < plan->axis[2].kernel; x++)
                add_stacks(job, term_at(plan, patch, z, 0, x), height->kernel, most, size, 0, INT64_MAX, &taps);
    }
}

void dsp_list_line(dsp_planar *job, const dsp_plan *plan, const dsp_patch_layout *patch, int64_t first, int64_t end) {
    const int64_t width = plan->axis[2].kernel;
    job->method = PLANAR_LINE, job->count = 0, job->x_step = job->w_step = patch->lanes * patch->size;
    int64_t taps = 0;
    for (int size = PLANAR_STACK; size; size--) {
        job->stacks[size] = 0;
        for (int64_t z = 0; z < plan->axis[0].kernel; z++)
            for (int64_t x = 0; x < lesser(width, patch->lanes); x++)
                add_stacks(job, term_at(plan, patch, z, 0, x), divide_up(width - x, patch->lanes), PLANAR_STACK, size,
                           first * patch->size, end * patch->size, &taps);
    }
}

void dsp_list_taps(dsp_planar *job, const dsp_plan *plan, const dsp_patch_layout *patch) {
    const dsp_axis *height = &plan->axis[1], *width = &plan->axis[2];
    bool is_long = width->kernel >= 2 * patch->lanes && width->outputs >= 2 * PLANAR_ROWS * patch->lanes;
    bool is_line = height->kernel == 1 && is_long && width->stride == 1 && width->dilation == 1;
    bool is_image = height->kernel > 1 && height->outputs > 1;
    if (plan->filter.terms != DSP_ANY_ORDER || !(is_line || is_image)) list_terms(job, plan, patch);
    if (plan->filter.terms == DSP_NDIMAGE_LINE) return order_as_ndimage_line(job, patch);
    if (plan->filter.terms == DSP_NDIMAGE) {
        drop_tiny_terms(job, patch);
        /* Which way an integer result is truncated depends on the last bit of its sum. */
        if (job->count < count_taps(plan) || is_integer(plan->out.type)) return;
    }
    if (is_image) list_tiles(job, plan, patch);
    else if (is_line) dsp_list_line(job, plan, patch, 0, count_taps(plan));
}
