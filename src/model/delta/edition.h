/* A model as deltas see it: the tensors of its file, but for a record and an optimizer's state. */
#ifndef KJTI_DELTA_EDITION_H
#define KJTI_DELTA_EDITION_H

#include "embedding/overlay.h"
#include "model/model.h"

/* Rows that are patched one by one: a table, an array of a vocabulary, or any other matrix. */
typedef struct kjti_section {
    const char *name;
    kjti_rows rows;       /* where they lie, how many they are, and their bytes in memory */
    int64_t size;         /* of a row in a file, which pads it with zeros */
    kjti_row_patch patch; /* that gave this edition, while its delta is open; otherwise zero */
} kjti_section;

typedef enum kjti_item_kind {
    KJTI_TABLE_ITEM,      /* after a delta, these two still point at the first edition's rows */
    KJTI_VOCABULARY_ITEM, /* with a section for each of its runs */
    KJTI_SIDE_ITEM,       /* with none */
    KJTI_DENSE_ITEM,      /* with one. All but a matrix is a single row */
} kjti_item_kind;

typedef struct kjti_blob kjti_blob;

typedef struct kjti_item {
    kjt_extra tensor;
    kjti_item_kind kind;
    int64_t index; /* of its table in the first edition's model */
    kjti_section *sections;
    int64_t num_sections;
    kjti_blob *blob; /* holds dense data that a delta brought */
} kjti_item;

/* Zero it to start, and free it even after a failure. */
typedef struct kjti_edition {
    kjt_model *first;
    kjt_spec *spec;   /* as stored, with its side tables */
    json_t *metadata; /* but for the version and the spec */
    kjti_item *items;
    int64_t num_items;
    kjti_name_index index;
    const kjt_extra **record; /* the first's or the latest delta's, while that is open */
    int64_t record_size;
    bool has_only_new_rows; /* and vocabularies, beside the edition before it */
    kjti_arena arena;
} kjti_edition;

kjt_status kjti_edition_of(kjti_edition *edition, const kjt_model *model, bool with_record, kjt_error *err);
void kjti_edition_free(kjti_edition *edition);

/* Or NULL. */
kjti_item *kjti_find_item(const kjti_edition *edition, const char *name);

/* The item that holds a spec's table, or its vocabulary. */
kjt_status kjti_find_table_item(const kjti_edition *edition, const kjti_model_spec *spec, int64_t table,
                                kjti_item_kind kind, kjti_item **item, kjt_error *err);

/* Fails unless a delta can lead from the edition's tables to these. */
kjt_status kjti_check_layout(const kjti_edition *edition, const kjt_spec *spec, kjt_error *err);

/* Copies rows as a file has them. */
void kjti_read_section(const kjti_section *section, int64_t first, int64_t count, uint8_t *to);

/* Around a pass over some of a section's rows, which may lie in the mapping or end sooner. They keep the disk
 * busy, and the process small. */
void kjti_begin_rows(const kjti_mapping *mapping, const kjti_rows *rows, int64_t first, int64_t count);
void kjti_end_rows(const kjti_mapping *mapping, const kjti_rows *rows, int64_t first, int64_t count);

static inline bool kjti_is_matrix(const kjt_extra *tensor)
{
    return tensor->rank == 2 && tensor->size > 0 && tensor->size % tensor->shape[0] == 0;
}

/* ---- Building one ---- */

/* Adds an item, for which there must be room, with an outline of its own and its sections still to be filled.
 */
kjti_item *kjti_add_item(kjti_edition *edition, const kjt_extra *tensor, kjti_item_kind kind, kjt_error *err);
kjt_status kjti_index_items(kjti_edition *edition, kjt_error *err);

/* Gives a dense item memory of its own, which editions can share. Returns it, or NULL. */
uint8_t *kjti_give_blob(kjti_item *item, kjt_error *err);
void kjti_share_blob(kjti_item *item, const kjti_item *with);

#endif
