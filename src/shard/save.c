/* Saving. Rank 0 runs the ordinary writer on the model's outline, and asks the others for each block of rows
 * that it needs. Only it touches the file, so the writer's guarantees hold whichever rank dies. */
#include "embedding/row_format.h"
#include "shard/layer.h"

/* ---- Collecting a block ---- */

/* Those of its own rows that a shard sends for the block, which may be none. Of equal copies, only the first
 * is sent. */
static kjti_row_block overlap(const kjt_plan *plan, kjti_row_block wanted, int64_t index)
{
    const kjti_placed *table = &plan->tables[wanted.table];
    const kjt_shard *shard = &table->shards[index];
    const kjti_layer layer = kjti_layer_of(plan, wanted.table, wanted.slot, shard);
    const bool is_copy = index > 0 && table->placement != KJT_PLACE_ROWS && layer.part.dim == layer.whole.dim;
    const int64_t end = kjti_rows_before(table, shard, wanted.first_row + wanted.count);
    wanted.first_row = kjti_rows_before(table, shard, wanted.first_row);
    wanted.count = is_copy ? 0 : end - wanted.first_row;
    return wanted;
}

static kjt_status post_rows(kjt_sharded *sharded, kjti_row_block wanted, kjt_error *err)
{
    const kjti_placed *table = &sharded->plan->tables[wanted.table];
    kjti_mail *out = &sharded->owner_rows;
    kjti_mail *in = &sharded->sender_rows;
    kjti_mail_clear(out, &sharded->comm);
    kjti_mail_clear(in, &sharded->comm);
    const uint8_t *own_rows = NULL;
    for (int64_t s = 0; s < table->num_shards; s++) {
        const kjt_shard *shard = &table->shards[s];
        const kjti_row_block part = overlap(sharded->plan, wanted, s);
        const int64_t stride = kjti_layer_of(sharded->plan, wanted.table, wanted.slot, shard).part.stride;
        if (sharded->comm.rank == 0)
            in->sizes[shard->rank] = part.count * stride;
        if (sharded->comm.rank == shard->rank && part.count > 0) {
            out->sizes[0] = part.count * stride;
            own_rows = kjti_layer_data(sharded, wanted.table, wanted.slot) + part.first_row * stride;
        }
    }
    KJTI_TRY(kjti_mail_reserve(out, &sharded->comm, err));
    if (own_rows)
        kjti_copy(out->bytes.data, own_rows, out->sizes[0]);
    return kjti_mail_reserve(in, &sharded->comm, err);
}

static kjt_status collect(kjt_sharded *sharded, kjti_row_block wanted, kjt_error *err)
{
    return kjti_all_to_all(&sharded->comm, post_rows(sharded, wanted, err), &sharded->owner_rows,
                           &sharded->sender_rows, err);
}

/* What the other ranks do. A block that fails has failed on rank 0 too, which then asks for no more. */
static kjt_status serve_blocks(kjt_sharded *sharded, kjt_error *err)
{
    for (;;) {
        kjti_row_block wanted;
        KJTI_TRY(kjti_broadcast(&sharded->comm, &wanted, sizeof wanted, err));
        if (wanted.count == 0)
            return kjti_agree(&sharded->comm, KJT_OK, err);
        KJTI_TRY(collect(sharded, wanted, err));
    }
}

/* ---- Rank 0 ---- */

typedef struct saver {
    kjt_sharded *sharded;
    bool others_left; /* because a block failed, which all ranks then know */
} saver;

static kjt_status fetch(void *context, kjti_row_block wanted, uint8_t *rows, int64_t stride, kjt_error *err)
{
    saver *job = context;
    kjt_sharded *sharded = job->sharded;
    job->others_left = true;
    KJTI_TRY(kjti_broadcast(&sharded->comm, &wanted, sizeof wanted, err));
    KJTI_TRY(collect(sharded, wanted, err));
    job->others_left = false;

    const kjti_placed *table = &sharded->plan->tables[wanted.table];
    for (int64_t s = 0; s < table->num_shards; s++) {
        const kjt_shard *shard = &table->shards[s];
        const kjti_row_block part = overlap(sharded->plan, wanted, s);
        const int64_t first_row = shard->first_row + part.first_row * shard->row_step;
        kjti_layer layer = kjti_layer_of(sharded->plan, wanted.table, wanted.slot, shard);
        layer.whole.stride = stride * shard->row_step;
        if (part.count > 0)
            kjti_copy_columns(&layer.part, kjti_mail_at(&sharded->sender_rows, shard->rank, 0), &layer.whole,
                              rows + (first_row - wanted.first_row) * stride, layer.first_column, part.count);
    }
    return KJT_OK;
}

static kjt_status write_file(saver *job, const char *path, const kjt_model_desc *rest,
                             const kjt_save_options *options, kjt_error *err)
{
    const kjt_plan *plan = job->sharded->plan;
    const char **names = kjti_alloc(plan->num_tables, sizeof(char *), err);
    if (!names)
        return KJT_ERR_NO_MEMORY;
    kjti_settings settings = {job->sharded->settings, names};
    for (int64_t t = 0; t < plan->num_tables; t++)
        if (plan->tables[t].trained)
            names[settings.desc.num_tables++] = plan->tables[t].desc->name;
    const kjti_parts parts = {job->sharded->outline, rest, plan->trains ? &settings : NULL, fetch, job};
    const kjt_status status = kjti_parts_save(&parts, path, options, err);
    kjt_free(names);
    return status;
}

static kjt_status lead(kjt_sharded *sharded, const char *path, const kjt_model_desc *rest,
                       const kjt_save_options *options, kjt_error *err)
{
    saver job = {.sharded = sharded};
    const kjt_status status = write_file(&job, path, rest, options, err);
    if (job.others_left)
        return status;
    /* A block of no rows says that there will be no more. */
    KJTI_TRY(kjti_broadcast(&sharded->comm, &(kjti_row_block){0}, sizeof(kjti_row_block), err));
    return kjti_agree(&sharded->comm, status, err);
}

kjt_status kjt_sharded_save(kjt_sharded *sharded, const char *path, const kjt_model_desc *rest,
                            const kjt_save_options *options, kjt_error *err)
{
    KJTI_REQUIRE(sharded, err);
    sharded->comm.call = KJTI_CALL_SAVE;
    kjt_error own;
    kjt_status status = sharded->optimizer ? kjti_require_stepped(sharded->optimizer, &own) : KJT_OK;
    status = kjti_agree(&sharded->comm, status, &own);
    if (status == KJT_OK)
        status =
            sharded->comm.rank == 0 ? lead(sharded, path, rest, options, &own) : serve_blocks(sharded, &own);
    return kjti_report(status, &own, err);
}
