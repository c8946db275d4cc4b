// Runs a grid on one host thread. Between barriers each CUDA thread runs alone, in an order that flips from block to
// block and from launch to launch, so a missing barrier gives a wrong answer.
#include <ucontext.h>

#include "kernel.h"

Coordinates threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr int MOST_THREADS = 1024;
struct Thread {
    ucontext_t context;
    bool finished;
    alignas(16) char stack[1 << 16];
} threads[MOST_THREADS], *running;
ucontext_t scheduler;
void (*kernel)(void**);
void** arguments;

void run_thread() {
    kernel(arguments);
    running->finished = true;
}

Coordinates unravel(unsigned long long index, Coordinates sizes) {
    return {unsigned(index % sizes.x), unsigned(index / sizes.x % sizes.y), unsigned(index / sizes.x / sizes.y)};
}

// False if some threads ended while others waited at a barrier.
bool run_block(int count, bool backwards) {
    for (int i = 0; i < count; i++) {
        Thread& thread = threads[i];
        getcontext(&thread.context);
        thread.context.uc_stack = {thread.stack, 0, sizeof thread.stack};
        thread.context.uc_link = &scheduler;
        thread.finished = false;
        makecontext(&thread.context, run_thread, 0);
    }
    int finished = 0;
    while (!finished) {
        for (int i = 0; i < count; i++) {
            const int index = backwards ? count - 1 - i : i;
            threadIdx = unravel(index, blockDim);
            running = &threads[index];
            swapcontext(&scheduler, &running->context);
            finished += running->finished;
        }
    }
    return finished == count;
}

}  // namespace

void __syncthreads() { swapcontext(&running->context, &scheduler); }

extern "C" bool launch(void (*function)(void**), void** values, const Coordinates* sizes, bool has_barriers) {
    static bool backwards;
    kernel = function, arguments = values, gridDim = sizes[0], blockDim = sizes[1];
    const int count = blockDim.x * blockDim.y * blockDim.z;
    if (count > MOST_THREADS || gridDim.y > 65535 || gridDim.z > 65535) return false;
    backwards = !backwards;
    for (unsigned long long block = 0; block < 1ULL * gridDim.x * gridDim.y * gridDim.z; block++) {
        blockIdx = unravel(block, gridDim);
        if (has_barriers && !run_block(count, backwards != (block & 1))) return false;
        for (int i = 0; !has_barriers && i < count; i++) {
            threadIdx = unravel(i, blockDim);
            kernel(arguments);
        }
    }
    return true;
}
