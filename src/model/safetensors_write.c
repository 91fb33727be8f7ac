/* Laying tensors out, and writing a header. */
#include "model/safetensors.h"

#include <stdlib.h>

#include "spec/json.h"

/* The largest power of two, up to a cache line, that divides the size. */
static int64_t alignment_kept(const kjti_stored *stored)
{
    const int64_t size = stored->tensor.size | KJTI_CACHE_LINE;
    return size & -size;
}

/* The format allows no padding between tensors. In this order each is still aligned for its dtype, and a
 * table whose rows are whole cache lines starts on one. */
static int by_alignment(const void *left, const void *right)
{
    const kjti_stored *a = left;
    const kjti_stored *b = right;
    if (alignment_kept(a) != alignment_kept(b))
        return alignment_kept(a) > alignment_kept(b) ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static json_t *make_entry(const kjti_stored *stored)
{
    const kjt_extra *tensor = &stored->tensor;
    json_t *shape = json_array();
    for (int64_t i = 0; i < tensor->rank; i++) {
        if (json_array_append_new(shape, json_integer(tensor->shape[i])) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    const json_int_t begin = stored->offset;
    return json_pack("{s:s, s:o, s:[II]}", "dtype", tensor->dtype, "shape", shape, "data_offsets", begin,
                     begin + tensor->size);
}

static kjt_status no_memory(kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory while making the header");
}

/* Lists the tensors as given, and then sorts them. Offsets count from the start of the data. */
static kjt_status fill_header(json_t *header, kjti_stored *tensors, int64_t num_tensors, kjt_error *err)
{
    for (int64_t i = 0; i < num_tensors; i++) {
        const char *name = tensors[i].tensor.name;
        if (json_object_get(header, name))
            return kjti_fail(err, KJT_ERR_INVALID, "two tensors would be named '%s'", name);
        if (json_object_set_new(header, name, json_null()) != 0)
            return kjti_fail(err, KJT_ERR_INVALID, "the name of tensor '%s' is not UTF-8", name);
        tensors[i].index = i;
    }
    qsort(tensors, (size_t)num_tensors, sizeof *tensors, by_alignment);
    int64_t offset = 0;
    for (int64_t i = 0; i < num_tensors; i++) {
        tensors[i].offset = offset;
        offset += tensors[i].tensor.size;
        if (json_object_set_new(header, tensors[i].tensor.name, make_entry(&tensors[i])) != 0)
            return no_memory(err);
    }
    return KJT_OK;
}

static kjt_status write_header(kjti_sink *sink, const json_t *header, int64_t *data_start, kjt_error *err)
{
    const int64_t text_size = (int64_t)json_dumpb(header, NULL, 0, JSON_COMPACT);
    *data_start = kjti_ceil_div((int64_t)sizeof(int64_t) + text_size, KJTI_CACHE_LINE) * KJTI_CACHE_LINE;
    const int64_t size = *data_start - (int64_t)sizeof size;
    if (size > KJT_MAX_HEADER_BYTES)
        return kjti_fail(err, KJT_ERR_LIMIT, "the header would have %" PRId64 " bytes; the limit is %d", size,
                         KJT_MAX_HEADER_BYTES);
    char *bytes = kjti_alloc(*data_start, 1, err);
    if (!bytes)
        return KJT_ERR_NO_MEMORY;
    memcpy(bytes, &size, sizeof size);
    memset(bytes + sizeof size, ' ', (size_t)size);
    const bool dumped =
        text_size > 0 && json_dumpb(header, bytes + sizeof size, (size_t)size, JSON_COMPACT) > 0;
    kjt_status status = dumped ? kjti_check_json_size(bytes + sizeof size, size, err) : no_memory(err);
    if (status == KJT_ERR_LIMIT)
        kjti_prefix_error(err, "the header would be too large to load");
    if (status == KJT_OK)
        status = kjti_sink_write(sink, bytes, *data_start, err);
    kjt_free(bytes);
    return status;
}

kjt_status kjti_safetensors_begin(kjti_sink *sink, kjti_stored *tensors, int64_t num_tensors,
                                  json_t *metadata, kjt_error *err)
{
    json_t *header = json_pack("{s:O}", KJTI_METADATA_KEY, metadata);
    if (!header)
        return no_memory(err);
    int64_t data_start = 0;
    kjt_status status = fill_header(header, tensors, num_tensors, err);
    if (status == KJT_OK)
        status = write_header(sink, header, &data_start, err);
    json_decref(header);
    for (int64_t i = 0; i < num_tensors; i++)
        tensors[i].offset += data_start;
    return status;
}
