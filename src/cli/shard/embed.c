/* Rank 0 reads the file and writes the matrix. It gives each rank a slice of every batch, and collects their
 * rows. */
#include <kjt/shard.h>

#include <stdlib.h>

#include "cli/embedder.h"
#include "cli/shard/planning.h"
#include "shard/comm.h"

typedef struct crew {
    kjti_comm comm;
    kjt_model *model;
    kjt_plan_options options;
    kjt_sharded *sharded;
    kjt_workspace *workspace;
    /* Slices go out as tensor bytes, and none at all ends the run. What comes back is a counter of bad or
     * unknown ids for each output, and then the rows. */
    kjti_mail out, in;
    kjt_tensor **slices;
    bool has_failed; /* and every rank knows */
    int64_t samples;
    kjti_arena arena;
} crew;

static int64_t counters_size(const crew *c)
{
    return kjt_sharded_num_outputs(c->sharded, KJT_KIND_BAG) * (int64_t)sizeof(int64_t);
}

/* ---- Every rank ---- */

static kjt_status prepare_slice(crew *c, kjt_tensor **slice, kjt_matrix *rows, kjt_error *err)
{
    const kjt_bytes_desc bytes = {sizeof bytes, kjti_mail_at(&c->in, 0, 0), c->in.sizes[0]};
    KJTI_TRY(kjt_tensor_from_bytes(&bytes, slice, NULL, err));
    *rows = kjt_matrix_f32(NULL, kjt_tensor_batch_size(*slice), kjt_sharded_dim(c->sharded));
    kjti_mail_clear(&c->out, &c->comm);
    c->out.sizes[0] = kjti_add(counters_size(c), kjti_mul(rows->rows, rows->cols * (int64_t)sizeof(float)));
    KJTI_TRY(kjti_mail_reserve(&c->out, &c->comm, err));
    rows->data = kjti_mail_at(&c->out, 0, counters_size(c));
    return KJT_OK;
}

/* Looks up the slice that has arrived, and returns the rows to rank 0. */
static kjt_status pool_slice(crew *c, kjt_error *err)
{
    kjt_tensor *slice = NULL;
    kjt_matrix rows = {0};
    kjt_status status = kjti_agree(&c->comm, prepare_slice(c, &slice, &rows, err), err);
    if (status == KJT_OK)
        status = kjt_sharded_ebc_forward(c->sharded, slice, c->workspace, rows, err);
    kjt_tensor_free(slice);
    KJTI_TRY(status);
    int64_t *counters = kjti_mail_at(&c->out, 0, 0);
    const kjt_array bad_ids = kjt_workspace_bad_ids(c->workspace);
    for (int64_t i = 0; i < bad_ids.count; i++)
        counters[i] = kjt_int_at(bad_ids, i) + kjt_int_at(kjt_workspace_unknown_ids(c->workspace), i);
    return kjti_deliver(&c->comm, KJT_OK, &c->out, &c->in, err);
}

static kjt_status follow(crew *c, kjt_error *err)
{
    for (;;) {
        kjti_mail_clear(&c->out, &c->comm);
        KJTI_TRY(kjti_deliver(&c->comm, kjti_mail_reserve(&c->out, &c->comm, err), &c->out, &c->in, err));
        if (c->in.sizes[0] == 0)
            return KJT_OK;
        KJTI_TRY(pool_slice(c, err));
    }
}

/* ---- Rank 0 ---- */

static kjt_status post_slices(crew *c, const kjt_tensor *batch, kjt_error *err)
{
    const int64_t samples = kjt_tensor_batch_size(batch);
    const int64_t share = kjti_ceil_div(samples, c->comm.size);
    for (int rank = 0; rank < c->comm.size; rank++) {
        const int64_t first = kjti_min(rank * share, samples);
        KJTI_TRY(
            kjt_tensor_slice_samples(batch, first, kjti_min(share, samples - first), &c->slices[rank], err));
        KJTI_TRY(kjt_tensor_to_bytes(c->slices[rank], NULL, 0, &c->out.sizes[rank], err));
    }
    KJTI_TRY(kjti_mail_reserve(&c->out, &c->comm, err));
    for (int rank = 0; rank < c->comm.size; rank++)
        KJTI_TRY(kjt_tensor_to_bytes(c->slices[rank], kjti_mail_at(&c->out, rank, 0), c->out.sizes[rank],
                                     &c->out.sizes[rank], err));
    return KJT_OK;
}

static void collect_rows(const crew *c, char *rows, int64_t *bad_ids)
{
    for (int rank = 0; rank < c->comm.size; rank++) {
        for (int64_t i = 0; i < kjt_sharded_num_outputs(c->sharded, KJT_KIND_BAG); i++) {
            int64_t count = 0; /* the run may start at any multiple of 4 */
            memcpy(&count, kjti_mail_at(&c->in, rank, i * (int64_t)sizeof count), sizeof count);
            bad_ids[i] += count;
        }
        const int64_t size = c->in.sizes[rank] - counters_size(c);
        kjti_copy(rows, kjti_mail_at(&c->in, rank, counters_size(c)), size);
        rows += size;
    }
}

static kjt_status pool_batch(const cli_pooler *pooler, const kjt_tensor *batch, kjt_matrix out,
                             int64_t *bad_ids, kjt_error *err)
{
    crew *c = pooler->context;
    const kjt_status posted = post_slices(c, batch, err);
    for (int rank = 0; rank < c->comm.size; rank++) {
        kjt_tensor_free(c->slices[rank]);
        c->slices[rank] = NULL;
    }
    KJTI_TRY(posted);
    c->has_failed = true;
    KJTI_TRY(kjti_deliver(&c->comm, KJT_OK, &c->out, &c->in, err));
    KJTI_TRY(pool_slice(c, err));
    c->has_failed = false;
    collect_rows(c, out.data, bad_ids);
    c->samples += out.rows;
    return KJT_OK;
}

static kjt_status lead(crew *c, const kjt_file_desc *file, kjt_error *err)
{
    kjt_status status = cli_embed_file(c->model, file, &(cli_pooler){pool_batch, c->workspace, c}, err);
    if (c->has_failed)
        return status;
    kjti_mail_clear(&c->out, &c->comm);
    if (status == KJT_OK)
        status = kjti_mail_reserve(&c->out, &c->comm, err);
    if (status == KJT_OK)
        return kjti_deliver(&c->comm, KJT_OK, &c->out, &c->in, err);
    kjt_error told = *err; /* a copy, since a fault in the file needs no rank before it */
    return kjti_agree(&c->comm, status, &told);
}

/* ---- The command ---- */

static kjt_status prepare(crew *c, const char *model_path, kjt_error *err)
{
    KJTI_TRY(cli_load_pooled_model(model_path, &c->model, err));
    KJTI_TRY(cli_describe_plan(kjt_model_spec(c->model), &c->arena, &c->options, err));
    /* Ranks usually share a machine's CPUs out among themselves already. */
    KJTI_TRY(kjt_workspace_create(kjti_max(cli_num_threads(), 1), &c->workspace, err));
    KJTI_TRY(kjti_mail_init(&c->out, &c->comm, &c->arena, err));
    KJTI_TRY(kjti_mail_init(&c->in, &c->comm, &c->arena, err));
    c->slices = kjti_arena_zeroed(&c->arena, c->comm.size, sizeof(kjt_tensor *), err);
    return c->slices ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static void report_traffic(const crew *c)
{
    const int64_t own = kjt_sharded_bytes_sent(c->sharded);
    int64_t total = 0;
    MPI_Reduce(&own, &total, 1, MPI_INT64_T, MPI_SUM, 0, c->comm.communicator);
    if (c->comm.rank == 0 && cli_wants_stats())
        cli_note("lookups sent %" PRId64 " bytes between %d rank%s, %.1f a sample", total, c->comm.size,
                 cli_plural(c->comm.size), (double)total / (double)kjti_max(c->samples, 1));
}

static kjt_status embed(crew *c, const char *model_path, const kjt_file_desc *file, kjt_error *err)
{
    KJTI_TRY(kjti_agree(&c->comm, prepare(c, model_path, err), err));
    const kjt_sharded_desc desc = {.struct_size = sizeof desc, .model = c->model, .options = &c->options};
    KJTI_TRY(kjt_sharded_create(MPI_COMM_WORLD, &desc, &c->sharded, err));
    KJTI_TRY(c->comm.rank == 0 ? lead(c, file, err) : follow(c, err));
    report_traffic(c);
    return KJT_OK;
}

static void disband(crew *c)
{
    kjt_sharded_free(c->sharded);
    kjt_model_free(c->model);
    kjt_workspace_free(c->workspace);
    kjti_buffer_free(&c->out.bytes);
    kjti_buffer_free(&c->in.bytes);
    kjti_arena_free(&c->arena);
    kjti_comm_leave(&c->comm);
}

static kjt_status run(char *const *operands, kjt_error *err)
{
    const kjt_file_desc file = cli_check_embedding(operands[1]);
    cli_check_plan_options();
    crew c = {0};
    int provided = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided); /* ends the job itself if it fails */
    KJTI_TRY(kjti_comm_join(&c.comm, MPI_COMM_WORLD, err));

    const kjt_status status = embed(&c, operands[0], &file, err);
    /* Said once, and before any rank can exit, upon which mpirun ends the others. */
    if (status != KJT_OK && c.comm.rank == 0)
        cli_note("%s", err->message);
    MPI_Barrier(c.comm.communicator);
    disband(&c);
    MPI_Finalize();
    if (status != KJT_OK)
        exit(EXIT_FAILURE);
    return KJT_OK;
}

const cli_command cli_shard_embed = {
    .name = "embed",
    .operands = {"MODEL", "FILE"},
    .summary = "do what 'kjt embed' does, with the tables spread over the ranks",
    .details = "Start it with mpirun. Every rank reads its own part of MODEL. Rank 0 reads FILE, shares\n"
               "each batch out and writes the matrix. Lookups use one thread a rank, unless --threads\n"
               "is given.",
    .options = {cli_embed_options, cli_plan_options, cli_batch_options, cli_file_options, cli_model_options},
    .run = run,
};
