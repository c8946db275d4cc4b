/* Fetches memory that a job will soon need, a little at a time between its products, so that it arrives for free. */
#pragma once
#include "driver.h"

/* `count` pieces of `bytes` each. */
typedef struct {
    const char *first;
    int64_t count, stride, bytes;
} dsp_span;

typedef struct {
    dsp_span *next, *end;
    int64_t lines; /* of all the spans */
} dsp_prefetcher;

INLINE dsp_prefetcher dsp_start_prefetcher(char *spans) { return (dsp_prefetcher){(dsp_span *)spans, (dsp_span *)spans, 0}; }

/* The matrix need not exist: a prefetch never faults. */
INLINE void dsp_expect(dsp_prefetcher *p, dsp_matrix matrix, int64_t rows, int64_t columns) {
    int64_t size = size_of(matrix.type);
    dsp_span span = {matrix.data, rows, matrix.row_stride, columns * size};
    if (matrix.column_stride != size) {
        if (matrix.row_stride != size) return;
        span = (dsp_span){matrix.data, columns, matrix.column_stride, rows * size};
    }
    *p->end++ = span, p->lines += span.count * divide_up(span.bytes, DSP_LINE);
}

INLINE void dsp_expect_region(const dsp_call *call, dsp_prefetcher *p, const dsp_region *region) {
    const char *arrays[] = {call->out, call->residual};
    for (int i = 0; i < 2 && arrays[i]; i++) {
        dsp_type type = i ? call->plan->residual_type : call->plan->out.type;
        int64_t size = size_of(type);
        dsp_matrix matrix = {arrays[i] + region->offset * size, type, region->pixel_stride * size, call->plan->out.channel * size};
        dsp_expect(p, matrix, region->pixels, region->channels);
    }
}

INLINE void dsp_prefetch(dsp_prefetcher *p, int64_t lines) {
    for (; lines > 0 && p->next < p->end; p->next += !p->next->count) {
        dsp_span span = *p->next;
        for (; lines > 0 && span.count; span.count--, span.first += span.stride)
            for (int64_t at = 0; at < span.bytes; at += DSP_LINE, lines--) __builtin_prefetch(span.first + at, 0, 2);
        *p->next = span;
    }
}
