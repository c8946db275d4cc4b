/* Included before cpu.c and avx_vnni.c, this makes Bochs's Tiger Lake claim AVX-VNNI and AMX. AVX-VNNI's two
 * instructions then take their AVX-512 encoding, with the same registers. amx_model.h supplies AMX. */
#include <cpuid.h>

static inline int claim_more(unsigned leaf, unsigned subleaf, unsigned *a, unsigned *b, unsigned *c, unsigned *d) {
    __get_cpuid_count(leaf, subleaf, a, b, c, d);
    if (leaf == 7 && subleaf == 0) *a = 1, *d |= 1 << 24 | 1 << 25;
    if (leaf == 7 && subleaf == 1) *a = 1 << 4;
    return 1;
}

__attribute__((weak)) unsigned long claimed_state = 0x600e7;

#define __get_cpuid_count claim_more
#define read_xcr0() claimed_state
#define VEX ""
