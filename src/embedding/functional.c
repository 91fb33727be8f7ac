#include "embedding/functional.h"

#include "core/array.h"
#include "core/error.h"
#include "embedding/cold.h"
#include "jagged/offsets.h"

static kjt_status translate(kjti_lookup *lookup, kjt_workspace *workspace, kjt_error *err)
{
    return (lookup->table->paging.is_mapped ? kjti_translate_mapped : kjti_translate)(lookup, 1, workspace,
                                                                                      err);
}

kjt_status kjti_bind_ids(const kjt_table *table, kjt_array ids, kjt_workspace *workspace, kjt_matrix out,
                         kjti_role role, kjti_single_lookup *single, kjt_error *err)
{
    KJTI_REQUIRE(table, err);
    KJTI_TRY(kjti_check_array(ids, KJTI_INTEGERS, "ids", err));
    KJTI_TRY(kjti_check_typed_shape(out, role.types, ids.count, table->rows.dim, role.name, err));
    single->one_bag[0] = 0;
    single->one_bag[1] = ids.count;
    single->lookup = (kjti_lookup){
        .table = table,
        .rows = &table->rows,
        .input = {.values = ids, .offsets = single->one_bag, .num_bags = 1, .num_samples = 1, .width = 1},
        .out = kjti_rows_of(out),
        .num_out_rows = ids.count,
    };
    return translate(&single->lookup, workspace, err);
}

kjt_status kjt_embedding(const kjt_table *table, kjt_array ids, kjt_workspace *workspace, kjt_matrix out,
                         kjt_error *err)
{
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    kjti_single_lookup single;
    kjt_status status =
        kjti_bind_ids(table, ids, workspace, out, kjti_output_role("the output"), &single, err);
    if (status == KJT_OK)
        status = kjti_check_apart(&out, 1, &single.lookup, 1, workspace, err);
    if (status == KJT_OK)
        status = kjti_gather(&single.lookup, 1, KJT_EXPANDED, workspace, err);
    return kjti_workspace_end(workspace, &temporary, status);
}

static kjt_status check_options(const kjt_bags_desc *bags, kjt_error *err)
{
    const kjt_array weights = bags->per_sample_weights;
    KJTI_TRY(kjti_check_flags(bags->flags, KJT_BAGS_INCLUDE_LAST_OFFSET | KJT_BAGS_PADDING, err));
    KJTI_TRY(kjti_check_array(bags->ids, KJTI_INTEGERS, "ids", err));
    KJTI_TRY(kjti_check_array(bags->offsets, KJTI_INTEGERS | KJTI_ABSENT, "offsets", err));
    KJTI_TRY(kjti_check_array(bags->lengths, KJTI_INTEGERS | KJTI_ABSENT, "lengths", err));
    KJTI_TRY(kjti_check_array(weights, KJTI_FLOATS | KJTI_ABSENT, "per_sample_weights", err));
    KJTI_TRY(kjti_check_count(bags->bag_size, KJT_MAX_COUNT, "bag_size", err));
    if ((bags->offsets.type != KJT_NONE) + (bags->lengths.type != KJT_NONE) + (bags->bag_size > 0) != 1)
        return kjti_fail(err, KJT_ERR_INVALID, "give exactly one of offsets, lengths and bag_size");
    KJTI_TRY(kjti_check_choice((int)bags->mode, KJT_POOL_MAX, "mode", err));
    if (weights.type != KJT_NONE && bags->mode == KJT_POOL_MAX)
        return kjti_fail(err, KJT_ERR_INVALID, "max pooling takes no per_sample_weights");
    if (weights.type != KJT_NONE && weights.count != bags->ids.count)
        return kjti_fail(err, KJT_ERR_INVALID, "there are %" PRId64 " per_sample_weights for %" PRId64 " ids",
                         weights.count, bags->ids.count);
    if (bags->padding_idx != 0 && !(bags->flags & KJT_BAGS_PADDING))
        return kjti_fail(err, KJT_ERR_INVALID, "padding_idx needs the flag KJT_BAGS_PADDING");
    return KJT_OK;
}

/* Each of the next three writes to offsets, which has room, and sets *num_bags. */

static kjt_status read_offsets(const kjt_bags_desc *bags, int64_t *offsets, int64_t *num_bags, kjt_error *err)
{
    const bool has_last = bags->flags & KJT_BAGS_INCLUDE_LAST_OFFSET;
    const int64_t count = bags->offsets.count;
    if (count == 0 && has_last)
        return kjti_fail(err, KJT_ERR_INVALID, "include_last_offset needs at least one offset");
    if (count > 0 && kjt_int_at(bags->offsets, 0) != 0)
        return kjti_fail(err, KJT_ERR_INVALID, "offsets[0] is %" PRId64 ", but must be 0",
                         kjt_int_at(bags->offsets, 0));
    kjti_bag_cursor cursor = {.num_values = bags->ids.count};
    KJTI_TRY(kjti_read_offsets(bags->offsets, &cursor, kjti_max(count - 1, 0), offsets, err));
    if (count > 0 && !has_last)
        offsets[count] = bags->ids.count;
    *num_bags = count - has_last;
    return KJT_OK;
}

static kjt_status read_lengths(const kjt_bags_desc *bags, int64_t *offsets, int64_t *num_bags, kjt_error *err)
{
    kjti_bag_cursor cursor = {.num_values = bags->ids.count};
    KJTI_TRY(kjti_read_lengths(bags->lengths, &cursor, bags->lengths.count, offsets, err));
    if (cursor.value != bags->ids.count)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "the lengths add up to %" PRId64 ", but there are %" PRId64 " ids", cursor.value,
                         bags->ids.count);
    *num_bags = bags->lengths.count;
    return KJT_OK;
}

static kjt_status read_bag_size(const kjt_bags_desc *bags, int64_t *offsets, int64_t *num_bags,
                                kjt_error *err)
{
    if (bags->ids.count % bags->bag_size != 0)
        return kjti_fail(err, KJT_ERR_INVALID, "%" PRId64 " ids do not make whole bags of %" PRId64,
                         bags->ids.count, bags->bag_size);
    *num_bags = bags->ids.count / bags->bag_size;
    for (int64_t bag = 0; bag <= *num_bags; bag++)
        offsets[bag] = bag * bags->bag_size;
    return KJT_OK;
}

static kjt_status read_bags(const kjt_bags_desc *bags, kjt_workspace *workspace, kjt_jagged *input,
                            kjt_error *err)
{
    const int64_t most_bags =
        bags->bag_size ? bags->ids.count / bags->bag_size : bags->offsets.count + bags->lengths.count;
    int64_t *offsets = kjti_scratch(workspace, KJTI_SCRATCH_OFFSETS, most_bags + 1, sizeof *offsets, err);
    if (!offsets)
        return KJT_ERR_NO_MEMORY;
    int64_t num_bags = 0;
    if (bags->offsets.type != KJT_NONE)
        KJTI_TRY(read_offsets(bags, offsets, &num_bags, err));
    else if (bags->lengths.type != KJT_NONE)
        KJTI_TRY(read_lengths(bags, offsets, &num_bags, err));
    else
        KJTI_TRY(read_bag_size(bags, offsets, &num_bags, err));
    *input = (kjt_jagged){
        .values = {bags->ids.data, offsets[num_bags], bags->ids.type, 0},
        .weights = bags->per_sample_weights.type != KJT_NONE ? bags->per_sample_weights.data : NULL,
        .offsets = offsets,
        .num_bags = num_bags,
        .num_samples = num_bags,
        .width = 1,
    };
    return KJT_OK;
}

kjt_status kjti_bind_bags(const kjt_table *table, const kjt_bags_desc *bags, kjt_workspace *workspace,
                          kjt_matrix out, kjti_role role, kjti_single_lookup *single, kjt_error *err)
{
    KJTI_REQUIRE(table, err);
    kjt_bags_desc given;
    KJTI_TRY(kjti_read_desc(bags, &given, sizeof given, err));
    KJTI_TRY(check_options(&given, err));
    single->rows = table->rows;
    if (table->vocabulary && (given.flags & KJT_BAGS_PADDING))
        return kjti_fail(err, KJT_ERR_INVALID, "padding_idx cannot go with a vocabulary");
    if (given.flags & KJT_BAGS_PADDING)
        KJTI_TRY(kjti_resolve_padding(given.padding_idx, table->rows.num_rows, &single->rows.padding, err));
    single->lookup = (kjti_lookup){
        .table = table,
        .rows = &single->rows,
        .pooling = given.mode,
        .out = kjti_rows_of(out),
    };
    KJTI_TRY(read_bags(&given, workspace, &single->lookup.input, err));
    KJTI_TRY(kjti_check_typed_shape(out, role.types, single->lookup.input.num_bags, table->rows.dim,
                                    role.name, err));
    return translate(&single->lookup, workspace, err);
}

kjt_status kjt_embedding_bag(const kjt_table *table, const kjt_bags_desc *bags, kjt_workspace *workspace,
                             kjt_matrix out, kjt_error *err)
{
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    kjti_single_lookup single;
    kjt_status status =
        kjti_bind_bags(table, bags, workspace, out, kjti_output_role("the output"), &single, err);
    if (status == KJT_OK)
        status = kjti_check_apart(&out, 1, &single.lookup, 1, workspace, err);
    if (status == KJT_OK)
        status = kjti_pool_lookups(&single.lookup, 1, workspace, err);
    return kjti_workspace_end(workspace, &temporary, status);
}
