#include "rank/couples.h"

typedef struct summing {
    const float *weights;
    float sum;
} summing;

static void add_weight(void *context, int64_t sample, int64_t cell, float x)
{
    (void)sample;
    summing *job = context;
    job->sum += x * job->weights[cell];
}

KJTI_ALWAYS_INLINE float sum_of(kjti_coupled bags, const float *weights, int64_t sample)
{
    summing job = {weights};
    kjti_visit_sample(bags, sample, add_weight, &job);
    return job.sum;
}

kjt_status kjti_add_couples(const kjti_couples *couples, const kjt_tensor *batch, float *logits,
                            kjt_error *err)
{
    const int64_t count = kjt_tensor_batch_size(batch);
    for (int64_t c = 0; c < couples->count && count > 0; c++) {
        kjti_coupled bags;
        KJTI_TRY(kjti_find_coupled(&couples->of[c], (uint64_t)c, couples->num_cells, batch, &bags, err));
        if (bags.a.num_bags == 1 && bags.b.num_bags == 1) {
            const float shared = sum_of(bags, couples->weights, 0);
            for (int64_t sample = 0; sample < count; sample++)
                logits[sample] += shared;
        } else {
            for (int64_t sample = 0; sample < count; sample++)
                logits[sample] += sum_of(bags, couples->weights, sample);
        }
    }
    return KJT_OK;
}
