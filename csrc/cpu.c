/* What this processor is, and which kernel tables it and its operating system can run. */
#include <unistd.h>

#include "kernels.h"

extern const dsp_kernels dsp_portable_kernels, dsp_avx2_kernels;

static void add_isa(dsp_cpu *cpu, const char *name, const dsp_kernels *kernels, bool supported) {
    const char *absence = supported ? NULL : "the processor or the operating system lacks it";
    cpu->isas[cpu->isa_count++] = (dsp_isa){name, absence, absence ? NULL : kernels};
}

#if defined(__x86_64__)
#include <cpuid.h>

static void detect_architecture(dsp_cpu *cpu) {
    unsigned a, b, c, d, *vendor = (unsigned *)cpu->vendor;
    __cpuid(0, a, vendor[0], vendor[2], vendor[1]);
    for (unsigned leaf = 0, *name = (unsigned *)cpu->name; leaf < 3; leaf++, name += 4)
        __get_cpuid(0x80000002 + leaf, &name[0], &name[1], &name[2], &name[3]);
    __cpuid(1, a, b, c, d);
    add_isa(cpu, "avx2", &dsp_avx2_kernels,
            __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (c & bit_F16C));
}
#else
static void detect_architecture(dsp_cpu *cpu) {}
#endif

void dsp_detect_cpu(dsp_cpu *cpu, bool wants_amx) {
    *cpu = (dsp_cpu){0};
#ifdef _SC_LEVEL1_DCACHE_SIZE
    cpu->l1_bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE);
    cpu->l2_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    cpu->l3_bytes = sysconf(_SC_LEVEL3_CACHE_SIZE);
#endif
    add_isa(cpu, "portable", &dsp_portable_kernels, true);
    detect_architecture(cpu);
}
