/* csrc/runtime/threads.c alone, for TSan: several callers, any thread count, workers both spinning and asleep.
 *
 * The jobs use plain loads and stores, so TSan reports any ordering that the pool fails to give them. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "driver.h"

enum { CALLERS = 3, MOST_JOBS = 40, MOST_THREADS = 6 };

static int calls;

static void add_one(dsp_call *call, dsp_worker *worker, int64_t job) {
    memset(worker->scratch, (int)job, call->plan->scratch_bytes);
    if (job % 16 == 5) usleep(1); /* lets the workers in, however few processors there are */
    ((int *)call->out)[job] += ((const int *)call->x)[job] + 1;
    if (job == MOST_JOBS - 2) dsp_fail(call, DSP_NON_FINITE);
}

const dsp_driver *dsp_begin(dsp_call *call, const dsp_plan *plan, const dsp_values *values, const dsp_arrays *arrays) {
    *call = (dsp_call){.plan = plan, .out = arrays->out, .x = arrays->x};
    static const dsp_driver driver = {.run = add_one};
    return &driver;
}

static void *keep_calling(void *argument) {
    unsigned seed = (unsigned)(intptr_t)argument;
    for (int round = 0; round < calls; round++) {
        int x[MOST_JOBS], out[MOST_JOBS] = {0}, first = rand_r(&seed) % 4, end = 4 + rand_r(&seed) % (MOST_JOBS - 3);
        for (int job = 0; job < MOST_JOBS; job++) x[job] = round + job;
        dsp_plan plan = {.threads = 1 + rand_r(&seed) % MOST_THREADS, .scratch_bytes = DSP_LINE << rand_r(&seed) % 6};
        bool right = dsp_run(&plan, NULL, &(dsp_arrays){out, x}, first, end) == (end > MOST_JOBS - 2 ? DSP_NON_FINITE : DSP_OK);
        for (int job = 0; job < MOST_JOBS; job++) right &= out[job] == (job >= first && job < end ? x[job] + 1 : 0);
        if (!right) fprintf(stderr, "a job or its status was lost, or a job ran twice\n"), exit(1);
        if (rand_r(&seed) % 16 == 0) usleep(300);
    }
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t callers[CALLERS];
    calls = atoi(arguments[1]);
    keep_calling(NULL);
    for (intptr_t i = 0; i < CALLERS; i++) pthread_create(&callers[i], NULL, keep_calling, (void *)(i + 1));
    for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);
    printf("%d calls on the thread pool\n", calls * (CALLERS + 1));
}
