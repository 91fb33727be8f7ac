/* Creating a sharded model, and its getters. */
#include "shard/sharded.h"

typedef struct creation {
    kjt_sharded *made;
    kjti_source source;
    kjti_mapped_checkpoint checkpoint;
} creation;

static kjt_status open_source(creation *job, const kjt_sharded_desc *desc, kjt_error *err)
{
    if ((desc->model != NULL) + (desc->spec != NULL) + (desc->checkpoint != NULL) != 1)
        return kjti_fail(err, KJT_ERR_INVALID, "give exactly one of model, spec and checkpoint");
    job->source = (kjti_source){desc->spec, desc->model, desc->seed};
    if (desc->checkpoint) {
        KJTI_TRY(kjti_checkpoint_map(desc->checkpoint, &job->checkpoint, err));
        job->source.model = job->checkpoint.model;
        job->source.checkpoint = &job->checkpoint;
    }
    if (job->source.model)
        job->source.spec = kjt_model_spec(job->source.model);
    return KJT_OK;
}

static kjt_status make_plan(creation *job, const kjti_team *team, const kjt_sharded_desc *given,
                            kjt_sharded **result, kjt_error *err)
{
    KJTI_REQUIRE(result, err);
    kjt_sharded_desc desc;
    KJTI_TRY(kjti_read_desc(given, &desc, sizeof desc, err));
    KJTI_TRY(open_source(job, &desc, err));
    job->made = kjti_alloc_zeroed(1, sizeof *job->made, err);
    if (!job->made)
        return KJT_ERR_NO_MEMORY;
    job->made->team = *team;
    return kjti_plan_create(job->source.spec, team->size, desc.options,
                            desc.checkpoint ? &job->checkpoint.settings : NULL, &job->made->plan, err);
}

/* A collection has its kind's tables in the order of the spec, and an output for each of their features. */
static kjt_status list_outputs(kjt_sharded *sharded, kjt_table_kind kind, const kjti_collection *collection,
                               kjt_error *err)
{
    kjti_outputs *outputs = &sharded->outputs[kind];
    outputs->described = kjti_arena_alloc(&sharded->arena, collection->num_outputs, sizeof(kjt_output), err);
    outputs->tables = kjti_arena_alloc(&sharded->arena, collection->num_outputs, sizeof(int64_t), err);
    if (!outputs->described || !outputs->tables)
        return KJT_ERR_NO_MEMORY;
    for (int64_t t = 0; t < sharded->plan->num_tables; t++) {
        const kjti_placed *table = &sharded->plan->tables[t];
        for (int64_t f = 0; table->kind == kind && f < table->desc->num_features; f++, outputs->count++) {
            outputs->described[outputs->count] = collection->routes[outputs->count].output;
            outputs->described[outputs->count].table = NULL;
            outputs->tables[outputs->count] = t;
        }
    }
    return KJT_OK;
}

static kjt_status fill(kjt_sharded *sharded, const kjti_source *source, kjt_error *err)
{
    KJTI_TRY(kjti_load_shards(sharded, source, err));
    const kjt_model_desc *outline = &sharded->outline->desc;
    if (outline->ebc)
        KJTI_TRY(list_outputs(sharded, KJT_KIND_BAG, &outline->ebc->collection, err));
    if (outline->ec)
        KJTI_TRY(list_outputs(sharded, KJT_KIND_SEQUENCE, &outline->ec->collection, err));
    KJTI_TRY(kjti_mail_init(&sharded->sent_bags, &sharded->team, &sharded->arena, err));
    KJTI_TRY(kjti_mail_init(&sharded->received_bags, &sharded->team, &sharded->arena, err));
    KJTI_TRY(kjti_mail_init(&sharded->sender_rows, &sharded->team, &sharded->arena, err));
    return kjti_mail_init(&sharded->owner_rows, &sharded->team, &sharded->arena, err);
}

/* All but the communicator. */
static void destroy(kjt_sharded *sharded)
{
    if (!sharded)
        return;
    kjt_optimizer_free(sharded->optimizer);
    kjt_gradient_free(sharded->replica_gradient);
    kjt_model_free(sharded->outline);
    for (int64_t t = 0; sharded->shards && t < sharded->plan->num_tables; t++)
        kjt_table_free(sharded->shards[t]);
    kjt_plan_free(sharded->plan);
    kjti_buffer_free(&sharded->sent_bags.bytes);
    kjti_buffer_free(&sharded->received_bags.bytes);
    kjti_buffer_free(&sharded->sender_rows.bytes);
    kjti_buffer_free(&sharded->owner_rows.bytes);
    for (int use = 0; use < KJTI_NUM_TRIP_USES; use++)
        kjti_buffer_free(&sharded->scratch[use]);
    kjti_arena_free(&sharded->arena);
    kjt_free(sharded);
}

kjt_status kjt_sharded_create(MPI_Comm communicator, const kjt_sharded_desc *desc, kjt_sharded **sharded,
                              kjt_error *err)
{
    kjti_team team;
    KJTI_TRY(kjti_team_join(&team, communicator, err));
    kjt_error own;
    creation job = {0};
    kjt_status status = kjti_agree(&team, make_plan(&job, &team, desc, sharded, &own), &own);
    if (status == KJT_OK)
        status = kjti_compare_ranks(job.made, &job.source, &own);
    if (status == KJT_OK)
        status = kjti_agree(&team, fill(job.made, &job.source, &own), &own);
    if (status == KJT_OK) {
        *sharded = job.made;
    } else {
        destroy(job.made);
        kjti_team_leave(&team);
    }
    kjti_checkpoint_unmap(&job.checkpoint);
    return kjti_report(status, &own, err);
}

void kjt_sharded_free(kjt_sharded *sharded)
{
    if (sharded)
        kjti_team_leave(&sharded->team);
    destroy(sharded);
}

kjt_status kjti_require_kind(const kjt_sharded *sharded, kjt_table_kind kind, kjt_error *err)
{
    if (sharded->outputs[kind].count == 0)
        return kjti_fail(err, KJT_ERR_INVALID, "the model has no table of kind \"%s\"",
                         kind == KJT_KIND_BAG ? "bag" : "sequence");
    return KJT_OK;
}

kjt_status kjti_require_optimizer(const kjt_sharded *sharded, kjt_error *err)
{
    if (!sharded->optimizer)
        return kjti_fail(err, KJT_ERR_INVALID, "the model does not train; create it with an optimizer");
    return KJT_OK;
}

const kjt_spec *kjt_sharded_spec(const kjt_sharded *sharded)
{
    return sharded->plan->spec;
}

const kjt_plan *kjt_sharded_plan(const kjt_sharded *sharded)
{
    return sharded->plan;
}

const kjt_optimizer_desc *kjt_sharded_optimizer(const kjt_sharded *sharded)
{
    return sharded->optimizer ? &sharded->settings : NULL;
}

int64_t kjt_sharded_num_outputs(const kjt_sharded *sharded, kjt_table_kind kind)
{
    return kind == KJT_KIND_BAG || kind == KJT_KIND_SEQUENCE ? sharded->outputs[kind].count : 0;
}

const kjt_output *kjt_sharded_output(const kjt_sharded *sharded, kjt_table_kind kind, int64_t index)
{
    return index >= 0 && index < kjt_sharded_num_outputs(sharded, kind)
               ? &sharded->outputs[kind].described[index]
               : NULL;
}

int64_t kjt_sharded_dim(const kjt_sharded *sharded)
{
    return sharded->outline->desc.ebc ? kjt_ebc_dim(sharded->outline->desc.ebc) : 0;
}

int64_t kjt_sharded_bytes_sent(const kjt_sharded *sharded)
{
    return sharded->team.bytes_sent;
}
