/* Laying tensors out, and writing them with their header and checksums. */
#include "model/safetensors.h"

#include <stdlib.h>

#include "core/parallel.h"
#include "spec/json.h"
#include "text/tokens.h"

struct kjti_tensor_writer {
    kjti_running_checksum running; /* of the tensor at hand */
    const kjti_contents *contents;
    int64_t num_threads;
    kjti_sink *sink;
    bool rehearses;
    int64_t at_hand;
    json_t *header;
    int64_t data_start;
};

/* ---- The header ---- */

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
    return json_pack("{s:s, s:o, s:[II], s:s}", "dtype", tensor->dtype, "shape", shape, "data_offsets", begin,
                     begin + tensor->size, KJTI_CHECKSUM_FIELD, kjti_checksum_to_text(0).digits);
}

static kjt_status no_memory(kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory while making the header");
}

static kjt_status set_checksum(json_t *header, const char *name, const char *field, uint64_t checksum,
                               kjt_error *err)
{
    json_t *digits = json_string(kjti_checksum_to_text(checksum).digits);
    return json_object_set_new(json_object_get(header, name), field, digits) == 0 ? KJT_OK : no_memory(err);
}

/* Lists the tensors as given, and then sorts them. Offsets count from the start of the data. */
static kjt_status fill_header(json_t *header, kjti_stored *tensors, int64_t num_tensors, kjt_error *err)
{
    for (int64_t i = 0; i < num_tensors; i++) {
        const char *name = tensors[i].tensor.name;
        if (json_object_get(header, name))
            return kjti_fail(err, KJT_ERR_INVALID, "two tensors would be named '%s'", name);
        if (!kjti_is_utf8(kjti_span_of(name)))
            return kjti_fail(err, KJT_ERR_INVALID, "the name of tensor '%s' is not UTF-8", name);
        if (json_object_set_new(header, name, json_null()) != 0)
            return no_memory(err);
        tensors[i].index = i;
    }
    const char *last = tensors[num_tensors - 1].tensor.name;
    qsort(tensors, (size_t)num_tensors, sizeof *tensors, by_alignment);
    int64_t offset = 0;
    for (int64_t i = 0; i < num_tensors; i++) {
        tensors[i].offset = offset;
        offset += tensors[i].tensor.size;
        if (json_object_set_new(header, tensors[i].tensor.name, make_entry(&tensors[i])) != 0)
            return no_memory(err);
    }
    return set_checksum(header, last, KJTI_SEAL_FIELD, 0, err);
}

/* Checksums have a fixed width, so the header's size is known before they are. */
static kjt_status plan_header(kjti_tensor_writer *writer, kjt_error *err)
{
    const kjti_contents *contents = writer->contents;
    writer->header = json_pack("{s:O}", KJTI_METADATA_KEY, contents->metadata);
    if (!writer->header)
        return no_memory(err);
    KJTI_TRY(fill_header(writer->header, contents->tensors, contents->num_tensors, err));
    const int64_t text_size = (int64_t)json_dumpb(writer->header, NULL, 0, JSON_COMPACT);
    if (text_size == 0)
        return no_memory(err);
    writer->data_start = kjti_round_up((int64_t)sizeof(int64_t) + text_size, KJTI_CACHE_LINE);
    const int64_t size = writer->data_start - (int64_t)sizeof size;
    if (size > KJT_MAX_HEADER_BYTES)
        return kjti_fail(err, KJT_ERR_LIMIT, "the header would have %" PRId64 " bytes; the limit is %d", size,
                         KJT_MAX_HEADER_BYTES);
    for (int64_t i = 0; i < contents->num_tensors; i++)
        contents->tensors[i].offset += writer->data_start;
    return KJT_OK;
}

/* Fills the bytes before the data. The seal stays 0 until the checksums are known. */
static kjt_status print_header(const kjti_tensor_writer *writer, bool sealed, char *bytes, kjt_error *err)
{
    const kjti_stored *tensors = writer->contents->tensors;
    for (int64_t i = 0; sealed && i < writer->contents->num_tensors; i++)
        KJTI_TRY(set_checksum(writer->header, tensors[i].tensor.name, KJTI_CHECKSUM_FIELD,
                              tensors[i].checksum, err));
    const int64_t size = writer->data_start - (int64_t)sizeof size;
    memcpy(bytes, &size, sizeof size);
    char *text = memset(bytes + sizeof size, ' ', (size_t)size);
    if (json_dumpb(writer->header, text, (size_t)size, JSON_COMPACT) == 0)
        return no_memory(err);
    kjti_checksum_text seal;
    const int64_t place = sealed ? kjti_find_seal(text, size, &seal) : -1;
    if (place >= 0)
        memcpy(text + place, seal.digits, sizeof seal.digits - 1);
    const kjt_status status = kjti_check_json_size(text, size, err);
    if (status == KJT_ERR_LIMIT)
        kjti_prefix_error(err, "the header would be too large to load");
    return status;
}

/* ---- The data ---- */

/* Moves on to the first tensor that lacks bytes, if any does. */
static void close_full_tensors(kjti_tensor_writer *writer)
{
    const kjti_stored *end = writer->contents->tensors + writer->contents->num_tensors;
    for (kjti_stored *stored = writer->contents->tensors + writer->at_hand;
         stored < end && writer->running.size == stored->tensor.size; writer->at_hand++) {
        stored->checksum = kjti_checksum_end(&writer->running);
        stored->has_checksum = true;
        if (++stored < end)
            kjti_checksum_begin(&writer->running, &stored->tensor, writer->num_threads);
    }
}

kjt_status kjti_safetensors_write(kjti_tensor_writer *writer, const void *bytes, int64_t size, kjt_error *err)
{
    for (int64_t done = 0, part = 0; done < size; done += part) {
        if (writer->at_hand == writer->contents->num_tensors)
            return kjti_fail(err, KJT_ERR_INVALID, "there are more bytes than the tensors hold");
        part = kjti_min(size - done,
                        writer->contents->tensors[writer->at_hand].tensor.size - writer->running.size);
        kjti_checksum_add(&writer->running, (const char *)bytes + done, part);
        close_full_tensors(writer);
    }
    return writer->rehearses ? KJT_OK : kjti_sink_write(writer->sink, bytes, size, err);
}

kjt_status kjti_safetensors_replace(kjti_tensor_writer *writer, kjti_stored *stored, const void *bytes,
                                    kjt_error *err)
{
    kjt_extra tensor = stored->tensor;
    tensor.data = bytes;
    stored->checksum = kjti_checksum(&tensor);
    return kjti_sink_rewrite(writer->sink, stored->offset, bytes, tensor.size, err);
}

bool kjti_is_rehearsal(const kjti_tensor_writer *writer)
{
    return writer->rehearses;
}

static kjt_status write_data(kjti_tensor_writer *writer, bool rehearses, kjt_error *err)
{
    const kjti_contents *contents = writer->contents;
    writer->rehearses = rehearses;
    writer->at_hand = 0;
    kjti_checksum_begin(&writer->running, &contents->tensors[0].tensor, writer->num_threads);
    close_full_tensors(writer);
    if (contents->write)
        KJTI_TRY(contents->write(contents->context, writer, err));
    for (int64_t i = 0; !contents->write && i < contents->num_tensors; i++)
        KJTI_TRY(kjti_safetensors_write(writer, contents->tensors[i].tensor.data,
                                        contents->tensors[i].tensor.size, err));
    if (writer->at_hand < contents->num_tensors)
        return kjti_fail(err, KJT_ERR_INVALID, "tensor '%s' lacks bytes",
                         contents->tensors[writer->at_hand].tensor.name);
    return KJT_OK;
}

/* ---- The file ---- */

static uint64_t sum_of_checksums(const kjti_contents *contents)
{
    uint64_t sum = 0;
    for (int64_t i = 0; i < contents->num_tensors; i++)
        sum += contents->tensors[i].checksum;
    return sum;
}

static kjt_status write_file(kjti_tensor_writer *writer, char *header, kjt_error *err)
{
    const bool goes_back = kjti_sink_can_rewrite(writer->sink);
    if (!goes_back)
        KJTI_TRY(write_data(writer, true, err));
    KJTI_TRY(print_header(writer, !goes_back, header, err));
    KJTI_TRY(kjti_sink_write(writer->sink, header, writer->data_start, err));
    const uint64_t promised = sum_of_checksums(writer->contents);
    KJTI_TRY(write_data(writer, false, err));
    if (!goes_back && sum_of_checksums(writer->contents) != promised)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "the tensors changed while they went into a pipe, so what it got is damaged");
    if (!goes_back)
        return KJT_OK;
    KJTI_TRY(print_header(writer, true, header, err));
    return kjti_sink_rewrite(writer->sink, 0, header, writer->data_start, err);
}

kjt_status kjti_safetensors_save(kjti_sink *sink, const kjti_contents *contents, kjt_error *err)
{
    kjti_tensor_writer writer = {
        .contents = contents,
        .num_threads = contents->num_threads ? contents->num_threads : kjti_default_threads(),
        .sink = sink,
    };
    kjt_status status = plan_header(&writer, err);
    if (status == KJT_OK) {
        char *header = kjti_alloc(writer.data_start, 1, err);
        status = header ? write_file(&writer, header, err) : KJT_ERR_NO_MEMORY;
        kjt_free(header);
    }
    json_decref(writer.header);
    return status;
}
