/* The repeated calls into cuDNN and cuBLAS. Each is several functions with many arguments, and made one by one from
 * Python they would take the host longer than a small layer takes the GPU. Nothing links to the libraries: Python
 * hands over the functions' addresses. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../../dispatch/bindings/cublas_declarations.h"
#include "../../dispatch/bindings/cudnn_declarations.h"
#include "libraries.h"

#define CALL(table, function) ((__typeof__(function) *)(table)->function)

static cudnnStatus_t execute_pack(const dsp_cudnn_engine *engine, cudnnHandle_t handle, cudnnBackendDescriptor_t pack,
                                  const uintptr_t *workspace, const uintptr_t *tensors) {
    __typeof__(cudnnBackendSetAttribute) *set = CALL(engine, cudnnBackendSetAttribute);
    const int count = engine->tensor_count;
    cudnnStatus_t status = set(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, engine->tensor_ids);
    if (!status) status = set(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, tensors);
    if (!status) status = set(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, workspace);
    if (!status) status = CALL(engine, cudnnBackendFinalize)(pack);
    if (!status) status = CALL(engine, cudnnBackendExecute)(handle, engine->plan, pack);
    return status;
}

int dsp_cudnn_execute(const dsp_cudnn_engine *engine, void *handle, uintptr_t stream, uintptr_t workspace, uintptr_t x,
                      uintptr_t w, uintptr_t y, uintptr_t bias, uintptr_t residual) {
    const uintptr_t tensors[] = {x, w, y, bias, residual};
    cudnnBackendDescriptor_t pack;
    cudnnStatus_t status = CALL(engine, cudnnSetStream)(handle, (cudaStream_t)stream);
    if (!status) status = CALL(engine, cudnnBackendCreateDescriptor)(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack);
    if (status) return status;
    status = execute_pack(engine, handle, pack, &workspace, tensors);
    CALL(engine, cudnnBackendDestroyDescriptor)(pack);
    return status;
}

static cublasOperation_t form(const dsp_cublas_matrices *matrices) {
    return matrices->transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

int dsp_cublas_multiply(const dsp_cublas_product *p, void *handle, uintptr_t stream, uintptr_t x, uintptr_t w,
                        uintptr_t out) {
    cublasStatus_t status = CALL(p, cublasSetStream_v2)(handle, (cudaStream_t)stream);
    if (status) return status;
    /* cuBLAS is column-major, so it sees each matrix transposed, and computes out' = w' x'. */
    return CALL(p, cublasGemmStridedBatchedEx)(handle, form(&p->w), form(&p->x), p->n, p->m, p->k, p->one,
                                               (void *)w, p->w.type, p->w.pitch, p->w.step,
                                               (void *)x, p->x.type, p->x.pitch, p->x.step, p->zero,
                                               (void *)out, p->out.type, p->out.pitch, p->out.step,
                                               p->count, p->compute_type, CUBLAS_GEMM_DEFAULT);
}
