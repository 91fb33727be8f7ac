/* Filling this rank's shards, a block of rows at a time, so that it never holds much more than its share. */
#include "shard/load.h"

#include "embedding/row_format.h"
#include "embedding/seed.h"
#include "embedding/table_vocabulary.h"
#include "embedding/writer.h"
#include "shard/layer.h"
#include "train/optimizer.h"

enum {
    BLOCK_BYTES = 2 << 20
};

typedef struct loader {
    kjt_sharded *sharded;
    const kjt_plan *plan;
    const kjti_origin *origin;
    kjt_table **outline_tables;
    kjti_arena arena;
} loader;

/* ---- Rows ---- */

/* Cuts the stored rows of a whole layer down into a slot of the shard's state, or if that is NULL, into its
 * weights. */
static void copy_stored(const loader *job, int64_t table, kjti_layer layer, const uint8_t *stored,
                        uint8_t *state)
{
    const kjt_shard *shard = kjti_own_shard(job->sharded, table);
    kjt_table *weights = job->sharded->shards[table];
    const int64_t start = shard->first_row * layer.whole.stride;
    layer.whole.stride *= shard->row_step;
    const int64_t block = kjti_ceil_div(BLOCK_BYTES, layer.whole.stride);
    for (int64_t done = 0; done < weights->rows.num_rows; done += block) {
        const int64_t count = kjti_min(block, weights->rows.num_rows - done);
        const uint8_t *rows = stored + start + done * layer.whole.stride;
        if (state)
            kjti_copy_columns(&layer.whole, rows, &layer.part, state + done * layer.part.stride,
                              layer.first_column, count);
        else
            kjti_write_bytes(weights, done, count, &layer.whole, rows, layer.first_column);
        /* The block before, too: the kernel maps the neighbours of a page along with it. */
        const int64_t before = kjti_min(done, block);
        kjti_mapping_done_with(job->origin->model->mapping, rows - before * layer.whole.stride,
                               (before + count) * layer.whole.stride);
    }
}

static kjt_status fill_weights(loader *job, int64_t table, const kjt_shard *shard, kjt_error *err)
{
    const kjt_table *whole = job->outline_tables[table];
    if (!job->origin->model)
        return whole->vocabulary ? kjti_seed_unknown_rows(whole, err)
                                 : kjti_seed_rows(job->sharded->shards[table], &whole->desc, shard->first_row,
                                                  shard->first_column, err);
    kjti_layer layer = kjti_layer_of(job->plan, table, KJTI_WEIGHTS, shard);
    layer.whole = job->origin->model->tables[table]->rows;
    copy_stored(job, table, layer, layer.whole.data, NULL);
    return KJT_OK;
}

static kjt_status fill_state(loader *job, int64_t table, int64_t slot, const kjt_shard *shard, kjt_error *err)
{
    const kjti_placed *placed = &job->plan->tables[table];
    const kjti_layer layer = kjti_layer_of(job->plan, table, slot, shard);
    const uint8_t *stored = NULL;
    KJTI_TRY(kjti_checkpoint_find(job->origin->checkpoint, placed->desc->name, slot, placed->num_rows,
                                  layer.whole.dim, &stored, err));
    copy_stored(job, table, layer, stored,
                kjti_trainee_of(job->sharded->optimizer, job->sharded->shards[table])->state[slot].data);
    return KJT_OK;
}

/* ---- Tables ---- */

/* A replica is looked up where the batch is, so it is the outline's own table. Any other shard only gets its
 * rows' numbers, from senders who have translated ids and left padding out. */
static kjt_status create_shard_shape(loader *job, int64_t table, const kjt_shard *shard, kjt_error *err)
{
    const kjti_placed *placed = &job->plan->tables[table];
    if (placed->placement == KJT_PLACE_REPLICATED) {
        job->sharded->shards[table] = job->outline_tables[table];
        kjti_retain(&job->outline_tables[table]->references);
        return KJT_OK;
    }
    kjt_table_desc desc = *placed->desc;
    desc.num_embeddings = kjti_max(shard->num_rows, 1); /* a vocabulary will set the count itself */
    desc.embedding_dim = shard->num_columns;
    desc.row_stride = 0;
    desc.flags &= ~(uint64_t)KJT_TABLE_PADDING;
    desc.padding_idx = -1;
    desc.vocabulary = NULL;
    return kjti_table_create_shape(&desc, &job->sharded->shards[table], err);
}

/* The outline's table gets all of it, and gives this rank's shard its rows. */
static kjt_status copy_vocabulary(loader *job, int64_t table, const kjt_shard *shard, kjt_error *err)
{
    const kjt_model *model = job->origin->model;
    kjt_table *whole = job->outline_tables[table];
    whole->part = shard ? kjti_part_of(shard, job->sharded->shards[table]) : (kjti_table_part){.row_step = 1};
    KJTI_TRY(kjti_own_vocabulary(whole, model ? model->tables[table] : NULL, err));
    if (model && model->mapping)
        kjti_mapping_done_with(model->mapping, model->mapping->data, model->mapping->size);
    return KJT_OK;
}

static kjt_status create_table(loader *job, int64_t table, kjt_error *err)
{
    const kjt_shard *shard = kjti_own_shard(job->sharded, table);
    kjt_table_desc whole = *job->plan->tables[table].desc;
    whole.seed = job->origin->seed;
    whole.row_stride = 0;
    KJTI_TRY(kjti_table_create_shape(&whole, &job->outline_tables[table], err));
    if (shard)
        KJTI_TRY(create_shard_shape(job, table, shard, err));
    kjt_status status = KJT_OK;
    if (whole.vocabulary)
        status = copy_vocabulary(job, table, shard, err);
    else if (shard)
        status = kjti_table_allocate_rows(job->sharded->shards[table], err);
    if (status == KJT_OK && shard)
        status = fill_weights(job, table, shard, err);
    if (status != KJT_OK)
        kjti_prefix_error(err, "table '%s'", whole.name);
    return status;
}

/* ---- Training ---- */

/* Fills tables with this rank's shards that train, and returns their number. */
static int64_t list_trained(const loader *job, bool replicas_only, kjt_table **tables)
{
    int64_t count = 0;
    for (int64_t t = 0; t < job->plan->num_tables; t++) {
        const kjti_placed *placed = &job->plan->tables[t];
        if (placed->trained && job->sharded->shards[t] &&
            (!replicas_only || placed->placement == KJT_PLACE_REPLICATED))
            tables[count++] = job->sharded->shards[t];
    }
    return count;
}

static kjt_status prepare_training(loader *job, kjt_error *err)
{
    const kjt_plan *plan = job->plan;
    kjt_table **tables = kjti_arena_alloc(&job->arena, plan->num_tables, sizeof(kjt_table *), err);
    if (!tables)
        return KJT_ERR_NO_MEMORY;
    const kjt_gradient_desc replicas = {sizeof replicas, tables, list_trained(job, true, tables),
                                        .max_gradient = plan->optimizer.max_gradient};
    KJTI_TRY(kjt_gradient_create(&replicas, &job->sharded->replica_gradient, err));
    kjt_optimizer_desc settings = plan->optimizer;
    settings.tables = tables;
    settings.num_tables = list_trained(job, false, tables);
    KJTI_TRY(kjt_optimizer_create(&settings, &job->sharded->optimizer, err));
    kjti_publish_settings(job->sharded);
    for (int64_t t = 0; t < plan->num_tables; t++) {
        const kjt_shard *shard = kjti_own_shard(job->sharded, t);
        if (!shard || !plan->tables[t].trained)
            continue;
        kjti_trainee *trainee = kjti_trainee_of(job->sharded->optimizer, job->sharded->shards[t]);
        trainee->first_row = shard->first_row;
        trainee->row_step = shard->row_step;
        trainee->first_column = shard->first_column;
        for (int64_t slot = 0; slot < KJTI_STATE_SLOTS && job->origin->checkpoint; slot++)
            if (trainee->state[slot].data)
                KJTI_TRY(fill_state(job, t, slot, shard, err));
    }
    return KJT_OK;
}

static kjt_status load(loader *job, kjt_error *err)
{
    for (int64_t t = 0; t < job->plan->num_tables; t++)
        KJTI_TRY(create_table(job, t, err));
    KJTI_TRY(kjti_outline_create(job->plan->spec, job->outline_tables, job->origin->model,
                                 &job->sharded->outline, err));
    return job->plan->trains ? prepare_training(job, err) : KJT_OK;
}

kjt_status kjti_load_shards(kjt_sharded *sharded, const kjti_origin *origin, kjt_error *err)
{
    loader job = {sharded, sharded->plan, origin};
    const int64_t count = job.plan->num_tables;
    sharded->shards = kjti_arena_zeroed(&sharded->arena, count, sizeof(kjt_table *), err);
    job.outline_tables = kjti_arena_zeroed(&job.arena, count, sizeof(kjt_table *), err);
    const kjt_status status = sharded->shards && job.outline_tables ? load(&job, err) : KJT_ERR_NO_MEMORY;
    for (int64_t t = 0; job.outline_tables && t < count; t++)
        kjt_table_free(job.outline_tables[t]);
    kjti_arena_free(&job.arena);
    return status;
}
