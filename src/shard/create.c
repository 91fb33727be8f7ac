/* Creating and freeing a sharded model. */
#include "shard/compare.h"
#include "shard/load.h"
#include "shard/plan_create.h"

typedef struct creation {
    kjt_sharded *made;
    kjti_origin origin;
    kjti_mapped_checkpoint checkpoint;
} creation;

static kjt_status open_origin(creation *job, const kjt_sharded_desc *desc, kjt_error *err)
{
    if ((desc->model != NULL) + (desc->spec != NULL) + (desc->checkpoint != NULL) != 1)
        return kjti_fail(err, KJT_ERR_INVALID, "give exactly one of model, spec and checkpoint");
    job->origin = (kjti_origin){desc->spec, desc->model, desc->seed};
    if (desc->checkpoint) {
        KJTI_TRY(kjti_checkpoint_map(desc->checkpoint, &job->checkpoint, err));
        job->origin.model = job->checkpoint.model;
        job->origin.checkpoint = &job->checkpoint;
    }
    if (job->origin.model)
        job->origin.spec = kjt_model_spec(job->origin.model);
    return KJT_OK;
}

static kjt_status make_plan(creation *job, const kjti_comm *comm, const kjt_sharded_desc *given,
                            kjt_sharded **result, kjt_error *err)
{
    KJTI_REQUIRE(result, err);
    kjt_sharded_desc desc;
    KJTI_TRY(kjti_read_desc(given, &desc, sizeof desc, err));
    KJTI_TRY(open_origin(job, &desc, err));
    job->made = kjti_alloc_zeroed(1, sizeof *job->made, err);
    if (!job->made)
        return KJT_ERR_NO_MEMORY;
    job->made->comm = *comm;
    const kjti_plan_subject subject = {job->origin.spec, job->origin.model,
                                       desc.checkpoint ? &job->checkpoint.settings : NULL};
    return kjti_plan_create(subject, comm->size, desc.options, &job->made->plan, err);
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

static kjt_status fill(kjt_sharded *sharded, const kjti_origin *origin, kjt_error *err)
{
    KJTI_TRY(kjti_load_shards(sharded, origin, err));
    const kjt_model_desc *outline = &sharded->outline->desc;
    if (outline->ebc)
        KJTI_TRY(list_outputs(sharded, KJT_KIND_BAG, &outline->ebc->collection, err));
    if (outline->ec)
        KJTI_TRY(list_outputs(sharded, KJT_KIND_SEQUENCE, &outline->ec->collection, err));
    KJTI_TRY(kjti_mail_init(&sharded->sent_bags, &sharded->comm, &sharded->arena, err));
    KJTI_TRY(kjti_mail_init(&sharded->received_bags, &sharded->comm, &sharded->arena, err));
    KJTI_TRY(kjti_mail_init(&sharded->sender_rows, &sharded->comm, &sharded->arena, err));
    return kjti_mail_init(&sharded->owner_rows, &sharded->comm, &sharded->arena, err);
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
    for (int use = 0; use < KJTI_NUM_EXCHANGE_BUFFERS; use++)
        kjti_buffer_free(&sharded->scratch[use]);
    kjti_arena_free(&sharded->arena);
    kjt_free(sharded);
}

kjt_status kjt_sharded_create(MPI_Comm communicator, const kjt_sharded_desc *desc, kjt_sharded **sharded,
                              kjt_error *err)
{
    kjti_comm comm;
    KJTI_TRY(kjti_comm_join(&comm, communicator, err));
    kjt_error own;
    creation job = {0};
    kjt_status status = kjti_agree(&comm, make_plan(&job, &comm, desc, sharded, &own), &own);
    if (status == KJT_OK)
        status = kjti_compare_ranks(job.made, &job.origin, &own);
    if (status == KJT_OK)
        status = kjti_agree(&comm, fill(job.made, &job.origin, &own), &own);
    if (status == KJT_OK) {
        *sharded = job.made;
    } else {
        destroy(job.made);
        kjti_comm_leave(&comm);
    }
    kjti_checkpoint_unmap(&job.checkpoint);
    return kjti_report(status, &own, err);
}

void kjt_sharded_free(kjt_sharded *sharded)
{
    if (sharded)
        kjti_comm_take_leave(&sharded->comm);
    destroy(sharded);
}
