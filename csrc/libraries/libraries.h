/* Calls into other libraries. cffi reads this file too. */
#pragma once
#include "dispatch.h"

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
    dsp_blas_axis axes[DSP_MAX_AXES];
} dsp_blas_batch;

/* False for lack of memory. */
bool dsp_blas_multiply(const dsp_blas_batch *batch, const void *a, const void *b, void *c);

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
