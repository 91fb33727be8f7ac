#include "core/cpu.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <kjt/core.h>

/* Bits of CPUID's leaves 1 and 7, and of XCR0. */
static const uint32_t FMA = 1U << 12, OSXSAVE = 1U << 27, AVX = 1U << 28, F16C = 1U << 29;
static const uint32_t AVX2 = 1U << 5, AVX512F = 1U << 16, AVX512DQ = 1U << 17, AVX512BW = 1U << 30,
                      AVX512VL = 1U << 31;
static const uint32_t SAVES_YMM = 0x06, SAVES_ZMM = 0xe0;

static bool has_all(uint32_t bits, uint32_t wanted)
{
    return (bits & wanted) == wanted;
}

kjti_isa kjti_widest_x86_isa(kjti_x86_registers cpu)
{
    if (!has_all(cpu.leaf1_ecx, FMA | OSXSAVE | AVX | F16C) || !has_all(cpu.leaf7_ebx, AVX2) ||
        !has_all(cpu.xcr0, SAVES_YMM))
        return KJTI_ISA_SCALAR;
    if (!has_all(cpu.leaf7_ebx, AVX512F | AVX512DQ | AVX512BW | AVX512VL) || !has_all(cpu.xcr0, SAVES_ZMM))
        return KJTI_ISA_AVX2;
    return KJTI_ISA_AVX512;
}

#if defined(__x86_64__)
static kjti_x86_registers read_registers(void)
{
    kjti_x86_registers cpu = {0};
    uint32_t unused = 0;
    (void)__get_cpuid(1, &unused, &unused, &cpu.leaf1_ecx, &unused);
    (void)__get_cpuid_count(7, 0, &unused, &cpu.leaf7_ebx, &unused, &unused);
    if (has_all(cpu.leaf1_ecx, OSXSAVE))
        __asm__ volatile("xgetbv" : "=a"(cpu.xcr0) : "c"(0) : "edx");
    return cpu;
}

/* Kept, because a virtual machine takes microseconds over CPUID. */
static kjti_isa widest_isa(void)
{
    static atomic_int widest = KJTI_NUM_ISAS;
    if (widest == KJTI_NUM_ISAS)
        widest = (int)kjti_widest_x86_isa(read_registers());
    return (kjti_isa)widest;
}
#endif

const char *kjti_isa_name(kjti_isa isa)
{
    static const char *const names[KJTI_NUM_ISAS] = {"scalar", "neon", "avx2", "avx512"};
    return names[isa];
}

bool kjti_cpu_supports(kjti_isa isa)
{
#if defined(__x86_64__)
    if (isa == KJTI_ISA_AVX2 || isa == KJTI_ISA_AVX512)
        return isa <= widest_isa();
#elif defined(__aarch64__)
    if (isa == KJTI_ISA_NEON)
        return true;
#endif
    return isa == KJTI_ISA_SCALAR;
}

kjti_isa kjti_isa_named(const char *name)
{
    for (kjti_isa isa = KJTI_ISA_SCALAR; name && isa < KJTI_NUM_ISAS; isa++)
        if (strcasecmp(name, kjti_isa_name(isa)) == 0)
            return isa;
    return KJTI_NUM_ISAS;
}

kjti_isa kjti_isa_capped(const char *cap)
{
    kjti_isa isa = kjti_isa_named(cap);
    while (!kjti_cpu_supports(isa))
        isa--;
    return isa;
}

kjti_isa kjti_isa_in_use(void)
{
    /* Threads that race here all store the same answer. */
    static atomic_int chosen = KJTI_NUM_ISAS;
    int isa = atomic_load_explicit(&chosen, memory_order_relaxed);
    if (isa == KJTI_NUM_ISAS) {
        isa = (int)kjti_isa_capped(getenv("KJT_ISA"));
        atomic_store_explicit(&chosen, isa, memory_order_relaxed);
    }
    return (kjti_isa)isa;
}

const char *kjt_isa(void)
{
    return kjti_isa_name(kjti_isa_in_use());
}
