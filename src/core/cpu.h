/* Which instruction sets this machine runs. */
#ifndef KJTI_CPU_H
#define KJTI_CPU_H

#include <stdbool.h>
#include <stdint.h>

/* From the narrowest vectors to the widest. */
typedef enum kjti_isa {
    KJTI_ISA_SCALAR,
    KJTI_ISA_NEON,
    KJTI_ISA_AVX2,   /* with FMA and F16C */
    KJTI_ISA_AVX512, /* F, BW, DQ and VL */
    KJTI_NUM_ISAS,
} kjti_isa;

/* What an x86 CPU says of itself. A register that it lacks is 0. */
typedef struct kjti_x86_registers {
    uint32_t leaf1_ecx; /* of CPUID */
    uint32_t leaf7_ebx;
    uint32_t xcr0; /* from XGETBV: the registers that the system saves */
} kjti_x86_registers;

kjti_isa kjti_widest_x86_isa(kjti_x86_registers cpu);

const char *kjti_isa_name(kjti_isa isa);
bool kjti_cpu_supports(kjti_isa isa);

/* KJTI_NUM_ISAS for an unknown name, or NULL. */
kjti_isa kjti_isa_named(const char *name);

/* The widest supported set that is no wider than the one named. An unknown name, or NULL, caps nothing. */
kjti_isa kjti_isa_capped(const char *cap);

/* kjti_isa_capped by KJT_ISA, as it was on the first call. */
kjti_isa kjti_isa_in_use(void);

#endif
