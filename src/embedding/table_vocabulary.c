#include "embedding/table_vocabulary.h"

#include "core/error.h"
#include "core/pages.h"
#include "embedding/growth.h"
#include "embedding/row_format.h"
#include "embedding/seed.h"
#include "embedding/writer.h"

kjt_status kjti_borrow_vocabulary(kjt_table *table, kjti_byte_run stored, int64_t num_rows, kjt_error *err)
{
    KJTI_TRY(kjti_vocabulary_view(table->vocabulary, stored, err));
    table->desc.seed = table->vocabulary->seed;
    kjti_settle_rows(table);
    if (num_rows != table->rows.num_rows)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the vocabulary is for %" PRId64 " rows, but there are %" PRId64,
                         table->rows.num_rows, num_rows);
    return KJT_OK;
}

kjt_status kjti_check_vocabulary(const kjt_table *table, kjt_error *err)
{
    if (!table->vocabulary)
        return KJT_OK;
    if (table->paging.is_mapped)
        kjti_read_ahead(table->vocabulary->viewed, table->vocabulary->viewed_size);
    const kjt_status status = kjti_vocabulary_check(table->vocabulary, err);
    if (status != KJT_OK)
        kjti_prefix_error(err, "table '%s'", table->desc.name);
    return status;
}

kjt_status kjti_reserve_replacement(kjt_table *table, const kjt_table *from, kjt_error *err)
{
    KJTI_TRY(kjti_vocabulary_check(from->vocabulary, err));
    KJTI_TRY(kjti_vocabulary_reserve_copy(table->vocabulary, from->vocabulary, err));
    const kjti_table_part *part = &table->part;
    return part->table ? kjti_reserve_rows(part->table, kjti_rows_in_part(part, from->rows.num_rows), err)
                       : KJT_OK;
}

void kjti_replace_vocabulary(kjt_table *table, const kjt_table *from)
{
    kjti_vocabulary_copy(table->vocabulary, from->vocabulary);
    table->desc.seed = table->vocabulary->seed;
    kjti_settle_rows(table);
    if (table->part.table)
        kjti_tell_followers(table->part.table, NULL, 0);
}

/* Admission cannot fail once it writes rows, so the most extreme that it could draw is tried now. */
static kjt_status check_bounds(const kjt_table *table, kjt_error *err)
{
    float *values = kjti_alloc(table->rows.dim, sizeof *values, err);
    if (!values)
        return KJT_ERR_NO_MEMORY;
    const char *fault = NULL;
    for (int pattern = 0; pattern < 3 && !fault; pattern++) {
        for (int64_t column = 0; column < table->rows.dim; column++)
            values[column] =
                (pattern == 2 ? column % 2 : pattern) ? table->desc.init_max : table->desc.init_min;
        fault = kjti_format_fault(&table->rows, values);
    }
    kjt_free(values);
    if (fault)
        return kjti_fail(err, KJT_ERR_INVALID, "a row between %g and %g cannot be stored: %s",
                         table->desc.init_min, table->desc.init_max, fault);
    return KJT_OK;
}

kjt_status kjti_own_vocabulary(kjt_table *table, const kjt_table *from, kjt_error *err)
{
    const kjti_vocabulary *vocabulary = table->vocabulary;
    const kjti_table_part *part = &table->part;
    KJTI_TRY(check_bounds(table, err));
    KJTI_TRY(kjti_vocabulary_open(table->vocabulary, err));
    const int64_t shared = vocabulary->desc.unknown_rows;
    if (part->table)
        KJTI_TRY(kjti_start_growing(part->table, kjti_rows_in_part(part, shared),
                                    kjti_rows_in_part(part, shared + kjti_most_slots(vocabulary)), err));
    if (!from)
        return KJT_OK;
    KJTI_TRY(kjti_reserve_replacement(table, from, err));
    kjti_replace_vocabulary(table, from);
    return KJT_OK;
}

/* Seeds the shared rows, and those of the ids, which follow them. */
static kjt_status seed_first_rows(const kjt_table *table, kjt_array ids, kjt_error *err)
{
    float *scratch = kjti_alloc(kjti_seed_scratch(&table->rows), sizeof *scratch, err);
    if (!scratch)
        return KJT_ERR_NO_MEMORY;
    const kjti_seeder seeder = kjti_seeder_of(table, scratch);
    const int64_t shared = table->vocabulary->desc.unknown_rows;
    for (int64_t row = 0; row < shared; row++)
        if (kjti_row_in_part(&table->part, row) >= 0)
            kjti_seed_unknown_row(&seeder, row, kjti_row_in_part(&table->part, row));
    for (int64_t i = 0; i < ids.count; i++)
        kjti_seed_row_of_id(&seeder, kjt_int_at(ids, i), shared + i);
    kjt_free(scratch);
    return KJT_OK;
}

kjt_status kjti_seed_unknown_rows(const kjt_table *table, kjt_error *err)
{
    return table->part.table ? seed_first_rows(table, (kjt_array){0}, err) : KJT_OK;
}

/* As if one admission had seen each of them just often enough. */
static kjt_status add_first_ids(kjt_table *table, kjt_array ids, kjt_error *err)
{
    kjti_vocabulary *vocabulary = table->vocabulary;
    kjti_id_map *map = &vocabulary->maps[KJTI_ADMITTED];
    if (ids.count > kjti_most_slots(vocabulary))
        return kjti_fail(err, KJT_ERR_LIMIT, "the vocabulary has %" PRId64 " ids, and room for %" PRId64,
                         ids.count, kjti_most_slots(vocabulary));
    KJTI_TRY(kjti_map_reserve(map, ids.count, err));
    KJTI_TRY(kjti_reserve_rows(table, vocabulary->desc.unknown_rows + ids.count, err));
    if (kjti_evicts(vocabulary))
        KJTI_TRY(kjti_tenants_reserve(&vocabulary->tenants, ids.count, err));
    vocabulary->admissions = ids.count > 0;
    for (int64_t i = 0; i < ids.count; i++) {
        const int64_t id = kjt_int_at(ids, i);
        if (kjti_map_find(map, id))
            return kjti_fail(err, KJT_ERR_INVALID, "the vocabulary has the id %" PRId64 " twice", id);
        kjti_map_insert(map, id, (uint32_t)++vocabulary->num_slots);
        if (kjti_evicts(vocabulary))
            kjti_move_in(&vocabulary->tenants, vocabulary->num_slots, id, vocabulary->desc.min_count, 1);
    }
    kjti_settle_rows(table);
    return KJT_OK;
}

kjt_status kjti_fill_vocabulary_table(kjt_table *table, const kjt_table_desc *given, kjt_error *err)
{
    kjt_vocabulary_desc settings;
    KJTI_TRY(kjti_vocabulary_resolve(given->vocabulary, &settings, err));
    if (given->data && settings.ids.type == KJT_NONE)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "data needs the vocabulary's ids, to tell whose rows it holds");
    KJTI_TRY(kjti_own_vocabulary(table, NULL, err));
    KJTI_TRY(add_first_ids(table, settings.ids, err));
    if (!given->data)
        return seed_first_rows(table, settings.ids, err);
    kjti_write_bytes(table, 0, table->rows.num_rows, &table->rows, given->data, 0);
    return KJT_OK;
}
