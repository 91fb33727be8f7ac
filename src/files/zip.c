#include "files/zip.h"

#include <zlib.h>

#include "core/memory.h"
#include "files/zip_directory.h"

enum {
    STORED = 0,
    DEFLATE = 8,
    BZIP2 = 12,
    ZSTD = 93,
    XZ = 95,
};

typedef enum zip_place {
    AT_RECORD,
    IN_DATA,
    AT_DESCRIPTOR,
    PAST_END,
} zip_place;

typedef struct zip_reader {
    zip_place place;
    kjti_buffer record; /* as much of it as has come */
    kjti_zip_files files;
    int64_t position;
    bool is_listed; /* a pipe's directory comes too late */
    kjti_zip_listing listing;

    /* The entry at hand. */
    kjti_zip_entry entry;
    bool is_file;            /* or else its data is dropped */
    const kjti_codec *codec; /* NULL if it is stored */
    void *state;
    int64_t taken;
    int64_t given;
    uLong checksum;
} zip_reader;

kjt_status kjti_zip_look_ahead(void *state, const kjti_stored *stored, kjt_error *err)
{
    zip_reader *zip = state;
    zip->is_listed = kjti_stored_total(stored) >= 0;
    return zip->is_listed ? kjti_zip_read_directory(stored, &zip->listing, err) : KJT_OK;
}

/* Takes input until the record has size bytes. */
static kjt_status gather(zip_reader *zip, kjti_flow *flow, int64_t size, kjt_error *err)
{
    const int64_t count = kjti_min(kjti_max(size - zip->record.size, 0), flow->in_end - flow->in);
    KJTI_TRY(kjti_buffer_append(&zip->record, flow->in, count, err));
    flow->in += count;
    return KJT_OK;
}

/* ---- An entry ---- */

static kjt_status find_stored_size(zip_reader *zip, kjt_error *err)
{
    kjti_zip_entry *entry = &zip->entry;
    const bool is_folder = entry->name.size > 0 && entry->name.data[entry->name.size - 1] == '/';
    if (!entry->has_descriptor || entry->packed_size > 0 || is_folder)
        return KJT_OK;
    if (!zip->is_file || !zip->is_listed)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the zip archive gives an entry's size only after its data; unpack it first");
    entry->packed_size = zip->listing.packed_size;
    return KJT_OK;
}

static kjt_status start_codec(zip_reader *zip, kjt_error *err)
{
    kjti_codec_free(zip->codec, zip->state);
    zip->state = NULL;
    zip->codec = NULL;
    switch (zip->entry.method) {
    case STORED: return find_stored_size(zip, err);
    case DEFLATE: zip->codec = &kjti_deflate_codec; break;
    case BZIP2: zip->codec = &kjti_bzip2_codec; break;
    case ZSTD: zip->codec = &kjti_zstd_codec; break;
    case XZ: zip->codec = &kjti_xz_codec; break;
    default:
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the zip archive uses compression method %" PRId64
                         ", which kjt does not read; unpack it first",
                         zip->entry.method);
    }
    zip->state = kjti_alloc_zeroed(1, zip->codec->state_size, err);
    return zip->state ? zip->codec->start(zip->state, err) : KJT_ERR_NO_MEMORY;
}

static kjt_status begin_entry(zip_reader *zip, kjt_error *err)
{
    zip->entry = kjti_zip_entry_of(zip->record.data);
    KJTI_TRY(kjti_zip_note(&zip->files, &zip->entry, &zip->is_file, err));
    if (zip->is_file)
        KJTI_TRY(kjti_zip_require_one(&zip->files, err));
    zip->place = IN_DATA;
    zip->taken = zip->given = 0;
    zip->checksum = 0;
    return start_codec(zip, err);
}

static kjt_status end_entry(zip_reader *zip, int64_t checksum, int64_t size, kjt_error *err)
{
    zip->place = AT_RECORD;
    zip->record.size = 0;
    if (checksum != (int64_t)zip->checksum || (uint32_t)size != (uint32_t)zip->given)
        return kjti_refuse_damage("zip", "a checksum or a size is wrong", err);
    return KJT_OK;
}

static void copy_stored(const zip_reader *zip, kjti_flow *flow)
{
    const int64_t left = zip->entry.packed_size - zip->taken;
    const int64_t count = kjti_min(left, kjti_min(flow->in_end - flow->in, flow->out_end - flow->out));
    kjti_copy(flow->out, flow->in, count);
    flow->in += count;
    flow->out += count;
    flow->ended = count == left;
}

static kjt_status read_data(zip_reader *zip, kjti_flow *flow, kjt_error *err)
{
    kjti_flow data = *flow;
    if (zip->codec)
        KJTI_TRY(zip->codec->run(zip->state, &data, err));
    else
        copy_stored(zip, &data);
    zip->checksum = crc32(zip->checksum, (const Bytef *)flow->out, (uInt)(data.out - flow->out));
    zip->taken += data.in - flow->in;
    zip->given += data.out - flow->out;
    flow->in = data.in;
    if (zip->is_file)
        flow->out = data.out;
    if (!data.ended)
        return KJT_OK;
    zip->place = AT_DESCRIPTOR;
    return zip->entry.has_descriptor ? KJT_OK : end_entry(zip, zip->entry.checksum, zip->entry.size, err);
}

/* A mark, which may be left out; the checksum; the packed size; the size. */
static kjt_status read_descriptor(zip_reader *zip, kjti_flow *flow, kjt_error *err)
{
    KJTI_TRY(gather(zip, flow, 4, err));
    if (zip->record.size < 4)
        return KJT_OK;
    const int64_t start = kjti_zip_number(zip->record.data, 4) == KJTI_ZIP_DESCRIPTOR ? 4 : 0;
    const int64_t width = zip->entry.is_wide || kjti_max(zip->taken, zip->given) >= UINT32_MAX ? 8 : 4;
    const int64_t size = start + 4 + 2 * width;
    KJTI_TRY(gather(zip, flow, size, err));
    if (zip->record.size < size)
        return KJT_OK;
    const char *fields = zip->record.data + start;
    return end_entry(zip, kjti_zip_number(fields, 4), kjti_zip_number(fields + 4 + width, 4), err);
}

/* ---- The archive ---- */

/* Passes over all but the listed file and the directory. True while there is more to pass. */
static bool skip_unlisted(const zip_reader *zip, kjti_flow *flow)
{
    const int64_t next = zip->files.count == 0 ? zip->listing.file_offset : zip->listing.directory_offset;
    const int64_t gap = kjti_max(next - zip->position, 0);
    flow->in += kjti_min(gap, flow->in_end - flow->in);
    return gap > 0;
}

static kjt_status read_record(zip_reader *zip, kjti_flow *flow, kjt_error *err)
{
    kjti_buffer *record = &zip->record;
    if (skip_unlisted(zip, flow))
        return KJT_OK;
    for (int64_t size = 4, known = 0; known != size;) {
        KJTI_TRY(gather(zip, flow, size, err));
        if (record->size < size)
            return KJT_OK;
        known = size;
        size = kjti_zip_record_size(record->data, record->size);
        if (size < 0)
            return kjti_refuse_damage("zip", "a header is broken", err);
    }
    record->size = 0;
    const int64_t mark = kjti_zip_number(record->data, 4);
    if (mark == KJTI_ZIP_LOCAL)
        return begin_entry(zip, err);
    if (mark == KJTI_ZIP_END) {
        zip->place = PAST_END;
        flow->ended = true;
    }
    return kjti_zip_require_one(&zip->files, err);
}

static kjt_status start_zip(void *state, kjt_error *err)
{
    const zip_reader *zip = state;
    return zip->place == PAST_END ? kjti_refuse_damage("zip", "other bytes follow it", err) : KJT_OK;
}

static kjt_status run_zip(void *state, kjti_flow *flow, kjt_error *err)
{
    zip_reader *zip = state;
    const char *start = flow->in;
    KJTI_TRY((zip->place == IN_DATA         ? read_data
              : zip->place == AT_DESCRIPTOR ? read_descriptor
                                            : read_record)(zip, flow, err));
    zip->position += flow->in - start;
    return KJT_OK;
}

static void stop_zip(void *state)
{
    zip_reader *zip = state;
    kjti_codec_free(zip->codec, zip->state);
    kjti_buffer_free(&zip->record);
}

const kjti_codec kjti_zip_codec = {"zip", sizeof(zip_reader), start_zip, run_zip, stop_zip};
