/* Attention. A job takes a block of one head's queries through the keys, with a running maximum and sum.
 *
 * Too few queries to fill vectors go another way: up to DSP_FEW of those that share their keys are rows, which stream
 * past the keys and then past the values. */
#include "driver.h"

enum { STREAMED_KEYS = 2048 }; /* in one float32 chain */

typedef struct {
    int64_t blocks, stride; /* jobs for each head, or with few queries each head of keys; bytes between staged rows */
    int64_t queries_at, keys_at, values_at, mask_at, scores_at, sums_at, largest_at, totals_at, rows_at;
} attention_state;
DRIVER_STATE(attention_state)

/* One head of each operand, as a matrix. */
typedef struct {
    dsp_matrix of[DSP_ATTENTION_ROLES];
} head;

static int64_t value_row_bytes(const dsp_plan *plan) {
    return round_up(plan->attention.value_size * size_of(shape_of(plan)->sum_type), DSP_LINE);
}

static void prepare(dsp_plan *plan) {
    attention_state *state = (attention_state *)plan->derived;
    const dsp_attention_plan *shape = &plan->attention;
    const dsp_tile_shape *tile = shape_of(plan);
    const int64_t size = size_of(tile->sum_type), width = tile->vectors * tile->lanes, keys = plan->block_inputs;
    const int64_t values_bytes = value_row_bytes(plan);
    if (shape->streams) {
        state->blocks = divide_up(shape->sharing * shape->queries, DSP_FEW);
        state->stride = spread_stride(greater(shape->keys, greater(shape->size, shape->value_size)) * size);
        state->queries_at = reserve(plan, DSP_FEW * state->stride), state->mask_at = reserve(plan, state->stride);
        state->scores_at = reserve(plan, DSP_FEW * state->stride);
        state->sums_at = reserve(plan, DSP_FEW * values_bytes);
        state->totals_at = reserve(plan, DSP_FEW * values_bytes);
        plan->jobs = dsp_count_groups(plan) * shape->heads / shape->sharing * state->blocks;
        return;
    }
    const bool converts = plan->x.type != tile->sum_type;
    state->blocks = divide_up(shape->queries, width), state->stride = width * size;
    state->queries_at = reserve(plan, shape->size * state->stride);
    state->keys_at = reserve(plan, converts * keys * shape->size * size);
    state->values_at = reserve(plan, converts * keys * shape->value_size * size);
    state->mask_at = reserve(plan, shape->has_mask * keys * state->stride);
    state->scores_at = reserve(plan, (keys + tile->rows) * state->stride);
    state->sums_at = reserve(plan, (shape->value_size + tile->rows) * state->stride);
    state->largest_at = reserve(plan, state->stride);
    state->totals_at = reserve(plan, (1 + shape->value_size) * width * sizeof(double));
    state->rows_at = reserve(plan, converts * width * values_bytes);
    plan->jobs = dsp_count_groups(plan) * shape->heads * state->blocks;
}

static head locate(const dsp_call *call, int64_t batch, int64_t index) {
    const dsp_plan *plan = call->plan;
    const char *arrays[] = {call->x, call->w, call->epilogue.bias, call->residual, call->out};
    head found;
    for (int role = 0; role < DSP_ATTENTION_ROLES; role++) {
        const dsp_heads *layout = &plan->attention.layouts[role];
        const dsp_type type = role == DSP_MASK ? plan->residual_type : plan->x.type;
        const bool is_shared = role == DSP_KEYS || role == DSP_VALUES;
        int64_t offset = (is_shared ? index / plan->attention.sharing : index) * layout->head, rest = batch;
        for (int a = DSP_GROUP_AXES; a--;) offset += take_digit(&rest, plan->groups[a]) * layout->batch[a];
        const char *data = arrays[role] ? arrays[role] + offset * size_of(type) : NULL;
        found.of[role] = (dsp_matrix){data, type, layout->row * size_of(type), layout->column * size_of(type)};
    }
    return found;
}

static dsp_matrix turned(dsp_matrix matrix) {
    return (dsp_matrix){matrix.data, matrix.type, matrix.column_stride, matrix.row_stride};
}

static dsp_matrix in_sum_type(const dsp_call *call, char *scratch, dsp_matrix from, int64_t rows, int64_t columns) {
    const dsp_type type = shape_of(call->plan)->sum_type;
    if (from.type == type) return from;
    dsp_copy(call->plan->kernels, scratch, type, columns * size_of(type), from, rows, columns, 0);
    return (dsp_matrix){scratch, type, columns * size_of(type), size_of(type)};
}

static void store_rows(const dsp_call *call, dsp_matrix out, const char *sums, int64_t stride, int64_t rows) {
    dsp_epilogue rounding = call->epilogue;
    rounding.bias = NULL; /* which holds the values */
    const dsp_store store = {.out = (char *)out.data, .out_stride = out.row_stride, .epilogue = &rounding};
    call->kernels->sums->finish(&store, sums, stride, rows, call->plan->attention.value_size);
}

static dsp_attending begin_block(const dsp_call *call, char *scratch) {
    const dsp_attention_plan *shape = &call->plan->attention;
    const attention_state *state = state_of(call->plan);
    return (dsp_attending){
        .queries = scratch + state->queries_at, .scores = scratch + state->scores_at, .sums = scratch + state->sums_at,
        .largest = scratch + state->largest_at, .totals = (double *)(scratch + state->totals_at),
        .mask = shape->has_mask ? scratch + state->mask_at : NULL,
        .mask_is_bool = is_integer(call->plan->residual_type),
        .size = shape->size, .value_size = shape->value_size, .scale = shape->scale,
    };
}

static void attend_in_blocks(const dsp_call *call, char *scratch, const head *at, int64_t first, int64_t count) {
    const dsp_plan *plan = call->plan;
    const dsp_attention_plan *shape = &plan->attention;
    const attention_state *state = state_of(plan);
    const dsp_type type = shape_of(plan)->sum_type;
    const int64_t end = shape->is_causal ? lesser(first + count, shape->keys) : shape->keys;
    const dsp_matrix queries = turned(from_on(at->of[DSP_QUERIES], first, 0));
    dsp_attending block = begin_block(call, scratch);
    block.vectors = divide_up(count, shape_of(plan)->lanes), block.mask_is_shared = !at->of[DSP_MASK].row_stride;
    dsp_copy(plan->kernels, scratch + state->queries_at, type, state->stride, queries, shape->size, count, 0);
    for (int64_t key = 0; key < end; key += block.count) {
        block.count = lesser(plan->block_inputs, end - key);
        block.diagonal = shape->is_causal ? first - key : shape->keys;
        block.is_first = !key, block.is_last = key + block.count == end;
        block.keys = in_sum_type(call, scratch + state->keys_at, from_on(at->of[DSP_KEYS], key, 0), block.count,
                                 shape->size);
        block.values = in_sum_type(call, scratch + state->values_at, from_on(at->of[DSP_VALUES], key, 0), block.count,
                                   shape->value_size);
        if (block.mask) {
            const dsp_matrix mask = from_on(at->of[DSP_MASK], first, key);
            if (block.mask_is_shared) dsp_copy(plan->kernels, (char *)block.mask, type, 0, mask, 1, block.count, 0);
            else dsp_copy(plan->kernels, (char *)block.mask, type, state->stride, turned(mask), block.count, count, 0);
        }
        call->kernels->sums->attend(&block);
    }
    const dsp_matrix out = from_on(at->of[DSP_RESULT], first, 0);
    const dsp_matrix sums = {block.sums, type, size_of(type), state->stride};
    const int64_t row_stride = out.type == type ? out.row_stride : value_row_bytes(plan);
    char *rows = out.type == type ? (char *)out.data : scratch + state->rows_at;
    plan->kernels->move(rows, row_stride, size_of(type), &sums, count, shape->value_size);
    if (out.type != type) store_rows(call, out, rows, row_stride, count);
}

/* The rows are the queries of each head that shares these keys, in turn. */
static void attend_in_rows(const dsp_call *call, char *scratch, int64_t batch, int64_t first_head, int64_t first) {
    const dsp_plan *plan = call->plan;
    const dsp_attention_plan *shape = &plan->attention;
    const attention_state *state = state_of(plan);
    const dsp_type type = shape_of(plan)->sum_type;
    const int64_t size = size_of(type), stride = state->stride, sums_stride = value_row_bytes(plan);
    const int64_t rows = lesser(DSP_FEW, shape->sharing * shape->queries - first);
    char *queries = scratch + state->queries_at, *scores = scratch + state->scores_at;
    char *totals = scratch + state->totals_at;
    head at[DSP_FEW];
    bool is_open[DSP_FEW];
    for (int64_t r = 0; r < rows; r++) {
        at[r] = locate(call, batch, first_head + (first + r) / shape->queries);
        const int64_t query = (first + r) % shape->queries;
        for (int role = 0; role < DSP_ATTENTION_ROLES; role++)
            if (role != DSP_KEYS && role != DSP_VALUES) at[r].of[role] = from_on(at[r].of[role], query, 0);
        dsp_copy(plan->kernels, queries + r * stride, type, 0, at[r].of[DSP_QUERIES], 1, shape->size, 0);
    }
    const dsp_matrix keys = turned(at[0].of[DSP_KEYS]);
    call->kernels->stream_columns(scores, stride, &(dsp_matrix){queries, type, stride, size}, &keys, rows, shape->size,
                                  shape->keys, false);
    dsp_attending row = begin_block(call, scratch);
    row.count = shape->keys;
    for (int64_t r = 0; r < rows; r++, row.scores += stride) {
        if (row.mask) dsp_copy(plan->kernels, (char *)row.mask, type, 0, at[r].of[DSP_MASK], 1, shape->keys, 0);
        is_open[r] = call->kernels->sums->weigh_row(&row);
    }
    for (int64_t key = 0; key < shape->keys; key += STREAMED_KEYS) {
        const dsp_matrix weights = {scores + key * size, type, stride, size};
        const dsp_matrix values = from_on(at[0].of[DSP_VALUES], key, 0);
        call->kernels->stream_rows(key ? row.sums : totals, sums_stride, &weights, &values, rows,
                                   lesser(STREAMED_KEYS, shape->keys - key), shape->value_size, false);
        const dsp_store added = {
            .out = totals, .partial = totals, .out_stride = sums_stride, .partial_stride = sums_stride};
        if (key) call->kernels->sums->finish(&added, row.sums, sums_stride, rows, shape->value_size);
    }
    for (int64_t r = 0; r < rows; r++) {
        if (!is_open[r]) memset(totals + r * sums_stride, 0, sums_stride);
        store_rows(call, at[r].of[DSP_RESULT], totals + r * sums_stride, 0, 1);
    }
}

static void run(dsp_call *call, dsp_worker *worker, int64_t job) {
    const dsp_attention_plan *shape = &call->plan->attention;
    const int64_t blocks = state_of(call->plan)->blocks, block = take_digit(&job, blocks);
    /* Keeps stale denormals from the lanes that are computed in vain. */
    if (is_first_job(worker)) memset(worker->scratch, 0, state_of(call->plan)->scores_at);
    if (shape->streams) {
        const int64_t first_head = take_digit(&job, shape->heads / shape->sharing) * shape->sharing;
        return attend_in_rows(call, worker->scratch, job, first_head, block * DSP_FEW);
    }
    const int64_t index = take_digit(&job, shape->heads), lanes = shape_of(call->plan)->lanes;
    const int64_t vectors = divide_up(shape->queries, lanes), first = block * vectors / blocks * lanes;
    const head at = locate(call, job, index);
    const int64_t end = lesser((block + 1) * vectors / blocks * lanes, shape->queries);
    attend_in_blocks(call, worker->scratch, &at, first, end - first);
}

const dsp_driver dsp_attention_driver = {.prepare = prepare, .run = run};
