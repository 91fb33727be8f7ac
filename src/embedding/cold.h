/* Tables in a mapped file, whose rows may still be on the disk. Nothing here changes a result. */
#ifndef KJTI_COLD_H
#define KJTI_COLD_H

#include "embedding/lookup.h"

enum {
    KJTI_NOT_YET_READ = -1 /* the coldness before the first lookup */
};

/* Says that a new table's rows and vocabulary lie in a mapped file. Do so before a collection has it. */
static inline void kjti_mark_mapped(kjt_table *table)
{
    table->paging.is_mapped = true;
    table->paging.coldness = KJTI_NOT_YET_READ;
}

/* kjti_translate, for lookups of which some table is mapped. If they would wait for the disk, it also starts
 * to read all their pages. */
kjt_status kjti_translate_mapped(kjti_lookup *lookups, int64_t count, kjt_workspace *workspace,
                                 kjt_error *err);

/* Done for a table's first lookup, and not when its file is mapped, so that a program which only passes over
 * the rows keeps the read-ahead. Returns whether this was the first time. */
bool kjti_stop_reading_neighbours(const kjt_table *table);

#endif
