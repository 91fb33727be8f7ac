/* Which of a zip archive's entries is the one to read. */
#ifndef KJTI_ZIP_DIRECTORY_H
#define KJTI_ZIP_DIRECTORY_H

#include "files/stored.h"
#include "text/span.h"

/* Each record starts with its mark. */
enum {
    KJTI_ZIP_LOCAL = 0x04034b50,
    KJTI_ZIP_DESCRIPTOR = 0x08074b50,
    KJTI_ZIP_CENTRAL = 0x02014b50,
    KJTI_ZIP_END64 = 0x06064b50,
    KJTI_ZIP_LOCATOR = 0x07064b50,
    KJTI_ZIP_END = 0x06054b50,
};

/* The sizes of the records' fixed parts, and of the longest name, comment or list of extra fields. */
enum {
    KJTI_ZIP_LOCAL_SIZE = 30,
    KJTI_ZIP_CENTRAL_SIZE = 46,
    KJTI_ZIP_END64_SIZE = 56,
    KJTI_ZIP_LOCATOR_SIZE = 20,
    KJTI_ZIP_END_SIZE = 22,
    KJTI_ZIP_MAX_TEXT = UINT16_MAX,
};

static inline int64_t kjti_zip_number(const char *bytes, size_t size)
{
    uint64_t number = 0;
    memcpy(&number, bytes, size);
    return (int64_t)(number & INT64_MAX);
}

/* What a local header and the central directory both say of an entry. */
typedef struct kjti_zip_entry {
    kjti_span name;
    int64_t method;
    int64_t checksum;
    int64_t packed_size;
    int64_t size;
    int64_t offset; /* of its local header. Only the directory says */
    bool is_encrypted;
    bool has_descriptor; /* the checksum and the sizes follow the data */
    bool is_wide;        /* its sizes have 64 bits */
} kjti_zip_entry;

/* From a whole record of either kind, which it borrows. */
kjti_zip_entry kjti_zip_entry_of(const char *record);

/* The size of a record, with all that trails it, as far as its first count bytes tell; or -1 if it is none.
 * count is at least 4. */
int64_t kjti_zip_record_size(const char *record, int64_t count);

/* The files met so far. Zero it to start. */
typedef struct kjti_zip_files {
    int64_t count;
    char names[240];
} kjti_zip_files;

/* Counts the entry, unless it is a folder or hidden. Fails if it shows that the archive cannot be read. */
kjt_status kjti_zip_note(kjti_zip_files *files, const kjti_zip_entry *entry, bool *is_file, kjt_error *err);

/* Fails unless there is exactly one. */
kjt_status kjti_zip_require_one(const kjti_zip_files *files, kjt_error *err);

/* What the directory says. It alone counts: an archive that was updated may still hold entries that it has
 * dropped. */
typedef struct kjti_zip_listing {
    int64_t file_offset;
    int64_t packed_size;
    int64_t directory_offset;
} kjti_zip_listing;

/* Reads the directory at the end of an archive whose total is known, and which must list one file. */
kjt_status kjti_zip_read_directory(const kjti_stored *stored, kjti_zip_listing *listing, kjt_error *err);

#endif
