#include "rank/scoring.h"

kjt_status kjti_scoring_init(kjti_scoring *scoring, const kjti_network *network, int64_t num_threads,
                             bool trains, kjt_error *err)
{
    scoring->network = network;
    scoring->sizes = network->sizes;
    KJTI_TRY(kjt_workspace_create(num_threads, &scoring->workspace, err));
    num_threads = kjt_workspace_num_threads(scoring->workspace);
    scoring->runs = kjt_allocate(network->num_fields + 1, sizeof *scoring->runs, err);
    scoring->field_order = kjt_allocate(2 * network->num_fields, sizeof *scoring->field_order, err);
    if (!scoring->runs || !scoring->field_order ||
        !(scoring->passes = kjti_zeros(num_threads, sizeof *scoring->passes, err)))
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < num_threads; i++)
        KJTI_TRY(kjti_pass_init(&scoring->passes[i], network, KJTI_BLOCK_ROWS, trains, err));
    return KJT_OK;
}

void kjti_scoring_free(kjti_scoring *scoring)
{
    for (int64_t i = 0; scoring->passes && i < kjt_workspace_num_threads(scoring->workspace); i++)
        kjti_pass_free(&scoring->passes[i]);
    kjt_free(scoring->passes);
    kjt_free(scoring->runs);
    kjt_free(scoring->field_order);
    kjt_free(scoring->inputs.data);
    kjt_workspace_free(scoring->workspace);
    *scoring = (kjti_scoring){0};
}

kjt_status kjti_scoring_follow(kjti_scoring *scoring, const kjti_network *network, kjt_error *err)
{
    const int64_t num_threads = kjt_workspace_num_threads(scoring->workspace);
    if (scoring->sizes == network->sizes) {
        scoring->network = network;
        for (int64_t i = 0; i < num_threads; i++)
            scoring->passes[i].network = network;
        return KJT_OK;
    }
    kjti_scoring made = {0};
    const kjt_status status = kjti_scoring_init(&made, network, num_threads, false, err);
    kjti_scoring_free(status == KJT_OK ? scoring : &made);
    if (status == KJT_OK)
        *scoring = made;
    return status;
}

kjt_status kjti_look_up(kjti_scoring *scoring, const kjt_ebc *ebc, const kjt_tensor *batch, kjt_matrix dense,
                        kjti_block *block, kjt_error *err)
{
    const kjti_network *network = scoring->network;
    const int64_t rows = kjt_tensor_batch_size(batch);
    if (network->num_dense > 0 &&
        (dense.rows != rows || dense.cols != network->num_dense || dense.type != KJT_F32 ||
         dense.stride < dense.cols || (!dense.data && rows > 0)))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "the dense values must be %" PRId64 " x %" PRId64
                         " of fp32; a reader gives them under KJT_READ_DENSE",
                         rows, network->num_dense);
    /* The fields start on a cache line. */
    const int64_t gap = -network->front & 15;
    const int64_t stride = kjti_round_up(gap + network->width, 16);
    float *inputs = kjti_room(&scoring->inputs, kjti_mul(rows + 1, stride * (int64_t)sizeof(float)), err);
    if (!inputs)
        return KJT_ERR_NO_MEMORY;
    *block = (kjti_block){
        rows, {network->num_dense > 0 ? dense.data : NULL, dense.stride}, {inputs + gap, stride}};
    const kjt_matrix pooled = {inputs + gap + network->front, rows, network->width - network->front, stride,
                               KJT_F32};
    return kjt_ebc_forward(ebc, batch, scoring->workspace, pooled, err);
}

/* ---- What all samples share ---- */

static bool rows_agree(kjti_rows_of matrix, int64_t rows, int64_t first, int64_t cols)
{
    for (int64_t row = 1; cols > 0 && row < rows; row++)
        if (!kjti_same_bytes(matrix.data + first, kjti_row_at(matrix, row) + first,
                             cols * (int64_t)sizeof(float)))
            return false;
    return true;
}

static bool is_one_bag(const kjt_tensor *batch, const char *feature)
{
    int64_t key = 0;
    return kjt_tensor_find(batch, feature, &key, NULL) == KJT_OK && kjt_tensor_at(batch, key).num_bags == 1;
}

static void find_shared(const kjti_scoring *scoring, const kjt_ebc *ebc, const kjt_tensor *batch,
                        kjti_block *block)
{
    const kjti_network *network = scoring->network;
    if (!kjt_tensor_has_inverse(batch))
        return;
    kjti_column_run *run = scoring->runs;
    *run = (kjti_column_run){network->front, rows_agree(block->dense, block->rows, 0, network->num_dense)};
    block->runs = run;
    block->order.fields = scoring->field_order;
    int64_t *own = scoring->field_order + network->num_fields;
    for (int64_t f = 0; f < network->num_fields; f++) {
        const bool is_shared = is_one_bag(batch, kjt_ebc_output(ebc, f)->feature);
        run += run->end > 0 && run->is_shared != is_shared;
        *run = (kjti_column_run){network->front + (f + 1) * network->dim, is_shared};
        *(is_shared ? &scoring->field_order[block->order.num_shared++] : own++) = f;
    }
    /* In their order, so that a batch which shares nothing gets the bits of its expansion. */
    memmove(scoring->field_order + block->order.num_shared, scoring->field_order + network->num_fields,
            (size_t)(network->num_fields - block->order.num_shared) * sizeof *own);
}

/* ---- Logits ---- */

enum {
    /* Each is a sum of tall tiles alone. */
    MANY_ROWS = KJTI_BLOCK_ROWS - 2,
    FEW_ROWS = 42,
    CACHED_FLOATS = 1 << 17,
    SHARED_OUT_FLOATS = 1 << 18, /* of inputs, below which a network without layers stays on one thread */
};

/* Each block reads all of the weights, so many rows are best, unless only fewer leave those in the cache. */
static int64_t rows_in_block(const kjti_scoring *scoring)
{
    const bool crowds_the_cache =
        scoring->network->num_values <= CACHED_FLOATS &&
        scoring->passes->num_floats + KJTI_BLOCK_ROWS * scoring->network->width > CACHED_FLOATS;
    return crowds_the_cache ? FEW_ROWS : MANY_ROWS;
}

typedef struct job {
    kjti_pass *passes;
    int64_t step;
    kjti_block block;
    float *logits;
} job;

static void run_block(void *context, int64_t task, int64_t worker)
{
    const job *all = context;
    const int64_t first = task * all->step;
    kjti_forward(&all->passes[worker], kjti_part_of(all->block, first, all->step), all->logits + first);
}

kjt_status kjti_find_logits(kjti_scoring *scoring, const kjt_ebc *ebc, const kjt_tensor *batch,
                            kjt_matrix dense, float *logits, kjt_error *err)
{
    const kjti_network *network = scoring->network;
    job all = {scoring->passes, rows_in_block(scoring)};
    all.logits = logits;
    KJTI_TRY(kjti_look_up(scoring, ebc, batch, dense, &all.block, err));
    find_shared(scoring, ebc, batch, &all.block);
    const int64_t num_blocks = kjti_ceil_div(all.block.rows, all.step);
    if (network->top.count > 0 || all.block.rows * network->width >= SHARED_OUT_FLOATS)
        kjt_workspace_run(scoring->workspace, num_blocks, run_block, &all);
    else
        for (int64_t block = 0; block < num_blocks; block++)
            run_block(&all, block, 0);
    return kjti_add_couples(&network->couples, batch, logits, err);
}
