/* Loading and saving a model that no process holds whole. This is what libkjt-mpi needs of the format. */
#ifndef KJTI_PARTS_H
#define KJTI_PARTS_H

#include "model/checkpoint_format.h"

/* A model of the spec's tables, which may be only shapes. Its position weights are those of like, or if that
 * is NULL, those of a seeded model. */
kjt_status kjti_outline_create(const kjt_spec *spec, kjt_table *const *tables, const kjt_model *like,
                               kjt_model **outline, kjt_error *err);

/* ---- Loading ---- */

/* A checkpoint of which no row has been read. Zero it to start, and unmap it even after a failure. */
typedef struct kjti_mapped_checkpoint {
    kjt_model *model;
    kjti_settings settings;
    kjt_extra *state; /* in the model's mapping, at any alignment */
    int64_t num_state;
    kjti_arena arena;
} kjti_mapped_checkpoint;

kjt_status kjti_checkpoint_map(const char *path, kjti_mapped_checkpoint *mapped, kjt_error *err);
void kjti_checkpoint_unmap(kjti_mapped_checkpoint *mapped);

/* Finds a slot of a table's state, which must be there with this shape. */
kjt_status kjti_checkpoint_find(kjti_mapped_checkpoint *mapped, const char *table, int64_t slot,
                                int64_t num_rows, int64_t dim, const uint8_t **state, kjt_error *err);

/* ---- Saving ---- */

/* In place of a slot. */
enum {
    KJTI_WEIGHTS = -1
};

/* Rows of a table's weights, or of one slot of its state. */
typedef struct kjti_row_block {
    int64_t table; /* an index into the spec */
    int64_t slot;
    int64_t first_row;
    int64_t count;
} kjti_row_block;

/* Fills rows, which lie stride bytes apart, with the block. Padding is zero already. */
typedef kjt_status kjti_fetch_fn(void *context, kjti_row_block block, uint8_t *rows, int64_t stride,
                                 kjt_error *err);

typedef struct kjti_parts {
    const kjt_model *outline;
    const kjt_model_desc *rest;     /* a caller's extras and metadata, or NULL */
    const kjti_settings *optimizer; /* with its tables in the order of the spec; or NULL */
    kjti_fetch_fn *fetch;
    void *context;
} kjti_parts;

/* Writes the file that kjt_model_save or kjt_checkpoint_save would write for the whole. */
kjt_status kjti_parts_save(const kjti_parts *parts, const char *path, const kjt_save_options *options,
                           kjt_error *err);

#endif
