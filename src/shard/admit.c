/* Sharded admission. Every rank gets every rank's ids, and admits them all to its own copy of the
 * vocabularies. So the copies stay equal, and each rank writes those new rows that are its own. */
#include "embedding/admit.h"
#include "shard/serve.h"

/* What a rank sends for each output whose table has a vocabulary. The ids follow, and then any uses. */
typedef struct list_head {
    int64_t count;
    int64_t has_uses;
} list_head;

static int64_t size_of_list(list_head head)
{
    return (int64_t)sizeof head + head.count * (1 + head.has_uses) * (int64_t)sizeof(int64_t);
}

static bool admits(const kjti_exchange *exchange, int64_t output)
{
    return kjti_table_of(exchange, output)->desc->vocabulary != NULL;
}

/* ---- Sending ---- */

/* Ids of stored bags that no sample uses are left out, so the list may be shorter. */
static list_head longest_list(const kjt_jagged *input)
{
    return (list_head){input->values.count, input->inverse != NULL};
}

/* Returns its size. */
static int64_t write_list(const kjt_jagged *input, int64_t *per_bag, list_head *head)
{
    *head = longest_list(input);
    int64_t *ids = (int64_t *)(head + 1);
    int64_t *uses = head->has_uses ? ids + head->count : NULL;
    head->count = kjti_list_ids(input, per_bag, ids, uses);
    if (uses)
        memmove(ids + head->count, uses, (size_t)head->count * sizeof *uses);
    return size_of_list(*head);
}

static kjt_status post_lists(kjti_exchange *exchange)
{
    int64_t most_size = 0;
    int64_t most_bags = 0;
    for (int64_t i = 0; i < exchange->num_outputs; i++) {
        const kjt_jagged *input = &exchange->lookups[i].input;
        if (!admits(exchange, i))
            continue;
        most_size = kjti_add(most_size, size_of_list(longest_list(input)));
        most_bags = kjti_max(most_bags, input->inverse ? input->num_bags : 0);
    }
    kjti_mail *mail = &exchange->sharded->sent_bags;
    char *bytes = kjti_buffer_reuse(&mail->bytes, most_size, 1, exchange->err);
    int64_t *per_bag = kjti_exchange_scratch(exchange, KJTI_BUFFER_BAG_USES, most_bags, sizeof *per_bag);
    if (!bytes || !per_bag)
        return KJT_ERR_NO_MEMORY;
    int64_t size = 0;
    for (int64_t i = 0; i < exchange->num_outputs; i++)
        if (admits(exchange, i))
            size += write_list(&exchange->lookups[i].input, per_bag, (list_head *)(bytes + size));
    kjti_mail_address_to_all(mail, &exchange->sharded->comm, size);
    return KJT_OK;
}

/* ---- Joining, in the order of the joined batch: by output, and then by rank ---- */

typedef struct joined_lists {
    int64_t *cursors; /* in each rank's run */
    int64_t *ids;
    int64_t *uses;
    int64_t num_ids;
    kjti_table_admission *tables;
    int64_t num_tables;
} joined_lists;

static kjt_status make_room(kjti_exchange *exchange, joined_lists *joined)
{
    const int num_ranks = exchange->sharded->comm.size;
    const int64_t most_ids = exchange->sharded->received_bags.starts[num_ranks] / (int64_t)sizeof(int64_t);
    joined->cursors = kjti_exchange_scratch(exchange, KJTI_BUFFER_CURSORS, num_ranks, sizeof(int64_t));
    joined->ids = kjti_exchange_scratch(exchange, KJTI_BUFFER_JOINED_IDS, 2 * most_ids, sizeof(int64_t));
    joined->tables = kjti_exchange_scratch(exchange, KJTI_BUFFER_ADMISSIONS, exchange->num_outputs,
                                           sizeof *joined->tables);
    if (!joined->cursors || !joined->ids || !joined->tables)
        return KJT_ERR_NO_MEMORY;
    memset(joined->cursors, 0, (size_t)num_ranks * sizeof(int64_t));
    joined->uses = joined->ids + most_ids;
    return KJT_OK;
}

/* Adds the rank's next list to the last table's. */
static void join_list(joined_lists *joined, const kjti_mail *mail, int64_t rank)
{
    const list_head *head = kjti_mail_at(mail, rank, joined->cursors[rank]);
    const int64_t *ids = (const int64_t *)(head + 1);
    for (int64_t i = 0; i < head->count; i++) {
        joined->ids[joined->num_ids + i] = ids[i];
        joined->uses[joined->num_ids + i] = head->has_uses ? ids[head->count + i] : 1;
    }
    joined->num_ids += head->count;
    joined->tables[joined->num_tables - 1].admission.count += head->count;
    joined->cursors[rank] += size_of_list(*head);
}

static kjt_status prepare(kjti_exchange *exchange, joined_lists *joined)
{
    const kjt_sharded *sharded = exchange->sharded;
    const int64_t *tables = sharded->outputs[exchange->kind].tables;
    KJTI_TRY(make_room(exchange, joined));
    for (int64_t i = 0; i < exchange->num_outputs; i++) {
        if (!admits(exchange, i))
            continue;
        if (i == 0 || tables[i] != tables[i - 1])
            joined->tables[joined->num_tables++] = (kjti_table_admission){
                sharded->outline->tables[tables[i]],
                {.ids = joined->ids + joined->num_ids, .uses = joined->uses + joined->num_ids}};
        for (int64_t rank = 0; rank < sharded->comm.size; rank++)
            join_list(joined, &sharded->received_bags, rank);
    }
    return kjti_prepare_admissions(joined->tables, joined->num_tables, exchange->workspace, exchange->err);
}

/* ---- The whole call ---- */

static kjt_status admit(kjti_exchange *exchange, kjt_status status)
{
    kjt_sharded *sharded = exchange->sharded;
    KJTI_TRY(kjti_send_bags(exchange, status == KJT_OK ? post_lists(exchange) : status));
    joined_lists joined = {0};
    KJTI_TRY(kjti_agree(&sharded->comm, prepare(exchange, &joined), exchange->err));
    kjti_commit_admissions(joined.tables, joined.num_tables, exchange->workspace);
    return KJT_OK;
}

kjt_status kjt_sharded_ebc_admit(kjt_sharded *sharded, const kjt_tensor *batch, kjt_workspace *workspace,
                                 kjt_error *err)
{
    const kjti_exchange_args call = {KJTI_CALL_EBC_ADMIT, batch, .workspace = workspace};
    return kjti_run_exchange(sharded, call, admit, err);
}

kjt_status kjt_sharded_ec_admit(kjt_sharded *sharded, const kjt_tensor *batch, kjt_workspace *workspace,
                                kjt_error *err)
{
    const kjti_exchange_args call = {KJTI_CALL_EC_ADMIT, batch, .workspace = workspace};
    return kjti_run_exchange(sharded, call, admit, err);
}
