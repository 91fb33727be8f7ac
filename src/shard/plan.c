/* A plan's getters, and the words for its parts. */
#include "shard/plan.h"

#include <stdio.h>

const char *const kjti_placement_names[] = {"auto", "replicated", "table", "row", "column", NULL};

kjti_size_text kjti_size_to_text(int64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 1000; unit++)
        value /= 1000;
    kjti_size_text size;
    (void)snprintf(size.text, sizeof size.text, "%.*f %s", unit ? 2 : 0, value, units[unit]);
    return size;
}

void kjt_plan_free(kjt_plan *plan)
{
    if (!plan)
        return;
    kjt_spec_free(plan->spec);
    kjti_arena_free(&plan->arena);
    kjt_free(plan);
}

static const kjti_placed *table_at(const kjt_plan *plan, int64_t table)
{
    return table >= 0 && table < plan->num_tables ? &plan->tables[table] : NULL;
}

kjt_placement kjt_plan_placement(const kjt_plan *plan, int64_t table)
{
    const kjti_placed *placed = table_at(plan, table);
    return placed ? placed->placement : KJT_PLACE_AUTO;
}

const kjt_shard *kjt_plan_shard(const kjt_plan *plan, int64_t table, int64_t rank)
{
    const kjti_placed *placed = table_at(plan, table);
    for (int64_t s = 0; placed && s < placed->num_shards; s++)
        if (placed->shards[s].rank == rank)
            return &placed->shards[s];
    return NULL;
}
