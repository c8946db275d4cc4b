/* libdispatch: the layers of a convolutional network in float32 and int8, for programs that have no Python.
 *
 * Describe a layer, measure it, prepare a plan in memory of your own, and run that plan any number of times. The
 * library allocates nothing, starts no thread and has no global state, so any thread may call it.
 *
 * The first three functions return NULL on success. Otherwise they have written nothing, and return a constant
 * sentence that names the cause. It is for people, and its words may change.
 *
 * Later versions only add to this file, and a new field that is left 0 changes nothing. So start every structure from
 * zeros, and compile with the header that came with the library.
 */
#ifndef LIBDISPATCH_H
#define LIBDISPATCH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The fields that hold these are int32_t, since the size of an enum depends on the compiler's options on Hexagon. */
enum { DISPATCH_CONVOLUTION = 1, DISPATCH_MAX_POOL, DISPATCH_AVERAGE_POOL, DISPATCH_SOFTMAX };
enum { DISPATCH_FLOAT32 = 1, DISPATCH_INT8, DISPATCH_UINT8, DISPATCH_INT32 };

/* Along one axis there are (size + before + after - (kernel - 1) * dilation - 1) / stride + 1 outputs. */
typedef struct {
    int32_t kernel, stride, dilation; /* 0 stands for 1 */
    int32_t before, after;            /* padding */
} dispatch_window;

/* Arrays are dense, aligned to their elements, and smaller than 2 GiB. x, the residual and the result are
 * [images][height][width][channels]. A field that an operation has no use for must be 0.
 *
 * DISPATCH_CONVOLUTION does not flip its kernel. With `groups` equal to the channels it is depthwise, and with a 1 x 1
 * kernel it is a dense layer. Each step below is rounded on its own, and a padded tap adds nothing.
 *
 *     sum = total((x - x_zero_point) * (w - w_zero_points[output])) + bias[output]
 *
 *     x and w   scales  out       residual        result
 *     float32   NULL    float32   float32         clamp(sum + residual)
 *     8 bits    NULL    int32     int32           the same, modulo 2^32
 *     8 bits    given   float32   8 bits, float32 v = clamp(float32(sum) * scales[output] +
 *                                                           (residual - residual_zero_point) * residual_scale)
 *     8 bits    given   8 bits    8 bits, float32 saturate(round_half_even(v) + out_zero_point)
 *
 * The pools take float32 or 8 bits and give the same type. They have no dilation, and their padding is narrower than
 * the kernel, and is left out of a maximum. An 8-bit mean is rounded half to even.
 *
 * DISPATCH_SOFTMAX takes and gives float32, and runs along the channels.
 */
typedef struct {
    int32_t operation;
    int32_t x_type, out_type;
    int32_t x_shape[4];
    int32_t parts; /* into which a run is cut, so that as many threads can share it: up to 1024, and 0 stands for 1 */

    /* Convolutions and pools */
    dispatch_window windows[2]; /* along the height and the width */

    /* Average pools */
    int32_t counts_padding; /* if not 0, the mean takes the padding as stored zeros */

    /* Convolutions */
    int32_t outputs, groups; /* channels of the result; 0 groups stand for 1 */
    int32_t w_type;
    int32_t residual_type; /* 0 for no residual */
    const void *w;         /* [outputs][kernel height][kernel width][channels / groups] */
    const void *bias;      /* NULL, or one for each output: float32 for float32 weights, and otherwise int32 */
    int32_t clamps;        /* if not 0, `low` and `high` apply */
    double low, high;      /* either may be infinite; for an int32 result they are whole */

    /* 8-bit convolutions. A zero point lies in the range of its array's type, and is 0 if that is not 8 bits. */
    const float *scales;          /* NULL, or a finite one for each output */
    const int32_t *w_zero_points; /* NULL, or one for each output */
    int32_t x_zero_point, out_zero_point, residual_zero_point;
    float residual_scale; /* 0 stands for 1 */
} dispatch_layer;

typedef struct {
    int32_t out_shape[4];
    size_t out_bytes, plan_bytes, scratch_bytes;
} dispatch_sizes;

/* Checks a layer, and fills `sizes`. They hold for this build of the library on this processor. */
const char *dispatch_measure(const dispatch_layer *layer, dispatch_sizes *sizes);

/* Makes a plan, which holds its own copy of all that the layer points to. It cannot be moved or saved. To be rid of
 * it, reuse or free its memory. Neither `plan` nor `scratch` need be aligned, and they overlap nothing else. */
const char *dispatch_prepare(const dispatch_layer *layer, void *plan, size_t plan_bytes, void *scratch,
                             size_t scratch_bytes);

/* Computes one part of `out`, counted from 0. The result is whole once every part has run, in any order or at once,
 * and its bits do not depend on the number of parts.
 *
 * `residual` is NULL unless the layer has one. `out` and `scratch` overlap nothing else. Scratch memory keeps nothing
 * between calls, so all of one thread's calls can share it. A plan is only read, so all threads can share that. */
const char *dispatch_run(const void *plan, int32_t part, const void *x, const void *residual, void *out, void *scratch,
                         size_t scratch_bytes);

/* The name of the kernels that run on this processor, such as "hvx" or "avx2". */
const char *dispatch_instruction_set(void);

#ifdef __cplusplus
}
#endif

#endif
