/* Reads a file of rows, or a folder of parts, through a spec, a batch at a time. docs/logs.md is the guide.
 * A reader belongs to one thread at a time, and its memory does not grow with the file.
 *
 * - Damage is an error, which may come after earlier rows were given. zstd and Parquet show a changed value
 *   only if they were written with checksums. Parquet that is encrypted, or compressed as a whole, is
 *   refused.
 * - Named columns may lie anywhere in each part of a folder, but those read by position or as a range must
 *   agree. Lines count from each part's start.
 * - A pipe gives each batch as soon as its rows have come. After a skipped broken quote, reading goes on at
 *   the next line.
 * - One thread parses a file that has one column, CR alone as its line end, or rows to explode. If an
 *   exploded item is bad, so is its row.
 * - In JSON lines, positions follow the order of keys in the first rows. An object, a nested array or a
 *   repeated key in a column that is read makes a bad row.
 * - In libsvm and libffm, comments and qid: are skipped, and an id without a value has weight 1. If the spec
 *   has no weights, any other value makes a bad row.
 */
#ifndef KJT_READER_H
#define KJT_READER_H

#include <kjt/arrow.h>
#include <kjt/propose.h>
#include <kjt/spec.h>
#include <kjt/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KJT_MAX_ROW_BYTES 16777216 /* one row of a file, as UTF-8 */

typedef struct kjt_reader kjt_reader;

/* Error messages name an option as the kjt program spells it, which is given here in brackets. */
enum {
    KJT_READ_DENSE = 1,          /* read the spec's dense columns; otherwise they need not be there */
    KJT_READ_LABELS = 2,         /* the same for its labels */
    KJT_READ_PAD_SHORT_ROWS = 4, /* fields that a row lacks at its end are empty [--pad-short-rows] */
    KJT_READ_SKIP_BAD_ROWS = 8,  /* skip and count rows that would be errors [--skip-bad-rows] */
    KJT_READ_UNLABELED = 16,     /* the label columns were cut out, so positions move down [--unlabeled] */
};

/* The file may be compressed. A format or a field of the dialect that is NULL takes the spec's value. */
typedef struct kjt_file_desc {
    size_t struct_size;
    const char *path; /* "-" is standard input. NULL reads data */
    const void *data; /* borrowed until the reader is freed */
    int64_t size;

    const char *separator; /* any text, or "tab" [--separator] */
    const char *quote;     /* one ASCII character, or "none" [--quote] */
    const char *encoding;  /* a name that iconv knows [--encoding] */
    const char *decimal;   /* "." or "," [--decimal] */
    uint64_t flags;
    int64_t num_threads; /* that parse, as for kjt_workspace_create. Results do not depend on it */
    const char *escape;  /* what comes before a quote inside a field; by default the quote [--escape] */
    const char *format;  /* "delimited", "jsonl", "libsvm", "libffm" or "parquet" [--input-format] */
} kjt_file_desc;

/* Opens the file and finds the spec's columns in it. */
kjt_status kjt_reader_open(const kjt_spec *spec, const kjt_file_desc *file, kjt_reader **reader,
                           kjt_error *err);

/* Reads an Arrow stream instead, under the same flags; <kjt/arrow.h> lists the types. On success the reader
 * takes the stream over, marks your struct released, and releases it when freed. On failure it stays yours.
 * Lines are then row indices, from 0, and no bytes are counted.
 *
 * Every row is a sample, even if all its cells are null. Times are rounded down to seconds, in UTC. Under
 * "hex", a number is its own value. A spec that reads a struct's field must give each range of columns its
 * "last". A broken array always stops the reading, even when bad rows are skipped.
 */
kjt_status kjt_reader_open_arrow(const kjt_spec *spec, struct ArrowArrayStream *stream, uint64_t flags,
                                 kjt_reader **reader, kjt_error *err);

void kjt_reader_free(kjt_reader *reader);

/* Reads up to batch_size samples; only the last batch has fewer, and after it *tensor is NULL. The tensor has
 * int64 ids under the names of the spec's features. It is yours to free and may outlive the reader, which
 * reuses its memory if you free it before the next call. Once reading has failed, every call fails alike. */
kjt_status kjt_reader_next(kjt_reader *reader, int64_t batch_size, kjt_tensor **tensor, kjt_error *err);

/* The rest of the latest batch, valid until the next one. The matrices are fp32, with a row for each sample
 * and the spec's columns in order; they have no columns unless the flag asked for them. */
kjt_matrix kjt_reader_dense(const kjt_reader *reader);
kjt_matrix kjt_reader_labels(const kjt_reader *reader);
kjt_array
kjt_reader_lines(const kjt_reader *reader); /* int64: where each sample begins in its file, from line 1 */

typedef enum kjt_reader_counter {
    KJT_SAMPLES_READ = 0,
    KJT_BLANK_ROWS = 1,  /* skipped: blank, all fields empty, the header again, or no item to explode */
    KJT_BAD_ROWS = 2,    /* skipped under KJT_READ_SKIP_BAD_ROWS */
    KJT_PADDED_ROWS = 3, /* read under KJT_READ_PAD_SHORT_ROWS */
    /* Samples from a file's rows that have text only in columns that are not read, or that begin with
     * "Total" and have no feature. */
    KJT_EMPTY_SAMPLES = 4,
    KJT_BYTES_READ = 5,  /* of the file as it is stored, a little ahead of the samples */
    KJT_BYTES_TOTAL = 6, /* -1 if unknown, as for a pipe */
    KJT_BAD_LINES = 7,   /* that the bad rows took up: a quote can make one row of many lines */
} kjt_reader_counter;

int64_t kjt_reader_count(const kjt_reader *reader, kjt_reader_counter counter);

/* The samples so far whose key is empty, or is not in the side table of the join at this index. */
int64_t kjt_reader_missing_keys(const kjt_reader *reader, int64_t join);

/* What was wrong with the first bad row that was skipped, or NULL if none was. */
const char *kjt_reader_first_bad_row(const kjt_reader *reader);

#ifdef __cplusplus
}
#endif

#endif
