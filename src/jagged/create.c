/* From a caller's description to a tensor. This is where structure is checked, once. */
#include "core/names.h"
#include "core/parallel.h"
#include "jagged/offsets.h"
#include "jagged/tensor.h"

static kjt_status check_arrays(const kjt_tensor_desc *desc, kjt_error *err)
{
    KJTI_TRY(kjti_check_flags(desc->flags, KJT_TENSOR_COPY, err));
    KJTI_TRY(kjti_check_names(desc->keys, desc->num_keys, "keys", err));
    KJTI_TRY(kjti_check_names(desc->inverse_keys, desc->num_inverse_keys, "inverse_keys", err));
    KJTI_TRY(kjti_check_array(desc->values, KJTI_NUMBERS | KJTI_ABSENT, "values", err));
    KJTI_TRY(kjti_check_array(desc->weights, KJTI_FLOATS | KJTI_ABSENT, "weights", err));
    KJTI_TRY(kjti_check_array(desc->lengths, KJTI_INTEGERS | KJTI_ABSENT, "lengths", err));
    KJTI_TRY(kjti_check_array(desc->offsets, KJTI_INTEGERS | KJTI_ABSENT, "offsets", err));
    KJTI_TRY(kjti_check_array(desc->stride_per_key, KJTI_INTEGERS | KJTI_ABSENT, "stride_per_key", err));
    KJTI_TRY(kjti_check_array(desc->inverse_indices, KJTI_INTEGERS | KJTI_ABSENT, "inverse_indices", err));
    KJTI_TRY(kjti_check_count(desc->width, KJT_MAX_DIM, "width", err));
    KJTI_TRY(kjti_check_count(desc->batch_size, KJT_MAX_COUNT, "batch_size", err));
    return kjti_check_count(desc->num_ranks, KJT_MAX_COUNT, "num_ranks", err);
}

static int64_t count_entries(const kjt_tensor_desc *desc)
{
    return desc->values.count / desc->width;
}

static int64_t count_bags(const kjt_tensor_desc *desc)
{
    return desc->lengths.type != KJT_NONE ? desc->lengths.count : kjti_max(desc->offsets.count - 1, 0);
}

static kjt_status check_counts(const kjt_tensor_desc *desc, kjt_error *err)
{
    if (desc->values.count % desc->width != 0)
        return kjti_fail(err, KJT_ERR_INVALID, "%" PRId64 " values do not make whole rows of width %" PRId64,
                         desc->values.count, desc->width);
    if (desc->weights.type != KJT_NONE && desc->weights.count != count_entries(desc))
        return kjti_fail(err, KJT_ERR_INVALID, "there are %" PRId64 " weights for %" PRId64 " values",
                         desc->weights.count, count_entries(desc));
    if (desc->offsets.type != KJT_NONE && kjti_max(desc->offsets.count - 1, 0) != count_bags(desc))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "there are %" PRId64 " lengths but %" PRId64 " offsets, not one more",
                         desc->lengths.count, desc->offsets.count);
    if (desc->offsets.count > 0 && kjt_int_at(desc->offsets, 0) != 0)
        return kjti_fail(err, KJT_ERR_INVALID, "offsets[0] is %" PRId64 ", but must be 0",
                         kjt_int_at(desc->offsets, 0));
    if (desc->num_inverse_keys > 0 && desc->inverse_indices.type == KJT_NONE)
        return kjti_fail(err, KJT_ERR_INVALID, "inverse_keys is given without inverse_indices");
    return KJT_OK;
}

/* ---- Strides ---- */

static kjt_status share_bags_equally(const kjt_tensor_desc *desc, kjt_tensor *draft, kjt_error *err)
{
    const int64_t bags = count_bags(desc);
    const int64_t stride = desc->num_keys ? bags / desc->num_keys : 0;
    if (stride * desc->num_keys != bags)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "%" PRId64 " lengths do not divide among %" PRId64
                         " keys; give stride_per_key if strides differ",
                         bags, desc->num_keys);
    for (int64_t k = 0; k < desc->num_keys; k++)
        draft->features[k].num_bags = stride;
    return KJT_OK;
}

static kjt_status read_strides(const kjt_tensor_desc *desc, kjt_tensor *draft, kjt_error *err)
{
    const kjt_array strides = desc->stride_per_key;
    if (strides.type == KJT_NONE)
        return share_bags_equally(desc, draft, err);
    if (strides.count != kjti_mul(desc->num_keys, desc->num_ranks))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "stride_per_key has %" PRId64 " entries, but there are %" PRId64 " keys and %" PRId64
                         " ranks",
                         strides.count, desc->num_keys, desc->num_ranks);
    int64_t total = 0;
    KJTI_TRY(kjti_sum_sizes(strides, "stride_per_key", &total, err));
    if (total != count_bags(desc))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "stride_per_key adds up to %" PRId64 ", but there are %" PRId64 " bags", total,
                         count_bags(desc));
    for (int64_t k = 0; k < desc->num_keys; k++)
        for (int64_t rank = 0; rank < desc->num_ranks; rank++)
            draft->features[k].num_bags += kjt_int_at(strides, k * desc->num_ranks + rank);
    return KJT_OK;
}

/* ---- Inverse indices ---- */

static bool rows_follow_keys(const kjt_tensor_desc *desc)
{
    if (!desc->inverse_keys)
        return true;
    if (desc->num_inverse_keys != desc->num_keys)
        return false;
    for (int64_t k = 0; k < desc->num_keys; k++)
        if (strcmp(desc->keys[k], desc->inverse_keys[k]) != 0)
            return false;
    return true;
}

/* Finds the row of inverse_indices for each key by name. *rows stays NULL if they are in key order. */
static kjt_status match_inverse_rows(const kjt_tensor_desc *desc, int64_t **rows, kjt_error *err)
{
    if (rows_follow_keys(desc))
        return KJT_OK;
    *rows = kjti_alloc(desc->num_keys, sizeof **rows, err);
    if (!*rows)
        return KJT_ERR_NO_MEMORY;
    kjti_name_index index;
    kjt_status status = kjti_name_index_init(&index, desc->inverse_keys, desc->num_inverse_keys, err);
    for (int64_t k = 0; k < desc->num_keys && status == KJT_OK; k++) {
        (*rows)[k] = kjti_name_index_find(&index, desc->keys[k]);
        if ((*rows)[k] == KJTI_AMBIGUOUS)
            status = kjti_require_found(KJTI_AMBIGUOUS, "row of inverse_indices", desc->keys[k], err);
    }
    kjti_name_index_free(&index);
    return status;
}

static kjt_array inverse_row(const kjt_tensor_desc *desc, int64_t row, int64_t batch_size)
{
    const kjt_array all = desc->inverse_indices;
    return (kjt_array){kjti_advance(all.data, row * batch_size * kjti_type_size(all.type)), batch_size,
                       all.type, 0};
}

static bool is_identity(kjt_array row, int64_t num_bags)
{
    return row.count == num_bags && kjti_counts_up(row);
}

static kjt_status draft_inverse(const kjt_tensor_desc *desc, const int64_t *rows, kjt_tensor *draft,
                                kjt_error *err)
{
    const int64_t num_rows = desc->inverse_keys ? desc->num_inverse_keys : desc->num_keys;
    if (num_rows > 0)
        draft->batch_size = desc->inverse_indices.count / num_rows;
    else if (draft->batch_size == 0 && desc->num_keys > 0)
        draft->batch_size = draft->features[0].num_bags;
    if (draft->batch_size * num_rows != desc->inverse_indices.count)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "%" PRId64 " inverse indices do not make %" PRId64 " equal rows",
                         desc->inverse_indices.count, num_rows);

    for (int64_t k = 0; k < desc->num_keys; k++) {
        kjti_feature *feature = &draft->features[k];
        const int64_t row = rows ? rows[k] : k;
        if (row != KJTI_MISSING)
            feature->indirect = !is_identity(inverse_row(desc, row, draft->batch_size), feature->num_bags);
        else if (feature->num_bags != draft->batch_size)
            return kjti_fail(err, KJT_ERR_INVALID,
                             "key '%s' has no inverse indices, and its stride %" PRId64
                             " is not the batch size %" PRId64,
                             feature->key, feature->num_bags, draft->batch_size);
    }
    return KJT_OK;
}

kjt_status kjti_read_inverse(kjt_array row, kjti_feature *feature, kjt_error *err)
{
    int64_t *inverse = feature->inverse;
    const int64_t num_bags = feature->num_bags;
    for (int64_t sample = 0; sample < row.count; sample++) {
        const int64_t bag = kjt_int_at(row, sample);
        if ((uint64_t)bag >= (uint64_t)num_bags)
            return kjti_fail(err, KJT_ERR_RANGE,
                             "key '%s', sample %" PRId64 ": inverse index %" PRId64 " is outside [0, %" PRId64
                             ")",
                             feature->key, sample, bag, num_bags);
        inverse[sample] = bag;
    }
    return KJT_OK;
}

/* ---- Lengths and offsets ---- */

static kjt_status check_agreement(const kjt_tensor_desc *desc, kjt_error *err)
{
    int64_t end = 0;
    for (int64_t bag = 0; bag < desc->lengths.count; bag++) {
        end += kjt_int_at(desc->lengths, bag);
        if (kjt_int_at(desc->offsets, bag + 1) != end)
            return kjti_fail(err, KJT_ERR_INVALID,
                             "offsets[%" PRId64 "] is %" PRId64 ", but the lengths give %" PRId64, bag + 1,
                             kjt_int_at(desc->offsets, bag + 1), end);
    }
    return KJT_OK;
}

typedef struct lengths_job {
    kjt_array lengths;
    kjti_feature *features;
} lengths_job;

/* num_entries comes as the key's first bag, and leaves as INT64_MAX if a length is wrong. */
static void add_up_key(void *context, int64_t key, int64_t worker)
{
    (void)worker;
    const lengths_job *job = context;
    kjti_feature *feature = &job->features[key];
    const bool valid =
        kjti_add_up_lengths(job->lengths, feature->num_entries, feature->num_bags, feature->offsets);
    feature->num_entries = valid ? feature->offsets[feature->num_bags] : INT64_MAX;
}

/* Returns whether it has read all bags. It leaves small tensors, and the naming of faults, to one thread. */
static bool read_bags_on_threads(const kjt_tensor_desc *desc, kjt_tensor *draft)
{
    const int64_t num_threads =
        kjti_threads_to_move(desc->lengths.count * (int64_t)sizeof(int64_t), draft->num_keys);
    if (num_threads == 1 || desc->lengths.type == KJT_NONE || desc->offsets.type != KJT_NONE)
        return false;
    for (int64_t k = 0, first = 0; k < draft->num_keys; first += draft->features[k++].num_bags)
        draft->features[k].num_entries = first;
    kjti_parallel_runs(num_threads, draft->num_keys, add_up_key,
                       &(lengths_job){desc->lengths, draft->features});
    int64_t total = 0;
    for (int64_t k = 0; k < draft->num_keys; k++)
        total = kjti_add(total, draft->features[k].num_entries);
    return total == count_entries(desc);
}

/* Most click logs have one id in every bag. Seeing that is much faster than adding up lengths. */
static bool has_single_entries(const kjt_tensor_desc *desc, const kjt_tensor *draft)
{
    return desc->num_keys > 0 && !draft->variable_stride && !draft->has_inverse &&
           count_bags(desc) == count_entries(desc) && kjti_are_ones(desc->lengths) &&
           kjti_counts_up(desc->offsets);
}

static kjt_status read_bags(const kjt_tensor_desc *desc, kjt_tensor *draft, kjt_error *err)
{
    if (draft->shares_offsets) {
        for (int64_t k = 0; k < draft->num_keys; k++)
            draft->features[k].num_entries = draft->features[k].num_bags;
        kjti_count_up(draft->features->offsets, draft->features->num_bags + 1);
        return KJT_OK;
    }
    if (read_bags_on_threads(desc, draft))
        return KJT_OK;
    const bool by_lengths = desc->lengths.type != KJT_NONE;
    kjti_bag_cursor cursor = {.num_values = count_entries(desc)};
    for (int64_t k = 0; k < draft->num_keys; k++) {
        kjti_feature *feature = &draft->features[k];
        const kjt_status status =
            by_lengths ? kjti_read_lengths(desc->lengths, &cursor, feature->num_bags, feature->offsets, err)
                       : kjti_read_offsets(desc->offsets, &cursor, feature->num_bags, feature->offsets, err);
        if (status != KJT_OK) {
            kjti_prefix_error(err, "key '%s'", feature->key);
            return status;
        }
        feature->num_entries = feature->offsets[feature->num_bags];
    }
    if (cursor.value != cursor.num_values)
        return kjti_fail(err, KJT_ERR_INVALID, "%s %" PRId64 ", but there are %" PRId64 " values",
                         desc->offsets.count > 0 && !by_lengths ? "the last offset is"
                                                                : "the lengths add up to",
                         cursor.value, cursor.num_values);
    return by_lengths && desc->offsets.type != KJT_NONE ? check_agreement(desc, err) : KJT_OK;
}

/* ---- Putting it together ---- */

static kjt_status allocate(const kjt_tensor_desc *desc, kjt_tensor *draft, kjt_error *err)
{
    if (!(desc->flags & KJT_TENSOR_COPY) || draft->num_keys == 0)
        return kjti_tensor_allocate_structure(draft, err);
    /* Only the total matters until the lengths are read. */
    draft->features[0].num_entries = count_entries(desc);
    return kjti_tensor_allocate(draft, err);
}

static void take_values(const kjt_tensor_desc *desc, kjt_tensor *draft)
{
    if (!(desc->flags & KJT_TENSOR_COPY)) {
        kjti_tensor_point_at(draft, desc->values.data, desc->weights.data);
        return;
    }
    kjti_copy((void *)draft->values.data, desc->values.data,
              desc->values.count * kjti_type_size(draft->type));
    kjti_copy((void *)draft->weights.data, desc->weights.data, desc->weights.count * (int64_t)sizeof(float));
    kjti_tensor_point_at(draft, draft->values.data, draft->weights.data);
}

static kjt_status fill(const kjt_tensor_desc *desc, const int64_t *inverse_rows, kjt_tensor *draft,
                       kjt_error *err)
{
    draft->type = desc->values.type != KJT_NONE ? desc->values.type : KJT_I64;
    draft->batch_size = desc->batch_size;
    draft->weighted = desc->weights.type != KJT_NONE;
    draft->variable_stride = desc->stride_per_key.type != KJT_NONE;
    draft->has_inverse = desc->inverse_indices.type != KJT_NONE;
    for (int64_t k = 0; k < desc->num_keys; k++)
        draft->features[k] = (kjti_feature){.key = desc->keys[k], .width = desc->width};
    KJTI_TRY(read_strides(desc, draft, err));
    if (draft->has_inverse)
        KJTI_TRY(draft_inverse(desc, inverse_rows, draft, err));

    draft->shares_offsets = has_single_entries(desc, draft);
    KJTI_TRY(allocate(desc, draft, err));
    KJTI_TRY(read_bags(desc, draft, err));
    for (int64_t k = 0; k < desc->num_keys; k++)
        if (draft->features[k].indirect)
            KJTI_TRY(
                kjti_read_inverse(inverse_row(desc, inverse_rows ? inverse_rows[k] : k, draft->batch_size),
                                  &draft->features[k], err));
    take_values(desc, draft);

    if (desc->batch_size != 0 && desc->batch_size != draft->batch_size)
        return kjti_fail(err, KJT_ERR_INVALID, "batch_size is %" PRId64 ", but the %s give %" PRId64,
                         desc->batch_size, draft->has_inverse ? "inverse indices" : "lengths",
                         draft->batch_size);
    return KJT_OK;
}

kjt_status kjt_tensor_create(const kjt_tensor_desc *desc, kjt_tensor **tensor, kjt_error *err)
{
    KJTI_REQUIRE(tensor, err);
    kjt_tensor_desc given;
    KJTI_TRY(kjti_read_desc(desc, &given, sizeof given, err));
    KJTI_TRY(check_arrays(&given, err));
    given.width = kjti_max(given.width, 1);
    given.num_ranks = kjti_max(given.num_ranks, 1);
    KJTI_TRY(check_counts(&given, err));

    kjt_tensor *draft = NULL;
    KJTI_TRY(kjti_tensor_draft(NULL, given.num_keys, &draft, err));
    int64_t *inverse_rows = NULL;
    kjt_status status = match_inverse_rows(&given, &inverse_rows, err);
    if (status == KJT_OK)
        status = fill(&given, inverse_rows, draft, err);
    kjt_free(inverse_rows);
    if (status == KJT_OK && given.release && (given.flags & KJT_TENSOR_COPY)) {
        given.release(given.release_context);
    } else if (status == KJT_OK) {
        draft->release = given.release;
        draft->release_context = given.release_context;
    }
    return kjti_tensor_publish(draft, status, tensor);
}
