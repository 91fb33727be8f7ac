#include "rows/crosses.h"

#include "core/parallel.h"
#include "jagged/tensor.h"

enum {
    PAIRS_IN_TASK = 8192
};

void kjti_defer_crosses(const kjt_spec *spec, kjt_builder *builder)
{
    for (int64_t k = 0; k < spec->num_features; k++) {
        const kjti_feature_spec *feature = &spec->features[k];
        builder->columns[k].only_counted = feature->is_cross && !feature->selects && !feature->is_crossed;
    }
}

/* If a cross shares bags between samples, both of its features share theirs in the same way. */
static kjti_bag bag_at(const kjti_feature *feature, const kjti_feature *cross, int64_t cross_bag)
{
    const int64_t bag = cross->indirect ? cross_bag : kjti_bag_of(feature, cross_bag);
    const int64_t first = feature->offsets[bag];
    return (kjti_bag){kjt_i64((const int64_t *)feature->values + first, kjti_bag_length(feature, bag)),
                      sizeof(int64_t), feature->weights ? feature->weights + first : NULL};
}

typedef struct cross_job {
    const kjti_feature_spec *spec;
    const kjti_feature *features;
    const kjti_feature *cross;
    int64_t num_tasks;
} cross_job;

static void fill_bags(void *context, int64_t task, int64_t worker)
{
    (void)worker;
    const cross_job *job = context;
    const int64_t bags_in_task = kjti_ceil_div(job->cross->num_bags, job->num_tasks);
    const int64_t end = kjti_min((task + 1) * bags_in_task, job->cross->num_bags);
    for (int64_t bag = task * bags_in_task; bag < end; bag++) {
        const kjti_bag a = bag_at(&job->features[job->spec->crossed[0]], job->cross, bag);
        const kjti_bag b = bag_at(&job->features[job->spec->crossed[1]], job->cross, bag);
        int64_t *ids = (int64_t *)job->cross->values + job->cross->offsets[bag];
        float *weights = job->cross->weights ? job->cross->weights + job->cross->offsets[bag] : NULL;
        kjti_cross_bags(a, b, job->spec->ids.buckets, job->spec->ids.seed, ids, weights);
        if (!job->spec->has_default || (a.ids.count > 0 && b.ids.count > 0))
            continue;
        *ids = job->spec->default_id;
        if (weights)
            *weights = 1;
    }
}

void kjti_fill_crosses(const kjt_spec *spec, const kjt_builder *builder, int64_t num_threads,
                       kjt_tensor *tensor)
{
    for (int64_t k = 0; k < spec->num_features; k++) {
        if (!builder->columns[k].only_counted)
            continue;
        const kjti_feature *cross = &tensor->features[k];
        cross_job job = {&spec->features[k], tensor->features, cross, cross->num_entries / PAIRS_IN_TASK + 1};
        kjti_parallel_for(num_threads, job.num_tasks, fill_bags, &job);
    }
}
