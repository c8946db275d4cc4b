/* The vector operations of AVX-512. */
#pragma once
#include "x86.h"

#define VECTOR_BYTES 64
#define TILE_ROWS 6
#define TILE_VECTORS (SUM_IS_FLOAT || GROUP > 1 ? 4 : 2) /* whole-lane integer products are slow enough with fewer */

#define DOTS_PER_CYCLE_f32 2.0
#define DOTS_PER_CYCLE_f64 2.0
#define DOTS_PER_CYCLE_i32 0.6
#define DOTS_PER_CYCLE_i64 0.4

#define fma_f32 _mm512_fmadd_ps
#define fma_f64 _mm512_fmadd_pd
#define dot_f32(a, b, c) IN_PLACE("vfmadd231ps", "v", a, b, c)
#define dot_f64(a, b, c) IN_PLACE("vfmadd231pd", "v", a, b, c)
/* On the lower half alone, which takes half the time where the multipliers are 256 bits wide. */
#if !defined(__clang__) || __clang_major__ >= 14 /* older ones may lack the modifier */
#define half_dot_f32(a, b, c) \
    ({ vf32 sum_ = (c); __asm__("vfmadd231ps %t2, %t1, %t0" : "+v"(sum_) : "v"(a), "v"(b)); sum_; })
#endif
#define max_f32 _mm512_max_ps
#define min_f32 _mm512_min_ps
#define max_f64 _mm512_max_pd
#define min_f64 _mm512_min_pd
#define max_i32(a, b) ((vi32)_mm512_max_epi32((__m512i)(a), (__m512i)(b)))
#define min_i32(a, b) ((vi32)_mm512_min_epi32((__m512i)(a), (__m512i)(b)))
#define round_f32(v) ((vi32)_mm512_cvtps_epi32(v))

#define widen_f32(half) ((vf64)_mm512_cvtps_pd(half))
#define widen_i32(half) ((vf64)_mm512_cvtepi32_pd((__m256i)(half)))
#define join_halves(low, high) ((vi32)_mm512_inserti64x4(_mm512_castsi256_si512((__m256i)(low)), (__m256i)(high), 1))

#define load_i8(from) ((vi32)_mm512_cvtepi8_epi32(LOAD_16_BYTES(from)))
#define load_u8(from) ((vi32)_mm512_cvtepu8_epi32(LOAD_16_BYTES(from)))
#define load_i16(from) ((vi32)_mm512_cvtepi16_epi32(LOAD_32_BYTES(from)))
#define load_u16(from) ((vi32)_mm512_cvtepu16_epi32(LOAD_32_BYTES(from)))
#define load_i8_pairs(from) ((vi32)_mm512_cvtepi8_epi16(LOAD_32_BYTES(from)))
#define load_u8_pairs(from) ((vi32)_mm512_cvtepu8_epi16(LOAD_32_BYTES(from)))
#define load_f16(from) _mm512_cvtph_ps(LOAD_32_BYTES(from))
#define store_f16(to, v) _mm256_storeu_si256((__m256i *)(to), _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT))
#define store_8(to, v) _mm_storeu_si128((__m128i *)(to), _mm512_cvtepi32_epi8((__m512i)(v)))
#define narrow_to_bytes(v, e) ((vi32)_mm512_permutexvar_epi32(BYTE_ORDER_512, PACK_TO_BYTES(512, v, e)))
#define BYTE_ORDER_512 _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15)
#define store_16(to, v) _mm256_storeu_si256((__m256i *)(to), _mm512_cvtepi32_epi16((__m512i)(v)))

#define PART_GRAIN 1
#define FIRST_BYTES(bytes) ((UINT64_C(1) << (bytes)) - 1)
#define load_part(from, bytes) ((vi32)_mm512_maskz_loadu_epi8(FIRST_BYTES(bytes), from))
#define store_part(to, v, bytes) _mm512_mask_storeu_epi8(to, FIRST_BYTES(bytes), (__m512i)(v))
#define copy_short(to, from, bytes) store_part(to, load_part(from, bytes), bytes)

#define slice_of(v, first) ((vi32)bytes_from((__m512i)(v), first))
INLINE __m512i bytes_from(__m512i v, int first) {
    if (first == 16) return _mm512_alignr_epi64(v, v, 2);
    if (first == 32) return _mm512_alignr_epi64(v, v, 4);
    return first ? _mm512_alignr_epi64(v, v, 6) : v;
}
