#include "rank/couples.h"

typedef struct summing {
    const float *weights;
    float *logits;
} summing;

static void add_weight(void *context, int64_t sample, int64_t cell, float x)
{
    const summing *job = context;
    job->logits[sample] += x * job->weights[cell];
}

kjt_status kjti_add_couples(const kjti_couples *couples, const kjt_tensor *batch, float *logits,
                            kjt_error *err)
{
    summing job = {couples->weights};
    job.logits = logits;
    for (int64_t c = 0; c < couples->count; c++)
        KJTI_TRY(
            kjti_visit_cells(&couples->of[c], (uint64_t)c, couples->num_cells, batch, add_weight, &job, err));
    return KJT_OK;
}
