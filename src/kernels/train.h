/* The inner loops of training, one set for each instruction set. Every set gives the same bits. */
#ifndef KJTI_TRAIN_KERNELS_H
#define KJTI_TRAIN_KERNELS_H

#include <kjt/core.h>
#include <kjt/modes.h>

#include "core/cpu.h"

/* One step's numbers. */
typedef struct kjti_rule {
    kjt_algorithm algorithm;
    float lr;
    float eps;
    float beta1, one_minus_beta1;
    float beta2, one_minus_beta2;
    float unbias1, unbias2; /* 1 / (1 - beta^step) */
    float l2;               /* weight decay that joins the gradient */
    float keep;             /* 1 - lr * decoupled weight decay */
} kjti_rule;

typedef struct kjti_row_update {
    float *weights;
    float *gradient; /* may be overwritten */
    float *state[2];
    int64_t dim;
    const float *mean_square; /* of the gradient's whole row, if this is only a slice of it; or NULL */
} kjti_row_update;

typedef struct kjti_train_kernels {
    /* sum += gradient clamped to -+limit, or sum = that if first. Returns the gradient's largest size, which
     * is NaN if it has one. */
    float (*add_clipped)(float *sum, const float *gradient, int64_t count, float limit, bool first);
    float (*largest)(const float *values, int64_t count); /* likewise */
    float (*dot)(const float *a, const float *b, int64_t count);
    void (*update)(const kjti_rule *rule, const kjti_row_update *row);
    /* Writes values as format. Rounding to 16 bits is stochastic, by stream and column, and saturates. */
    void (*store)(kjt_row_format format, const float *values, int64_t count, uint64_t stream,
                  int64_t first_column, uint8_t *row);
} kjti_train_kernels;

extern const kjti_train_kernels kjti_baseline_train_kernels;
extern const kjti_train_kernels kjti_avx2_train_kernels;
extern const kjti_train_kernels kjti_avx512_train_kernels;

static inline const kjti_train_kernels *kjti_train_kernels_for(kjti_isa isa)
{
#ifdef __x86_64__
    if (isa != KJTI_ISA_SCALAR)
        return isa == KJTI_ISA_AVX512 ? &kjti_avx512_train_kernels : &kjti_avx2_train_kernels;
#else
    (void)isa; /* NEON is part of Arm's baseline */
#endif
    return &kjti_baseline_train_kernels;
}

#endif
