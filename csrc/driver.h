/* What a driver is, and the pieces that drivers share. Threads and scratch memory are handed in. */
#pragma once
#include "kernels.h"

enum { LAST_GROUP_AXIS = DSP_GROUP_AXES - 1 };

typedef struct {
    const dsp_plan *plan;
    const dsp_product_kernels *kernels;
    const dsp_values *values;
    char *out, *packed;
    const char *x, *w, *residual;
    dsp_epilogue epilogue;
    dsp_status status; /* shared by the threads: see dsp_fail */
} dsp_call;

/* One thread's state during one call. The keys start at -1, and name what its scratch still holds. */
typedef struct {
    char *scratch; /* aligned to DSP_LINE */
    int64_t input_key, weights_key;
} dsp_worker;

/* Whether scratch holds something other than `wanted`, which it is then taken to hold. */
INLINE bool replaces(int64_t *key, int64_t wanted) { return *key != wanted && (*key = wanted, true); }

/* Of this worker in this call, for a driver that keeps no weights in scratch. It says so once. */
INLINE bool is_first_job(dsp_worker *worker) { return replaces(&worker->weights_key, 0); }

typedef void dsp_job(dsp_call *call, dsp_worker *worker, int64_t job);

typedef struct {
    void (*prepare)(dsp_plan *plan);
    dsp_job *pack, *run;
} dsp_driver;

extern const dsp_driver dsp_direct_driver, dsp_depthwise_driver, dsp_winograd_driver, dsp_planar_driver,
    dsp_few_rows_driver, dsp_small_driver, dsp_pool_driver, dsp_softmax_driver, dsp_gradient_driver, dsp_unpool_driver,
    dsp_separable_driver, dsp_polyphase_driver, dsp_attention_driver, dsp_layer_norm_driver, dsp_quantize_driver,
    dsp_chain_driver, dsp_interpolation_driver, dsp_power_sums_driver;

/* ---- call.c ---- */

/* Set up a call, and return the driver that has its jobs. */
const dsp_driver *dsp_begin(dsp_call *call, const dsp_plan *plan, const dsp_values *values, const dsp_arrays *arrays);

/* Integer Winograd proves its weights safe for a zero point in the middle of x's range, or else for any. */
bool dsp_zero_is_central(const dsp_plan *plan, const dsp_values *values);

INLINE void dsp_fail(dsp_call *call, dsp_status status) { __atomic_store_n(&call->status, status, __ATOMIC_RELAXED); }
INLINE bool dsp_failed(const dsp_call *call) { return __atomic_load_n(&call->status, __ATOMIC_RELAXED) != DSP_OK; }

INLINE const dsp_tile_shape *shape_of(const dsp_plan *plan) { return &plan->kernels->products[plan->math]->shape; }

/* Where a driver keeps what its `prepare` works out. */
#define DRIVER_STATE(type) \
    _Static_assert(sizeof(type) <= sizeof((dsp_plan){0}.derived), "the driver's state must fit in the plan"); \
    INLINE const type *state_of(const dsp_plan *plan) { return (const type *)plan->derived; }

/* Claim scratch in `prepare`, and return its offset. A spare line follows, for kernels that use whole vectors. */
INLINE int64_t reserve(dsp_plan *plan, int64_t bytes) {
    int64_t offset = plan->scratch_bytes;
    plan->scratch_bytes += round_up(bytes, DSP_LINE) + DSP_LINE;
    return offset;
}

/* A stride for rows this long that keeps them from competing for the same cache sets. */
INLINE int64_t spread_stride(int64_t bytes) { return round_up(bytes, DSP_LINE) | DSP_LINE; }

/* How many inputs lie under this many outputs. */
INLINE int64_t span_of(const dsp_axis *axis, int64_t outputs) {
    return (outputs - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1;
}

/* Whether to stage only the taps of this many outputs' windows, which are then no longer side by side. */
INLINE bool gathers_taps(const dsp_axis *axis, int64_t outputs) {
    return 1.5 * outputs * axis->kernel < span_of(axis, outputs);
}

/* Take the fastest-varying digit off a flat index. */
INLINE int64_t take_digit(int64_t *index, int64_t base) {
    if (base == 1) return 0;
    int64_t digit = *index % base;
    *index /= base;
    return digit;
}

INLINE dsp_matrix from_on(dsp_matrix matrix, int64_t row, int64_t column) {
    if (matrix.data) matrix.data += row * matrix.row_stride + column * matrix.column_stride;
    return matrix;
}

/* For magnitudes below 2^22: adding this much leaves no fraction. */
INLINE float round_half_even(float value) { return value + 0x1.8p23f - 0x1.8p23f; }

INLINE dsp_quantizing quantizing_to(dsp_type type) {
    const int32_t lowest = type == DSP_I8 ? INT8_MIN : type == DSP_I16 ? INT16_MIN : 0;
    return (dsp_quantizing){.type = type, .lowest = lowest, .highest = lowest + (size_of(type) == 1 ? 0xff : 0xffff)};
}

/* One group's operands. Groups that share weights, as a broadcast batch does, have the same `weights`. */
typedef struct {
    const char *x, *w;
    int64_t out, channel; /* the offset in elements, and the first output channel */
    int64_t input, weights;
} dsp_group;

dsp_group dsp_locate_group(const dsp_call *call, int64_t group);
const char *dsp_distinct_weights(const dsp_call *call, int64_t weights);
int64_t dsp_count_groups(const dsp_plan *plan);
int64_t dsp_count_weights(const dsp_plan *plan);

/* ---- stage.c: input on its way into scratch ---- */

/* Copy any matrix into rows of adjacent elements of `type`, adding `offset` to integers. */
void dsp_copy(const dsp_kernels *kernels, char *to, dsp_type type, int64_t stride, dsp_matrix from, int64_t rows,
              int64_t columns, int32_t offset);

typedef struct {
    dsp_type type;
    int64_t channels, pixel_stride;
    int32_t offset; /* added to every value */
    int padding;    /* the byte that stands for a zero */
} dsp_staging;

dsp_staging dsp_staging_for(const dsp_call *call, dsp_type type, int64_t channels, int64_t pixel_stride);

/* Stage `count` pixels of `image`, `step` apart along the last axis, from `at`. Any of them may be padding. */
void dsp_stage_line(const dsp_call *call, const dsp_staging *staging, char *to, const char *image, const int64_t at[3],
                    int64_t step, int64_t count);

/* ---- weights.c: weights on their way into panels ---- */

/* A few input channels of one panel's weights: rows of `width` sums, with zeros in the columns beyond the last. */
typedef struct {
    const char *w;   /* of the group */
    int64_t channel; /* its first */
    int64_t column, columns, width;
    char *rows;
    int64_t input_stride, tap_stride; /* set by dsp_gather_weights */
} dsp_weights;

INLINE int64_t count_taps(const dsp_plan *plan) {
    return plan->axis[0].kernel * plan->axis[1].kernel * plan->axis[2].kernel;
}

INLINE bool has_phases(const dsp_plan *plan) {
    return plan->spreads[0].phases * plan->spreads[1].phases * plan->spreads[2].phases > 1;
}

/* How many input channels to gather at a time, so that they stay in the first-level cache. */
int64_t dsp_gather_inputs(const dsp_plan *plan);
int64_t dsp_gather_bytes(const dsp_plan *plan);
dsp_weights dsp_panel_weights(const dsp_call *call, const char *w, int64_t channel, int64_t column, char *rows);
void dsp_gather_weights(const dsp_call *call, dsp_weights *weights, int64_t first_input, int64_t inputs);

bool dsp_has_non_finite(const char *w, dsp_type type, int64_t count);

/* ---- long_sums.c ---- */

typedef struct {
    char *partial, *totals; /* the totals' stride is twice the partial sums' */
    int64_t stride, rows, columns;
} dsp_partial_sums;

int64_t dsp_totals_bytes(const dsp_plan *plan, int64_t parts, int64_t partial_bytes);
/* Call it each time that a part has been added. Once none remains, `partial` holds the sum of them all. */
void dsp_carry(const dsp_plan *plan, const dsp_partial_sums *sums, int64_t added, int64_t remaining);

/* ---- emit.c: sums on their way out ---- */

/* Pixels by channels of the result. Those of each further image begin `out.outer` later. */
typedef struct {
    int64_t offset, pixel_stride; /* in elements */
    int64_t images, pixels, channel, channels;
} dsp_region;

INLINE int64_t emit_bytes(int64_t pixels, int64_t channels) { return 2 * pixels * spread_stride(8 * channels); }

/* A store for the region. Where its channels are not adjacent that leads to `scratch`, and closing moves it out. */
dsp_store dsp_open_store(const dsp_call *call, const dsp_region *region, char *scratch);
void dsp_close_store(const dsp_call *call, const dsp_region *region, const dsp_store *store);
void dsp_emit(const dsp_call *call, const dsp_region *region, const char *sums, int64_t stride, char *scratch);
