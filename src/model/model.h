/* Inside a model, and the names in its file. docs/formats.md describes the file. */
#ifndef KJTI_MODEL_H
#define KJTI_MODEL_H

#include <kjt/model.h>

#include "core/arena.h"
#include "core/names.h"
#include "files/mapping.h"
#include "kernels/rows.h"
#include "model/safetensors.h"
#include "spec/spec.h"

enum {
    KJTI_FIRST_VERSION = 1,  /* for every file that it can hold, so that every release reads that */
    KJTI_FORMAT_VERSION = 2, /* the latest, which has vocabularies and side tables */
    KJTI_MAX_ROW_ALIGNMENT = 4096,
};

#define KJTI_RESERVED "kjt."
#define KJTI_VERSION_KEY KJTI_RESERVED "format_version"
#define KJTI_SPEC_KEY KJTI_RESERVED "spec"
#define KJTI_RECORD KJTI_RESERVED "record."
#define KJTI_RECORD_KEYS_KEY KJTI_RECORD "keys"
#define KJTI_VOCABULARY KJTI_RESERVED "vocabulary."
#define KJTI_JOIN KJTI_RESERVED "join."
#define KJTI_DELTA_KEY KJTI_RESERVED "delta"
#define KJTI_OPTIMIZER_KEY KJTI_RESERVED "optimizer"
#define KJTI_OPTIMIZER_STATE KJTI_OPTIMIZER_KEY "."
/* These two are not reserved, so that every release can load them as metadata and save them again. */
#define KJTI_LINEAGE_KEY "kjt_lineage"
#define KJTI_UNICODE_KEY "kjt_unicode_version"
#define KJTI_POSITION_MODULE "_feature_processors."
#define KJTI_POSITION_WEIGHTS "position_weights."

static inline bool kjti_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* A batch and its outputs, as the tensors that a file stores. */
typedef struct kjti_record {
    kjt_tensor *batch;  /* NULL if there is no record */
    kjt_extra *tensors; /* the batch's arrays, then the outputs */
    int64_t num_tensors;
    kjt_matrix *outputs; /* the pooled one if there is an ebc, then one for each output of the ec */
    int64_t num_outputs;
} kjti_record;

struct kjt_model {
    kjti_refcount references;
    kjt_model_desc desc; /* owns what it points to */
    kjt_table **tables;  /* in the order of the spec. The collections own them */
    kjti_name_index extra_index;
    kjti_record record;
    bool from_checkpoint;
    bool has_own_spec;   /* its file's */
    bool lacks_unicode;  /* its file does not say which version hashed its text, so no later file may */
    const char *lineage; /* as that file states it; or NULL */
    bool has_damaged_header;
    const kjti_stored *checksummed; /* its file's tensors, but for an optimizer's state. They have no data */
    int64_t num_checksummed;
    kjti_mapping *mapping;   /* or NULL */
    kjt_release_fn *release; /* kept out of desc, which callers copy */
    void *release_context;
    kjti_arena arena;
};

/* ---- Building one ---- */

/* A model with no extras, from the spec's tables and an array for each of its position-weighted features. */
kjt_status kjti_model_assemble(const kjt_spec *spec, kjt_table *const *tables,
                               const kjt_array *position_weights, kjt_model **model, kjt_error *err);

/* Those arrays for a seeded model, in the arena; or NULL. */
const kjt_array *kjti_initial_position_weights(const kjti_model_spec *spec, kjti_arena *arena,
                                               kjt_error *err);

/* Gives a new model the extras and metadata of desc, whatever their names. */
kjt_status kjti_model_attach(kjt_model *model, const kjt_model_desc *desc, kjt_error *err);

/* The same for a caller's, whose names may not be reserved ones. */
kjt_status kjti_model_attach_given(kjt_model *model, const kjt_model_desc *desc, kjt_error *err);

/* Lists in desc, from a file's metadata, what a model shows of it. */
kjt_status kjti_list_users_metadata(json_t *metadata, kjti_arena *arena, kjt_model_desc *desc,
                                    kjt_error *err);

/* The input half of given, which may be NULL, with this model half. Any tables that given lists must agree.
 */
kjt_status kjti_model_merge_spec(const kjt_spec *given, const kjti_model_spec *actual, kjt_spec **spec,
                                 kjt_error *err);

/* Gives model the policies for bad ids and the capacities that from states for its tables of the same name
 * and place. */
kjt_status kjti_take_policies(const kjti_model_spec *from, kjti_model_spec *model, kjti_arena *arena,
                              kjt_error *err);

/* ---- Unicode. A model has the metadata only if it differs from ours, and so carries it through saves. ----
 */

/* The version to save for a spec, or NULL if its ids do not depend on one. */
const char *kjti_unicode_of(const kjt_spec *spec);

kjt_status kjti_check_unicode(const kjt_model *model, kjt_error *err);

/* ---- The record ---- */

/* kjt_model_verify for a model that has a record, and for that alone. */
kjt_status kjti_record_verify(const kjt_model *model, double tolerance, kjt_workspace *workspace,
                              double *difference, kjt_error *err);

/* Gives a new model the record in desc, if there is one. */
kjt_status kjti_record_attach(kjt_model *model, const kjt_model_desc *desc, kjt_error *err);

/* The same from a file's tensors whose names start with KJTI_RECORD, and the JSON list of keys. */
kjt_status kjti_record_load(kjt_model *model, const char *keys, const kjt_extra *const *tensors,
                            int64_t num_tensors, kjt_error *err);

/* What the model now gives for its recorded batch: matrices like the record's outputs, in the arena. */
kjt_status kjti_record_replay(const kjt_model *model, kjt_workspace *workspace, kjti_arena *arena,
                              kjt_matrix **outputs, kjt_error *err);

/* ---- Tables in files ---- */

/* The name of the tensor that holds a table; or NULL. */
const char *kjti_weight_name(kjti_arena *arena, const kjti_model_spec *spec, int64_t table, kjt_error *err);

/* The same for its vocabulary. */
const char *kjti_vocabulary_name(kjti_arena *arena, const kjti_model_spec *spec, int64_t table,
                                 kjt_error *err);

/* The dtype of the tensor that holds rows of this format. */
static inline const char *kjti_weight_dtype(kjt_row_format format)
{
    return format == KJT_ROW_FP32   ? "F32"
           : format == KJT_ROW_FP16 ? "F16"
           : format == KJT_ROW_BF16 ? "BF16"
                                    : "U8";
}

/* Checks the table's format against its dim, and sets its row stride: the least multiple of alignment. */
kjt_status kjti_set_row_stride(kjt_table_desc *table, int64_t alignment, kjt_error *err);

/* Copied vocabularies get addresses to grow past their capacity, which a delta may raise. */
#define KJTI_LOAD_ANY_CAPACITY (UINT64_C(1) << 63)

/* kjt_model_load, with flags that callers cannot give. */
kjt_status kjti_model_load(const char *path, const kjt_load_options *options, uint64_t own_flags,
                           kjt_model **model, kjt_error *err);

/* kjt_model_load on an open file, with options that were checked. */
kjt_status kjti_model_read(int file, const kjt_load_options *options, kjt_model **model, kjt_error *err);

/* Fills rows with count rows of the table at this index, from first_row on, in their new format. Padding is
 * zero already. A pipe takes two passes over all rows. */
typedef kjt_status kjti_convert_fn(void *context, int64_t table, int64_t first_row, int64_t count, void *rows,
                                   kjt_error *err);

/* Saving and quantising are one pass over the model. */
typedef struct kjti_save_plan {
    kjt_table_desc *tables; /* as they will be stored */
    kjti_convert_fn *convert;
    /* Optional: gives all rows of tables and state, whose own data is then not read. Its index counts the
     * tables, and then the state. It takes convert_context. */
    kjti_convert_fn *fetch;
    bool fetches_much; /* at a time, for a fetch that has threads to keep busy and no buffers of its own */
    void *convert_context;
    bool drop_record;
    int64_t num_threads;  /* for checksums; 0 for the default */
    const char *settings; /* of a checkpoint's optimizer, as JSON; or NULL */
    const kjt_extra *state;
    int64_t num_state;
    kjt_progress_fn *progress;
    void *progress_context;
} kjti_save_plan;

/* A plan that keeps every table's format. */
kjt_status kjti_save_plan_init(kjti_save_plan *plan, const kjt_model *model, kjti_arena *arena,
                               kjt_error *err);

/* A table that writes the rows which convert or fetch was given. */
kjt_status kjti_table_over(const kjt_table_desc *stored, void *rows, int64_t count, kjt_table **table,
                           kjt_error *err);

/* Whether rows must go through convert, and cannot just be copied. */
static inline bool kjti_needs_conversion(const kjt_table_desc *from, const kjt_table_desc *to)
{
    return from->format != to->format || (kjti_is_quantised(from->format) && from->layout != to->layout);
}

kjt_status kjti_model_write(const kjt_model *model, const kjti_save_plan *plan, const char *path,
                            kjt_error *err);

/* In bytes, with position weights, and without the tables that grow. */
int64_t kjti_size_of_tables(const kjti_model_spec *model);

/* Refuses tables that would not fit in memory together. */
kjt_status kjti_check_room_for_tables(const kjti_model_spec *model, kjt_error *err);

#endif
