/* What the parts of the single-channel driver share: planar.c runs jobs, planar_stage.c stages their input, and
 * planar_taps.c lists their taps. Offsets and strides are in bytes. */
#pragma once
#include "driver.h"

/* How a staged block lies in scratch. With a stride along the width, each line is split into that many phases. */
typedef struct {
    int64_t size, lanes; /* of a sum, and of a vector */
    int64_t phase_stride, line_stride, plane_stride;
} dsp_patch_layout;

/* Stage the box of `extent` positions from `origin`. `is_clean` says that its zeros are in place already. */
void dsp_stage_block(const dsp_call *call, const dsp_patch_layout *layout, char *patch, const char *plane,
                     const int64_t origin[3], const int64_t extent[3], bool is_clean);

/* Choose a method for the weights at `job->w`, which are dense and of the sum's type, and list its terms. */
void dsp_list_taps(dsp_planar *job, const dsp_plan *plan, const dsp_patch_layout *patch);
/* List them for PLANAR_LINE, leaving out stacks with no tap from `first` up to `end`. */
void dsp_list_line(dsp_planar *job, const dsp_plan *plan, const dsp_patch_layout *patch, int64_t first, int64_t end);
