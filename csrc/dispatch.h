/* The interface between Python and the drivers. cffi reads this file too, so it holds plain declarations only. */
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
    DSP_DIRECT, DSP_DEPTHWISE, DSP_WINOGRAD, DSP_PLANAR, DSP_FEW_ROWS, DSP_SMALL, DSP_POOL, DSP_SOFTMAX, DSP_GRADIENT,
    DSP_UNPOOL, DSP_SEPARABLE, DSP_POLYPHASE, DSP_ATTENTION, DSP_LAYER_NORM, DSP_QUANTIZE, DSP_CHAIN,
    DSP_INTERPOLATION, DSP_POWER_SUMS
} dsp_algorithm;

typedef enum { DSP_CLAMP, DSP_GELU, DSP_GELU_TANH, DSP_SILU, DSP_SIGMOID, DSP_HARDSWISH } dsp_activation;

/* What lies beyond a filter's edge. These are ndimage's, except that an absent input is not multiplied at all. */
typedef enum { DSP_CONSTANT, DSP_ABSENT, DSP_NEAREST, DSP_WRAP, DSP_REFLECT, DSP_MIRROR } dsp_boundary;

/* Whose rules say which of a filter's terms are added, and in what order. */
typedef enum { DSP_ANY_ORDER, DSP_NDIMAGE, DSP_NDIMAGE_LINE } dsp_terms;

/* Products and filters are promised to different errors. These are the longest float32 chains that keep to them. */
enum { DSP_PRODUCT_CHAIN = 2560, DSP_FILTER_CHAIN = 200 };

/* ---- The processor ---- */

/* A register tile. A lane is as wide as a sum, and holds `group` operands that are adjacent in depth. */
typedef struct {
    int rows, vectors, lanes, group;
    int tall_vectors;   /* a product of up to this many vectors takes tiles of DSP_TALL rows */
    int depth_multiple; /* lanes that the kernel consumes at a time */
    dsp_type operand_type, sum_type;
    double macs_per_cycle;   /* where the multipliers are as wide as the vectors */
    bool depthwise_in_float; /* `depthwise_bytes` takes float32 weights */
    bool depthwise_in_fours; /* I8 has a `depthwise_bytes` of its own, with four taps in a lane */
} dsp_tile_shape;

/* The register tiles that are alike on every instruction set. */
enum {
    DSP_TALL = 8,  /* narrow products: rows. x86 has no registers for the addresses of more. */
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
    int family, model;     /* x86 */
    bool has_256_bit_path; /* AMD says so; hypervisors hide the flag for a wider one */
    int64_t l1_bytes, l2_bytes, l3_bytes;
    int isa_count;
    dsp_isa isas[8]; /* slowest first */
} dsp_cpu;

/* AMX needs the system's permission, which enlarges every signal stack. It is asked for only if `wants_amx`. */
void dsp_detect_cpu(dsp_cpu *cpu, bool wants_amx);

/* NULL where the instruction set has no kernel for this math. */
const dsp_tile_shape *dsp_shape(const dsp_kernels *kernels, dsp_math math);

/* dispatch/host/families.py has the values, and their meaning. */
typedef struct {
    double hertz, multiplier_bytes, vector_bytes, l2_bytes, l3_bytes, memory_bytes, wake_seconds;
} dsp_rates;

typedef struct {
    int64_t l1_bytes, l2_bytes, l3_bytes;
    dsp_rates rates;
    const dsp_kernels *kernels;
    const dsp_tile_shape *shapes[DSP_MATHS];
} dsp_machine;

enum { DSP_LAYERS = 3 /* of like size, that are taken to share the caches */ };

/* Of one thread, or 0 where the processor has no such kernel. */
double dsp_macs_per_second(const dsp_machine *cpu, dsp_math math);
/* Reading or writing `bytes`, from the level that a working set of `footprint` bytes fits in. */
double dsp_stream_seconds(const dsp_machine *cpu, double bytes, int threads, double footprint);

/* ---- Problems ---- */

enum { DSP_MAX_AXES = 64 }; /* NumPy's limit */

typedef enum {
    DSP_CONVOLUTION, DSP_MATRIX_PRODUCT, DSP_FILTER, DSP_POOLING, DSP_NORMALIZATION, DSP_SWEEP, DSP_RESAMPLING,
    DSP_ATTENDING, DSP_ELEMENTWISE, DSP_BROADCASTING, DSP_LINES
} dsp_kind;

/* Strides count elements, and are 0 along an axis of length 1. */
typedef struct {
    dsp_type type;
    int ndim;
    int64_t shape[DSP_MAX_AXES], strides[DSP_MAX_AXES];
} dsp_operand;

typedef struct {
    int64_t kernel, stride, dilation, before, after;
} dsp_sliding;

typedef struct {
    bool average, adaptive, count_padding;
    bool turns_rows; /* of a plan: with channels first, vectors run across rows; otherwise a piece is one row */
} dsp_pooling;

typedef struct {
    dsp_boundary boundary;
    dsp_terms terms;
    double fill;
    bool flipped;    /* w is reversed along every axis */
    int width_depth; /* of a plan: how many of the other two axes the caller has after the last one */
} dsp_filtering;

/* Even and odd weights multiply the sum or the difference of two inputs. A box is a mean. */
typedef enum { DSP_EVEN, DSP_ODD, DSP_BOX } dsp_pass_kind;

typedef struct {
    int axis; /* of x; in a plan, a loop */
    dsp_pass_kind kind;
    dsp_boundary boundary;
    int64_t taps, before;
} dsp_pass;

enum { DSP_MOST_PASSES = 3, DSP_SWEEP_LOOPS = 4 };

/* Filters along distinct axes, one after another, each rounded to the result's type. With none it is a copy. w holds
 * the weights of each pass that is no box, from the first to the middle one. */
typedef struct {
    int count;
    bool in_place;     /* out is x */
    bool fills_a_view; /* of a copy: only the last axis of out need be dense */
    double fill;
    dsp_pass passes[DSP_MOST_PASSES];
} dsp_sweep;

/* Output j is at place (first + j) * down of an input spread out by `up`. w has a row for each remainder of that place,
 * whose last weight meets the last input at or before it. */
typedef struct {
    int axis;
    dsp_boundary boundary;
    double fill;
    int64_t up, down, first;
    int64_t more; /* n inputs give (n * up + more) / down outputs, rounded up */
} dsp_resampling;

/* Of a and b, or of a alone. DSP_LEAKY multiplies a by b where it is negative. Those from DSP_ROOT on are slow. */
typedef enum {
    DSP_SAME_VALUE, DSP_ADD, DSP_SUBTRACT, DSP_MULTIPLY, DSP_DIVIDE, DSP_MAXIMUM, DSP_MINIMUM, DSP_LEAKY,
    DSP_ROOT, DSP_LOGISTIC, DSP_TANH, DSP_ERF, DSP_NORMAL_CDF
} dsp_operation;

enum { DSP_CHAIN_OPERANDS = 4, DSP_MOST_INSTRUCTIONS = 24, DSP_CHAIN_LOOPS = 6 };
enum { DSP_THE_CONSTANT = DSP_CHAIN_OPERANDS + DSP_MOST_INSTRUCTIONS }; /* the first number that is no register */

/* `out`, `a` and `b` are registers, of which the first hold the operands. `a` or `b` may be DSP_THE_CONSTANT. */
typedef struct {
    uint8_t operation, out, a, b;
    float constant;
} dsp_instruction;

/* Elementwise operations in float32. An integer result is the last one's, quantized. */
typedef struct {
    int operands, registers, count;
    float scale;
    int32_t zero;
    dsp_instruction instructions[DSP_MOST_INSTRUCTIONS];
} dsp_program;

/* One axis of a part of a transposed convolution. Each of its outputs is several `phases`, adjacent in the result. */
typedef struct {
    int64_t phases, step;    /* and how many places of the result lie from one output to the next */
    int64_t cropped, length; /* places before the result's first, and places from there to its end */
    int64_t w_step, out_step; /* elements from one phase to the next */
} dsp_spread;

/* Elements from the arrays' addresses to where a problem's operands begin. */
typedef struct {
    int64_t x, w, out;
} dsp_offsets;

/* As dispatch/problems has it. No size is 0. Where sums are integers, which wrap, U64 is given as I64. */
typedef struct {
    dsp_kind kind;
    int threads;
    dsp_type sum_type, residual_type;
    dsp_activation activation;
    bool strict, prepacked, bias, residual, clamped, quant, scaled;
    int64_t groups;
    int axis; /* of a softmax, or of the channels that are quantized */
    double constant; /* the scale of attention, or the epsilon of a layer norm */
    bool has_constant, is_causal;
    bool keeps_mean;  /* a layer norm only divides, by the root mean square */
    bool finds_range; /* a quantization writes its scale and its zero point to w, as two float32 values */
    dsp_pooling pool;
    dsp_filtering filter;
    dsp_sweep sweep;
    dsp_resampling resampling;
    dsp_program program;
    dsp_sliding windows[DSP_MAX_AXES]; /* by axis of x */
    dsp_operand x, w, out;
    /* Of attention, whose x and w are the queries and keys; or a chain's third and fourth operands. They arrive as the
     * bias and the residual. */
    dsp_operand v, mask;

    /* A part of a transposed convolution is a convolution on views of its arrays. */
    bool is_part, is_spread; /* the second: its outputs are not the whole, dense result */
    int64_t w_group;         /* the stride of w from group to group */
    dsp_offsets offsets;
    dsp_spread spreads[3]; /* by spatial axis */
} dsp_problem;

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

/* Strides in elements. */
typedef struct {
    int64_t batch[DSP_GROUP_AXES], head, row, column;
} dsp_heads;

enum { DSP_QUERIES, DSP_KEYS, DSP_VALUES, DSP_MASK, DSP_RESULT, DSP_ATTENTION_ROLES };

/* The batch is the plan's groups, and `block_inputs` keys are taken at a time. */
typedef struct {
    int64_t heads, sharing; /* of queries; and how many of them have the same keys and values */
    int64_t queries, keys, size, value_size;
    double scale;
    bool is_causal, has_mask, streams;
    dsp_heads layouts[DSP_ATTENTION_ROLES];
} dsp_attention_plan;

/* The result is the plan's groups of rows of columns. Strides count elements, and go by those six loops. */
typedef struct {
    dsp_program program;
    dsp_type types[DSP_CHAIN_OPERANDS];
    int64_t rows, columns, strides[DSP_CHAIN_OPERANDS][DSP_CHAIN_LOOPS];
} dsp_chain_plan;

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
    bool joins_taps;      /* direct and depthwise: take the taps along the last axis together */
    int64_t merged;       /* Winograd: each group is this many of the weights' groups, along a diagonal */
    bool is_spread;       /* out is not dense, and with phases each has `channel_step` of the outputs */
    dsp_spread spreads[3];
    dsp_offsets offsets;
    dsp_type residual_type;
    dsp_activation activation;
    bool swapped; /* x is the problem's w, and the other way round */
    union {       /* by algorithm */
        dsp_pooling pool;
        dsp_filtering filter;
        dsp_resampling resampling;
        dsp_attention_plan attention;
        dsp_chain_plan chain;
        struct {
            double eps;
            bool keeps_mean;
        } norm;
        struct {
            dsp_sweep sweep;
            int64_t sizes[DSP_SWEEP_LOOPS], x[DSP_SWEEP_LOOPS], out[DSP_SWEEP_LOOPS]; /* and strides, by loop */
            bool has_channels; /* the last loop is short and has no pass, so a row of vectors spans the last two */
        } separable;
        struct {
            bool reads_bytes; /* the kernel widens them in its registers */
            bool far;         /* x and out come from main memory, so prefetching pays */
        } depthwise;
        struct {
            bool skips_padding; /* taps that lie in it are neither staged nor multiplied */
            bool may_mirror;    /* the result is symmetric if x and w turn out to be the same memory */
        } direct;
        struct {
            int64_t parts, summing_jobs; /* the jobs after these may begin only once they have all ended */
            bool by_channel;             /* depthwise, with the groups as the outputs */
        } gradient;
        bool has_far_weights; /* few rows: they come from main memory */
        bool as_dots;         /* small: vectors run along the depth */
    };

    /* How the work is cut. Only `block_inputs` can change a result's bits. */
    int64_t block[4]; /* a job's images and outputs per axis; Winograd counts tiles in the last alone */
    int64_t block_inputs, block_outputs, sweep_outputs; /* Winograd jobs that pack sweep one panel */
    bool in_place;      /* read x where it lies instead of staging it */
    bool outputs_outer; /* consecutive jobs share weights rather than input */
    bool shared_panels; /* weights arrive packed; otherwise each job packs its own */
    double seconds;     /* estimated */

    /* Set by dsp_prepare. */
    int64_t jobs, pack_jobs, scratch_bytes, packed_bytes;
    int64_t packed_form; /* the driver's part of `dsp_packed_form` */
    int64_t derived[56]; /* the driver's own */
} dsp_plan;

/* `scale` and `w_zero` hold one value per output channel, or are NULL. With no clamp the bounds are infinite. */
typedef struct {
    double low, high;
    const float *scale;
    const int32_t *w_zero;
    float residual_scale;
    int32_t x_zero, out_zero, residual_zero;

    /* `Stages` of dispatch/core/quant.py, where there is a `scale`. A `step` of 0 stands for no rounding. */
    const float *shift;
    float least_steps, most_steps, step;
    dsp_activation activation;
} dsp_values;

/* `packed` serves where a plan has `shared_panels`. */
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

/* An algorithm that may get a problem, and what tuning has found for it. A 0 leaves the choice to the planner. */
typedef struct {
    dsp_algorithm algorithm;
    int tile;                                 /* Winograd: outputs per tile along an axis */
    int threads, math;                        /* a count; 1 + a dsp_math, which is taken if it suits */
    int pixels, lines, outputs, sweep, tiles; /* percentages of the planner's block sizes */
} dsp_contender;

/* Cuts a problem into jobs and prices it, or returns why this algorithm cannot run it. Types are not checked. */
const char *dsp_plan_problem(dsp_plan *plan, const dsp_machine *cpu, const dsp_problem *problem,
                             const dsp_contender *contender);
void dsp_prepare(dsp_plan *plan);

/* Equal forms of the same weights and their zero points are packed alike. */
typedef struct {
    int64_t words[40];
} dsp_form;

void dsp_packed_form(const dsp_plan *plan, const dsp_values *values, dsp_form *form);

/* `dsp_pack` reads only `w` and writes `packed`, and its jobs count up to `pack_jobs`. */
dsp_status dsp_pack(const dsp_plan *plan, const dsp_values *values, const dsp_arrays *arrays, int64_t first_job,
                    int64_t end_job);
dsp_status dsp_run(const dsp_plan *plan, const dsp_values *values, const dsp_arrays *arrays, int64_t first_job,
                   int64_t end_job);

/* ---- Routes: what Python decides once for a class of calls, so that C can serve any size ---- */

enum { DSP_ROUTE_AXES = 8, DSP_ROUTE_BIDS = 8 };

/* For each axis of a problem's operand, that of the caller's array, or -1 for a new one. */
typedef struct {
    int ndim, axes[DSP_ROUTE_AXES];
} dsp_view;

/* Seconds. */
typedef struct {
    double fixed, per_output, per_mac, per_byte;
} dsp_cost;

/* How a window's outputs follow from the input's size. */
typedef enum { DSP_ROUNDED_DOWN, DSP_ROUNDED_UP, DSP_SAME, DSP_SAME_LOWER, DSP_FIXED } dsp_sizing;

typedef struct {
    const dsp_machine *cpu;
    dsp_problem problem; /* with the sizes of the last call */
    dsp_values values;   /* of a call with no Quant */
    dsp_view x, w, out;
    dsp_sizing sizing;
    int result_ndim, result_order[DSP_ROUTE_AXES]; /* the caller's axes in memory, slowest first */
    bool needs_larger_x;                           /* otherwise x and w would change places */
    bool gives_scalars;                            /* for results with no axes */
    bool is_final;                                 /* made for one size, with the store already asked */

    int contender_count, rival_count;
    dsp_contender contenders[DSP_ROUTE_BIDS];
    dsp_cost original;               /* of NumPy's or SciPy's own function; infinite if there is none */
    double original_depth;           /* the most products per output that it may sum */
    dsp_cost rivals[DSP_ROUTE_BIDS]; /* the least that each candidate can take which only Python can price */
} dsp_route;
