/* Instantiates the kernels that depend on MATH, and their table. The instruction set gives TILE_ROWS, TILE_VECTORS
 * and DOTS_PER_CYCLE_<math>; for i8 also TYPE_i8, the sign that its broadcast side has. */

#ifndef DEPTH_MULTIPLE
#define DEPTH_MULTIPLE 1
#endif
#ifndef PLACE
#define PLACE OF_MATH(place)
#endif

#undef HAS_CONVOLUTIONS
#define HAS_CONVOLUTIONS (SUM_IS_FLOAT || GROUP == 2)

#include "tile.h"
#if GROUP < 4
#include "stream.h"
#endif
#if HAS_CONVOLUTIONS
#include "depthwise.h"
#include "winograd.h"
#endif

const dsp_product_kernels EXPORTED(OF_MATH(products)) = {
    .shape = {TILE_ROWS, TILE_VECTORS, LANES, GROUP, DEPTH_MULTIPLE, OF_MATH(TYPE), SUM_TYPE,
              OF_MATH(DOTS_PER_CYCLE) * LANES * GROUP},
    .sums = &INHERITED(OF_SUM(sums)),
    .place = PLACE,
    .multiply = OF_MATH(multiply),
#if GROUP < 4
    .stream_rows = OF_MATH(stream_rows),
    .stream_columns = OF_MATH(stream_columns),
#endif
#if HAS_CONVOLUTIONS
    .depthwise = OF_MATH(depthwise),
    .winograd_weights = OF_MATH(winograd_weights),
    .winograd_input = OF_MATH(winograd_input),
    .winograd_output = OF_MATH(winograd_output),
#endif
};
#undef MATH
