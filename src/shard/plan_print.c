/* A plan as text. */
#include <math.h>

#include "core/printout.h"
#include "shard/planner.h"

/* Runs of ranks, as in "0-3,6". */
static void print_ranks(kjti_printout *text, const kjti_placed *table)
{
    const kjt_shard *shards = table->shards;
    for (int64_t first = 0, last = 0; first < table->num_shards; first = ++last) {
        while (last + 1 < table->num_shards && shards[last + 1].rank == shards[last].rank + 1)
            last++;
        kjti_printout_append(text, "%s%" PRId64, first ? "," : "", shards[first].rank);
        if (last > first)
            kjti_printout_append(text, "-%" PRId64, shards[last].rank);
    }
}

static void print_tables(kjti_printout *text, const kjt_plan *plan)
{
    int width = (int)strlen("table");
    for (int64_t t = 0; t < plan->num_tables; t++)
        width = (int)kjti_max(width, (int64_t)strlen(plan->tables[t].desc->name));
    kjti_printout_append(text, "%-*s %12s %5s %8s  %-10s %11s  %s\n", width, "table", "rows", "dim",
                         "ids/bag", "placement", "each shard", "ranks");
    for (const kjti_placed *table = plan->tables; table < plan->tables + plan->num_tables; table++) {
        const kjt_table_desc *desc = table->desc;
        kjti_printout_append_name(text, desc->name);
        kjti_printout_append(text, "%*s %12" PRId64 " %5" PRId64 " %8g  %-10s %11s  ",
                             width - (int)strlen(desc->name), "", table->num_rows, desc->embedding_dim,
                             table->ids_per_bag, kjti_placement_names[table->placement],
                             kjti_size_to_text(table->shards[0].bytes).text);
        print_ranks(text, table);
        if (desc->vocabulary)
            kjti_printout_append(text, " (vocabulary)");
        kjti_printout_append(text, "\n");
    }
}

static bool has_vocabularies(const kjt_plan *plan)
{
    for (int64_t t = 0; t < plan->num_tables; t++)
        if (plan->tables[t].desc->vocabulary)
            return true;
    return false;
}

static void print_balance(kjti_printout *text, const kjt_plan *plan)
{
    kjti_rank_load least = {INT64_MAX, INFINITY};
    kjti_rank_load most = {0};
    kjti_rank_load total = {0};
    for (const kjti_rank_load *load = plan->loads; load < plan->loads + plan->num_ranks; load++) {
        const int64_t bytes = kjti_add(load->bytes, plan->vocabulary_bytes);
        least = (kjti_rank_load){kjti_min(least.bytes, bytes), fmin(least.work, load->work)};
        most = (kjti_rank_load){kjti_max(most.bytes, bytes), fmax(most.work, load->work)};
        total = (kjti_rank_load){kjti_add(total.bytes, bytes), total.work + load->work};
    }
    kjti_printout_append(text, "memory:  %s to %s a rank, %s in all", kjti_size_to_text(least.bytes).text,
                         kjti_size_to_text(most.bytes).text, kjti_size_to_text(total.bytes).text);
    if (plan->memory_per_rank != INT64_MAX)
        kjti_printout_append(text, "; the cap is %s", kjti_size_to_text(plan->memory_per_rank).text);
    if (has_vocabularies(plan))
        kjti_printout_append(
            text, "\n         with about %s of vocabularies on every rank, and before any further admission",
            kjti_size_to_text(plan->vocabulary_bytes).text);
    const double mean_work = total.work / (double)plan->num_ranks;
    kjti_printout_append(text, "\nwork:    %.2f to %.2f times the mean\n", least.work / mean_work,
                         most.work / mean_work);

    double traffic = 0;
    for (int64_t t = 0; t < plan->num_tables; t++)
        traffic += kjti_expected_traffic(plan, &plan->tables[t]);
    kjti_printout_append(text, "traffic: about %.0f bytes a sample for a lookup, without deduplication\n",
                         traffic);
}

kjt_status kjt_plan_to_string(const kjt_plan *plan, char **text, kjt_error *err)
{
    KJTI_REQUIRE(plan, err);
    KJTI_REQUIRE(text, err);
    kjti_printout made = {0};
    print_tables(&made, plan);
    kjti_printout_append(&made, "\n");
    print_balance(&made, plan);
    return kjti_printout_finish(&made, text, err);
}
