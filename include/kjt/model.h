/* A model: a spec, the tables and collections that it describes, and any other tensors, such as dense layers.
 * Its file is plain safetensors under TorchRec's tensor names. docs/models.md is the guide.
 *
 * Any number of threads may share a model, and each may hold a reference of its own. Changing its tables'
 * rows, by training or restoring, must not overlap any other use of them.
 */
#ifndef KJT_MODEL_H
#define KJT_MODEL_H

#include <kjt/collection.h>
#include <kjt/spec.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KJT_MAX_HEADER_BYTES 100000000 /* bytes in a file's header, as in safetensors itself */
#define KJT_MAX_EXTRA_RANK 32          /* dimensions of an extra tensor */

typedef struct kjt_model kjt_model;

/* A row-major tensor that is not a table. In a loaded model, data is aligned for its dtype. */
typedef struct kjt_extra {
    size_t struct_size;
    const char *name;
    const char *dtype; /* as safetensors spells it: "F32", "BF16", "I64", "U8" and so on */
    const int64_t *shape;
    int64_t rank;
    const void *data;
    int64_t size; /* in bytes */
} kjt_extra;

enum {
    KJT_MODEL_COPY_EXTRAS = 1, /* copy the extras' data instead of borrowing it */
};

/* The model shares the collections' tables and keeps them alive. It copies all else but the extras' data.
 * Names of extras and metadata keys that begin with "kjt." are reserved. */
typedef struct kjt_model_desc {
    size_t struct_size;
    const kjt_ebc *ebc; /* either collection, or both */
    const kjt_ec *ec;
    /* Optional: how columns become features. If it lists tables, they must be those of the collections. */
    const kjt_spec *spec;

    const kjt_extra *const *extras;
    int64_t num_extras;
    const char *const *metadata_keys;
    const char *const *metadata_values;
    int64_t num_metadata;

    /* Optional: a batch for kjt_model_verify, and what training gave for it: the pooled matrix, and a matrix
     * in the expanded form for each output of ec. Leave either out to record what kjt gives now. */
    const kjt_tensor *recorded_batch;
    kjt_matrix recorded_pooled;
    const kjt_matrix *recorded_sequences;

    uint64_t flags;
    kjt_release_fn *release; /* optional: hands the extras' data back. Not called if creation fails */
    void *release_context;
} kjt_model_desc;

kjt_status kjt_model_create(const kjt_model_desc *desc, kjt_model **model, kjt_error *err);

/* A model with the spec's tables drawn from the seed, and position weights of 1. */
kjt_status kjt_model_init(const kjt_spec *spec, uint64_t seed, kjt_model **model, kjt_error *err);

/* Returns the model with one more reference. Each reference needs a kjt_model_free. */
kjt_model *kjt_model_retain(const kjt_model *model);
void kjt_model_free(kjt_model *model);

/* All that the model holds. Its spec is never NULL and lists the tables as they are stored. */
const kjt_model_desc *kjt_model_describe(const kjt_model *model);

/* Short forms for fields of the description. A collection is NULL if the model has no table of its kind. */
const kjt_spec *kjt_model_spec(const kjt_model *model);
const kjt_ebc *kjt_model_ebc(const kjt_model *model);
const kjt_ec *kjt_model_ec(const kjt_model *model);

/* The table at this index of the model's spec, or NULL. It belongs to the model, so do not free it. A
 * collection made from it may outlive the model. */
kjt_table *kjt_model_table(const kjt_model *model, int64_t index);

/* The extra belongs to the model, and lives as long. */
kjt_status kjt_model_find_extra(const kjt_model *model, const char *name, const kjt_extra **extra,
                                kjt_error *err);

/* Lists the model's contents for people. Free the text with kjt_free. Its form may change between releases.
 */
kjt_status kjt_model_to_string(const kjt_model *model, char **text, kjt_error *err);

/* ---- Loading ---- */

/* By default the file is mapped, no row is read until a lookup needs it, and the tables are read-only. They
 * may be larger than memory. Replace a mapped file only by renaming another over it, as kjt_model_save does.
 * A copy refuses a tensor that does not match its checksum. A mapping leaves that to kjt_verify_checksums,
 * saving and quantising. */
enum {
    KJT_LOAD_PREFAULT = 1, /* map, and read every page in before returning */
    KJT_LOAD_COPY = 2,     /* read into writable memory, on huge pages where there are any; no map remains */
};

typedef struct kjt_load_options {
    size_t struct_size;
    /* Needed for a plain dump of a TorchRec state_dict. For a file that has a spec, this one says how columns
     * become features instead, with side tables from its own files, and if it lists tables, they must be the
     * file's, but for "bad_ids" and a vocabulary's capacity. */
    const kjt_spec *spec;
    /* For a dump in which several modules have a table of the same name: the module to take it from. */
    const char *prefix;
    uint64_t flags;
} kjt_load_options;

/* path is a file, the *.safetensors.index.json of a dump in shards, or the folder of that index. options may
 * be NULL.
 *
 * In a dump, tensors that no table takes become extras, and of shards' metadata the first's is kept. Float
 * tables need no "data_type". Padding other than TorchRec's 16 bytes needs "row_alignment". Split tables
 * (weight_qscale, weight_qbias) are joined in memory, so save them once to get a file that maps. Position
 * weights are found as position_weights.F or F.position_weight, and the spec must list exactly those.
 */
kjt_status kjt_model_load(const char *path, const kjt_load_options *options, kjt_model **model,
                          kjt_error *err);

/* ---- Saving ---- */

/* Told how many bytes of the file are done. Runs on the calling thread. */
typedef void kjt_progress_fn(void *context, int64_t done, int64_t total);

typedef struct kjt_save_options {
    size_t struct_size;
    kjt_progress_fn *progress;
    void *progress_context;
} kjt_save_options;

/* Writes a temporary file, syncs it and renames it, so that path holds the old file or the whole new one
 * whatever happens. It may be the file that the model was loaded from. options may be NULL.
 *
 * A replaced file keeps its permissions, and a link is followed. A pipe or device is written directly, after
 * a first pass for the checksums, and fails if rows change meanwhile. A closed pipe raises SIGPIPE, or gives
 * KJT_ERR_IO if that is ignored.
 */
kjt_status kjt_model_save(const kjt_model *model, const char *path, const kjt_save_options *options,
                          kjt_error *err);

/* Saves what kjt_model_init would make, a few megabytes at a time, so it may be larger than memory. */
kjt_status kjt_model_init_file(const kjt_spec *spec, uint64_t seed, const char *path,
                               const kjt_save_options *options, kjt_error *err);

/* ---- Quantising ---- */

enum {
    KJT_QUANTIZE_DROP_RECORD = 1, /* leave out the recorded batch, unchecked */
};

typedef struct kjt_quantize_options {
    size_t struct_size;
    kjt_row_format format;
    kjt_row_layout layout;
    const char *const *tables; /* the tables to convert; the rest are copied. Default: all */
    int64_t num_tables;
    int64_t row_alignment; /* pads integer rows to a multiple of this. TorchRec uses 16. Default: 1 */
    int64_t num_threads;   /* as for kjt_workspace_create. The file does not depend on it */
    kjt_progress_fn *progress;
    void *progress_context;
    uint64_t flags;
} kjt_quantize_options;

/* What became of one table. An error is the difference between a new value and the old one. */
typedef struct kjt_quantize_report {
    int64_t bytes_before;
    int64_t bytes_after;
    double max_error;
    double rms_error;
    double rms_value; /* of the old values, to judge the errors by. 0 for a table that was copied */
} kjt_quantize_report;

/* Saves the model as kjt_model_save does, with its tables in another format, a few megabytes at a time. A
 * recorded batch must pass kjt_model_verify first, and is saved with the outputs that the new tables give.
 * reports is NULL, or has room for each table of the model's spec.
 *
 * Those outputs come from the written file, so a pipe needs KJT_QUANTIZE_DROP_RECORD.
 */
kjt_status kjt_model_quantize(const kjt_model *model, const char *path, const kjt_quantize_options *options,
                              kjt_quantize_report *reports, kjt_error *err);

/* ---- Verifying ---- */

typedef struct kjt_checksum_options {
    size_t struct_size;
    int64_t num_threads; /* as for kjt_workspace_create */
    kjt_progress_fn *progress;
    void *progress_context;
} kjt_checksum_options;

/* Reads every byte of a file, in little memory, and fails with KJT_ERR_FORMAT if the header or a tensor does
 * not match its checksum. A file without any, from kjt 0.1 or another writer, gives KJT_ERR_NOT_FOUND.
 * options may be NULL, and so may num_tensors, which receives how many were checked. */
kjt_status kjt_verify_checksums(const char *path, const kjt_checksum_options *options, int64_t *num_tensors,
                                kjt_error *err);

/* What rounding explains: 2e-3 for outputs of fp16 tables, 1.6e-2 for bf16, and 1e-5 for all others.
 * Pooled integer rows get 2e-7 for each id of the longest recorded bag, if that is more. */
#define KJT_DEFAULT_TOLERANCE (-1.0)

/* Looks up the recorded batch, and fails with KJT_ERR_MISMATCH if a value differs from the recorded one by
 * more than tolerance times the largest recorded magnitude in its output. difference may be NULL; on success
 * or mismatch it receives the largest difference, measured so. Text hashed under another version of Unicode
 * is a mismatch too. Otherwise, without a record: KJT_ERR_NOT_FOUND. It reads only the batch's rows, and
 * mapped vocabularies.
 *
 * The old version of Unicode shows as the metadata kjt_unicode_version, and stays until you leave it out.
 */
kjt_status kjt_model_verify(const kjt_model *model, double tolerance, kjt_workspace *workspace,
                            double *difference, kjt_error *err);

#ifdef __cplusplus
}
#endif

#endif
