/* The sharded optimizer. Each rank steps its own shards, once all know that none can fail. */
#include "train/step.h"
#include "shard/sharded.h"

/* ---- Row-wise Adagrad on slices of columns. All slices of a table have the same pending rows, and each
 * tells the others its sums of squares. They add those up in one order, so their states stay equal. ---- */

typedef void slice_fn(kjt_sharded *sharded, const kjti_placed *table, kjti_trainee *slice);

/* Both sides of the all-to-all have one layout, which a visit finds again by extending the runs in order. */
static void visit_slices(kjt_sharded *sharded, slice_fn *visit)
{
    kjti_mail_clear(&sharded->sender_rows, &sharded->comm);
    for (int64_t t = 0; t < sharded->plan->num_tables; t++) {
        const kjti_placed *table = &sharded->plan->tables[t];
        if (!table->trained || table->placement != KJT_PLACE_COLUMNS || !sharded->shards[t])
            continue;
        kjti_trainee *slice = kjti_trainee_of(sharded->optimizer, sharded->shards[t]);
        if (visit)
            visit(sharded, table, slice);
        for (int64_t s = 0; s < table->num_shards; s++)
            (void)kjti_mail_extend(&sharded->sender_rows, table->shards[s].rank,
                                   slice->pending->kept.sums.count * (int64_t)sizeof(float));
    }
}

/* The squares that the slice being visited exchanges with a rank. */
static float *squares_in(const kjt_sharded *sharded, const kjti_mail *mail, int64_t rank)
{
    return kjti_mail_at(mail, rank, sharded->sender_rows.sizes[rank]);
}

static void place_squares(kjt_sharded *sharded, const kjti_placed *table, kjti_trainee *slice)
{
    (void)table;
    slice->squares = squares_in(sharded, &sharded->sender_rows, sharded->comm.rank);
}

static void post_squares(kjt_sharded *sharded, const kjti_placed *table, kjti_trainee *slice)
{
    for (const kjt_shard *shard = table->shards; shard < table->shards + table->num_shards; shard++)
        if (shard->rank != sharded->comm.rank)
            kjti_copy(squares_in(sharded, &sharded->sender_rows, shard->rank), slice->squares,
                      slice->pending->kept.sums.count * (int64_t)sizeof(float));
}

static void average_squares(kjt_sharded *sharded, const kjti_placed *table, kjti_trainee *slice)
{
    for (int64_t i = 0; i < slice->pending->kept.sums.count; i++) {
        float sum = 0;
        for (int64_t s = 0; s < table->num_shards; s++)
            sum += squares_in(sharded, &sharded->owner_rows, table->shards[s].rank)[i];
        slice->squares[i] = sum / (float)table->desc->embedding_dim;
    }
}

static kjt_status measure_squares(kjt_sharded *sharded, kjt_workspace *workspace, kjt_error *err)
{
    visit_slices(sharded, NULL);
    kjti_copy(sharded->owner_rows.sizes, sharded->sender_rows.sizes,
              sharded->comm.size * (int64_t)sizeof(int64_t));
    KJTI_TRY(kjti_mail_reserve(&sharded->sender_rows, &sharded->comm, err));
    KJTI_TRY(kjti_mail_reserve(&sharded->owner_rows, &sharded->comm, err));
    visit_slices(sharded, place_squares);
    kjti_sum_squares(sharded->optimizer, workspace);
    visit_slices(sharded, post_squares);
    return KJT_OK;
}

static kjt_status share_squares(kjt_sharded *sharded, kjt_workspace *workspace, kjt_error *err)
{
    KJTI_TRY(kjti_all_to_all(&sharded->comm, measure_squares(sharded, workspace, err), &sharded->sender_rows,
                             &sharded->owner_rows, err));
    visit_slices(sharded, average_squares);
    return KJT_OK;
}

/* ---- Calls ---- */

static kjt_status step(kjt_sharded *sharded, kjt_workspace *workspace, kjt_error *err)
{
    kjt_status status = kjti_require_optimizer(sharded, err);
    if (status == KJT_OK)
        status = kjti_reserve_step(sharded->optimizer, workspace, err);
    KJTI_TRY(kjti_agree(&sharded->comm, status, err));
    if (sharded->plan->optimizer.algorithm == KJT_ROWWISE_ADAGRAD)
        KJTI_TRY(share_squares(sharded, workspace, err));
    (void)kjt_optimizer_step(sharded->optimizer, workspace, NULL); /* reserved, so it cannot fail */
    kjti_publish_settings(sharded);
    return KJT_OK;
}

kjt_status kjt_sharded_step(kjt_sharded *sharded, kjt_workspace *workspace, kjt_error *err)
{
    KJTI_REQUIRE(sharded, err);
    sharded->comm.call = KJTI_CALL_STEP;
    kjt_error own;
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    return kjti_report(kjti_workspace_end(workspace, &temporary, step(sharded, workspace, &own)), &own, err);
}

kjt_status kjt_sharded_discard(kjt_sharded *sharded, kjt_error *err)
{
    KJTI_REQUIRE(sharded, err);
    sharded->comm.call = KJTI_CALL_DISCARD;
    kjt_error own;
    const kjt_status status = kjti_agree(&sharded->comm, kjti_require_optimizer(sharded, &own), &own);
    if (status == KJT_OK)
        kjt_optimizer_discard(sharded->optimizer);
    return kjti_report(status, &own, err);
}

static kjt_status set_lr(kjt_sharded *sharded, double lr, kjt_error *err)
{
    KJTI_TRY(kjti_agree(&sharded->comm, kjti_require_optimizer(sharded, err), err));
    double first = lr;
    KJTI_TRY(kjti_broadcast(&sharded->comm, &first, sizeof first, err));
    const double before = sharded->optimizer->desc.lr;
    kjt_status status = kjt_optimizer_set_lr(sharded->optimizer, lr, err);
    if (status == KJT_OK && lr != first)
        status = kjti_fail(err, KJT_ERR_INVALID, "lr is %g, but %g on rank 0", lr, first);
    status = kjti_agree(&sharded->comm, status, err);
    if (status != KJT_OK)
        sharded->optimizer->desc.lr = before;
    kjti_publish_settings(sharded);
    return status;
}

kjt_status kjt_sharded_set_lr(kjt_sharded *sharded, double lr, kjt_error *err)
{
    KJTI_REQUIRE(sharded, err);
    sharded->comm.call = KJTI_CALL_SET_LR;
    kjt_error own;
    return kjti_report(set_lr(sharded, lr, &own), &own, err);
}
