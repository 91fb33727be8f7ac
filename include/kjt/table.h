/* An embedding table: its rows, and how a collection reads them (TorchRec's EmbeddingBagConfig).
 *
 * Collections keep their tables alive, so you may free yours once it is in one. Calls that change rows must
 * not overlap any other use of the table.
 */
#ifndef KJT_TABLE_H
#define KJT_TABLE_H

#include <kjt/core.h>
#include <kjt/modes.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kjt_table kjt_table;

/* Where an integer row keeps its scale and bias. Float formats ignore it. */
typedef enum kjt_row_layout {
    KJT_LAYOUT_TORCH = 0,  /* after the codes: fp32 at 8 bits, otherwise fp16. PyTorch's prepacked rows */
    KJT_LAYOUT_FBGEMM = 1, /* after the codes, fp16. FBGEMM's quantiser */
    KJT_LAYOUT_TBE = 2,    /* before the codes, fp16. TorchRec's quantised modules */
} kjt_row_layout;

enum {
    KJT_TABLE_PADDING = 1,   /* padding_idx is set */
    KJT_TABLE_INIT_MIN = 2,  /* init_min is set */
    KJT_TABLE_INIT_MAX = 4,  /* init_max is set */
    KJT_TABLE_COPY = 8,      /* copy data into the table's own memory, on huge pages where there are any */
    KJT_TABLE_WRITABLE = 16, /* kjt may change the borrowed rows. A table's own rows are always writable */
};

typedef struct kjt_table_desc {
    size_t struct_size;
    const char *name;
    int64_t num_embeddings;
    int64_t embedding_dim;
    const char *const *feature_names; /* the keys that read this table. Default: its name */
    int64_t num_features;
    kjt_pooling pooling;
    kjt_bad_id_policy bad_ids;
    int64_t padding_idx; /* a row that pooling leaves out; a negative one counts from the end */

    kjt_row_format format;
    kjt_row_layout layout;
    int64_t row_stride; /* bytes from one row to the next. Default: no padding */

    /* The rows, at any alignment: borrowed, unless KJT_TABLE_COPY is set. */
    const void *data;
    kjt_release_fn *release; /* optional: hands data back. Not called if creation fails */
    void *release_context;

    /* Without data, rows are drawn uniformly between the bounds, by default -+sqrt(1 / num_embeddings), and
     * the padding row is zero. A value depends only on bounds, seed, name, row and column, in every release.
     */
    uint64_t seed;
    float init_min;
    float init_max;

    uint64_t flags;

    /* Optional: see vocabulary.h. num_embeddings is then only a capacity, and may be 0 for the largest. The
     * default bounds are -+0.01, and padding_idx and bad_ids are refused. */
    const struct kjt_vocabulary_desc *vocabulary;
} kjt_table_desc;

kjt_status kjt_table_create(const kjt_table_desc *desc, kjt_table **table, kjt_error *err);
void kjt_table_free(kjt_table *table);

/* The table's description with every default filled in. Its data points at the rows in use, and its flags
 * have KJT_TABLE_WRITABLE if they can change. Without padding, padding_idx is -1. Its struct_size ends before
 * any last fields that are unused, so that older programs can copy it: set that anew to add a vocabulary. */
const kjt_table_desc *kjt_table_describe(const kjt_table *table);

/* num_embeddings, or with a vocabulary, the rows so far. They do not move as they grow. */
int64_t kjt_table_num_rows(const kjt_table *table);

/* Decodes out.rows rows, from first_row on. */
kjt_status kjt_table_read_rows(const kjt_table *table, int64_t first_row, kjt_matrix out, kjt_error *err);

/* Encodes fp32 rows into a writable table, from first_row on. Integer rows get the bytes that PyTorch or
 * FBGEMM write for the layout. A row that the format cannot represent, because of a NaN, an infinity or an
 * fp16 overflow, fails the call and nothing is written. fp32 tables take any value. */
kjt_status kjt_table_write_rows(kjt_table *table, int64_t first_row, kjt_matrix rows, kjt_error *err);

/* PyTorch's max_norm: scales each row that ids names, if its p-norm exceeds max_norm, by
 * max_norm / (norm + 1e-7). p is positive, or INFINITY. The table must be writable and hold floats. */
kjt_status kjt_table_renorm(kjt_table *table, kjt_array ids, double max_norm, double p, kjt_error *err);

#ifdef __cplusplus
}
#endif

#endif
