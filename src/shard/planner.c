/* The planner. It decides how each table is cut, and deals the shards out, the heaviest first, to the ranks
 * that have the least. A weight is a fraction of a rank's fair share: of bytes or of work, whichever is more.
 *
 * Tables of up to 1 MiB are replicated; trained ones only if all copies together have at most 4,096 rows. A
 * table stays whole unless it weighs over a half. Then it is cut by columns, at least 16 to a slice, if the
 * slices are light enough and that sends less or the pooling is max, and otherwise by rows. If that breaks
 * the cap, the tables that would miss some ranks are cut by rows, and failing that, all are. A placement
 * that was asked for never changes. Being greedy, it may refuse what a perfect packing would fit.
 */
#include "shard/planner.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "embedding/table.h"

enum {
    MOST_REPLICATED_BYTES = 1 << 20,
    /* In training every replica gets every rank's gradient, which should be no more rows than a batch has. */
    MOST_REPLICATED_GRADIENT_ROWS = 4096,
    /* A narrower slice would use only part of each cache line that it reads. */
    LEAST_SLICE_COLUMNS = 16,
};

/* Two tables heavier than this would overload a rank. */
static const double HEAVIEST_WHOLE_TABLE = 0.5;

/* Something to put in order: by key, and then by index. */
typedef struct candidate {
    double key;
    int64_t index;
} candidate;

/* What an attempt gives up to meet the cap. Each comes after the one before has failed. */
typedef enum squeeze {
    NOTHING,
    UNEVEN_TABLES, /* those that would miss some ranks are cut by rows */
    EVERYTHING,    /* all are, which takes the least memory, and work is no longer balanced */
} squeeze;

typedef struct planner {
    kjt_plan *plan;
    int64_t room; /* for shards, on each rank. It may be negative */
    int64_t total_bytes;
    double total_work;
    candidate *tables;
    candidate *ranks;
} planner;

static int by_key(const void *left, const void *right)
{
    const candidate *a = left;
    const candidate *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* ---- Costs ---- */

static int64_t bytes_of(const kjt_plan *plan, const kjti_placed *table, int64_t rows, int64_t columns)
{
    kjt_table_desc part = *table->desc;
    part.embedding_dim = columns;
    int64_t state = 0;
    for (int64_t slot = 0; slot < KJTI_STATE_SLOTS; slot++)
        state += kjti_state_columns(plan, table, slot, columns);
    return kjti_mul(rows, kjti_table_rows(&part).size + state * (int64_t)sizeof(float));
}

static kjti_rank_load whole_load(const kjt_plan *plan, const kjti_placed *table)
{
    const kjt_table_desc *desc = table->desc;
    return (kjti_rank_load){bytes_of(plan, table, table->num_rows, desc->embedding_dim),
                            table->ids_per_bag * (double)(desc->num_features * desc->embedding_dim)};
}

static double share_of_rows(const kjti_placed *table, const kjt_shard *shard)
{
    return table->desc->vocabulary ? 1 / (double)shard->row_step
                                   : (double)shard->num_rows / (double)table->num_rows;
}

static kjti_rank_load shard_load(const kjt_plan *plan, const kjti_placed *table, const kjt_shard *shard)
{
    const double share =
        table->placement == KJT_PLACE_REPLICATED
            ? 1 / (double)plan->num_ranks
            : share_of_rows(table, shard) * (double)shard->num_columns / (double)table->desc->embedding_dim;
    return (kjti_rank_load){shard->bytes, share * whole_load(plan, table).work};
}

static kjti_rank_load sum_of(kjti_rank_load a, kjti_rank_load b)
{
    return (kjti_rank_load){kjti_add(a.bytes, b.bytes), a.work + b.work};
}

static double weight_of(const planner *job, kjti_rank_load load)
{
    return (double)job->plan->num_ranks *
           fmax((double)load.bytes / (double)job->total_bytes, load.work / job->total_work);
}

double kjti_expected_traffic(const kjt_plan *plan, const kjti_placed *table)
{
    if (table->placement == KJT_PLACE_REPLICATED)
        return 0;
    const double ids = table->ids_per_bag;
    const double shards = (double)table->num_shards;
    const double ids_sent = table->placement == KJT_PLACE_COLUMNS ? ids * shards : ids;
    const double blocks = table->placement == KJT_PLACE_ROWS ? shards : 1;
    const double blocks_hit = ids <= 1 ? ids : blocks * (1 - pow(1 - 1 / blocks, ids));
    const double rows_back = kjti_answers_each_id(table) ? ids : blocks_hit;
    const double bytes =
        ids_sent * sizeof(int32_t) + rows_back * (double)table->desc->embedding_dim * sizeof(float);
    return bytes * (double)table->desc->num_features * (1 - 1 / (double)plan->num_ranks);
}

/* ---- Choosing a placement ---- */

/* Slices of packed codes begin on whole bytes. */
static int64_t column_step(const kjti_placed *table)
{
    return kjti_max(8 / kjti_element_bits(table->desc->format), 1);
}

static int64_t block_rows(const kjt_plan *plan, const kjti_placed *table)
{
    return kjti_ceil_div(table->num_rows, plan->num_ranks);
}

/* No more than could each get a row. */
static int64_t num_row_shards(const kjt_plan *plan, const kjti_placed *table)
{
    const kjt_table_desc *desc = table->desc;
    return desc->vocabulary ? kjti_min(desc->vocabulary->unknown_rows + desc->num_embeddings, plan->num_ranks)
                            : kjti_ceil_div(table->num_rows, block_rows(plan, table));
}

/* The table with this placement, and the number of shards that follows. */
static kjti_placed placed_as(const kjt_plan *plan, kjti_placed table, kjt_placement placement)
{
    const int64_t narrowest = table.wanted == KJT_PLACE_AUTO ? LEAST_SLICE_COLUMNS : column_step(&table);
    table.num_shards = 1;
    if (placement == KJT_PLACE_REPLICATED)
        table.num_shards = plan->num_ranks;
    if (placement == KJT_PLACE_ROWS)
        table.num_shards = num_row_shards(plan, &table);
    if (placement == KJT_PLACE_COLUMNS)
        table.num_shards = kjti_max(kjti_min(table.desc->embedding_dim / narrowest, plan->num_ranks), 1);
    table.placement = table.num_shards > 1 ? placement : KJT_PLACE_TABLE;
    return table;
}

static bool is_worth_replicating(const kjt_plan *plan, const kjti_placed *table)
{
    return whole_load(plan, table).bytes <= MOST_REPLICATED_BYTES &&
           (!table->trained || table->num_rows * plan->num_ranks <= MOST_REPLICATED_GRADIENT_ROWS);
}

static kjt_placement choose_placement(const planner *job, const kjti_placed *table)
{
    const kjt_plan *plan = job->plan;
    const double weight = weight_of(job, whole_load(plan, table));
    if (table->will_grow) /* the only placement that stays even at any size and dim */
        return KJT_PLACE_ROWS;
    if (is_worth_replicating(plan, table))
        return KJT_PLACE_REPLICATED;
    if (weight <= HEAVIEST_WHOLE_TABLE)
        return KJT_PLACE_TABLE;
    const kjti_placed rows = placed_as(plan, *table, KJT_PLACE_ROWS);
    const kjti_placed columns = placed_as(plan, *table, KJT_PLACE_COLUMNS);
    const bool slices_are_light = columns.num_shards > 1 && weight <= (double)columns.num_shards;
    const bool slices_are_cheaper =
        kjti_expected_traffic(plan, &columns) < kjti_expected_traffic(plan, &rows) ||
        (table->kind == KJT_KIND_BAG && kjti_answers_each_id(&rows));
    return slices_are_light && slices_are_cheaper ? KJT_PLACE_COLUMNS : KJT_PLACE_ROWS;
}

static kjt_placement placement_under(const planner *job, const kjti_placed *table, squeeze level)
{
    if (table->wanted != KJT_PLACE_AUTO)
        return table->wanted;
    const kjt_placement best = choose_placement(job, table);
    const bool is_even = placed_as(job->plan, *table, best).num_shards == job->plan->num_ranks;
    return level == NOTHING || (level == UNEVEN_TABLES && is_even) ? best : KJT_PLACE_ROWS;
}

/* ---- Dealing shards out ---- */

static kjt_status cut(kjt_plan *plan, kjti_placed *table, kjt_error *err)
{
    table->shards = kjti_arena_alloc(&plan->arena, table->num_shards, sizeof *table->shards, err);
    if (!table->shards)
        return KJT_ERR_NO_MEMORY;
    const int64_t step = column_step(table);
    const int64_t steps = table->desc->embedding_dim / step;
    for (int64_t s = 0; s < table->num_shards; s++) {
        kjt_shard shard = {
            .num_rows = table->num_rows, .num_columns = table->desc->embedding_dim, .row_step = 1};
        if (table->placement == KJT_PLACE_ROWS && table->desc->vocabulary) {
            /* Rows are given out from the first on, so blocks would fill one rank after another. */
            shard.first_row = s;
            shard.row_step = table->num_shards;
            shard.num_rows = kjti_rows_before(table, &shard, table->num_rows);
        } else if (table->placement == KJT_PLACE_ROWS) {
            shard.first_row = s * block_rows(plan, table);
            shard.num_rows = kjti_min(block_rows(plan, table), shard.num_rows - shard.first_row);
        } else if (table->placement == KJT_PLACE_COLUMNS) {
            shard.first_column = kjti_ceil_div(s * steps, table->num_shards) * step;
            shard.num_columns = kjti_ceil_div((s + 1) * steps, table->num_shards) * step - shard.first_column;
        }
        shard.bytes = bytes_of(plan, table, shard.num_rows, shard.num_columns);
        table->shards[s] = shard;
    }
    return KJT_OK;
}

/* The first shard is the largest, so it stands for all. */
static void deal(const planner *job, kjti_placed *table)
{
    kjt_plan *plan = job->plan;
    for (int64_t rank = 0; rank < plan->num_ranks; rank++) {
        const kjti_rank_load load = sum_of(plan->loads[rank], shard_load(plan, table, &table->shards[0]));
        /* Both fractions are at most 1, so a rank without room comes after every rank that has some. */
        const double burden =
            hypot((double)load.bytes / (double)job->total_bytes, load.work / job->total_work);
        job->ranks[rank] = (candidate){load.bytes > job->room ? (double)load.bytes : burden, rank};
    }
    qsort(job->ranks, (size_t)plan->num_ranks, sizeof *job->ranks, by_key);
    for (int64_t s = 0; s < table->num_shards; s++)
        job->ranks[s].key = 0;
    qsort(job->ranks, (size_t)table->num_shards, sizeof *job->ranks, by_key);
    for (int64_t s = 0; s < table->num_shards; s++) {
        kjt_shard *shard = &table->shards[s];
        shard->rank = job->ranks[s].index;
        plan->loads[shard->rank] = sum_of(plan->loads[shard->rank], shard_load(plan, table, shard));
    }
}

static kjt_status attempt(const planner *job, squeeze level, kjt_error *err)
{
    kjt_plan *plan = job->plan;
    memset(plan->loads, 0, (size_t)plan->num_ranks * sizeof *plan->loads);
    for (int64_t t = 0; t < plan->num_tables; t++) {
        kjti_placed *table = &plan->tables[t];
        *table = placed_as(plan, *table, placement_under(job, table, level));
        KJTI_TRY(cut(plan, table, err));
        /* Tables that reach every rank leave no choice, so they go first. */
        const double weight = weight_of(job, shard_load(plan, table, &table->shards[0]));
        job->tables[t] = (candidate){table->num_shards == plan->num_ranks ? -INFINITY : -weight, t};
    }
    qsort(job->tables, (size_t)plan->num_tables, sizeof *job->tables, by_key);
    for (int64_t i = 0; i < plan->num_tables; i++)
        deal(job, &plan->tables[job->tables[i].index]);
    return KJT_OK;
}

static int64_t fullest_rank_bytes(const kjt_plan *plan)
{
    int64_t most = 0;
    for (int64_t rank = 0; rank < plan->num_ranks; rank++)
        most = kjti_max(most, plan->loads[rank].bytes);
    return most;
}

static kjt_status report_misfit(const planner *job, kjt_error *err)
{
    const kjt_plan *plan = job->plan;
    const int64_t fullest = kjti_add(fullest_rank_bytes(plan), plan->vocabulary_bytes);
    const int64_t total = kjti_add(job->total_bytes, plan->vocabulary_bytes);
    char advice[96] = "cutting more tables by rows may make room";
    if (job->room <= 0)
        (void)snprintf(advice, sizeof advice, "every rank holds the vocabularies whole, and they take %s",
                       kjti_size_to_text(plan->vocabulary_bytes).text);
    else if (kjti_ceil_div(job->total_bytes, job->room) > plan->num_ranks)
        (void)snprintf(advice, sizeof advice, "it needs at least %" PRId64 " ranks",
                       kjti_ceil_div(job->total_bytes, job->room));
    return kjti_fail(err, KJT_ERR_LIMIT,
                     "the model does not fit: with %s on %" PRId64 " rank%s, one would hold %s, which is %s "
                     "over the cap of %s; %s",
                     kjti_size_to_text(total).text, plan->num_ranks, plan->num_ranks == 1 ? "" : "s",
                     kjti_size_to_text(fullest).text, kjti_size_to_text(fullest - plan->memory_per_rank).text,
                     kjti_size_to_text(plan->memory_per_rank).text, advice);
}

kjt_status kjti_place_tables(kjt_plan *plan, kjt_error *err)
{
    kjti_rank_load total = {0};
    for (int64_t t = 0; t < plan->num_tables; t++)
        total = sum_of(total, whole_load(plan, &plan->tables[t]));
    planner job = {
        .plan = plan,
        .room = plan->memory_per_rank - plan->vocabulary_bytes,
        .total_bytes = kjti_max(total.bytes, 1), /* tables with vocabularies may all be empty */
        .total_work = total.work,
        .tables = kjti_arena_alloc(&plan->arena, plan->num_tables, sizeof(candidate), err),
        .ranks = kjti_arena_alloc(&plan->arena, plan->num_ranks, sizeof(candidate), err),
    };
    plan->loads = kjti_arena_alloc(&plan->arena, plan->num_ranks, sizeof *plan->loads, err);
    if (!job.tables || !job.ranks || !plan->loads)
        return KJT_ERR_NO_MEMORY;
    for (squeeze level = NOTHING; level <= EVERYTHING; level++) {
        if (level == EVERYTHING)
            job.total_work = INFINITY; /* so that any work weighs nothing */
        KJTI_TRY(attempt(&job, level, err));
        if (fullest_rank_bytes(plan) <= job.room)
            return KJT_OK;
    }
    return report_misfit(&job, err);
}
