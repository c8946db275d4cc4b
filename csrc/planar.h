/* What the single-channel driver and its kernels share. Offsets and strides are in bytes. */
#pragma once
#include "kernels.h"

/* A register tile is this many rows of this many vectors. It holds the weights of a stack, which is up to
 * PLANAR_STACK taps above one another, so that each vector that it loads serves as many rows. */
enum { PLANAR_ROWS = 5, PLANAR_VECTORS = 2, PLANAR_STACK = 5 };

/* One weight, or a stack's first. Where terms are folded, it multiplies the sum or the difference of two inputs. */
typedef struct {
    int32_t x, mirror, w;
} dsp_term;

typedef enum {
    PLANAR_TILES, /* stacks */
    PLANAR_LINE,  /* stacks, where a line's next vector stands for the row below; this writes whole tiles */
    PLANAR_TERMS, /* terms in order, each product rounded before it is added */
    PLANAR_SUMS,  /* the same, and all but the first are folded */
    PLANAR_DIFFERENCES
} dsp_planar_method;

/* One plane of sums, from staged input that may be read up to a whole tile beyond its last row and column. */
struct dsp_planar {
    dsp_planar_method method;
    dsp_term *terms;
    int64_t count, stacks[PLANAR_STACK + 1]; /* how many stacks have each height; the tallest come first */
    int64_t x_step, w_step; /* from one tap of a stack to the next; x_stride is once or twice x_step */
    const char *x, *w;
    char *out;
    uintptr_t upcoming; /* input that the next block will stage; tiles prefetch it, and never read it */
    int64_t upcoming_row, upcoming_column;
    int64_t rows, columns, x_stride, out_stride;
    dsp_type out_type; /* the sum's, or float32 from float64 */
    dsp_scalar bias, low, high;
    bool clamps;
    dsp_type truncated; /* an integer type that dense float64 sums then become, in place; or the sum's type */
};

/* ---- planar_taps.c ---- */

/* How a staged block lies in scratch. With a stride along the width, each line is split into that many phases. */
typedef struct {
    int64_t size, lanes; /* of a sum, and of a vector */
    int64_t phase_stride, line_stride, plane_stride;
} dsp_patch_layout;

/* Choose a method for the weights at `job->w`, which are dense and of the sum's type, and list its terms. */
void dsp_list_taps(dsp_planar *job, const dsp_plan *plan, const dsp_patch_layout *patch);
/* List them for PLANAR_LINE, leaving out stacks with no tap from `first` up to `end`. */
void dsp_list_line(dsp_planar *job, const dsp_plan *plan, const dsp_patch_layout *patch, int64_t first, int64_t end);
