/* With a wide dilation most taps of a window can lie in the padding. A line of outputs then falls into a few stretches,
 * each with its own list of the taps that meet the input. */
#include "direct.h"

static int64_t zeros_bytes(const dsp_plan *plan) { return plan->block_inputs * size_of(shape_of(plan)->sum_type); }

int64_t dsp_inside_bytes(const dsp_plan *plan) { return 2 * count_taps(plan) * sizeof(int64_t) + zeros_bytes(plan); }

/* A sum is finite only if its terms are. One that overflows merely costs time. */
static bool has_finite_weights(const dsp_call *call, char *sums, const dsp_product *product) {
    const dsp_tile_shape *shape = &call->kernels->shape;
    const int64_t size = size_of(shape->sum_type), columns = round_up(product->columns, shape->lanes);
    const dsp_window window = {{1, 1, product->column_bytes / size}, {0, 0, columns * size}, .repeats = 1};
    call->kernels->sums->pool(sums, product->panels, shape->sum_type, &window, columns, 1);
    return !dsp_has_non_finite(sums, shape->sum_type, columns);
}

static inside_range taps_inside(const dsp_axis *axis, int64_t output) {
    return find_inside(output * axis->stride - axis->before, axis->dilation, axis->kernel, axis->size);
}

/* How many outputs from this one, up to `most`, have the same taps inside. */
static int64_t count_alike(const dsp_axis *axis, int64_t output, inside_range taps, int64_t most) {
    int64_t start = output * axis->stride - axis->before;
    if (taps.first) most = lesser(most, divide_up(-start - (taps.first - 1) * axis->dilation, axis->stride));
    if (taps.end) most = lesser(most, divide_up(axis->size - start - (taps.end - 1) * axis->dilation, axis->stride));
    return most;
}

/* With `zeros`, which is an offset from the stretch's one row, the other taps are listed too, and read those. */
static int64_t list_runs(const dsp_plan *plan, const dsp_product *all, const inside_range inside[3],
                         const int64_t *zeros, int64_t *runs, int64_t *starts) {
    int64_t count = 0, tap = 0, at[3];
    for (at[0] = 0; at[0] < plan->axis[0].kernel; at[0]++)
        for (at[1] = 0; at[1] < plan->axis[1].kernel; at[1]++)
            for (at[2] = 0; at[2] < plan->axis[2].kernel; at[2]++, tap++) {
                bool is_inside = true;
                for (int a = 0; a < 3; a++) is_inside &= inside[a].first <= at[a] && at[a] < inside[a].end;
                if (!is_inside && !zeros) continue;
                runs[count] = is_inside ? all->runs[tap] : *zeros;
                starts[count++] = tap * all->depth;
            }
    return count;
}

void dsp_multiply_inside(const dsp_call *call, char *scratch, const pixel_box *box, dsp_product product,
                         dsp_multiplier *multiply) {
    const dsp_plan *plan = call->plan;
    const dsp_product all = product;
    int64_t *runs = (int64_t *)(scratch + state_of(plan)->inside_at), *starts = runs + count_taps(plan);
    char *zeros = (char *)(starts + count_taps(plan));
    /* Padding times Inf is NaN, so such weights meet zeros after all, one output at a time. */
    const bool skips = has_finite_weights(call, scratch + state_of(plan)->sums_at, &product);
    if (!skips) memset(zeros, 0, zeros_bytes(plan));
    product.runs = runs, product.starts = starts;
    for (int64_t done = 0; done < all.row_count; done += product.row_count) {
        inside_range inside[3];
        int64_t rest = done, place[3];
        for (int a = 3; a--;) {
            place[a] = take_digit(&rest, box->count[1 + a]);
            inside[a] = taps_inside(&plan->axis[a], box->first[1 + a] + place[a]);
        }
        int64_t to_zeros = (intptr_t)zeros - (intptr_t)product.rows[0], most = skips ? box->count[3] - place[2] : 1;
        product.row_count = count_alike(&plan->axis[2], box->first[3] + place[2], inside[2], most);
        product.run_count = list_runs(plan, &all, inside, skips ? NULL : &to_zeros, runs, starts);
        multiply(call, scratch, &product);
        skip_rows(&product, product.row_count);
        product.upcoming = product.panels;
    }
}
