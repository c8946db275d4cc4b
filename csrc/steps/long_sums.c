/* A float32 sum of any length is taken in parts, which add up in a block of partial sums. That chain too must stay
 * short, so every few parts the block is emptied into float64 totals. */
#include "driver.h"

int64_t dsp_totals_bytes(const dsp_plan *plan, int64_t parts, int64_t partial_bytes) {
    return shape_of(plan)->sum_type == DSP_F32 && parts > DSP_CHAINED_PARTS ? 2 * partial_bytes : 0;
}

void dsp_carry(const dsp_plan *plan, const dsp_partial_sums *sums, int64_t added, int64_t remaining) {
    if (!dsp_totals_bytes(plan, added + remaining, 1) || (added % DSP_CHAINED_PARTS && remaining)) return;
    for (int64_t row = 0; row < sums->rows; row++) {
        float *partial = (float *)(sums->partial + row * sums->stride);
        double *totals = (double *)(sums->totals + 2 * row * sums->stride);
        for (int64_t column = 0; column < sums->columns; column++) {
            totals[column] = (added > DSP_CHAINED_PARTS ? totals[column] : 0) + partial[column];
            partial[column] = remaining ? 0 : (float)totals[column];
        }
    }
}
