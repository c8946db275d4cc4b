/* Instantiates the kernels that depend on SUM alone, and their table. */

INLINE SCALAR OF_SUM(add_lanes)(VECTOR v) {
    SCALAR lanes[LANES];
    memcpy(lanes, &v, sizeof v);
    UNROLL for (int half = LANES / 2; half; half /= 2)
        UNROLL for (int lane = 0; lane < half; lane++) lanes[lane] += lanes[lane + half];
    return lanes[0];
}

#if SUM_IS_FLOAT
#include "activations.h"
#include "pool.h"
#include "softmax.h"
#endif
#include "finish.h"
#include "planar.h"
#include "stack.h"

const dsp_sum_kernels EXPORTED(OF_SUM(sums)) = {
    .finish = OF_SUM(finish),
    .stack = OF_SUM(stack),
    .planar = OF_SUM(planar),
#if SUM_IS_FLOAT
    .pool = OF_SUM(pool),
    .pool_scalars = OF_SUM(pool_scalars),
    .softmax = OF_SUM(softmax),
#endif
};
