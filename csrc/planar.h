/* What the single-channel driver and its kernels share. Offsets and strides are in bytes. */
#pragma once
#include "kernels.h"

/* A register tile is this many rows of this many vectors. Each vector that it loads serves every row it can. */
enum { PLANAR_ROWS = 4, PLANAR_VECTORS = 3 };

/* `count` taps along one line of the input. Bit j of `rows` is set if row j of a tile takes them, from w[j] on. */
typedef struct {
    int32_t rows, count, x, w[PLANAR_ROWS];
} dsp_run_of_taps;

/* One weight. Where terms are folded, it multiplies the sum or the difference of two inputs. */
typedef struct {
    int32_t x, mirror, w;
} dsp_term;

typedef enum {
    PLANAR_TILES, /* runs, shared between the rows of an image */
    PLANAR_LINE,  /* runs, shared between adjacent vectors of one line; this writes whole tiles */
    PLANAR_TERMS, /* terms in order, each product rounded before it is added */
    PLANAR_SUMS,  /* the same, and all but the first are folded */
    PLANAR_DIFFERENCES
} dsp_planar_method;

/* One plane of sums, from staged input that may be read up to a whole tile beyond its last row and column. */
struct dsp_planar {
    dsp_planar_method method;
    const void *taps; /* runs or terms */
    int64_t count, x_step, w_step; /* the steps lead from one tap of a run to the next */
    const char *x, *w;
    char *out;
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

/* The bytes that the taps of this plan can take. */
int64_t dsp_planar_taps_bytes(const dsp_plan *plan, const dsp_patch_layout *patch);
/* Choose a method for the weights at `job->w`, which are dense and of the sum's type, and list its taps. */
void dsp_list_taps(dsp_planar *job, void *taps, const dsp_plan *plan, const dsp_patch_layout *patch);
/* List them again for PLANAR_LINE, with only the first `width` taps of a kernel that is one line. */
void dsp_list_line(dsp_planar *job, void *taps, const dsp_plan *plan, const dsp_patch_layout *patch, int64_t width);
