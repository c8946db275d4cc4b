/* The kernel table: all that drivers know of an instruction set. Strides here are in bytes. */
#pragma once
#include <stddef.h>

#include "dispatch.h"

#define INLINE static inline __attribute__((always_inline))
#undef memcpy /* Apple's headers have macros of these names */
#undef memset
#define memcpy __builtin_memcpy
#define memset __builtin_memset

/* A cache line, and the widest vector. */
#ifdef __hexagon__
enum { DSP_LINE = 128 };
#else
enum { DSP_LINE = 64 };
#endif

/* The terms of a pool or softmax, and the partial sums of any operator, that are added in one float32 chain. */
enum { DSP_SUM_BLOCK = 64, DSP_CHAINED_PARTS = 32 };

INLINE int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
INLINE int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }
static inline int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

INLINE int size_of(dsp_type type) {
    static const char sizes[] = {4, 8, 2, 2, 1, 1, 2, 2, 4, 4, 8, 8};
    return sizes[type];
}

INLINE bool is_integer(dsp_type type) { return type >= DSP_I8; }

typedef union {
    float f32;
    double f64;
    int32_t i32;
    int64_t i64;
} dsp_scalar;

typedef struct {
    dsp_type out_type, residual_type;
    dsp_activation activation;
    bool plain;       /* only bias, residual and clamp, all in the sum's type */
    bool requantizes; /* scaled to bytes, with no residual */
    bool clamps_low, clamps_high;
    const char *bias;
    const float *scale, *shift;
    float least_steps, most_steps, step;
    dsp_scalar low, high; /* float32 if scaled; for an 8-bit result they include its range */
    uint32_t least_halves, least_bytes; /* of an 8-bit result: `low` rounded, twice; and with `out_zero`, four times */
    float residual_scale;
    int32_t residual_zero, out_zero;
} dsp_epilogue;

/* Where a block of sums goes. Its columns are adjacent, and are the channels from `channel` on. */
typedef struct {
    char *out;
    const char *residual, *partial; /* either may be NULL; `partial` is added first, and has whole vectors */
    int64_t out_stride, residual_stride, partial_stride;
    const dsp_epilogue *epilogue; /* NULL stores the bare sums */
    int64_t channel;
    bool one_channel; /* every column belongs to `channel` instead; in a float tile, the next row to the next one */
} dsp_store;

/* Rows, read in place, times packed panels. A row's sum covers `depth` lanes from each of its runs. A panel is
 * [run][depth][column], as wide as a tile or as the remaining columns rounded up to a vector. */
typedef struct {
    const char *const *rows;
    const int64_t *runs;   /* offsets from each row's address */
    const int64_t *starts; /* floats: NULL, or the depth in a panel of each run, so that some can be left out */
    int64_t row_count, run_count, depth, columns;
    const char *panels; /* aligned to a vector */
    int64_t column_bytes; /* a panel begins at its first column times this */
    const char *upcoming; /* as many bytes as the panels take are prefetched from here */
    dsp_store store;      /* bare sums, plain, or where lanes hold groups requantized; I8_TILES takes any */
} dsp_product;

/* A matrix anywhere in memory. */
typedef struct {
    const char *data;
    dsp_type type;
    int64_t row_stride, column_stride;
} dsp_matrix;

/* `count` products of small matrices that have the sum's type. b's columns are adjacent, and out is dense. */
typedef struct {
    char *out;
    bool as_dots; /* b is one column, and both operands are adjacent in depth */
    dsp_matrix a, b;
    int64_t count, a_step, b_step, rows, depth, columns;
} dsp_stack;

typedef struct {
    int64_t count[3], step[3];
    int64_t repeats, repeat_step, sums_stride; /* the same window, further along */
    const char *divisors;                      /* NULL, or whole vectors: each column's factor of the divisor */
} dsp_window;

/* sums[row][column] += the sum over pixels of a value of its window, at offsets[row], times its gradient[column].
 * `by_column` moves that value along with the column. Offsets and sums have rows up to a multiple of half a tile's
 * height, and every array has whole vectors. */
typedef struct {
    const char *const *windows;
    const int64_t *offsets;
    const char *gradient;
    char *sums;
    int64_t pixels, rows, columns, gradient_stride, sums_stride;
    bool by_column;
} dsp_outer;

/* Like windows along a line, for adjacent channels, whose gradient is added to `out`. With no `x` it is a mean's. */
typedef struct {
    char *out;
    const char *x, *gradient;
    int64_t count[3], x_step[3], out_step[3], channels;
    int64_t repeats, x_repeat, out_repeat, gradient_repeat;
    double divisor;
} dsp_unpooling;

/* Winograd along the last two axes. An axis with 1 point is not transformed. */
typedef struct {
    int points[2], outputs[2];
    int advance;             /* input pixels from one tile to the next */
    int64_t tiles, channels; /* a row of adjacent tiles; channels come in whole vectors */
    char *pixels, *planes;
    int64_t line_stride, pixel_stride, plane_stride, tile_stride;
    int64_t lines, length;        /* of the outputs, those that exist */
    const dsp_epilogue *epilogue; /* NULL, or for float outputs plain with no residual */
    int64_t channel;
} dsp_transform;

/* One line of a depthwise convolution's outputs, for some channels. A segment lists the address of each pixel that
 * passes under `taps` weights, as far as DSP_STRIP - 1 more outputs would need. Padding is a pixel of zeros. */
typedef struct {
    const char *const *const *segments;
    int64_t segment_count, outputs, channels; /* at least a vector of channels */
    int64_t pixel_stride;                     /* only to prefetch by */
    bool far;                                 /* the arrays are too large for the caches */
    bool has_weight_zeros;                    /* where a lane holds four taps: the zero points need not be 0 */
    int32_t zero;                             /* of bytes, which are unsigned; padding holds it too */
    int taps, stride;                         /* 1 and 1; or 3, 5 or 7, and 1 or 2 */
    /* [vector of channels][segment][tap]. For bytes, then their total. Where a lane holds four taps, they keep their
     * zero point, which comes before the total, in every byte of its lane. */
    const char *weights;
    int64_t vector_weights;                   /* from one vector of channels to the next */
    dsp_store store;                          /* bare sums; plain with no residual; or for bytes requantized */
} dsp_line;

/* One weight, or a stack's first. Where terms are folded, it multiplies the sum or the difference of two inputs. */
typedef struct {
    int32_t x;
    union {
        int32_t mirror;
        int32_t chain; /* of a stack: its float32 chain, which is the same whatever other stacks are left out */
    };
    int32_t w;
} dsp_term;

typedef enum {
    PLANAR_TILES, /* stacks */
    PLANAR_LINE,  /* stacks, where a line's next vector stands for the row below; this writes whole tiles */
    PLANAR_TERMS, /* terms in order, each product rounded before it is added */
    PLANAR_SUMS,  /* the same, and all but the first are folded */
    PLANAR_DIFFERENCES
} dsp_planar_method;

/* One plane of sums, from staged input that may be read up to a whole tile beyond its last row and column. */
typedef struct {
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
    bool clamps, is_long; /* there are too many taps for one float32 chain */
    dsp_type truncated; /* an integer type that dense float64 sums then become, in place; or the sum's type */
} dsp_planar;

/* One pass of a separable filter over rows of staged values, whose taps are `step` apart. Rows may be read up to a
 * whole vector. `out` may be `x`, or lie before it. */
typedef struct {
    dsp_pass_kind kind;
    const char *x, *w;
    const char *partial; /* NULL, or more of a box's sum, with the stride of x */
    char *out;
    int64_t rows, columns, taps, step, x_stride, out_stride;
    double divisor;   /* of a box; 0 leaves its sum */
    dsp_type rounded; /* each value becomes one that this type holds */
    bool narrows;     /* and is stored in it */
    uintptr_t upcoming; /* an array of as many rows and columns, which is prefetched and never read */
    int64_t upcoming_stride, upcoming_size; /* of its rows and its elements; 0 for no such array */
} dsp_sheet;

/* Some keys for a block of queries. Rows of queries, scores, masks and sums are as wide as a product's tile. */
typedef struct {
    dsp_matrix keys, values; /* a row for each key, in the sum's type */
    const char *queries;     /* a row for each of their `size` values */
    const char *mask;        /* NULL, or a row for each key; or if it is shared, one value */
    char *scores, *sums;     /* with a tile's rows to spare. The last keys leave the results in `sums`. */
    char *largest;           /* so far */
    double *totals;          /* a row of the weights', then one for each of the `value_size` sums */
    int64_t count, size, value_size;
    int64_t diagonal; /* the last key that the first query sees; each further query sees one more */
    int vectors;
    double scale;
    bool is_first, is_last, mask_is_shared, mask_is_bool;
} dsp_attending;

/* One row. Its weights and biases have the sum's type, or are NULL. */
typedef struct {
    char *out;
    const char *x, *weight, *bias;
    dsp_type type;
    int64_t length;
    double eps;
    bool keeps_mean;
} dsp_normalizing;

/* Adjacent values, from float32 to `type` or back. Unless they are one channel, each has its own parameters. */
typedef struct {
    char *out;
    const char *x;
    const float *scale;
    const int32_t *zero;
    dsp_type type;
    int32_t lowest, highest;
    int64_t count;
    bool to_integers, is_one_channel;
} dsp_quantizing;

/* The least and the greatest of some values and 0. `low` is NaN if any of them is. */
typedef struct {
    float low, high;
} dsp_range;

INLINE dsp_range joined(dsp_range a, dsp_range b) {
    return (dsp_range){b.low < a.low || b.low != b.low ? b.low : a.low, b.high > a.high ? b.high : a.high};
}

/* Whole vectors of float32, or one that `repeats`. */
typedef struct {
    const char *data;
    bool repeats;
} dsp_stream;

/* Kernels that depend on the sum's type alone. Those that a type has no use for are NULL. */
typedef struct {
    void (*finish)(const dsp_store *store, const char *sums, int64_t stride, int64_t rows, int64_t columns);
    void (*stack)(const dsp_stack *stack);
    /* The largest value, or with a `divisor` the mean, of a window of vectors. Writes whole vectors. */
    void (*pool)(char *sums, const char *x, dsp_type type, const dsp_window *window, int64_t columns, double divisor);
    /* The same for a window of single sums. */
    void (*pool_scalars)(char *sum, const char *x, int64_t count, int64_t step, double divisor);
    void (*unpool)(const dsp_unpooling *job);
    /* Along rows, or with one column along adjacent elements. */
    void (*softmax)(char *out, const char *x, dsp_type type, int64_t length, int64_t stride, int64_t columns);
    void (*planar)(const dsp_planar *job);
    void (*attend)(const dsp_attending *block);
    /* Turns one query's adjacent scores into its weights. False if they are all masked. */
    bool (*weigh_row)(const dsp_attending *row);
    void (*layer_norm)(const dsp_normalizing *row);
    void (*quantize)(const dsp_quantizing *run);
    dsp_range (*find_range)(const char *x, int64_t count);
    /* These two read a dense float32 matrix. The first makes a row for each place, which may lie between two rows. */
    void (*interpolate)(char *out, const char *x, const double *places, int64_t count, int64_t columns);
    /* In float64: a row of each column's sum, then a row of the sums of its squares. */
    void (*sum_powers)(double *out, const char *x, int64_t rows, int64_t columns);
    void (*apply)(dsp_operation operation, char *out, dsp_stream a, dsp_stream b, int64_t count);
    void (*pass)(const dsp_sheet *sheet);
    /* Turns each row of a box's x into the sum of its window, where that goes down the rows. Windows are split at
     * every `taps`th row, counted from `phase` rows before the first. */
    void (*sum_down)(const dsp_sheet *box, int64_t phase);
} dsp_sum_kernels;

/* sums = a times b, for up to DSP_FEW rows of `a` and an unpacked b. Rows of sums hold whole vectors. */
typedef void dsp_few_rows_kernel(char *sums, int64_t stride, const dsp_matrix *a, const dsp_matrix *b, int64_t rows,
                                 int64_t depth, int64_t columns, bool far /* b comes from main memory */);

/* Kernels that depend on how operands are multiplied. */
typedef struct {
    dsp_tile_shape shape;
    const dsp_sum_kernels *sums;
    /* Put `count` rows of weights, which have the sum's type, at depth `first` and on of a zeroed panel. */
    void (*place)(char *panel, int64_t first, const char *weights, int64_t stride, int64_t count, int64_t width);
    /* NULL, or make a panel's rows from bytes whose columns are adjacent. Where a lane holds four they become signed.
     * The columns beyond the last get any value. */
    void (*interleave)(char *panel, const dsp_matrix *from, int64_t rows, int64_t columns);
    void (*multiply)(const dsp_product *product);
    void (*add_outer)(const dsp_outer *job); /* where a lane holds one operand */
    void (*depthwise)(const dsp_line *line);
    void (*depthwise_bytes)(const dsp_line *line);
    dsp_few_rows_kernel *stream_rows;    /* b's columns are adjacent, and `a` has the sum's type */
    dsp_few_rows_kernel *stream_columns; /* b's rows are adjacent, and `a` has the operand type */
    void (*winograd_weights)(const dsp_transform *transform); /* sums to sums; each tile is one kernel */
    void (*winograd_input)(const dsp_transform *transform);   /* operands to operands */
    bool (*winograd_output)(const dsp_transform *transform);  /* planes to pixels; false if any is not finite */
} dsp_product_kernels;

/* Convert a matrix whose columns are adjacent, adding `offset` to integers. */
typedef void dsp_converter(char *to, dsp_type type, int64_t stride, const dsp_matrix *from, int64_t rows,
                           int64_t columns, int32_t offset);
/* Copy a matrix to one with any strides. */
typedef void dsp_mover(char *to, int64_t row_stride, int64_t column_stride, const dsp_matrix *from, int64_t rows,
                       int64_t columns);

struct dsp_kernels {
    const dsp_product_kernels *products[DSP_MATHS];
    dsp_converter *convert;
    dsp_mover *move;
};
