#include "files/zip_directory.h"

#include <stdio.h>

#include "core/memory.h"
#include "files/codecs.h"

enum {
    ENCRYPTED_FLAG = 1,
    DESCRIPTOR_FLAG = 8,
    WIDE_SIZES_TAG = 1,
    LONGEST_RECORD = KJTI_ZIP_CENTRAL_SIZE + 3 * KJTI_ZIP_MAX_TEXT,
};

/* ---- Records ---- */

static void read_wide_sizes(kjti_span extra, kjti_zip_entry *entry)
{
    for (int64_t at = 0, end = 0; at + 4 <= extra.size; at = end) {
        end = kjti_min(at + 4 + kjti_zip_number(extra.data + at + 2, 2), extra.size);
        if (kjti_zip_number(extra.data + at, 2) != WIDE_SIZES_TAG)
            continue;
        entry->is_wide = true;
        at += 4;
        int64_t *const sizes[] = {&entry->size, &entry->packed_size, &entry->offset};
        for (int i = 0; i < 3; i++)
            if (*sizes[i] == UINT32_MAX && at + 8 <= end) {
                *sizes[i] = kjti_zip_number(extra.data + at, 8);
                at += 8;
            }
    }
}

kjti_zip_entry kjti_zip_entry_of(const char *record)
{
    const bool is_local = kjti_zip_number(record, 4) == KJTI_ZIP_LOCAL;
    const char *fields = record + (is_local ? 6 : 8);
    const int64_t flags = kjti_zip_number(fields, 2);
    kjti_zip_entry entry = {
        .name = {record + (is_local ? KJTI_ZIP_LOCAL_SIZE : KJTI_ZIP_CENTRAL_SIZE),
                 kjti_zip_number(fields + 20, 2)},
        .method = kjti_zip_number(fields + 2, 2),
        .checksum = kjti_zip_number(fields + 8, 4),
        .packed_size = kjti_zip_number(fields + 12, 4),
        .size = kjti_zip_number(fields + 16, 4),
        .offset = is_local ? 0 : kjti_zip_number(record + 42, 4),
        .is_encrypted = flags & ENCRYPTED_FLAG,
        .has_descriptor = flags & DESCRIPTOR_FLAG,
    };
    read_wide_sizes((kjti_span){entry.name.data + entry.name.size, kjti_zip_number(fields + 22, 2)}, &entry);
    return entry;
}

int64_t kjti_zip_record_size(const char *record, int64_t count)
{
    /* The lengths of what trails a record stand side by side, with two bytes each. */
    static const struct {
        int64_t mark, size, lengths_at, num_lengths;
    } RECORDS[] = {
        {KJTI_ZIP_LOCAL, KJTI_ZIP_LOCAL_SIZE, 26, 2},
        {KJTI_ZIP_CENTRAL, KJTI_ZIP_CENTRAL_SIZE, 28, 3},
        {KJTI_ZIP_END64, 12, 4, 1},
        {KJTI_ZIP_LOCATOR, KJTI_ZIP_LOCATOR_SIZE, 0, 0},
        {KJTI_ZIP_END, KJTI_ZIP_END_SIZE, 20, 1},
    };
    for (size_t i = 0; i < sizeof RECORDS / sizeof *RECORDS; i++) {
        if (kjti_zip_number(record, 4) != RECORDS[i].mark)
            continue;
        int64_t size = RECORDS[i].size;
        for (int64_t n = 0; count >= RECORDS[i].size && n < RECORDS[i].num_lengths; n++)
            size += kjti_zip_number(record + RECORDS[i].lengths_at + 2 * n, 2);
        return size;
    }
    return -1;
}

/* ---- Files ---- */

static bool begins(kjti_span name, const char *start)
{
    const int64_t size = (int64_t)strlen(start);
    return name.size >= size && kjti_same_bytes(name.data, start, size);
}

static bool is_folder_or_hidden(kjti_span name)
{
    int64_t base = name.size;
    while (base > 0 && name.data[base - 1] != '/' && name.data[base - 1] != '\\')
        base--;
    return base == name.size || name.data[base] == '.' || begins(name, "__MACOSX/");
}

static bool is_of_workbook(kjti_span name)
{
    return begins(name, "[Content_Types].xml") || begins(name, "xl/work") || begins(name, "xl/_rels/") ||
           begins(name, "_rels/.rels") || begins(name, "docProps/");
}

kjt_status kjti_zip_note(kjti_zip_files *files, const kjti_zip_entry *entry, bool *is_file, kjt_error *err)
{
    if (is_of_workbook(entry->name))
        return kjti_fail(
            err, KJT_ERR_FORMAT,
            "this is an Excel workbook or another Office document, not text; save the sheet as CSV");
    *is_file = !is_folder_or_hidden(entry->name);
    if (entry->is_encrypted)
        return kjti_fail(
            err, KJT_ERR_FORMAT,
            "the zip archive is encrypted; pipe it through `unzip -p`, and read standard input as -");
    if (!*is_file)
        return KJT_OK;
    const size_t used = strlen(files->names);
    const size_t room = sizeof files->names - used;
    if ((size_t)snprintf(files->names + used, room, "%s%.*s", files->count++ > 0 ? ", " : "",
                         (int)entry->name.size, entry->name.data) >= room)
        memcpy(files->names + sizeof files->names - sizeof "...", "...", sizeof "...");
    return KJT_OK;
}

kjt_status kjti_zip_require_one(const kjti_zip_files *files, kjt_error *err)
{
    if (files->count == 0)
        return kjti_fail(err, KJT_ERR_FORMAT, "the zip archive holds no file");
    if (files->count > 1)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the zip archive holds several files (%s); unpack it, or pipe one through `unzip -p "
                         "ARCHIVE NAME` and read standard input as -",
                         files->names);
    return KJT_OK;
}

/* ---- The directory ---- */

/* The place of the last record among an archive's last bytes, or -1. Its comment may hold its mark, so the
 * first one wins whose comment ends with the archive, or with the zeros that pad that. */
static int64_t find_end(const char *tail, int64_t size)
{
    int64_t unpadded = size;
    while (unpadded > 0 && tail[unpadded - 1] == 0)
        unpadded--;
    int64_t last = -1;
    for (int64_t at = 0; at + KJTI_ZIP_END_SIZE <= size; at++) {
        if (kjti_zip_number(tail + at, 4) != KJTI_ZIP_END)
            continue;
        const int64_t end = at + kjti_zip_record_size(tail + at, KJTI_ZIP_END_SIZE);
        if (end >= unpadded && end <= size)
            return at;
        last = at;
    }
    return last;
}

static kjt_status find_directory(const kjti_stored *stored, char *scratch, int64_t *offset, kjt_error *err)
{
    const int64_t total = kjti_stored_total(stored);
    const int64_t size = kjti_min(total, KJTI_ZIP_LOCATOR_SIZE + KJTI_ZIP_END_SIZE + KJTI_ZIP_MAX_TEXT);
    KJTI_TRY(kjti_stored_read_at(stored, total - size, scratch, size, err));
    const int64_t end = find_end(scratch, size);
    if (end < 0)
        return kjti_fail(err, KJT_ERR_FORMAT, "the zip data is cut short: it lacks its list of files");
    *offset = kjti_zip_number(scratch + end + 16, 4);
    const int64_t locator = end - KJTI_ZIP_LOCATOR_SIZE;
    if (locator < 0 || kjti_zip_number(scratch + locator, 4) != KJTI_ZIP_LOCATOR)
        return KJT_OK;
    KJTI_TRY(kjti_stored_read_at(stored, kjti_zip_number(scratch + locator + 8, 8), scratch,
                                 KJTI_ZIP_END64_SIZE, err));
    *offset = kjti_zip_number(scratch + 48, 8);
    return KJT_OK;
}

static kjt_status walk_directory(const kjti_stored *stored, char *record, kjti_zip_listing *listing,
                                 kjt_error *err)
{
    kjti_zip_files files = {0};
    KJTI_TRY(find_directory(stored, record, &listing->directory_offset, err));
    for (int64_t offset = listing->directory_offset;;) {
        KJTI_TRY(kjti_stored_read_at(stored, offset, record, 4, err));
        const int64_t mark = kjti_zip_number(record, 4);
        if (mark == KJTI_ZIP_END || mark == KJTI_ZIP_END64)
            return kjti_zip_require_one(&files, err);
        if (mark != KJTI_ZIP_CENTRAL)
            return kjti_refuse_damage("zip", "its list of files is broken", err);
        KJTI_TRY(kjti_stored_read_at(stored, offset, record, KJTI_ZIP_CENTRAL_SIZE, err));
        const int64_t size = kjti_zip_record_size(record, KJTI_ZIP_CENTRAL_SIZE);
        KJTI_TRY(kjti_stored_read_at(stored, offset, record, size, err));
        const kjti_zip_entry entry = kjti_zip_entry_of(record);
        bool is_file = false;
        KJTI_TRY(kjti_zip_note(&files, &entry, &is_file, err));
        if (is_file)
            *listing = (kjti_zip_listing){entry.offset, entry.packed_size, listing->directory_offset};
        offset += size;
    }
}

kjt_status kjti_zip_read_directory(const kjti_stored *stored, kjti_zip_listing *listing, kjt_error *err)
{
    char *scratch = kjti_alloc(LONGEST_RECORD, 1, err);
    const kjt_status status = scratch ? walk_directory(stored, scratch, listing, err) : KJT_ERR_NO_MEMORY;
    kjt_free(scratch);
    return status;
}
