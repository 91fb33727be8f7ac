/* The byte form of a tensor, as docs/formats.md describes it. Stored files depend on this layout. */
#include <kjt/bytes.h>

#include "jagged/offsets.h"
#include "jagged/tensor.h"

enum {
    VERSION = 1,
    ALIGNMENT = 8,

    WEIGHTED = 1,
    VARIABLE_STRIDE = 2,
    HAS_INVERSE = 4,
};

/* kjt builds only for little-endian machines, so these are the stored bytes. */
typedef struct header {
    char magic[8];
    int64_t size;
    uint16_t version;
    uint8_t value_type;
    uint8_t index_type; /* of lengths and inverse indices */
    uint32_t flags;
    int64_t num_keys;
    int64_t batch_size;
} header;

typedef struct key_record {
    int64_t num_bags;
    int64_t num_entries;
    uint32_t width;
    uint16_t name_size; /* without the terminator */
    uint16_t indirect;
} key_record;

_Static_assert(sizeof(header) == 40 && sizeof(key_record) == 24, "the stored structs have no padding");

/* In stored order. Zeros follow each, up to a multiple of ALIGNMENT. */
typedef enum section {
    RECORDS,
    NAMES,
    LENGTHS,
    INVERSE,
    VALUES,
    WEIGHTS,
    NUM_SECTIONS,
} section;

typedef struct layout {
    int64_t start[NUM_SECTIONS + 1]; /* the last is the size of the whole */
    int64_t size[NUM_SECTIONS];
} layout;

static void add_key(layout *plan, const header *head, key_record key)
{
    const int64_t index_size = kjti_type_size(head->index_type);
    const int64_t sizes[NUM_SECTIONS] = {
        [RECORDS] = sizeof key,
        [NAMES] = key.name_size + 1,
        [LENGTHS] = key.num_bags * index_size,
        [INVERSE] = key.indirect ? head->batch_size * index_size : 0,
        [VALUES] = kjti_mul(key.num_entries, key.width * kjti_type_size(head->value_type)),
        [WEIGHTS] = head->flags & WEIGHTED ? key.num_entries * (int64_t)sizeof(float) : 0,
    };
    for (int s = 0; s < NUM_SECTIONS; s++)
        plan->size[s] = kjti_add(plan->size[s], sizes[s]);
}

static void place_sections(layout *plan)
{
    plan->start[0] = sizeof(header);
    for (int s = 0; s < NUM_SECTIONS; s++)
        plan->start[s + 1] = kjti_add(kjti_add(plan->start[s], plan->size[s]), ALIGNMENT - 1) & -ALIGNMENT;
}

static uint32_t flags_of(const kjt_tensor *tensor)
{
    return (tensor->weighted ? WEIGHTED : 0) | (tensor->variable_stride ? VARIABLE_STRIDE : 0) |
           (tensor->has_inverse ? HAS_INVERSE : 0);
}

/* ---- Writing ---- */

static key_record record_of(const kjti_feature *feature)
{
    return (key_record){feature->num_bags, feature->num_entries, (uint32_t)feature->width,
                        (uint16_t)strlen(feature->key), feature->indirect};
}

static header header_of(const kjt_tensor *tensor)
{
    header head = {
        .magic = KJT_BYTES_MAGIC,
        .version = VERSION,
        .value_type = (uint8_t)tensor->type,
        .index_type = KJT_I32,
        .flags = flags_of(tensor),
        .num_keys = tensor->num_keys,
        .batch_size = tensor->batch_size,
    };
    for (int64_t k = 0; k < tensor->num_keys; k++)
        if (kjti_max(tensor->features[k].num_bags, tensor->features[k].num_entries) > INT32_MAX)
            head.index_type = KJT_I64;
    return head;
}

static char *put(char *at, const void *bytes, int64_t size)
{
    kjti_copy(at, bytes, size);
    return at + size;
}

static inline char *put_index(char *at, int64_t index, kjt_type type)
{
    const int32_t narrow = (int32_t)index;
    return type == KJT_I64 ? put(at, &index, sizeof index) : put(at, &narrow, sizeof narrow);
}

static void write_sections(const kjt_tensor *tensor, kjt_type index_type, const layout *plan, char *out)
{
    char *at[NUM_SECTIONS];
    for (int s = 0; s < NUM_SECTIONS; s++)
        at[s] = out + plan->start[s];
    for (int64_t k = 0; k < tensor->num_keys; k++) {
        const kjti_feature feature = tensor->features[k];
        const key_record key = record_of(&feature);
        at[RECORDS] = put(at[RECORDS], &key, sizeof key);
        at[NAMES] = put(at[NAMES], feature.key, key.name_size + 1);
        for (int64_t bag = 0; bag < feature.num_bags; bag++)
            at[LENGTHS] = put_index(at[LENGTHS], kjti_bag_length(&feature, bag), index_type);
        for (int64_t sample = 0; feature.indirect && sample < tensor->batch_size; sample++)
            at[INVERSE] = put_index(at[INVERSE], feature.inverse[sample], index_type);
    }
    at[VALUES] = put(at[VALUES], tensor->values.data, plan->size[VALUES]);
    at[WEIGHTS] = put(at[WEIGHTS], tensor->weights.data, plan->size[WEIGHTS]);
    for (int s = 0; s < NUM_SECTIONS; s++)
        memset(at[s], 0, (size_t)(out + plan->start[s + 1] - at[s]));
}

kjt_status kjt_tensor_to_bytes(const kjt_tensor *tensor, void *out, int64_t capacity, int64_t *size,
                               kjt_error *err)
{
    KJTI_REQUIRE(tensor, err);
    KJTI_REQUIRE(size, err);
    KJTI_TRY(kjti_check_count(tensor->batch_size, KJT_MAX_COUNT, "the batch size", err));
    header head = header_of(tensor);
    layout plan = {0};
    for (int64_t k = 0; k < tensor->num_keys; k++)
        add_key(&plan, &head, record_of(&tensor->features[k]));
    place_sections(&plan);
    *size = head.size = plan.start[NUM_SECTIONS];
    if (!out)
        return KJT_OK;
    if (capacity < head.size)
        return kjti_fail(err, KJT_ERR_INVALID, "the tensor takes %" PRId64 " bytes, but capacity is %" PRId64,
                         head.size, capacity);
    put(out, &head, sizeof head);
    write_sections(tensor, head.index_type, &plan, out);
    return KJT_OK;
}

/* ---- Checking sizes, before anything is allocated for them ---- */

kjt_status kjt_bytes_peek(const void *data, int64_t available, int64_t *size, kjt_error *err)
{
    KJTI_REQUIRE(size, err);
    KJTI_TRY(kjti_check_count(available, INT64_MAX, "the number of bytes", err));
    if (available > 0)
        KJTI_REQUIRE(data, err);
    header head = {0};
    if (!kjti_same_bytes(data, KJT_BYTES_MAGIC, kjti_min(available, sizeof head.magic)))
        return kjti_fail(err, KJT_ERR_FORMAT, "the bytes do not begin as a kjt tensor does");
    if (available < KJT_BYTES_PREFIX)
        return kjti_fail(err, KJT_ERR_FORMAT, "the tensor is cut short after %" PRId64 " bytes", available);
    memcpy(&head, data, KJT_BYTES_PREFIX);
    if (head.size < (int64_t)sizeof head || head.size % ALIGNMENT != 0)
        return kjti_fail(err, KJT_ERR_FORMAT, "no tensor has the stated size of %" PRId64 " bytes",
                         head.size);
    *size = head.size;
    return KJT_OK;
}

static kjt_status check_header(const header *head, kjt_error *err)
{
    if (head->version != VERSION)
        return kjti_fail(err, KJT_ERR_UNSUPPORTED,
                         "the tensor has format version %d; kjt %s reads version %d", head->version,
                         kjt_version(), VERSION);
    KJTI_TRY(kjti_check_flags(head->flags, WEIGHTED | VARIABLE_STRIDE | HAS_INVERSE, err));
    KJTI_TRY(kjti_check_type(head->value_type, KJTI_NUMBERS, "values", err));
    KJTI_TRY(kjti_check_type(head->index_type, KJTI_INTEGERS, "lengths", err));
    KJTI_TRY(kjti_check_count(head->num_keys, KJT_MAX_KEYS, "the number of keys", err));
    KJTI_TRY(kjti_check_count(head->batch_size, KJT_MAX_COUNT, "the batch size", err));
    if (head->num_keys * (int64_t)sizeof(key_record) > head->size - (int64_t)sizeof *head)
        return kjti_fail(err, KJT_ERR_FORMAT, "%" PRId64 " keys do not fit in %" PRId64 " bytes",
                         head->num_keys, head->size);
    return KJT_OK;
}

static kjt_status check_record(const header *head, key_record key, kjt_error *err)
{
    KJTI_TRY(kjti_check_count(key.num_bags, KJT_MAX_COUNT, "the number of bags", err));
    KJTI_TRY(kjti_check_count(key.num_entries, KJT_MAX_COUNT, "the number of entries", err));
    KJTI_TRY(kjti_check_count(key.width, KJT_MAX_DIM, "the width", err));
    KJTI_TRY(kjti_check_count(key.name_size, KJT_MAX_NAME, "the size of the name", err));
    if (key.width == 0)
        return kjti_fail(err, KJT_ERR_FORMAT, "the width is 0");
    const bool has_inverse = head->flags & HAS_INVERSE;
    if (key.indirect > has_inverse)
        return kjti_fail(err, KJT_ERR_FORMAT, "its mark for inverse indices, %d, contradicts the header",
                         key.indirect);
    if (has_inverse && !key.indirect && key.num_bags != head->batch_size)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "it has no inverse indices, and its stride %" PRId64
                         " is not the batch size %" PRId64,
                         key.num_bags, head->batch_size);
    return KJT_OK;
}

static kjt_status find_sections(const header *head, layout *plan, kjt_error *err)
{
    KJTI_TRY(check_header(head, err));
    const key_record *keys = (const key_record *)(head + 1);
    for (int64_t k = 0; k < head->num_keys; k++) {
        const kjt_status status = check_record(head, keys[k], err);
        if (status != KJT_OK) {
            kjti_prefix_error(err, "key %" PRId64, k);
            return status;
        }
        add_key(plan, head, keys[k]);
    }
    place_sections(plan);
    if (plan->start[NUM_SECTIONS] != head->size)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the tensor's parts take %" PRId64 " bytes, but its stated size is %" PRId64,
                         plan->start[NUM_SECTIONS], head->size);
    for (int s = 0; s < NUM_SECTIONS; s++)
        for (int64_t at = plan->start[s] + plan->size[s]; at < plan->start[s + 1]; at++)
            if (((const char *)head)[at] != 0)
                return kjti_fail(err, KJT_ERR_FORMAT, "byte %" PRId64 " is padding, but is not zero", at);
    return KJT_OK;
}

/* ---- Reading ---- */

static kjt_status state_keys(const header *head, const char *name, kjt_tensor *draft, kjt_error *err)
{
    const key_record *keys = (const key_record *)(head + 1);
    for (int64_t k = 0; k < draft->num_keys; name += keys[k++].name_size + 1) {
        if (strnlen(name, keys[k].name_size + 1U) != keys[k].name_size)
            return kjti_fail(err, KJT_ERR_FORMAT, "key %" PRId64 ": the name does not end after its %d bytes",
                             k, keys[k].name_size);
        draft->features[k] = (kjti_feature){.key = name,
                                            .num_bags = keys[k].num_bags,
                                            .num_entries = keys[k].num_entries,
                                            .width = keys[k].width,
                                            .indirect = keys[k].indirect};
    }
    return KJT_OK;
}

static kjt_array take_indices(const char **at, int64_t count, kjt_type type)
{
    const kjt_array indices = {*at, count, type, 0};
    *at += count * kjti_type_size(type);
    return indices;
}

static kjt_status read_bags(kjt_array lengths, kjti_feature *feature, kjt_error *err)
{
    kjti_bag_cursor cursor = {.num_values = feature->num_entries};
    kjt_status status = kjti_read_lengths(lengths, &cursor, feature->num_bags, feature->offsets, err);
    if (status == KJT_OK && cursor.value != feature->num_entries)
        status = kjti_fail(err, KJT_ERR_FORMAT,
                           "the lengths add up to %" PRId64 ", but there are %" PRId64 " values",
                           cursor.value, feature->num_entries);
    if (status != KJT_OK)
        kjti_prefix_error(err, "key '%s'", feature->key);
    return status;
}

static kjt_status fill(const header *head, const layout *plan, kjt_tensor *draft, kjt_error *err)
{
    const char *bytes = (const char *)head;
    draft->type = head->value_type;
    draft->batch_size = head->batch_size;
    draft->weighted = head->flags & WEIGHTED;
    draft->variable_stride = head->flags & VARIABLE_STRIDE;
    draft->has_inverse = head->flags & HAS_INVERSE;
    KJTI_TRY(state_keys(head, bytes + plan->start[NAMES], draft, err));
    KJTI_TRY(kjti_tensor_allocate_structure(draft, err));

    const char *lengths = bytes + plan->start[LENGTHS];
    const char *inverse = bytes + plan->start[INVERSE];
    for (int64_t k = 0; k < draft->num_keys; k++) {
        kjti_feature *feature = &draft->features[k];
        KJTI_TRY(read_bags(take_indices(&lengths, feature->num_bags, head->index_type), feature, err));
        if (feature->indirect)
            KJTI_TRY(
                kjti_read_inverse(take_indices(&inverse, draft->batch_size, head->index_type), feature, err));
    }
    kjti_tensor_point_at(draft, bytes + plan->start[VALUES], (const float *)(bytes + plan->start[WEIGHTS]));
    if (draft->batch_size != head->batch_size || flags_of(draft) != head->flags)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the keys' strides contradict the header's batch size or flags");
    return KJT_OK;
}

static kjt_status read_in_place(const header *head, kjt_tensor **tensor, kjt_error *err)
{
    layout plan = {0};
    kjt_tensor *draft = NULL;
    kjt_status status = find_sections(head, &plan, err);
    if (status == KJT_OK)
        status = kjti_tensor_draft(NULL, head->num_keys, &draft, err);
    if (status == KJT_OK)
        status = fill(head, &plan, draft, err);
    /* The checks that descriptions share blame an argument, but here the bytes are at fault. */
    if (status == KJT_ERR_INVALID || status == KJT_ERR_RANGE) {
        status = KJT_ERR_FORMAT;
        if (err)
            err->status = status;
    }
    return kjti_tensor_publish(draft, status, tensor);
}

static kjt_status read_copy(const void *data, int64_t size, kjt_tensor **tensor, kjt_error *err)
{
    void *copy = kjti_alloc(size, 1, err);
    if (!copy)
        return KJT_ERR_NO_MEMORY;
    kjti_copy(copy, data, size);
    const kjt_status status = read_in_place(copy, tensor, err);
    if (status != KJT_OK) {
        kjt_free(copy);
        return status;
    }
    (*tensor)->release = kjt_free;
    (*tensor)->release_context = copy;
    return KJT_OK;
}

kjt_status kjt_tensor_from_bytes(const kjt_bytes_desc *desc, kjt_tensor **tensor, int64_t *used,
                                 kjt_error *err)
{
    KJTI_REQUIRE(tensor, err);
    kjt_bytes_desc given;
    KJTI_TRY(kjti_read_desc(desc, &given, sizeof given, err));
    KJTI_TRY(kjti_check_flags(given.flags, KJT_TENSOR_COPY, err));
    int64_t size = 0;
    KJTI_TRY(kjt_bytes_peek(given.data, given.size, &size, err));
    if (size > given.size)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the tensor is cut short after %" PRId64 " of its %" PRId64 " bytes", given.size,
                         size);
    if (size < given.size && !used)
        return kjti_fail(err, KJT_ERR_FORMAT, "%" PRId64 " more bytes follow the tensor", given.size - size);

    if ((given.flags & KJT_TENSOR_COPY) || (uintptr_t)given.data % ALIGNMENT != 0) {
        KJTI_TRY(read_copy(given.data, size, tensor, err));
        if (given.release)
            given.release(given.release_context);
    } else {
        KJTI_TRY(read_in_place(given.data, tensor, err));
        (*tensor)->release = given.release;
        (*tensor)->release_context = given.release_context;
    }
    if (used)
        *used = size;
    return KJT_OK;
}
