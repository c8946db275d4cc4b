#include "driver.h"

const dsp_driver dsp_planar_driver = {0};
