/* Instantiates every template for one instruction set, and its table. */
#include "convert.h"
#include "move.h"
#include "names.h"

#define SUM f32
#include "sums.h"
#define MATH f32
#include "products.h"
#undef SUM

#define SUM f64
#include "sums.h"
#define MATH f64
#include "products.h"
#undef SUM

#define SUM i32
#include "sums.h"
#define MATH i16
#include "products.h"
#define MATH i32
#include "products.h"
#undef SUM

#define SUM i64
#include "sums.h"
#define MATH i64
#include "products.h"
#undef SUM

const dsp_kernels EXPORTED(kernels) = {
    .products[DSP_MATH_F32] = &EXPORTED(products_f32),
    .products[DSP_MATH_F64] = &EXPORTED(products_f64),
    .products[DSP_MATH_I16] = &EXPORTED(products_i16),
    .products[DSP_MATH_I32] = &EXPORTED(products_i32),
    .products[DSP_MATH_I64] = &EXPORTED(products_i64),
    .convert = convert,
    .move = move,
};
