#include "model/delta/file.h"

#include <stdio.h>
#include <unistd.h>

#include "model/damage.h"
#include "spec/json.h"

enum {
    LONGEST_NAME = 2 * KJT_MAX_NAME, /* of a tensor that can be patched */
};

bool kjti_is_delta(const char *path)
{
    int file = -1;
    char start[128] = "";
    if (kjti_model_open(path, &file, NULL) != KJT_OK)
        return false;
    const bool has_start = pread(file, start, sizeof start - 1, sizeof(uint64_t)) > 0;
    (void)close(file);
    return has_start && strstr(start, "\"" KJTI_DELTA_KEY "\":");
}

const kjt_extra *kjti_delta_tensor(const kjti_delta *delta, const char *prefix, const char *name)
{
    char joined[LONGEST_NAME];
    if (*prefix && snprintf(joined, sizeof joined, "%s%s", prefix, name) >= LONGEST_NAME)
        return NULL;
    const int64_t at = kjti_name_index_find(&delta->index, *prefix ? joined : name);
    return at < 0 ? NULL : &delta->file.tensors[at].tensor;
}

bool kjti_delta_patch(const kjti_delta *delta, const char *section, kjti_row_patch *patch)
{
    const json_t *num_rows = json_object_get(delta->num_rows, section);
    const kjt_extra *rows = num_rows ? kjti_delta_tensor(delta, KJTI_DELTA_ROWS, section) : NULL;
    if (!rows || rows->rank != 2 || strcmp(rows->dtype, "U8") != 0)
        return false;
    *patch = (kjti_row_patch){json_integer_value(num_rows), rows->shape[0], {0}, rows->data, rows->shape[1]};
    const kjt_extra *ids = kjti_delta_tensor(delta, KJTI_DELTA_IDS, section);
    if (ids && strcmp(ids->dtype, "I32") == 0)
        patch->ids = kjt_i32(ids->data, ids->size / (int64_t)sizeof(int32_t));
    else if (ids && strcmp(ids->dtype, "I64") == 0)
        patch->ids = kjt_i64(ids->data, ids->size / (int64_t)sizeof(int64_t));
    return true;
}

/* ---- Opening ---- */

static kjt_status read_header(kjti_delta *delta, int file, kjt_error *err)
{
    kjt_error fault;
    const kjt_status status = kjti_safetensors_open(&delta->file, file, &fault);
    const bool is_cut = status == KJT_ERR_FORMAT && strstr(fault.message, "is truncated");
    if (status == KJT_ERR_FORMAT || status == KJT_ERR_LIMIT)
        return kjti_fail(err, KJT_ERR_FORMAT, "the delta is %s: %s", is_cut ? "cut short" : "damaged",
                         fault.message);
    if (status != KJT_OK)
        return kjti_fail(err, status, "%s", fault.message);
    const json_t *metadata = delta->file.metadata;
    const char *text = json_string_value(json_object_get(metadata, KJTI_DELTA_KEY));
    if (!text && delta->file.seal != KJTI_SEAL_BROKEN)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "it is a model and not a delta; `kjt diff` makes one from two models");
    if (delta->file.seal != KJTI_SEALED)
        return kjti_bad_delta(err, "its header does not match its checksum; copy the file again");
    const char *version = json_string_value(json_object_get(metadata, KJTI_VERSION_KEY));
    if (!version || strcmp(version, KJTI_DELTA_VERSION) != 0)
        return kjti_fail(err, KJT_ERR_UNSUPPORTED,
                         "the delta has format version %.20s, and needs a newer kjt",
                         version ? version : "none");
    KJTI_TRY(
        kjti_json_parse(text, (int64_t)strlen(text), "list of a delta's contents", &delta->contents, err));
    if (json_unpack(delta->contents, "{s:o, s:o !}", "rows", &delta->num_rows, "removed", &delta->removed) !=
            0 ||
        !json_is_object(delta->num_rows) || !json_is_object(delta->removed))
        return kjti_bad_delta(err, "metadata '" KJTI_DELTA_KEY "' does not list its contents");
    return KJT_OK;
}

static int64_t room_for(const kjti_stored *stored)
{
    return kjti_round_up(stored->tensor.size, KJTI_CACHE_LINE);
}

static kjt_status make_room(const kjti_safetensors *whole, kjti_buffer *room, kjt_error *err)
{
    int64_t size = 0;
    for (int64_t i = 0; i < whole->num_tensors; i++)
        size += room_for(&whole->tensors[i]);
    return kjti_buffer_reuse(room, size, 1, err) ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static kjt_status fetch(kjti_delta *delta, kjti_stored *stored, kjti_buffer *room, kjt_error *err)
{
    kjt_extra *tensor = &stored->tensor;
    if (delta->mapping && stored->offset % kjti_dtype_alignment(tensor->dtype) == 0) {
        tensor->data = delta->mapping->data + stored->offset;
        return KJT_OK;
    }
    void *copy = room ? room->data + room->size : kjti_arena_alloc(&delta->file.arena, tensor->size, 1, err);
    if (!(tensor->data = copy))
        return KJT_ERR_NO_MEMORY;
    if (room)
        room->size += room_for(stored);
    KJTI_TRY(kjti_safetensors_read(&delta->file, stored->offset, tensor->size, copy, err));
    return kjti_check_sum(stored, kjti_sum_pieces(copy, tensor->size, kjti_piece_size(tensor), 0), err);
}

static kjt_status read_delta(kjti_delta *delta, int file, kjti_buffer *room, kjt_error *err)
{
    KJTI_TRY(read_header(delta, file, err));
    kjti_safetensors *whole = &delta->file;
    if (room) {
        KJTI_TRY(make_room(whole, room, err));
    } else {
        KJTI_TRY(kjti_check_file(whole, NULL, err));
        KJTI_TRY(kjti_mapping_create(&(kjti_file_part){file, 0, whole->file_size}, 1, false, &delta->mapping,
                                     err));
    }
    const char **names = kjti_arena_alloc(&whole->arena, whole->num_tensors, sizeof *names, err);
    if (!names)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < whole->num_tensors; i++) {
        names[i] = whole->tensors[i].tensor.name;
        KJTI_TRY(fetch(delta, &whole->tensors[i], room, err));
    }
    KJTI_TRY(kjti_name_index_init(&delta->index, names, whole->num_tensors, err));
    const kjt_extra *link = kjti_delta_tensor(delta, "", KJTI_DELTA_LINK);
    if (!link || link->size != sizeof delta->link)
        return kjti_bad_delta(err, "it lacks the checksums of its base and its result");
    memcpy(&delta->link, link->data, sizeof delta->link);
    return KJT_OK;
}

kjt_status kjti_delta_open(kjti_delta *delta, const char *path, kjti_buffer *room, kjt_error *err)
{
    *delta = (kjti_delta){0};
    KJTI_REQUIRE(path, err);
    int file = -1;
    KJTI_TRY(kjti_model_open(path, &file, err));
    const kjt_status status = read_delta(delta, file, room, err);
    (void)close(file);
    if (status != KJT_OK)
        kjti_prefix_error(err, "%s", path);
    return status;
}

void kjti_delta_close(kjti_delta *delta)
{
    kjti_mapping_release(delta->mapping);
    kjti_name_index_free(&delta->index);
    json_decref(delta->contents);
    kjti_safetensors_close(&delta->file);
}
