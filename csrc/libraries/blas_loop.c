/* Batches of products in another library's CBLAS. OpenBLAS's own batch routines crash on small matrices, and a
 * loop in Python would cost more than they do. */
#include <stdlib.h>

#include "kernels.h"
#include "libraries.h"

enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111, TRANSPOSE = 112, FIXED_OFFSET = 173 };
enum { CHUNK = 256 }; /* matrices per call of MKL's batch routine, whose pointers lie on the stack */

typedef struct {
    const void *a[CHUNK], *b[CHUNK];
    void *c[CHUNK];
    int64_t count;
    double *totals; /* for one result, where the depth is cut into parts */
} chunk;

static const float FLOAT_ONE[2] = {1, 0}; /* read as a real or as a complex number */
static const double DOUBLE_ONE[2] = {1, 0}, ZERO[2] = {0, 0};

static int transpose(bool transposed) { return transposed ? TRANSPOSE : NO_TRANSPOSE; }

/* A routine's C type depends on the library's integers and on how it takes alpha and beta. */
#define GEMM(index, scalar, one, zero)                                                                                \
    ((void (*)(int, int, int, index, index, index, scalar, const void *, index, const void *, index, scalar, void *,  \
               index))p->gemm)(ROW_MAJOR, transpose(p->a_transposed), transpose(p->b_transposed), p->m, p->n, p->k,   \
                               one, a, p->lda, b, p->ldb, zero, c, p->ldc)
#define GEMV(index, scalar, one, zero)                                                                                \
    ((void (*)(int, int, index, index, scalar, const void *, index, const void *, index, scalar, void *,              \
               index))p->gemv)(ROW_MAJOR, transpose(transposed), transposed ? p->k : outputs,                         \
                               transposed ? outputs : p->k, one, matrix, leading, x, x_step, zero, y, y_step)
#define CALL_WITH(routine, index)                                                                                     \
    (p->type == 's'   ? routine(index, float, 1, 0)                                                                   \
     : p->type == 'd' ? routine(index, double, 1, 0)                                                                  \
                      : routine(index, const void *, unit(p), ZERO))
#define CALL(routine) (p->wide_integers ? CALL_WITH(routine, int64_t) : CALL_WITH(routine, int32_t))

static const void *unit(const dsp_blas_batch *p) {
    return p->type == 's' || p->type == 'c' ? (const void *)FLOAT_ONE : DOUBLE_ONE;
}

static void gemv(const dsp_blas_batch *p, bool transposed, int64_t outputs, const void *matrix, int64_t leading,
                 const void *x, int64_t x_step, void *y, int64_t y_step) {
    CALL(GEMV);
}

/* MKL's cblas_gemm_s8u8s32_64. In row-major order it is A that is unsigned. */
static void gemm_8_bit(const dsp_blas_batch *p, const void *a, const void *b, void *c) {
    typedef void routine(int, int, int, int, int64_t, int64_t, int64_t, float, const void *, int64_t, int8_t,
                         const void *, int64_t, int8_t, float, int32_t *, int64_t, const int32_t *);
    const int32_t offset = 0;
    ((routine *)p->gemm)(ROW_MAJOR, transpose(p->a_transposed), transpose(p->b_transposed), FIXED_OFFSET, p->m, p->n,
                         p->k, 1, a, p->lda, 0, b, p->ldb, 0, 0, c, p->ldc, &offset);
}

/* MKL's cblas_?gemm_batch_64, with one group. */
static void gemm_batch(const dsp_blas_batch *p, chunk *matrices) {
    typedef const int64_t *size;
    typedef void routine(int, const int *, const int *, size, size, size, const void *, const void **, size,
                         const void **, size, const void *, void **, size, int64_t, size);
    const int transpose_a = transpose(p->a_transposed), transpose_b = transpose(p->b_transposed);
    ((routine *)p->gemm_batch)(ROW_MAJOR, &transpose_a, &transpose_b, &p->m, &p->n, &p->k, unit(p), matrices->a,
                               &p->lda, matrices->b, &p->ldb, ZERO, matrices->c, &p->ldc, 1, &matrices->count);
}

static void multiply(const dsp_blas_batch *p, const void *a, const void *b, void *c) {
    if (p->type == 'i')
        gemm_8_bit(p, a, b, c);
    else if (p->n == 1) /* GEMM is several times slower on a vector */
        gemv(p, p->a_transposed, p->m, a, p->lda, b, p->b_transposed ? 1 : p->ldb, c, p->ldc);
    else if (p->m == 1)
        gemv(p, !p->b_transposed, p->n, b, p->ldb, a, p->a_transposed ? p->lda : 1, c, 1);
    else
        CALL(GEMM);
}

/* A BLAS may sum a narrow product in one float32 chain. Wide ones it packs, a few hundred terms at a time. */
static int64_t part_depth(const dsp_blas_batch *p) {
    if (p->type != 's' && p->type != 'c') return p->k;
    return lesser(p->m, p->n) < 64 ? DSP_PRODUCT_CHAIN : 1 << 17;
}

static void multiply_in_parts(const dsp_blas_batch *p, const float *a, const float *b, float *c, double *totals) {
    const int64_t reals = p->type == 'c' ? 2 : 1, width = p->n * reals;
    dsp_blas_batch part = *p;
    for (int64_t first = 0; first < p->k; first += part.k) {
        part.k = lesser(part_depth(p), p->k - first);
        multiply(&part, a + first * reals * (p->a_transposed ? p->lda : 1),
                 b + first * reals * (p->b_transposed ? 1 : p->ldb), c);
        for (int64_t row = 0; row < p->m; row++) {
            for (int64_t column = 0; column < width; column++) {
                double *total = &totals[row * width + column];
                float *sum = &c[row * p->ldc * reals + column];
                *total = first ? *total + *sum : *sum;
                *sum = (float)*total;
            }
        }
    }
}

static void flush(const dsp_blas_batch *p, chunk *matrices) {
    if (matrices->totals)
        for (int64_t i = 0; i < matrices->count; i++)
            multiply_in_parts(p, matrices->a[i], matrices->b[i], matrices->c[i], matrices->totals);
    else if (p->gemm_batch && matrices->count > 1)
        gemm_batch(p, matrices);
    else
        for (int64_t i = 0; i < matrices->count; i++) multiply(p, matrices->a[i], matrices->b[i], matrices->c[i]);
    matrices->count = 0;
}

static void walk(const dsp_blas_batch *p, int axis, const char *a, const char *b, char *c, chunk *matrices) {
    if (axis < p->axis_count) {
        const dsp_blas_axis *along = &p->axes[axis];
        for (int64_t i = 0; i < along->size; i++)
            walk(p, axis + 1, a + i * along->a, b + i * along->b, c + i * along->c, matrices);
        return;
    }
    int64_t last = matrices->count++;
    matrices->a[last] = a, matrices->b[last] = b, matrices->c[last] = c;
    if (matrices->count == CHUNK) flush(p, matrices);
}

bool dsp_blas_multiply(const dsp_blas_batch *batch, const void *a, const void *b, void *c) {
    chunk matrices;
    matrices.count = 0, matrices.totals = NULL;
    int64_t reals = batch->m * batch->n * (batch->type == 'c' ? 2 : 1);
    if (batch->k > part_depth(batch) && !(matrices.totals = malloc(reals * sizeof(double)))) return false;
    walk(batch, 0, a, b, c, &matrices);
    flush(batch, &matrices);
    free(matrices.totals);
    return true;
}
