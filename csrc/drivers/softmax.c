/* Softmax of a dense array seen as [images][inputs][outputs], along the middle axis. */
#include "driver.h"

static void prepare(dsp_plan *plan) {
    plan->jobs = divide_up(plan->images, plan->block[0]) * divide_up(plan->outputs, plan->block_outputs);
}

static void run(dsp_call *call, dsp_worker *worker, int64_t job) {
    const dsp_plan *plan = call->plan;
    int64_t column = take_digit(&job, divide_up(plan->outputs, plan->block_outputs)) * plan->block_outputs;
    int64_t size = size_of(plan->x.type), columns = lesser(plan->block_outputs, plan->outputs - column);
    for (int64_t image = job * plan->block[0]; image < lesser(plan->images, (job + 1) * plan->block[0]); image++) {
        int64_t offset = (image * plan->inputs * plan->outputs + column) * size;
        call->kernels->sums->softmax(call->out + offset, call->x + offset, plan->x.type, plan->inputs,
                                     plan->outputs * size, columns);
    }
}

const dsp_driver dsp_softmax_driver = {prepare, NULL, run};
