/* Copies memory and calls functions for remote.py. It needs no C library beyond memcpy and memset. */
#include "guest.h"

#include "driver.h"

enum { WRITE, READ, FILL, CALL };

/* Any kernel can be called as this, since both architectures pass integers and floats in separate registers. */
typedef int64_t any_function(int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, double);

int64_t serve(const char *request, char *reply) {
    const int64_t *word = (const int64_t *)request, *end = (const int64_t *)(request + *word);
    char *next = reply;
    for (word++; word < end;) {
        int64_t command = *word++, address = *word++, size = *word++;
        if (command == WRITE) memcpy((char *)address, word, size), word += divide_up(size, 8);
        if (command == READ) memcpy(next, (char *)address, size), next += size;
        if (command == FILL) memset((char *)address, 0xff, size);
        if (command == CALL) {
            int64_t result = ((any_function *)address)(word[0], word[1], word[2], word[3], word[4], word[5], 0, 0, 0);
            memcpy(next, &result, 8), next += 8, word += 6;
        }
    }
    return next - reply;
}

/* dsp_run without threads, or with no `out` dsp_pack. */
int64_t run_jobs(const dsp_plan *plan, const dsp_values *values, const dsp_arrays *arrays, int64_t first_job,
                 int64_t end_job, char *scratch) {
    dsp_call call;
    const dsp_driver *driver = dsp_begin(&call, plan, values, arrays);
    dsp_job *job = arrays->out ? driver->run : driver->pack;
    dsp_worker worker = {scratch, -1, -1};
    for (int64_t index = first_job; index < end_job; index++) job(&call, &worker, index);
    return call.status;
}

/* A copy of a table points at these in place of its kernels, to count the calls of each. */
struct {
    any_function *kernel;
    int64_t calls;
} counters[256];

#define COUNTING(i) \
    static int64_t count_##i(int64_t a, int64_t b, int64_t c, int64_t d, int64_t e, int64_t f, int64_t g, int64_t h, double x) { \
        return counters[i].calls++, counters[i].kernel(a, b, c, d, e, f, g, h, x); \
    }
#define LISTED(i) count_##i,
#define EIGHT(each, i) each(i##0) each(i##1) each(i##2) each(i##3) each(i##4) each(i##5) each(i##6) each(i##7)
#define SIXTY_FOUR(each, i) \
    EIGHT(each, i##0) EIGHT(each, i##1) EIGHT(each, i##2) EIGHT(each, i##3) \
    EIGHT(each, i##4) EIGHT(each, i##5) EIGHT(each, i##6) EIGHT(each, i##7)
#define ALL(each) SIXTY_FOUR(each, 00) SIXTY_FOUR(each, 01) SIXTY_FOUR(each, 02) SIXTY_FOUR(each, 03) /* in octal */
ALL(COUNTING)
any_function *const counting_functions[] = {ALL(LISTED)};
