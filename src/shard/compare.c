/* Whether all ranks are creating the same model. Every later call relies on it: each rank works out what the
 * others will send from its own copy of the plan. */
#include "shard/compare.h"

#include "core/hash.h"

enum {
    SAMPLED_ROWS = 8,
    SAMPLED_EXTRA_BYTES = 4096,
};

typedef enum aspect {
    SPEC,
    VOCABULARIES,
    OPTIMIZER,
    PLAN,
    WEIGHTS,
    NUM_ASPECTS
} aspect;

static const char *const aspect_names[NUM_ASPECTS] = {"spec", "vocabularies", "optimizer", "plan", "weights"};

static kjt_status hash_spec(const kjt_spec *spec, uint64_t *hash, kjt_error *err)
{
    char *json = NULL;
    KJTI_TRY(kjti_spec_text(spec, &json, err));
    *hash = kjti_hash(json, (int64_t)strlen(json), 0);
    kjt_free(json);
    return KJT_OK;
}

/* A sum, since equal maps may keep their ids in different places. */
static uint64_t hash_map(const kjti_id_map *map)
{
    uint64_t sum = 0;
    for (int64_t index = 0; index < map->shape.num_buckets + map->shape.num_overflow; index++) {
        const kjti_bucket *bucket = kjti_bucket_at(map, index);
        for (int i = 0; i < KJTI_BUCKET_SLOTS && bucket->values[i]; i++)
            sum += kjti_hash(&bucket->ids[i], sizeof bucket->ids[i], bucket->values[i]);
    }
    return sum;
}

/* All that decides an id's row, now or in a later admission. */
static uint64_t hash_vocabulary(const kjti_vocabulary *vocabulary, uint64_t hash)
{
    const uint64_t state[] = {vocabulary->seed, (uint64_t)vocabulary->admissions,
                              (uint64_t)vocabulary->num_slots,
                              (uint64_t)vocabulary->tenants.lists.first_free};
    hash = kjti_hash(state, sizeof state, hash);
    for (int use = 0; use < kjti_num_maps(vocabulary); use++)
        hash = kjti_random_at(hash, hash_map(&vocabulary->maps[use]));
    return kjti_evicts(vocabulary) ? kjti_hash(vocabulary->tenants.tenants.data,
                                               vocabulary->num_slots * (int64_t)sizeof(kjti_tenant), hash)
                                   : hash;
}

static uint64_t hash_vocabularies(const kjt_model *model)
{
    uint64_t hash = 0;
    for (int64_t t = 0; model && t < kjt_spec_num_tables(model->desc.spec); t++)
        if (model->tables[t]->vocabulary)
            hash = hash_vocabulary(model->tables[t]->vocabulary, hash);
    return hash;
}

static uint64_t hash_optimizer(const kjt_plan *plan)
{
    /* The struct has no padding, and its one pointer is NULL. */
    uint64_t hash = kjti_hash(&plan->optimizer, sizeof plan->optimizer, plan->trains);
    for (int64_t t = 0; t < plan->num_tables; t++)
        hash = kjti_random_at(hash, plan->tables[t].trained);
    return hash;
}

static uint64_t hash_plan(const kjt_plan *plan)
{
    uint64_t hash = 0;
    for (const kjti_placed *table = plan->tables; table < plan->tables + plan->num_tables; table++)
        hash = kjti_hash(table->shards, table->num_shards * (int64_t)sizeof *table->shards, hash);
    return hash;
}

/* Reading every row would defeat sharding, so only a replica, which each rank reads anyway, counts in full.
 */
static uint64_t hash_table(const kjt_model *model, int64_t table, bool is_replica, uint64_t hash)
{
    const kjti_rows *rows = &model->tables[table]->rows;
    const int64_t count = is_replica || rows->num_rows == 0 ? rows->num_rows : SAMPLED_ROWS;
    for (int64_t i = 0; i < count; i++) {
        const int64_t row = is_replica ? i : i * (rows->num_rows - 1) / (SAMPLED_ROWS - 1);
        hash = kjti_hash(rows->data + row * rows->stride, rows->size, hash);
    }
    kjti_mapping_done_with(model->mapping, rows->data, rows->num_rows * rows->stride);
    return hash;
}

/* Training may have changed no sampled row, but it changes dense layers at every step. */
static uint64_t hash_extras(const kjt_model_desc *model, uint64_t hash)
{
    for (int64_t i = 0; i < model->num_extras; i++)
        hash = kjti_hash(model->extras[i]->data, kjti_min(model->extras[i]->size, SAMPLED_EXTRA_BYTES), hash);
    return hash;
}

static uint64_t hash_weights(const kjti_origin *origin, const kjt_plan *plan)
{
    const kjt_model *model = origin->model;
    if (!model)
        return origin->seed;
    uint64_t hash = hash_extras(&model->desc, origin->checkpoint != NULL);
    for (int64_t t = 0; t < plan->num_tables; t++)
        hash = hash_table(model, t, plan->tables[t].placement == KJT_PLACE_REPLICATED, hash);
    const kjt_collection_desc *bags = model->desc.ebc ? kjt_ebc_describe(model->desc.ebc) : NULL;
    for (int64_t f = 0; bags && f < bags->num_position_features; f++)
        hash = kjti_hash(bags->position_weights[f].data,
                         bags->position_weights[f].count * (int64_t)sizeof(float), hash);
    return hash;
}

kjt_status kjti_compare_ranks(kjt_sharded *sharded, const kjti_origin *origin, kjt_error *err)
{
    uint64_t own[NUM_ASPECTS] = {
        [VOCABULARIES] = hash_vocabularies(origin->model),
        [OPTIMIZER] = hash_optimizer(sharded->plan),
        [PLAN] = hash_plan(sharded->plan),
        [WEIGHTS] = hash_weights(origin, sharded->plan),
    };
    KJTI_TRY(kjti_agree(&sharded->comm, hash_spec(origin->spec, &own[SPEC], err), err));
    uint64_t first[NUM_ASPECTS];
    memcpy(first, own, sizeof first);
    kjt_status status = kjti_broadcast(&sharded->comm, first, sizeof first, err);
    for (int i = 0; i < NUM_ASPECTS && status == KJT_OK; i++)
        if (own[i] != first[i])
            status =
                kjti_fail(err, KJT_ERR_INVALID, "its model differs from rank 0's in the %s", aspect_names[i]);
    return kjti_agree(&sharded->comm, status, err);
}
