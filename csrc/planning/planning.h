/* Planning turns a problem of any size into a plan, and says how long that should take. It runs on every new size, so
 * it allocates nothing. Sizes can be absurd, since a problem may only be counted: products of them are doubles. */
#pragma once
#include "driver.h"

/* As <math.h> has them, which a compiler for a DSP may lack. */
#if __STDC_HOSTED__
#include <math.h>
#else
#define INFINITY __builtin_inff()
#define ceil __builtin_ceil
#define fabs __builtin_fabs
#define log2 __builtin_log2
#define rint __builtin_rint
#define sqrt __builtin_sqrt
#endif

/* A math's register tile. */
typedef struct {
    dsp_math math;
    int64_t rows, width, tall_width, lanes, group, depth_multiple, lane_bytes, operand_bytes;
    dsp_type operand_type;
    double dot_cycles;    /* of one vector multiply-add */
    double vector_cycles; /* what multiplies the cycles of all other work on a vector */
} dsp_tile;

typedef struct {
    const dsp_machine *cpu;
    const dsp_problem *problem;
    const dsp_contender *contender;
    dsp_plan *plan;
    dsp_tile tile;
    double bytes, weights_bytes; /* the least traffic, and the weights' part of it */
} dsp_planner;

/* Each fills the plan, or returns why it cannot as a sentence. They lie beside their drivers. */
typedef const char *dsp_planning(dsp_planner *planner);
dsp_planning dsp_plan_direct, dsp_plan_depthwise, dsp_plan_winograd, dsp_plan_planar, dsp_plan_few_rows, dsp_plan_small,
    dsp_plan_pool, dsp_plan_softmax, dsp_plan_gradient, dsp_plan_unpool, dsp_plan_separable, dsp_plan_polyphase,
    dsp_plan_attention, dsp_plan_layer_norm, dsp_plan_quantize, dsp_plan_chain, dsp_plan_lines;

#define UNIT_AXIS ((dsp_axis){.size = 1, .outputs = 1, .kernel = 1, .stride = 1, .dilation = 1, .tile = 1})

enum { JOBS_PER_THREAD = 8 };  /* enough that a thread that starts late, or is slowed, holds nobody up */
enum { MOST_JOB_CYCLES = 10000000 }; /* where a shorter job costs nothing more */
#define LONGEST_JOB_CYCLES 4e8 /* Ctrl-C waits for the jobs that have begun */

/* ---- Sizes ---- */

INLINE double least(double a, double b) { return a < b ? a : b; }
INLINE double most(double a, double b) { return a > b ? a : b; }
INLINE int64_t magnitude(int64_t value) { return value < 0 ? -value : value; }

/* Rounded down, and small enough to add a size to. */
INLINE int64_t whole(double value) { return (int64_t)most(least(value, 0x1p60), 0); }

/* The size of the fewest equal blocks of about `limit` or less that cover `total`. */
INLINE int64_t even_block(int64_t total, int64_t limit, int64_t multiple) {
    return round_up(limit >= total ? total : divide_up(total, divide_up(total, greater(limit, multiple))), multiple);
}

/* A block size, times the percentage that tuning has stored for it. */
INLINE int64_t scaled(double size, int percent) {
    return greater(1, whole(percent ? size * least(most(percent, 5), 2000) / 100 : size));
}

/* Places count from 1, and an operand broadcasts along the axes that it lacks. */
INLINE int64_t size_from_end(const dsp_operand *operand, int place) {
    return place <= operand->ndim ? operand->shape[operand->ndim - place] : 1;
}

INLINE int64_t stride_from_end(const dsp_operand *operand, int place) {
    return size_from_end(operand, place) > 1 ? operand->strides[operand->ndim - place] : 0;
}

INLINE int64_t count_pixels(const dsp_plan *plan) {
    return plan->images * plan->axis[0].outputs * plan->axis[1].outputs * plan->axis[2].outputs;
}

/* How many inputs are staged for this many outputs: where windows or taps are far apart, only the taps. */
INLINE double staged_span(const dsp_axis *axis, int64_t outputs) {
    return gathers_taps(axis, outputs) ? (double)outputs * axis->kernel : span_of(axis, outputs);
}

INLINE bool is_byte(dsp_type type) { return type == DSP_I8 || type == DSP_U8; }
INLINE bool is_smooth(const dsp_problem *problem) { return problem->activation != DSP_CLAMP; }

/* Of a product's result: what the bias runs along. */
INLINE int64_t count_channels(const dsp_problem *problem) {
    return problem->out.shape[problem->kind == DSP_CONVOLUTION ? 1 : problem->out.ndim - 1];
}

/* The least traffic: each operand read once and the result written once. */
double dsp_count_bytes(const dsp_problem *problem);

/* ---- route.c ---- */

enum { DSP_ASK_PYTHON = -2, DSP_CALL_THE_ORIGINAL = -1 };

/* Gives the route's problem the sizes of these arrays, and the result its shape and strides. False if they are not
 * valid, or not as the route assumes. */
bool dsp_resize(dsp_route *route, const dsp_operand *x, const dsp_operand *w, dsp_operand *result);
/* Returns the index of the contender whose plan it has made, or one of the above. */
int dsp_choose(const dsp_route *route, dsp_plan *plan);

/* ---- nest.c: a problem as the one loop nest. Each fills the plan's geometry. ---- */

int64_t dsp_count_elements(const dsp_operand *operand);
int64_t dsp_count_phases(const dsp_problem *problem);
bool dsp_is_dense(const dsp_operand *operand, bool channels_last);
void dsp_lay_out_result(dsp_plan *plan, const dsp_operand *out, int64_t channels_per_group);
void dsp_nest_convolution(const dsp_problem *problem, dsp_plan *plan);
const char *dsp_nest_by_channel(const dsp_problem *problem, dsp_plan *plan);
const char *dsp_nest_product(const dsp_problem *problem, dsp_plan *plan, bool swapped);
/* As the transposed product, in which the output channels are the rows. */
const char *dsp_nest_pointwise(const dsp_problem *problem, dsp_plan *plan);
const char *dsp_nest_filter(const dsp_problem *problem, dsp_plan *plan);

typedef struct {
    int axis; /* of x: the last of those that it joins */
    int64_t size, x, out;
} dsp_loop;

/* The axes of x and out, with neighbours joined where strides allow. Those in the mask `kept` stay as they are.
 * Returns how many loops there are. */
int dsp_join_axes(const dsp_problem *problem, uint64_t kept, dsp_loop *loops);
/* Makes these loops the plan's groups. False if there are too many. */
bool dsp_place_groups(dsp_plan *plan, const dsp_loop *loops, int count);

/* Whether the transposed product may be computed instead, which is so when nothing goes by channel. */
INLINE bool can_swap(const dsp_problem *problem) {
    return problem->kind == DSP_MATRIX_PRODUCT && !problem->bias && !problem->quant;
}

/* ---- boxes.c ---- */

/* The largest box of about `pixels` outputs or fewer, whose windows cover `patch` pixels or fewer. */
void dsp_fit_box(dsp_plan *plan, int64_t pixels, int64_t patch, int64_t multiple);
/* Of one group. */
int64_t dsp_count_boxes(const dsp_plan *plan);
double dsp_patch_cycles(const dsp_planner *planner, int64_t channels);

/* ---- tiles.c ---- */

dsp_tile dsp_tile_of(const dsp_machine *cpu, dsp_math math);
/* For an accepted problem, short of the maths that multiply bytes. */
dsp_math dsp_usual_math(const dsp_problem *problem);
/* The same, for drivers that keep one operand in a lane. */
dsp_math dsp_wide_math(const dsp_problem *problem);
/* For a product of `rows` x `depth` by `depth` x `columns`, with the store of each tile. */
double dsp_tile_cycles(const dsp_tile *tile, double rows, double depth, int64_t columns);

/* ---- costs.c ---- */

int dsp_thread_count(const dsp_planner *planner, double cycles);
/* How many jobs to aim for: a whole number per thread, each long enough to repay its set-up. */
int64_t dsp_job_count(double cycles, int threads);
/* `cycles` of work in equal jobs, over `traffic` bytes and `constants` more bytes of prepacked weights. */
double dsp_seconds(const dsp_planner *planner, double cycles, double traffic, double jobs, double constants);
/* Prices a plan of `count` equal items and chooses its threads. Returns how many items make a job. */
int64_t dsp_share_out(const dsp_planner *planner, int64_t count, double cycles);
double dsp_usable_l3_bytes(const dsp_machine *cpu);

/* Cycles around the multiplications: for one line of input, one group's weights, and every output's epilogue. If
 * `fused`, a plain epilogue on whole vectors costs nothing. */
double dsp_staging_cycles(const dsp_planner *planner, double pixels, double channels, int64_t step);
double dsp_packing_cycles(const dsp_planner *planner);
double dsp_finishing_cycles(const dsp_planner *planner, bool fused);
