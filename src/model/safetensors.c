/* Dtypes, and reading a header. */
#include "model/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files/stored.h"
#include "spec/json.h"

/* ---- Tensors ---- */

/* 0 for an unknown dtype. */
static int64_t dtype_bits(const char *dtype)
{
    static const struct {
        const char *name;
        int bits;
    } dtypes[] = {
        {"F32", 32},    {"F16", 16},    {"BF16", 16},       {"F64", 64},        {"C64", 64},
        {"BOOL", 8},    {"I8", 8},      {"I16", 16},        {"I32", 32},        {"I64", 64},
        {"U8", 8},      {"U16", 16},    {"U32", 32},        {"U64", 64},        {"F8_E5M2", 8},
        {"F8_E4M3", 8}, {"F8_E8M0", 8}, {"F8_E5M2FNUZ", 8}, {"F8_E4M3FNUZ", 8}, {"F6_E2M3", 6},
        {"F6_E3M2", 6}, {"F4", 4},
    };
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++)
        if (strcmp(dtypes[i].name, dtype) == 0)
            return dtypes[i].bits;
    return 0;
}

int64_t kjti_dtype_alignment(const char *dtype)
{
    return kjti_ceil_div(dtype_bits(dtype), 8);
}

kjti_shape_text kjti_shape_to_text(const kjt_extra *tensor)
{
    kjti_shape_text shape = {"["};
    for (int64_t i = 0; i <= tensor->rank; i++) {
        const size_t used = strlen(shape.text);
        if (i < tensor->rank)
            (void)snprintf(shape.text + used, sizeof shape.text - used, "%s%" PRId64, i ? ", " : "",
                           tensor->shape[i]);
        else
            (void)snprintf(shape.text + used, sizeof shape.text - used, "]");
    }
    return shape;
}

kjt_status kjti_extra_check(const kjt_extra *tensor, kjt_status fault, kjt_error *err)
{
    int64_t bits = dtype_bits(tensor->dtype);
    if (bits == 0)
        return kjti_fail(err, fault, "tensor '%s' has the unknown dtype '%s'", tensor->name, tensor->dtype);
    for (int64_t i = 0; i < tensor->rank; i++) {
        if (tensor->shape[i] < 0)
            return kjti_fail(err, fault, "tensor '%s' has a negative size in its shape, %s", tensor->name,
                             kjti_shape_to_text(tensor).text);
        bits = kjti_mul(bits, tensor->shape[i]);
    }
    if (bits % 8 != 0 || bits / 8 != tensor->size)
        return kjti_fail(err, fault,
                         "tensor '%s' has %" PRId64 " bytes, which do not fit its shape, %s of %s",
                         tensor->name, tensor->size, kjti_shape_to_text(tensor).text, tensor->dtype);
    return KJT_OK;
}

kjt_status kjti_copy_outline(kjti_arena *arena, kjt_extra *tensor, kjt_error *err)
{
    tensor->name = kjti_arena_join(arena, tensor->name, "", "", err);
    tensor->dtype = kjti_arena_join(arena, tensor->dtype, "", "", err);
    tensor->shape = kjti_arena_copy(arena, tensor->shape, tensor->rank, sizeof *tensor->shape, err);
    return tensor->name && tensor->dtype && tensor->shape ? KJT_OK : KJT_ERR_NO_MEMORY;
}

/* ---- Checksums ---- */

kjt_status kjti_check_sum(const kjti_stored *stored, uint64_t checksum, kjt_error *err)
{
    if (stored->has_checksum && checksum != stored->checksum)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "tensor '%s' is damaged: its bytes do not match its checksum; copy the file again",
                         stored->tensor.name);
    return KJT_OK;
}

kjti_checksum_text kjti_checksum_to_text(uint64_t checksum)
{
    kjti_checksum_text text;
    (void)snprintf(text.digits, sizeof text.digits, "%016" PRIx64, checksum);
    return text;
}

int64_t kjti_find_seal(const char *header, int64_t size, kjti_checksum_text *seal)
{
    static const char before[] = "\"" KJTI_SEAL_FIELD "\":\"";
    static const char after[] = "\"}}";
    int64_t end = size;
    while (end > 0 && header[end - 1] == ' ')
        end--;
    const int64_t place = end - (int64_t)(strlen(after) + sizeof seal->digits - 1);
    if (place < (int64_t)strlen(before) ||
        memcmp(header + place - strlen(before), before, strlen(before)) != 0 ||
        memcmp(header + end - strlen(after), after, strlen(after)) != 0)
        return -1;
    *seal = kjti_checksum_to_text(kjti_hash(header, place, (uint64_t)size));
    return place;
}

static bool is_sealed(const char *header, int64_t size)
{
    kjti_checksum_text seal;
    const int64_t place = kjti_find_seal(header, size, &seal);
    return place >= 0 && memcmp(header + place, seal.digits, sizeof seal.digits - 1) == 0;
}

/* Even a lone entry has two fields, so that damage to the name of one leaves the other to tell of it. */
static void read_checksum(kjti_safetensors *safetensors, const json_t *entry, kjti_stored *stored)
{
    const json_t *checksum = json_object_get(entry, KJTI_CHECKSUM_FIELD);
    if (safetensors->seal == KJTI_SEALED && json_is_string(checksum)) {
        stored->checksum = strtoull(json_string_value(checksum), NULL, 16);
        stored->has_checksum = true;
    } else if (safetensors->seal == KJTI_SEALED || checksum || json_object_get(entry, KJTI_SEAL_FIELD)) {
        safetensors->seal = KJTI_SEAL_BROKEN;
    }
}

/* ---- The header's text ---- */

kjt_status kjti_safetensors_read(const kjti_safetensors *safetensors, int64_t offset, int64_t size, void *to,
                                 kjt_error *err)
{
    return kjti_read_fully(safetensors->file, offset, to, size, err);
}

kjt_status kjti_safetensors_read_tensor(const kjti_safetensors *safetensors, const kjti_stored *stored,
                                        void *to, kjt_error *err)
{
    KJTI_TRY(kjti_safetensors_read(safetensors, stored->offset, stored->tensor.size, to, err));
    kjt_extra tensor = stored->tensor;
    tensor.data = to;
    return stored->has_checksum ? kjti_check_sum(stored, kjti_checksum(&tensor), err) : KJT_OK;
}

/* What people pass by mistake. */
static const char *guess_other_format(const char *start)
{
    static const char *const signatures[][2] = {
        {"PK\3\4", "; it is a zip archive, as torch.save writes. Use safetensors.torch.save_file"},
        {"\x80\2", "; it looks like a pickle. Use safetensors.torch.save_file"},
        {"\x1f\x8b", "; it is compressed with gzip"},
        {"version ht", "; it looks like a Git LFS pointer"},
        {"{", "; it looks like JSON, such as a spec"},
    };
    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++)
        if (strncmp(start, signatures[i][0], strlen(signatures[i][0])) == 0)
            return signatures[i][1];
    return "";
}

static kjt_status read_header_size(kjti_safetensors *safetensors, int64_t *header_size, kjt_error *err)
{
    struct stat info;
    if (fstat(safetensors->file, &info) != 0)
        return kjti_fail(err, KJT_ERR_IO, "%s", strerror(errno));
    if (!S_ISREG(info.st_mode))
        return kjti_fail(err, KJT_ERR_IO, "not a regular file");
    safetensors->file_size = info.st_size;

    uint64_t size = 0;
    char start[16] = {0};
    if (info.st_size <= (int64_t)sizeof size)
        return kjti_fail(err, KJT_ERR_FORMAT, "the file is truncated: it has only %" PRId64 " bytes",
                         safetensors->file_size);
    KJTI_TRY(kjti_safetensors_read(safetensors, 0, kjti_min(sizeof start - 1, info.st_size), start, err));
    memcpy(&size, start, sizeof size);
    if (start[sizeof size] != '{')
        return kjti_fail(err, KJT_ERR_FORMAT, "not a safetensors file%s", guess_other_format(start));
    if (size > KJT_MAX_HEADER_BYTES)
        return kjti_fail(err, KJT_ERR_LIMIT,
                         "the header is too large: %" PRIu64 " bytes, and the limit is %d", size,
                         KJT_MAX_HEADER_BYTES);
    if (sizeof size + size > (uint64_t)info.st_size)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the file is truncated: it has %" PRId64 " bytes, but its header alone has %" PRIu64,
                         safetensors->file_size, size);
    *header_size = (int64_t)size;
    return KJT_OK;
}

static kjt_status explain_bad_json(const char *text, const json_error_t *fault, kjt_error *err)
{
    if (json_error_code(fault) != json_error_duplicate_key)
        return kjti_fail(err, KJT_ERR_FORMAT, "the header is not valid JSON: %s%s, at byte %d", fault->text,
                         kjti_json_advice(fault), fault->position);
    /* jansson quotes only short names, but it stops just after the closing quote. */
    const int end = fault->position - 1;
    int start = end;
    while (start > 1 && (text[start - 1] != '"' || text[start - 2] == '\\'))
        start--;
    return kjti_fail(err, KJT_ERR_FORMAT, "the header has a duplicate name, '%.*s'", end - start,
                     text + start);
}

static kjt_status parse_header(kjti_safetensors *safetensors, int64_t header_size, kjt_error *err)
{
    char *text = kjti_alloc(header_size, 1, err);
    if (!text)
        return KJT_ERR_NO_MEMORY;
    kjt_status status = kjti_safetensors_read(safetensors, sizeof(uint64_t), header_size, text, err);
    if (status == KJT_OK)
        status = kjti_check_json_size(text, header_size, err);
    if (status == KJT_OK) {
        safetensors->seal = is_sealed(text, header_size) ? KJTI_SEALED : KJTI_UNSEALED;
        json_error_t fault = {0};
        status = kjti_json_decode(text, header_size, &safetensors->header, &fault, err);
        if (status == KJT_OK && !safetensors->header)
            status = explain_bad_json(text, &fault, err);
    }
    kjt_free(text);
    return status;
}

/* ---- The header's entries ---- */

static kjt_status read_metadata(kjti_safetensors *safetensors, json_t *metadata, kjt_error *err)
{
    if (!json_is_object(metadata) && !json_is_null(metadata))
        return kjti_fail(err, KJT_ERR_FORMAT, "the header's " KJTI_METADATA_KEY " is not an object");
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at))
        if (!json_is_string(json_object_iter_value(at)))
            return kjti_fail(err, KJT_ERR_FORMAT, "metadata '%s' is not a string", json_object_iter_key(at));
    safetensors->metadata = json_is_object(metadata) ? metadata : NULL;
    return KJT_OK;
}

static kjt_status read_shape(kjti_safetensors *safetensors, const json_t *sizes, kjt_extra *tensor,
                             kjt_error *err)
{
    tensor->rank = (int64_t)json_array_size(sizes);
    if (tensor->rank > KJT_MAX_EXTRA_RANK)
        return kjti_fail(err, KJT_ERR_LIMIT, "tensor '%s' has %" PRId64 " dimensions; the limit is %d",
                         tensor->name, tensor->rank, KJT_MAX_EXTRA_RANK);
    int64_t *shape = kjti_arena_alloc(&safetensors->arena, tensor->rank, sizeof *shape, err);
    if (!shape)
        return KJT_ERR_NO_MEMORY;
    bool valid = json_is_array(sizes);
    for (int64_t i = 0; valid && i < tensor->rank; i++) {
        const json_t *size = json_array_get(sizes, (size_t)i);
        valid = json_is_integer(size);
        shape[i] = json_integer_value(size);
    }
    if (!valid)
        return kjti_fail(err, KJT_ERR_FORMAT, "the shape of tensor '%s' is not a list of integers",
                         tensor->name);
    tensor->shape = shape;
    return KJT_OK;
}

static kjt_status out_of_range(const char *name, int64_t begin, int64_t end, int64_t data_size,
                               kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_FORMAT,
                     "the offsets of tensor '%s', [%" PRId64 ", %" PRId64 "], are out of range for %" PRId64
                     " bytes of data",
                     name, begin, end, data_size);
}

/* Leaves the offset counted from the start of the data, as the header has it. */
static kjt_status read_entry(kjti_safetensors *safetensors, json_t *entry, int64_t data_size,
                             kjti_stored *stored, kjt_error *err)
{
    kjt_extra *tensor = &stored->tensor;
    json_t *sizes = NULL;
    json_int_t begin = 0;
    json_int_t end = 0;
    json_error_t fault;
    if (json_unpack_ex(entry, &fault, 0, "{s:s, s:o, s:[II!]}", "dtype", &tensor->dtype, "shape", &sizes,
                       "data_offsets", &begin, &end) != 0)
        return json_error_code(&fault) == json_error_out_of_memory
                   ? kjti_json_failure(err)
                   : kjti_fail(err, KJT_ERR_FORMAT,
                               "tensor '%s' needs a dtype, a shape and two data_offsets: %s", tensor->name,
                               fault.text);
    KJTI_TRY(read_shape(safetensors, sizes, tensor, err));
    read_checksum(safetensors, entry, stored);
    if (begin < 0 || end < begin)
        return out_of_range(tensor->name, begin, end, data_size, err);
    stored->offset = begin;
    tensor->size = end - begin;
    /* A tensor that is sound in itself but ends past the data may just be in a truncated file. */
    const kjt_status status = kjti_extra_check(tensor, KJT_ERR_FORMAT, err);
    if (status != KJT_OK && end > data_size)
        return out_of_range(tensor->name, begin, end, data_size, err);
    return status;
}

static int64_t end_of(const kjti_stored *stored)
{
    return stored->offset + stored->tensor.size;
}

static int by_offset(const void *left, const void *right)
{
    const kjti_stored *a = left;
    const kjti_stored *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (end_of(a) > end_of(b)) - (end_of(a) < end_of(b));
}

/* The tensors must cover the data exactly once. */
static kjt_status check_coverage(const kjti_stored *sorted, int64_t count, int64_t data_size, kjt_error *err)
{
    int64_t covered = 0;
    for (int64_t i = 0; i < count; i++) {
        const kjti_stored *last = &sorted[count - 1];
        if (sorted[i].offset < covered)
            return kjti_fail(err, KJT_ERR_FORMAT, "tensors '%s' and '%s' overlap", sorted[i - 1].tensor.name,
                             sorted[i].tensor.name);
        if (sorted[i].offset > covered && end_of(last) > data_size)
            return out_of_range(last->tensor.name, last->offset, end_of(last), data_size, err);
        if (sorted[i].offset > covered)
            return kjti_fail(err, KJT_ERR_FORMAT, "there is a gap of %" PRId64 " bytes before tensor '%s'",
                             sorted[i].offset - covered, sorted[i].tensor.name);
        covered = end_of(&sorted[i]);
    }
    if (covered > data_size)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the file is truncated: it has %" PRId64 " of its tensors' %" PRId64 " bytes",
                         data_size, covered);
    if (covered < data_size)
        return kjti_fail(err, KJT_ERR_FORMAT, "%" PRId64 " stray bytes follow the last tensor",
                         data_size - covered);
    return KJT_OK;
}

static kjt_status read_entries(kjti_safetensors *safetensors, int64_t data_start, kjt_error *err)
{
    json_t *header = safetensors->header;
    const int64_t data_size = safetensors->file_size - data_start;
    kjti_stored *tensors =
        kjti_arena_alloc(&safetensors->arena, (int64_t)json_object_size(header), sizeof *tensors, err);
    if (!tensors)
        return KJT_ERR_NO_MEMORY;
    int64_t count = 0;
    for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, KJTI_METADATA_KEY) == 0) {
            KJTI_TRY(read_metadata(safetensors, json_object_iter_value(at), err));
            continue;
        }
        tensors[count] =
            (kjti_stored){.tensor = {.struct_size = sizeof(kjt_extra), .name = name}, .index = count};
        KJTI_TRY(read_entry(safetensors, json_object_iter_value(at), data_size, &tensors[count++], err));
    }

    kjti_stored *sorted = kjti_arena_copy(&safetensors->arena, tensors, count, sizeof *tensors, err);
    if (!sorted)
        return KJT_ERR_NO_MEMORY;
    qsort(sorted, (size_t)count, sizeof *sorted, by_offset);
    KJTI_TRY(check_coverage(sorted, count, data_size, err));
    for (int64_t i = 0; i < count; i++)
        tensors[i].offset += data_start;
    safetensors->tensors = tensors;
    safetensors->num_tensors = count;
    return KJT_OK;
}

kjt_status kjti_model_open(const char *path, int *file, kjt_error *err)
{
    /* Without O_NONBLOCK a named pipe would wait for a writer, only to be refused. */
    *file = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    return *file < 0 ? kjti_fail(err, KJT_ERR_IO, "cannot open %s: %s", path, strerror(errno)) : KJT_OK;
}

kjt_status kjti_safetensors_open(kjti_safetensors *safetensors, int file, kjt_error *err)
{
    *safetensors = (kjti_safetensors){.file = file};
    int64_t header_size = 0;
    KJTI_TRY(read_header_size(safetensors, &header_size, err));
    KJTI_TRY(parse_header(safetensors, header_size, err));
    return read_entries(safetensors, (int64_t)sizeof(uint64_t) + header_size, err);
}

void kjti_safetensors_close(kjti_safetensors *safetensors)
{
    json_decref(safetensors->header);
    kjti_arena_free(&safetensors->arena);
}
