/* The names that templates use. They follow from ISA, from SUM (f32, f64, i32 or i64) and, for products, from MATH
 * (a SUM, or i16 or i8). */
#pragma once
#include "elements.h"
#include "requantize.h"

#define OF_SUM(name) JOIN(name, SUM)
#define OF_MATH(name) JOIN(name, MATH)
#define EXPORTED(name) JOIN(JOIN(dsp, ISA), name)
#ifndef BASE /* the instruction set whose kernels fill the rest of an extension's table */
#define BASE ISA
#endif
#define INHERITED(name) JOIN(JOIN(dsp, BASE), name)

#define VECTOR OF_SUM(VECTOR)
#define VECTOR_f32 vf32
#define VECTOR_f64 vf64
#define VECTOR_i32 vi32
#define VECTOR_i64 vi64
#define SCALAR __typeof__((dsp_scalar){0}.SUM)
#define LANES LANES_OF(SUM)

#define SUM_TYPE OF_SUM(TYPE)
#define TYPE_f32 DSP_F32
#define TYPE_f64 DSP_F64
#define TYPE_i16 DSP_I16
#define TYPE_i32 DSP_I32
#define TYPE_i64 DSP_I64

#define SUM_IS_FLOAT OF_SUM(IS_FLOAT)
#define SUM_IS_F32 OF_SUM(IS_F32)
#define SUM_IS_I32 OF_SUM(IS_I32)
#define IS_FLOAT_f32 1
#define IS_FLOAT_f64 1
#define IS_FLOAT_i32 0
#define IS_FLOAT_i64 0
#define IS_I32_i32 1
#define IS_F32_f32 1

#define FMA(a, b, c) ((VECTOR)OF_SUM(fma)(a, b, c))
#define MAX(a, b) ((VECTOR)OF_SUM(max)(a, b))
#define MIN(a, b) ((VECTOR)OF_SUM(min)(a, b))
#define fma_i32(a, b, c) ((a) * (b) + (c))
#define fma_i64 fma_i32
#define max_i64(bound, v) (v) /* int64 sums are never clamped */
#define min_i64 max_i64

/* c + the products of the operands in each lane. */
#define DOT OF_MATH(dot)
#ifndef dot_f32
#define dot_f32 fma_f32
#define dot_f64 fma_f64
#endif
#define dot_i32 fma_i32
#define dot_i64 fma_i64

/* For a vector whose upper half holds no columns. That half of the result is undefined. */
#ifdef half_dot_f32
#define HAS_HALF_DOT (SUM_TYPE == DSP_F32)
#define HALF_DOT(a, b, c) (VECTOR) half_dot_f32((vf32)(a), (vf32)(b), (vf32)(c))
#else
#define HAS_HALF_DOT false
#define HALF_DOT DOT_BROADCAST
#endif

/* NEON cannot add a lane's products side by side, so there only the total of DOT's lanes is right. These two keep
 * the lanes apart everywhere. */
#ifndef DOT_BROADCAST
#define DOT_BROADCAST DOT /* `a` repeats one lane, and `b` is from a panel */
#define DOT_SINGLES DOT   /* each lane's operand is in its low half, and one side's high half is 0 */
#endif

#define GROUP OF_MATH(GROUP)
#define GROUP_f32 1
#define GROUP_f64 1
#define GROUP_i8 4
#define GROUP_i16 2
#define GROUP_i32 1
#define GROUP_i64 1
