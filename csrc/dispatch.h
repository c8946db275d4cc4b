/* The whole C interface. cffi reads this file too, so it holds plain declarations only. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef enum {
    DSP_F32, DSP_F64, DSP_F16, DSP_BF16, DSP_I8, DSP_U8, DSP_I16, DSP_U16, DSP_I32, DSP_U32, DSP_I64, DSP_U64
} dsp_type;

/* What gets multiplied. The sums of I8 and I16 are int32; the others keep their type. I8_TILES is I8 on a matrix
 * unit, which repays large products only. */
typedef enum {
    DSP_MATH_F32, DSP_MATH_F64, DSP_MATH_I8, DSP_MATH_I8_TILES, DSP_MATH_I16, DSP_MATH_I32, DSP_MATH_I64, DSP_MATHS
} dsp_math;

typedef enum {
    DSP_DIRECT, DSP_DEPTHWISE, DSP_WINOGRAD, DSP_PLANAR, DSP_FEW_ROWS, DSP_SMALL, DSP_POOL, DSP_SOFTMAX
} dsp_algorithm;

typedef enum { DSP_CLAMP, DSP_GELU, DSP_GELU_TANH, DSP_SILU, DSP_SIGMOID, DSP_HARDSWISH } dsp_activation;

/* What lies beyond a filter's edge. These are ndimage's, except that an absent input is not multiplied at all. */
typedef enum { DSP_CONSTANT, DSP_ABSENT, DSP_NEAREST, DSP_WRAP, DSP_REFLECT, DSP_MIRROR } dsp_boundary;

/* Whose rules say which of a filter's terms are added, and in what order. */
typedef enum { DSP_ANY_ORDER, DSP_NDIMAGE, DSP_NDIMAGE_LINE } dsp_terms;

/* ---- The processor ---- */

/* A register tile. A lane is as wide as a sum, and holds `group` operands that are adjacent in depth. */
typedef struct {
    int rows, vectors, lanes, group;
    int depth_multiple; /* lanes that the kernel consumes at a time */
    dsp_type operand_type, sum_type;
    double macs_per_cycle;
} dsp_tile_shape;

/* The register tiles that are alike on every instruction set. */
enum {
    DSP_STRIP = 8, /* depthwise: sums */
    DSP_FEW = 4,   /* few rows: rows */
    /* Single channels: rows of vectors. The tile holds the weights of a stack, which is up to PLANAR_STACK taps above
     * one another, so that each vector that it loads serves as many rows. */
    PLANAR_ROWS = 5, PLANAR_VECTORS = 2, PLANAR_STACK = 5
};

typedef struct dsp_kernels dsp_kernels;

/* An instruction set. `kernels` is NULL, and `absence` says why, where it cannot run. */
typedef struct {
    const char *name, *absence;
    const dsp_kernels *kernels;
} dsp_isa;

typedef struct {
    char vendor[16], name[64];
    int64_t l1_bytes, l2_bytes, l3_bytes;
    int isa_count;
    dsp_isa isas[8]; /* slowest first */
} dsp_cpu;

/* AMX needs the system's permission, which enlarges every signal stack. It is asked for only if `wants_amx`. */
void dsp_detect_cpu(dsp_cpu *cpu, bool wants_amx);

/* NULL where the instruction set has no kernel for this math. */
const dsp_tile_shape *dsp_shape(const dsp_kernels *kernels, dsp_math math);

/* ---- Plans ---- */

enum { DSP_GROUP_AXES = 4 };

/* Strides in elements. `outer` steps images in x and out, and output channels in w. */
typedef struct {
    dsp_type type;
    int64_t outer, channel, axis[3], group[DSP_GROUP_AXES];
} dsp_layout;

typedef struct {
    int64_t size, outputs, kernel, stride, dilation, before, after;
    int64_t tile; /* Winograd: outputs per tile, or 1 where the taps join the sum instead */
} dsp_axis;

/* A grouped 3-D convolution. A matrix product is one with a single tap: its rows are the last axis, and its
 * batch is the groups. Pools and softmax use the geometry alone. No size is 0. */
typedef struct {
    dsp_algorithm algorithm;
    const dsp_kernels *kernels;
    dsp_math math;
    int threads;

    int64_t images, groups[DSP_GROUP_AXES], inputs, outputs; /* channels are per group */
    dsp_axis axis[3];
    dsp_layout x, w, out; /* out is dense, with true strides even on axes of length 1; the residual lies like it */
    int64_t channel_step; /* from one group's first bias, scale and zero point to the next group's */
    int64_t multiplier;   /* depthwise: outputs per input channel */
    bool in_float;        /* depthwise: multiply bytes in float32, where their sums are known to be exact */
    bool joins_taps;      /* direct and depthwise: take the taps along the last axis together */
    int64_t merged;       /* Winograd: each group is this many of the weights' groups, along a diagonal */
    dsp_type residual_type;
    dsp_activation activation;
    bool average, adaptive, count_padding; /* pools */
    dsp_boundary boundary;                 /* filters */
    dsp_terms terms;
    double fill;
    bool flipped;    /* w is reversed along every axis */
    int width_depth; /* how many of the other two axes the caller has after the last one */

    /* How the work is cut. Only `block_inputs` can change a result's bits. */
    int64_t block[4]; /* a job's images and outputs per axis; Winograd counts tiles in the last alone */
    int64_t block_inputs, block_outputs, sweep_outputs; /* Winograd jobs that pack sweep one panel */
    bool in_place;      /* read x where it lies instead of staging it */
    bool far;           /* depthwise: x and out come from main memory, so prefetching pays */
    bool outputs_outer; /* consecutive jobs share weights rather than input */
    bool shared_panels; /* weights arrive packed; otherwise each job packs its own */

    /* Set by dsp_prepare. */
    int64_t jobs, pack_jobs, scratch_bytes, packed_bytes;
    int64_t packed_form; /* with the math, the tiles and `block_inputs`, tells apart ways to pack the same weights */
    int64_t derived[48]; /* the driver's own */
} dsp_plan;

/* `scale` and `w_zero` hold one value per output channel, or are NULL. With no clamp the bounds are infinite. */
typedef struct {
    double low, high;
    const float *scale;
    const int32_t *w_zero;
    float residual_scale;
    int32_t x_zero, out_zero, residual_zero;
} dsp_values;

/* With no `out`, a run packs `w` into `packed`, and its jobs count up to `pack_jobs`. */
typedef struct {
    void *out;
    const void *x, *w;
    void *packed;
    const void *bias, *residual;
} dsp_arrays;

typedef enum {
    DSP_OK,
    DSP_NO_MEMORY,  /* nothing was written */
    DSP_NON_FINITE, /* NaN or Inf defeats this algorithm, and another must compute `out` */
    DSP_OVERFLOW    /* packing found weights for which integer Winograd would not be exact */
} dsp_status;

void dsp_prepare(dsp_plan *plan);
/* Integer Winograd proves its weights safe for a zero point in the middle of x's range, or else for any. */
bool dsp_zero_is_central(const dsp_plan *plan, const dsp_values *values);
dsp_status dsp_run(const dsp_plan *plan, const dsp_values *values, const dsp_arrays *arrays, int64_t first_job,
                   int64_t end_job);

/* ---- Products in another library's CBLAS ---- */

typedef struct {
    int64_t size, a, b, c; /* steps in bytes */
} dsp_blas_axis;

/* Row-major C = A B at every position of a batch. No size is 0. */
typedef struct {
    uintptr_t gemm, gemv, gemm_batch; /* the library's routines for `type`; only MKL has the last */
    char type;                        /* BLAS's s, d, c or z, or i for MKL's uint8 x int8 */
    bool wide_integers, a_transposed, b_transposed;
    int64_t m, n, k, lda, ldb, ldc;
    int axis_count;
    dsp_blas_axis axes[64]; /* NumPy's limit */
} dsp_blas_batch;

void dsp_blas_multiply(const dsp_blas_batch *batch, const void *a, const void *b, void *c);

/* ---- Calls into cuDNN and cuBLAS, which return the library's status ---- */

typedef struct {
    uintptr_t cudnnSetStream, cudnnBackendCreateDescriptor, cudnnBackendSetAttribute, cudnnBackendFinalize,
        cudnnBackendExecute, cudnnBackendDestroyDescriptor;
    void *plan;
    int tensor_count;      /* how many of x, w, y, bias and residual the plan takes */
    int64_t tensor_ids[5]; /* in that order */
} dsp_cudnn_engine;

int dsp_cudnn_execute(const dsp_cudnn_engine *engine, void *handle, uintptr_t stream, uintptr_t workspace, uintptr_t x,
                      uintptr_t w, uintptr_t y, uintptr_t bias, uintptr_t residual);

typedef struct {
    int type;
    bool transposed;
    int pitch;
    int64_t step;
} dsp_cublas_matrices;

/* Row-major out = x w, `count` times. */
typedef struct {
    uintptr_t cublasSetStream_v2, cublasGemmStridedBatchedEx;
    int count, m, n, k, compute_type;
    dsp_cublas_matrices x, w, out;
    uint64_t one[2], zero[2]; /* the bytes of each in the sums' type */
} dsp_cublas_product;

int dsp_cublas_multiply(const dsp_cublas_product *product, void *handle, uintptr_t stream, uintptr_t x, uintptr_t w,
                        uintptr_t out);
