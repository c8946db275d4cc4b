/* AMX: products of bytes on the matrix unit. Everything else is AVX-512 VNNI's. */
#include "targets.h"
#if BUILDS_amx
#include <immintrin.h>

#include "../kernels.h"

BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512vl,avx512dq,amx-tile,amx-int8")
#include "avx512.h"

#define ISA amx
#define BASE avx512
#define SUM i32
#define MATH i8
#include "../kernels/names.h"

/* Tiles 0-3 hold sums, as [strip][vector]; 4 and 5 hold a strip of rows each, and 6 and 7 a vector of weights each.
 * gcc's intrinsics do not declare all the memory that they touch. */
#define TILE_CONFIGURE(config) __asm__ volatile("ldtilecfg (%0)" : : "r"(config) : "memory")
#define TILE_RELEASE() __asm__ volatile("tilerelease")
#define TILE_ZERO(tile) __asm__ volatile("tilezero %%tmm" #tile : :)
#define TILE_LOAD(tile, from, stride) \
    __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #tile : : "r"(from), "r"((int64_t)(stride)) : "memory")
#define TILE_STORE(tile, to, stride) \
    __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1,1)" : : "r"(to), "r"((int64_t)(stride)) : "memory")
#define TILE_DOT(sums, a, b) __asm__ volatile("tdpbusd %%tmm" #b ", %%tmm" #a ", %%tmm" #sums : :)

enum { SLOTS = 16 };

extern const dsp_sum_kernels dsp_avx512_sums_i32;
extern const dsp_product_kernels dsp_avx512_vnni_products_i8, dsp_avx512_vnni_products_i16;

/* A tile loads rows that are evenly spaced. A convolution's are so only along each line of the image, but the next
 * line usually continues the same lattice after a gap. The slots in the gap are multiplied too, and then dropped. */
typedef struct {
    const char *first;
    int slots, rows;
    uint32_t wanted; /* a bit per slot */
} strip;

static strip take_strip(const dsp_product *p, int64_t row, int64_t spacing, const char *highest) {
    if (row == p->row_count) return (strip){.slots = SLOTS};
    strip found = {.first = p->rows[row]};
    uintptr_t at = (uintptr_t)found.first;
    for (int slot = 0; slot < SLOTS && row < p->row_count; slot++, at += spacing)
        if ((uintptr_t)p->rows[row] == at) found.wanted |= 1u << slot, found.slots = slot + 1, found.rows++, row++;
    /* Changing a tile's height is slow, so spare slots are loaded too where they cannot lie outside the input. */
    if (spacing > 0 && highest - found.first >= (SLOTS - 1) * spacing) found.slots = SLOTS;
    return found;
}

static void configure(int upper, int lower) {
    _Alignas(DSP_LINE) struct {
        uint8_t palette, start_row, reserved[14];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } config = {1, .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                .rows = {upper, upper, lower, lower, upper, lower, SLOTS, SLOTS}};
    TILE_CONFIGURE(&config);
}

INLINE void accumulate(vi32 sums[2][SLOTS][2], const dsp_product *p, const strip *strips, int64_t spacing,
                       const char *b, bool two_strips, int vectors) {
    const int64_t stride = vectors * VECTOR_BYTES, run_bytes = p->depth * sizeof(int32_t);
    const char *upper = strips[0].first, *lower = strips[1].first;
    TILE_ZERO(0);
    TILE_ZERO(1);
    TILE_ZERO(2);
    TILE_ZERO(3);
    for (const int64_t *run = p->runs, *end_run = run + p->run_count; run < end_run; run++) {
        for (int64_t at = *run, end = at + run_bytes; at < end; at += VECTOR_BYTES, b += SLOTS * stride) {
            TILE_LOAD(4, upper + at, spacing);
            TILE_LOAD(6, b, stride);
            TILE_DOT(0, 4, 6);
            if (vectors == 2) TILE_LOAD(7, b + VECTOR_BYTES, stride);
            if (vectors == 2) TILE_DOT(1, 4, 7);
            if (!two_strips) continue;
            TILE_LOAD(5, lower + at, spacing);
            TILE_DOT(2, 5, 6);
            if (vectors == 2) TILE_DOT(3, 5, 7);
        }
    }
    TILE_STORE(0, &sums[0][0][0], sizeof sums[0][0]);
    if (vectors == 2) TILE_STORE(1, &sums[0][0][1], sizeof sums[0][0]);
    if (two_strips) TILE_STORE(2, &sums[1][0][0], sizeof sums[0][0]);
    if (two_strips && vectors == 2) TILE_STORE(3, &sums[1][0][1], sizeof sums[0][0]);
}

/* Close the gaps, adding the partial sums on the way, and hand the block to the epilogue. */
INLINE void store_block(vi32 (*sums)[2], const dsp_product *p, uint32_t wanted, int64_t row, int64_t column,
                        int vectors) {
    dsp_store store = p->store;
    int64_t rows = __builtin_popcount(wanted);
    bool has_gaps = wanted & (wanted + 1);
    for (int64_t to = 0; (store.partial || has_gaps) && wanted; to++, wanted &= wanted - 1) {
        int from = __builtin_ctz(wanted);
        UNROLL for (int v = 0; v < vectors; v++) {
            int64_t at = (row + to) * store.partial_stride + column * sizeof(int32_t) + v * VECTOR_BYTES;
            sums[to][v] = store.partial ? sums[from][v] + LOAD(vi32, store.partial + at) : sums[from][v];
        }
    }
    const dsp_epilogue *e = store.epilogue;
    store.out += row * store.out_stride + column * size_of(e ? e->out_type : DSP_I32), store.channel += column;
    if (store.residual) store.residual += row * store.residual_stride + column * size_of(e->residual_type);
    store.partial = NULL;
    dsp_avx512_sums_i32.finish(&store, (const char *)sums, sizeof *sums, rows, lesser(2 * LANES, p->columns - column));
}

INLINE void run_block(const dsp_product *p, const strip *strips, int64_t spacing, int64_t row, int64_t column,
                      int vectors) {
    vi32 sums[2][SLOTS][2];
    const char *panel = p->panels + column * p->column_bytes;
    if (strips[1].rows) accumulate(sums, p, strips, spacing, panel, true, vectors);
    else accumulate(sums, p, strips, spacing, panel, false, vectors);
    store_block(sums[0], p, strips[0].wanted | strips[1].wanted << SLOTS, row, column, vectors);
}

/* Other libraries configure the tiles too, so no configuration outlives a call. */
static void multiply(const dsp_product *p) {
    const char *highest = p->rows[p->row_count - 1];
    int64_t spacing = p->row_count > 1 ? p->rows[1] - p->rows[0] : 0;
    int heights[2] = {0};
    for (int64_t row = 0; row < p->row_count;) {
        strip strips[2] = {take_strip(p, row, spacing, highest)};
        strips[1] = take_strip(p, row + strips[0].rows, spacing, highest);
        if (heights[0] != strips[0].slots || heights[1] != strips[1].slots)
            configure(heights[0] = strips[0].slots, heights[1] = strips[1].slots);
        int64_t column = 0;
        for (; p->columns - column > LANES; column += 2 * LANES) run_block(p, strips, spacing, row, column, 2);
        if (column < p->columns) run_block(p, strips, spacing, row, column, 1);
        row += strips[0].rows + strips[1].rows;
    }
    TILE_RELEASE();
}

/* A tile of weights is 16 rows of a panel in VNNI's order. */
static void place(char *panel, int64_t first, const char *weights, int64_t stride, int64_t count, int64_t width) {
    dsp_avx512_vnni_products_i8.place(panel, first, weights, stride, count, width);
}

/* The unit peaks at 1024 multiply-adds a cycle, but its tiles arrive from the second-level cache. */
static const dsp_product_kernels products_on_tiles = {
    .shape = {.rows = 2 * SLOTS, .vectors = 2, .lanes = LANES, .group = GROUP, .depth_multiple = SLOTS,
              .operand_type = DSP_U8, .sum_type = DSP_I32, .macs_per_cycle = 640},
    .sums = &dsp_avx512_sums_i32,
    .place = place,
    .multiply = multiply,
};

#define I8_PRODUCTS &dsp_avx512_vnni_products_i8
#define I16_PRODUCTS &dsp_avx512_vnni_products_i16
#define I8_TILES_PRODUCTS &products_on_tiles
#include "../kernels/table.h"
END_TARGET
#endif
