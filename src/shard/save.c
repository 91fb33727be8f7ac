/* Saving. Rank 0 runs the ordinary writer on the model's outline, and asks the others for each block of rows
 * that it needs. Only it touches the file, so the writer's guarantees hold whichever rank dies. */
#include "embedding/row_format.h"
#include "shard/layer.h"

/* Rows of a layer. A count of 0 says that there will be no more. */
typedef struct block {
    int64_t table;
    int64_t slot;
    int64_t first_row;
    int64_t count;
} block;

/* ---- Collecting a block ---- */

/* The part of the block that a shard sends, which may be no rows. Of equal copies, only the first is sent. */
static block overlap(const kjt_plan *plan, block wanted, int64_t index)
{
    const kjti_placed *table = &plan->tables[wanted.table];
    const kjt_shard *shard = &table->shards[index];
    const kjti_layer layer = kjti_layer_of(plan, wanted.table, wanted.slot, shard);
    const bool is_copy = index > 0 && table->placement != KJT_PLACE_ROWS && layer.part.dim == layer.whole.dim;
    const int64_t end = kjti_min(wanted.first_row + wanted.count, shard->first_row + shard->num_rows);
    wanted.first_row = kjti_max(wanted.first_row, shard->first_row);
    wanted.count = is_copy ? 0 : kjti_max(end - wanted.first_row, 0);
    return wanted;
}

static kjt_status post_rows(kjt_sharded *sharded, block wanted, kjt_error *err)
{
    const kjti_placed *table = &sharded->plan->tables[wanted.table];
    kjti_mail *out = &sharded->owner_rows;
    kjti_mail *in = &sharded->sender_rows;
    kjti_mail_clear(out, &sharded->team);
    kjti_mail_clear(in, &sharded->team);
    const uint8_t *own_rows = NULL;
    for (int64_t s = 0; s < table->num_shards; s++) {
        const kjt_shard *shard = &table->shards[s];
        const block part = overlap(sharded->plan, wanted, s);
        const int64_t stride = kjti_layer_of(sharded->plan, wanted.table, wanted.slot, shard).part.stride;
        if (sharded->team.rank == 0)
            in->sizes[shard->rank] = part.count * stride;
        if (sharded->team.rank == shard->rank && part.count > 0) {
            out->sizes[0] = part.count * stride;
            own_rows = kjti_layer_data(sharded, wanted.table, wanted.slot) +
                       (part.first_row - shard->first_row) * stride;
        }
    }
    KJTI_TRY(kjti_mail_reserve(out, &sharded->team, err));
    if (own_rows)
        kjti_copy(out->bytes.data, own_rows, out->sizes[0]);
    return kjti_mail_reserve(in, &sharded->team, err);
}

static kjt_status collect(kjt_sharded *sharded, block wanted, kjt_error *err)
{
    return kjti_exchange(&sharded->team, post_rows(sharded, wanted, err), &sharded->owner_rows,
                         &sharded->sender_rows, err);
}

/* What the other ranks do. A block that fails has failed on rank 0 too, which then asks for no more. */
static kjt_status serve_blocks(kjt_sharded *sharded, kjt_error *err)
{
    for (;;) {
        block wanted;
        KJTI_TRY(kjti_broadcast(&sharded->team, &wanted, sizeof wanted, err));
        if (wanted.count == 0)
            return kjti_agree(&sharded->team, KJT_OK, err);
        KJTI_TRY(collect(sharded, wanted, err));
    }
}

/* ---- Rank 0 ---- */

typedef struct saver {
    kjt_sharded *sharded;
    kjt_model *model;
    const kjt_table_desc *stored_tables;
    block *layers;    /* by the writer's index: the tables, and then the state */
    bool others_left; /* because a block failed, which all ranks then know */
    kjti_arena arena;
} saver;

static kjt_status fetch(void *context, int64_t index, int64_t first_row, int64_t count, void *rows,
                        kjt_error *err)
{
    saver *job = context;
    kjt_sharded *sharded = job->sharded;
    block wanted = {job->layers[index].table, job->layers[index].slot, first_row, count};
    job->others_left = true;
    KJTI_TRY(kjti_broadcast(&sharded->team, &wanted, sizeof wanted, err));
    KJTI_TRY(collect(sharded, wanted, err));
    job->others_left = false;

    const kjti_placed *table = &sharded->plan->tables[wanted.table];
    for (int64_t s = 0; s < table->num_shards; s++) {
        const block part = overlap(sharded->plan, wanted, s);
        kjti_layer layer = kjti_layer_of(sharded->plan, wanted.table, wanted.slot, &table->shards[s]);
        if (wanted.slot == KJTI_WEIGHTS)
            layer.whole.stride = job->stored_tables[wanted.table].row_stride;
        if (part.count > 0)
            kjti_copy_columns(&layer.part, kjti_mail_at(&sharded->sender_rows, table->shards[s].rank, 0),
                              &layer.whole,
                              (uint8_t *)rows + (part.first_row - first_row) * layer.whole.stride,
                              layer.first_column, part.count);
    }
    return KJT_OK;
}

static kjt_status list_optimizer(saver *job, kjti_save_plan *writing, kjt_error *err)
{
    const kjt_plan *plan = job->sharded->plan;
    const char **names = kjti_arena_alloc(&job->arena, plan->num_tables, sizeof(char *), err);
    kjt_extra *state = kjti_arena_alloc(&job->arena, plan->num_tables * KJTI_STATE_SLOTS, sizeof *state, err);
    if (!names || !state)
        return KJT_ERR_NO_MEMORY;
    kjti_settings settings = {job->sharded->settings, names};
    writing->state = state;
    for (int64_t t = 0; t < plan->num_tables; t++) {
        const kjt_table_desc *table = plan->tables[t].desc;
        if (plan->tables[t].trained)
            names[settings.desc.num_tables++] = table->name;
        for (int64_t slot = 0; slot < KJTI_STATE_SLOTS; slot++) {
            const int64_t columns = kjti_state_columns(plan, &plan->tables[t], slot, table->embedding_dim);
            if (columns == 0)
                continue;
            job->layers[plan->num_tables + writing->num_state] = (block){t, slot};
            KJTI_TRY(kjti_state_tensor(&job->arena, table->name, settings.desc.algorithm, slot,
                                       kjt_matrix_f32(NULL, table->num_embeddings, columns),
                                       &state[writing->num_state++], err));
        }
    }
    return kjti_settings_to_json(&settings, &job->arena, &writing->settings, err);
}

static kjt_status attach_rest(saver *job, const kjt_model_desc *rest, kjt_error *err)
{
    const kjt_model *outline = job->sharded->outline;
    const kjt_ebc *ebc = outline->desc.ebc;
    KJTI_TRY(kjti_model_assemble(outline->desc.spec, outline->tables,
                                 ebc ? kjt_ebc_describe(ebc)->position_weights : NULL, &job->model, err));
    kjt_model_desc given = {0};
    if (rest)
        KJTI_TRY(kjti_read_desc(rest, &given, sizeof given, err));
    given.flags = 0;
    return kjti_model_attach_given(job->model, &given, err);
}

static kjt_status write_file(saver *job, const char *path, const kjt_model_desc *rest,
                             const kjt_save_options *options, kjt_error *err)
{
    const kjt_plan *plan = job->sharded->plan;
    kjt_save_options given = {0};
    if (options)
        KJTI_TRY(kjti_read_desc(options, &given, sizeof given, err));
    KJTI_TRY(attach_rest(job, rest, err));
    kjti_save_plan writing = {.fetch = fetch,
                              .convert_context = job,
                              .progress = given.progress,
                              .progress_context = given.progress_context};
    KJTI_TRY(kjti_save_plan_init(&writing, job->model, &job->arena, err));
    job->layers =
        kjti_arena_alloc(&job->arena, plan->num_tables * (1 + KJTI_STATE_SLOTS), sizeof(block), err);
    if (!job->layers)
        return KJT_ERR_NO_MEMORY;
    for (int64_t t = 0; t < plan->num_tables; t++)
        job->layers[t] = (block){t, KJTI_WEIGHTS};
    job->stored_tables = writing.tables;
    if (plan->trains)
        KJTI_TRY(list_optimizer(job, &writing, err));
    return kjti_model_write(job->model, &writing, path, err);
}

static kjt_status lead(kjt_sharded *sharded, const char *path, const kjt_model_desc *rest,
                       const kjt_save_options *options, kjt_error *err)
{
    saver job = {.sharded = sharded};
    const kjt_status status = write_file(&job, path, rest, options, err);
    kjt_model_free(job.model);
    kjti_arena_free(&job.arena);
    if (job.others_left)
        return status;
    KJTI_TRY(kjti_broadcast(&sharded->team, &(block){0}, sizeof(block), err));
    return kjti_agree(&sharded->team, status, err);
}

kjt_status kjt_sharded_save(kjt_sharded *sharded, const char *path, const kjt_model_desc *rest,
                            const kjt_save_options *options, kjt_error *err)
{
    KJTI_REQUIRE(sharded, err);
    sharded->team.call = KJTI_CALL_SAVE;
    kjt_error own;
    kjt_status status = sharded->optimizer ? kjti_require_stepped(sharded->optimizer, &own) : KJT_OK;
    status = kjti_agree(&sharded->team, status, &own);
    if (status == KJT_OK)
        status =
            sharded->team.rank == 0 ? lead(sharded, path, rest, options, &own) : serve_blocks(sharded, &own);
    return kjti_report(status, &own, err);
}
