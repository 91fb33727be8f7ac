/* From Arrow columns of numbers to a tensor. Each key is walked twice: to measure it, then to fill it in. */
#include <float.h>
#include <math.h>

#include "arrow/column.h"
#include "core/names.h"
#include "jagged/tensor.h"
#include "text/ids.h"

typedef struct key_plan {
    kjti_arrow_key from;
    bool
        keeps_dictionary; /* its stored bags are the dictionary's lists, then an empty one if a row is null */
    bool *used;           /* if set, which of the dictionary's lists a row has; the others are left empty */
    /* Where values and weights begin, if they lie in Arrow's memory as they do in a tensor; else NULL. */
    const char *values;
    const float *weights;
} key_plan;

/* ---- Choosing columns and a type ---- */

static kjt_status find_column(const kjti_name_index *columns, const char *name, int64_t *at, kjt_error *err)
{
    *at = kjti_name_index_find(columns, name);
    return kjti_require_found(*at, "column", name, err);
}

static kjt_status open_key(const kjt_arrow_desc *desc, const kjti_name_index *columns, int64_t k,
                           key_plan *plan, kjt_error *err)
{
    int64_t at = k;
    int64_t weights_at = -1;
    const bool names_lone_array = desc->num_keys == 1 && strcmp(desc->schema->format, "+s") != 0;
    if (desc->keys && !names_lone_array)
        KJTI_TRY(find_column(columns, desc->keys[k], &at, err));
    if (desc->weight_columns && desc->weight_columns[k])
        KJTI_TRY(find_column(columns, desc->weight_columns[k], &weights_at, err));
    KJTI_TRY(kjti_arrow_open(desc->schema, desc->array, at, weights_at, &plan->from, err));

    const kjti_arrow_column *column = &plan->from.column;
    const kjti_arrow_scalars *weights = kjti_arrow_weights(&plan->from);
    if (kjti_arrow_is_text(&column->values) || (weights && kjti_arrow_is_text(weights)))
        return kjti_fail(
            err, KJT_ERR_UNSUPPORTED,
            "column '%s' has strings for values or weights; leave it out, or read it through a spec",
            column->name);
    /* A column of weights can tell apart rows that share a list. */
    plan->keeps_dictionary = column->inverse.kind && weights_at < 0;
    return KJT_OK;
}

static kjt_status choose_type(const key_plan *plans, int64_t count, bool has_rows, kjt_type *type,
                              kjt_error *err)
{
    const char *floats = NULL;
    const char *integers = NULL;
    bool wide = false;
    for (int64_t k = count - 1; k >= 0; k--) {
        const kjti_arrow_column *column = &plans[k].from.column;
        const kjti_arrow_layer *data = &column->values.data;
        if (data->kind == KJTI_ARROW_FLOAT)
            floats = column->name;
        else if (data->kind != KJTI_ARROW_NULL)
            integers = column->name;
        wide |= data->size >= (data->kind == KJTI_ARROW_UNSIGNED ? 4 : 8);
    }
    if (floats && integers && has_rows)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "column '%s' holds integers and column '%s' floats; choose columns of one kind, or "
                         "give the type to convert to",
                         integers, floats);
    *type = floats && !integers ? KJT_F32 : integers && !floats && !wide ? KJT_I32 : KJT_I64;
    return KJT_OK;
}

/* ---- Converting entries ---- */

static kjt_status to_float(const kjti_value *value, float *out, kjt_error *err)
{
    if (isfinite(value->number) && fabs(value->number) > FLT_MAX)
        return kjti_fail(err, KJT_ERR_FORMAT, "%g is outside the range of fp32", value->number);
    *out = (float)value->number;
    return KJT_OK;
}

static kjt_status store(const kjti_value *value, kjt_type type, void *values, int64_t index, kjt_error *err)
{
    static const kjti_id_rule unchanged = {.kind = KJTI_IDS_INT};
    if (type == KJT_F32)
        return to_float(value, (float *)values + index, err);
    int64_t id = value->integer;
    if (value->kind == KJTI_UNSIGNED)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "%" PRIu64 " is 2^63 or more, so it needs a spec with \"buckets\" or a vocabulary",
                         (uint64_t)id);
    if (value->kind != KJTI_INTEGER)
        KJTI_TRY(kjti_id_of_value(&unchanged, NULL, value, &id, err));
    if (type == KJT_I32 && id != (int32_t)id)
        return kjti_fail(err, KJT_ERR_FORMAT, "%" PRId64 " does not fit in int32", id);
    kjti_set_int(values, type, index, id);
    return KJT_OK;
}

/* Among floats that stay floats, NaN is a value like any other. */
static bool is_missing(const kjti_value *value, kjt_type type)
{
    return type == KJT_F32 ? value->kind == KJTI_NO_VALUE : !kjti_has_value(value);
}

static kjt_status is_kept(const kjti_arrow_column *column, int64_t entry, kjt_type type, bool *kept,
                          kjt_error *err)
{
    *kept = !kjti_arrow_entry_is_null(column, entry);
    for (int64_t i = 0; *kept && i < kjti_arrow_width(column); i++) {
        kjti_value value;
        KJTI_TRY(kjti_arrow_read(&column->values, kjti_arrow_first_scalar(column, entry) + i, &value, err));
        *kept = !is_missing(&value, type);
        if (!*kept && column->vectors.kind)
            return kjti_fail(err, KJT_ERR_FORMAT, "part of an entry of width %" PRId64 " is missing",
                             column->vectors.size);
    }
    return KJT_OK;
}

/* The number of a bag's entries that are not missing. Each of them must have its weight. */
static kjt_status count_kept(const kjti_arrow_key *from, const kjti_arrow_bag *bag, kjt_type type,
                             int64_t *count, kjt_error *err)
{
    const kjti_arrow_column *column = &from->column;
    const kjti_arrow_scalars *weights = kjti_arrow_weights(from);
    const bool all_weighted =
        !weights || (bag->weights.count == bag->entries.count && !weights->data.validity &&
                     kjti_arrow_in_place(weights, 0, KJT_F32));
    *count = bag->entries.count;
    if (all_weighted && !kjti_arrow_has_null_entries(column) &&
        (type == KJT_F32 || column->values.data.kind != KJTI_ARROW_FLOAT))
        return KJT_OK;
    for (int64_t i = 0; i < bag->entries.count; i++) {
        bool kept = false;
        KJTI_TRY(is_kept(column, bag->entries.first + i, type, &kept, err));
        *count -= !kept;
        if (kept && !all_weighted) {
            kjti_value weight;
            KJTI_TRY(kjti_arrow_read_weight(from, bag, i, &weight, err));
            if (weight.kind == KJTI_NO_VALUE)
                return kjti_fail(err, KJT_ERR_FORMAT, "an id has no weight");
        }
    }
    return KJT_OK;
}

/* Writes a bag's entries from *end on, and moves *end past them. */
static kjt_status convert_bag(const kjti_arrow_key *from, const kjti_arrow_bag *bag, kjt_type type,
                              kjti_feature *feature, int64_t *end, kjt_error *err)
{
    const kjti_arrow_column *column = &from->column;
    for (int64_t i = 0; i < bag->entries.count; i++) {
        const int64_t entry = bag->entries.first + i;
        kjti_value value = {KJTI_NO_VALUE};
        for (int64_t j = 0; j < feature->width && !kjti_arrow_entry_is_null(column, entry); j++) {
            KJTI_TRY(
                kjti_arrow_read(&column->values, kjti_arrow_first_scalar(column, entry) + j, &value, err));
            if (!is_missing(&value, type))
                KJTI_TRY(store(&value, type, feature->values, *end * feature->width + j, err));
        }
        if (is_missing(&value, type))
            continue;
        if (kjti_arrow_weights(from)) {
            KJTI_TRY(kjti_arrow_read_weight(from, bag, i, &value, err));
            KJTI_TRY(to_float(&value, &feature->weights[*end], err));
        }
        ++*end;
    }
    return KJT_OK;
}

/* ---- Walking a key ---- */

static kjt_status stored_bag(const key_plan *plan, int64_t index, kjti_arrow_bag *bag, kjt_error *err)
{
    const kjti_arrow_column *column = &plan->from.column;
    if (!plan->keeps_dictionary)
        return kjti_arrow_row_bag(&plan->from, index, bag, err);
    const bool empty = index >= column->lists.length || (plan->used && !plan->used[index]);
    return kjti_arrow_list_bag(column, empty ? -1 : index, bag, err);
}

static kjt_status locate(kjt_status status, const key_plan *plan, bool in_dictionary, int64_t index,
                         kjt_error *err)
{
    kjti_prefix_error(err, "column '%s', %s %" PRId64, plan->from.column.name,
                      in_dictionary ? "dictionary entry" : "row", index);
    return status;
}

static kjt_status measure_inverse(const key_plan *plan, int64_t num_rows, kjti_feature *feature,
                                  kjt_error *err)
{
    const int64_t num_lists = plan->from.column.lists.length;
    feature->num_bags = num_lists;
    feature->indirect = num_lists != num_rows;
    for (int64_t row = 0; row < num_rows; row++) {
        int64_t list = 0;
        const kjt_status status = kjti_arrow_find_list(&plan->from.column, row, &list, err);
        if (status != KJT_OK)
            return locate(status, plan, false, row, err);
        feature->indirect |= list != row;
        if (list < 0)
            feature->num_bags = num_lists + 1;
        else if (plan->used)
            plan->used[list] = true;
    }
    return KJT_OK;
}

static kjt_status measure(key_plan *plan, const kjt_tensor *draft, kjti_feature *feature, kjt_error *err)
{
    const kjti_arrow_key *from = &plan->from;
    feature->width = kjti_arrow_width(&from->column);
    feature->num_bags = draft->batch_size;
    feature->num_entries = 0;
    plan->values = NULL;
    plan->weights = NULL;
    if (plan->keeps_dictionary)
        KJTI_TRY(measure_inverse(plan, draft->batch_size, feature, err));

    /* An array of nulls has no buffer, so it can claim any length, and walking that would take days. */
    KJTI_TRY(kjti_check_memory(feature->num_bags * (int64_t)sizeof *feature->offsets, "the offsets", err));
    kjti_arrow_bag first = {0};
    bool unbroken = true;
    for (int64_t index = 0; index < feature->num_bags; index++) {
        kjti_arrow_bag bag;
        int64_t count = 0;
        kjt_status status = stored_bag(plan, index, &bag, err);
        if (status == KJT_OK)
            status = count_kept(from, &bag, draft->type, &count, err);
        if (status == KJT_OK && feature->num_entries + count > KJT_MAX_COUNT)
            status = kjti_fail(err, KJT_ERR_LIMIT, "there are more than 2^48 values");
        if (status != KJT_OK)
            return locate(status, plan, plan->keeps_dictionary, index, err);
        if (feature->num_entries == 0)
            first = bag;
        unbroken &= count == 0 || (count == bag.entries.count &&
                                   bag.entries.first - first.entries.first == feature->num_entries &&
                                   bag.weights.first - first.weights.first == feature->num_entries);
        feature->num_entries += count;
    }
    if (!unbroken || feature->num_entries == 0)
        return KJT_OK;
    const kjti_arrow_scalars *weights = kjti_arrow_weights(from);
    plan->weights = weights ? kjti_arrow_in_place(weights, first.weights.first, KJT_F32) : NULL;
    if (!weights || plan->weights)
        plan->values = kjti_arrow_in_place(
            &from->column.values, kjti_arrow_first_scalar(&from->column, first.entries.first), draft->type);
    return KJT_OK;
}

static kjt_status fill_bags(const key_plan *plan, kjt_type type, kjti_feature *feature, kjt_error *err)
{
    for (int64_t index = 0, end = 0; index < feature->num_bags; index++) {
        kjti_arrow_bag bag;
        int64_t count = 0;
        kjt_status status = stored_bag(plan, index, &bag, err);
        if (status == KJT_OK)
            status = plan->values ? count_kept(&plan->from, &bag, type, &count, err)
                                  : convert_bag(&plan->from, &bag, type, feature, &end, err);
        if (status != KJT_OK)
            return locate(status, plan, plan->keeps_dictionary, index, err);
        end += count;
        feature->offsets[index + 1] = end;
    }
    return KJT_OK;
}

static kjt_status fill(const key_plan *plan, const kjt_tensor *draft, bool borrows, kjti_feature *feature,
                       kjt_error *err)
{
    KJTI_TRY(fill_bags(plan, draft->type, feature, err));
    for (int64_t row = 0; feature->indirect && row < draft->batch_size; row++) {
        int64_t list = 0;
        KJTI_TRY(kjti_arrow_find_list(&plan->from.column, row, &list, err));
        feature->inverse[row] = list >= 0 ? list : feature->num_bags - 1;
    }
    if (plan->values && !borrows)
        kjti_copy(feature->values, plan->values, feature->num_entries * kjti_entry_size(draft, feature));
    if (plan->weights && !borrows)
        kjti_copy(feature->weights, plan->weights, feature->num_entries * (int64_t)sizeof(float));
    for (int64_t i = 0; draft->weighted && !kjti_arrow_weights(&plan->from) && i < feature->num_entries; i++)
        feature->weights[i] = 1;
    return KJT_OK;
}

/* ---- Putting it together ---- */

/* The first key that has entries, if those of the others follow them in memory; otherwise NULL. */
static const key_plan *find_borrowable(const key_plan *plans, const kjt_tensor *draft)
{
    const key_plan *first = NULL;
    const char *values = NULL;
    const float *weights = NULL;
    for (int64_t k = 0; k < draft->num_keys; k++) {
        const kjti_feature *feature = &draft->features[k];
        if (feature->num_entries == 0)
            continue;
        if (!plans[k].values || (draft->weighted && !plans[k].weights) ||
            (first && (plans[k].values != values || plans[k].weights != weights)))
            return NULL;
        first = first ? first : &plans[k];
        values = plans[k].values + feature->num_entries * kjti_entry_size(draft, feature);
        weights = kjti_advance(plans[k].weights, feature->num_entries * (int64_t)sizeof(float));
    }
    return first;
}

static void release_array(void *moved)
{
    struct ArrowArray *array = moved;
    array->release(array);
    kjt_free(array);
}

/* The last step, since a failure must leave the array with the caller. */
static kjt_status take_array(struct ArrowArray *array, bool borrows, kjt_tensor *draft, kjt_error *err)
{
    if (borrows) {
        struct ArrowArray *moved = kjti_alloc(1, sizeof *moved, err);
        if (!moved)
            return KJT_ERR_NO_MEMORY;
        *moved = *array;
        draft->release = release_array;
        draft->release_context = moved;
    } else {
        array->release(array);
    }
    array->release = NULL;
    return KJT_OK;
}

static kjt_status read_keys(const kjt_arrow_desc *desc, key_plan *plans, kjt_tensor *draft, kjt_error *err)
{
    for (int64_t k = 0; k < draft->num_keys; k++)
        KJTI_TRY(measure(&plans[k], draft, &draft->features[k], err));
    const key_plan *borrowed = desc->flags & KJT_TENSOR_COPY ? NULL : find_borrowable(plans, draft);
    KJTI_TRY(borrowed ? kjti_tensor_allocate_structure(draft, err) : kjti_tensor_allocate(draft, err));
    if (borrowed)
        kjti_tensor_point_at(draft, borrowed->values, borrowed->weights);
    for (int64_t k = 0; k < draft->num_keys; k++)
        KJTI_TRY(fill(&plans[k], draft, borrowed, &draft->features[k], err));
    return desc->array ? take_array(desc->array, borrowed, draft, err) : KJT_OK;
}

/* A stored bag that no sample uses is never an error, so a bad value gets a second try without those. */
static kjt_status read_used_bags(const kjt_arrow_desc *desc, const char *const *keys, key_plan *plans,
                                 kjt_tensor *draft, kjt_error *err)
{
    kjt_status status = KJT_OK;
    for (int64_t k = 0; k < draft->num_keys && status == KJT_OK; k++) {
        draft->features[k].key = keys[k]; /* the first try may have moved it into storage */
        if (!plans[k].keeps_dictionary)
            continue;
        plans[k].used = kjti_alloc_zeroed(plans[k].from.column.lists.length, sizeof(bool), err);
        status = plans[k].used ? KJT_OK : KJT_ERR_NO_MEMORY;
    }
    if (status == KJT_OK)
        status = read_keys(desc, plans, draft, err);
    for (int64_t k = 0; k < draft->num_keys; k++)
        kjt_free(plans[k].used);
    return status;
}

static kjt_status build(const kjt_arrow_desc *desc, const kjti_name_index *columns, key_plan *plans,
                        kjt_tensor *draft, kjt_error *err)
{
    const char *const *keys = desc->keys ? desc->keys : columns->names;
    KJTI_TRY(kjti_check_names(keys, draft->num_keys, "keys", err));
    for (int64_t k = 0; k < draft->num_keys; k++) {
        KJTI_TRY(open_key(desc, columns, k, &plans[k], err));
        draft->features[k].key = keys[k];
        draft->weighted |= kjti_arrow_weights(&plans[k].from) != NULL;
        draft->has_inverse |= plans[k].keeps_dictionary;
    }
    draft->batch_size = desc->array ? desc->array->length : 0;
    draft->type = desc->type;
    if (draft->type == KJT_NONE)
        KJTI_TRY(choose_type(plans, draft->num_keys, desc->array != NULL, &draft->type, err));

    kjt_error failure;
    const kjt_status status = read_keys(desc, plans, draft, &failure);
    if (status == KJT_ERR_FORMAT && draft->has_inverse)
        return read_used_bags(desc, keys, plans, draft, err);
    return status == KJT_OK ? KJT_OK : kjti_fail(err, status, "%s", failure.message);
}

static kjt_status check_desc(const kjt_arrow_desc *desc, kjt_error *err)
{
    KJTI_REQUIRE(desc->schema, err);
    KJTI_TRY(kjti_check_flags(desc->flags, KJT_TENSOR_COPY | KJT_ARROW_NO_ROWS, err));
    if (!(desc->flags & KJT_ARROW_NO_ROWS))
        KJTI_REQUIRE(desc->array, err);
    else if (desc->array)
        return kjti_fail(err, KJT_ERR_INVALID, "an array is given with KJT_ARROW_NO_ROWS");
    KJTI_TRY(kjti_check_type(desc->type, KJTI_NUMBERS | KJTI_ABSENT, "type", err));
    KJTI_TRY(kjti_check_names(desc->keys, desc->num_keys, "keys", err));
    if (desc->weight_columns && !desc->keys)
        return kjti_fail(err, KJT_ERR_INVALID, "weight_columns is given without keys");
    return kjti_arrow_check_batch(desc->schema, desc->array, err);
}

kjt_status kjt_tensor_from_arrow(const kjt_arrow_desc *desc, kjt_tensor **tensor, kjt_error *err)
{
    KJTI_REQUIRE(tensor, err);
    kjt_arrow_desc given;
    KJTI_TRY(kjti_read_desc(desc, &given, sizeof given, err));
    KJTI_TRY(check_desc(&given, err));
    const char **names = NULL;
    int64_t num_columns = 0;
    KJTI_TRY(kjti_arrow_names(given.schema, &names, &num_columns, err));

    const int64_t num_keys = given.keys ? given.num_keys : num_columns;
    kjti_name_index columns = {0};
    kjt_tensor *draft = NULL;
    key_plan *plans = kjti_alloc_zeroed(num_keys, sizeof *plans, err);
    kjt_status status = plans ? kjti_name_index_init(&columns, names, num_columns, err) : KJT_ERR_NO_MEMORY;
    if (status == KJT_OK)
        status = kjti_tensor_draft(NULL, num_keys, &draft, err);
    if (status == KJT_OK)
        status = build(&given, &columns, plans, draft, err);
    kjti_name_index_free(&columns);
    kjt_free(plans);
    kjt_free(names);
    return kjti_tensor_publish(draft, status, tensor);
}
