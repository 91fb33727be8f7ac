/* Reading bags out of Arrow columns, for the import without a spec and for the reader.
 *
 * Opening a column checks its types and counts in constant time. Offsets and dictionary indices are checked
 * as they are read, so a small slice of a large array is cheap. An array that breaks Arrow's rules is
 * KJT_ERR_INVALID, and a value that does not suit is KJT_ERR_FORMAT.
 */
#ifndef KJTI_ARROW_COLUMN_H
#define KJTI_ARROW_COLUMN_H

#include <kjt/arrow.h>

#include "core/error.h"
#include "text/value.h"

typedef enum kjti_arrow_kind {
    KJTI_ARROW_ABSENT,
    KJTI_ARROW_NULL,
    KJTI_ARROW_BOOL,
    KJTI_ARROW_SIGNED,
    KJTI_ARROW_UNSIGNED,
    KJTI_ARROW_FLOAT,
    KJTI_ARROW_TEXT,
    KJTI_ARROW_TEXT_VIEW,
    KJTI_ARROW_FIXED_TEXT,
    KJTI_ARROW_TIME,
    KJTI_ARROW_DECIMAL,
    KJTI_ARROW_LIST,
    KJTI_ARROW_FIXED_LIST,
    KJTI_ARROW_STRUCT,
} kjti_arrow_kind;

/* One array, without its children. A layer that is absent is all zero, so it has no nulls and no offset. */
typedef struct kjti_arrow_layer {
    kjti_arrow_kind kind;
    int64_t size;  /* bytes of an element (0 for a bit) or an offset; items of a fixed list */
    int64_t scale; /* a time's units in a second, or 0 for days; a decimal's digits after the point */
    int64_t offset;
    int64_t length;
    const uint8_t *validity; /* NULL: no nulls */
    const char *data;        /* elements, offsets or views */
    const struct ArrowArray *array;
} kjti_arrow_layer;

typedef struct kjti_arrow_scalars {
    kjti_arrow_layer codes; /* if dictionary-encoded */
    kjti_arrow_layer data;
} kjti_arrow_scalars;

/* From the outside in. Only values must be there. */
typedef struct kjti_arrow_column {
    const char *name;
    kjti_arrow_layer batch;   /* the record batch around the column */
    kjti_arrow_layer inverse; /* indices into a dictionary of lists */
    kjti_arrow_layer lists;   /* absent: each row is a bag of one entry */
    kjti_arrow_layer pairs;   /* a struct of value and weight */
    kjti_arrow_layer vectors; /* a fixed list that makes one entry */
    kjti_arrow_scalars values;
    kjti_arrow_scalars weights; /* of the pairs */
} kjti_arrow_column;

/* What a key is read from. */
typedef struct kjti_arrow_key {
    kjti_arrow_column column;
    kjti_arrow_column weight_column; /* its name is NULL if there is none */
} kjti_arrow_key;

typedef struct kjti_arrow_range {
    int64_t first;
    int64_t count;
} kjti_arrow_range;

typedef struct kjti_arrow_bag {
    kjti_arrow_range entries;
    kjti_arrow_range weights; /* among kjti_arrow_weights */
} kjti_arrow_bag;

/* The names of a record batch's columns, or the one name of any other array. They are borrowed from the
 * schema; free the list with kjt_free. */
kjt_status kjti_arrow_names(const struct ArrowSchema *schema, const char ***names, int64_t *count,
                            kjt_error *err);

/* Checks the outermost array, whose length is then the number of rows. */
kjt_status kjti_arrow_check_batch(const struct ArrowSchema *schema, const struct ArrowArray *array,
                                  kjt_error *err);

/* Opens the columns at these places among the names; weights_at is -1 for none. If array is NULL, only the
 * kinds and sizes of the layers are set. */
kjt_status kjti_arrow_open(const struct ArrowSchema *schema, const struct ArrowArray *array, int64_t at,
                           int64_t weights_at, kjti_arrow_key *from, kjt_error *err);

/* Opens one column for the reader, which also takes times and decimals. The column borrows the name. */
kjt_status kjti_arrow_open_cells(const struct ArrowSchema *schema, const struct ArrowArray *array, int64_t at,
                                 const char *name, kjti_arrow_column *column, kjt_error *err);

/* Opens only the way to a struct's child, which is enough for kjti_arrow_find_list. */
kjt_status kjti_arrow_pass(const struct ArrowSchema *schema, const struct ArrowArray *array, int64_t at,
                           kjti_arrow_column *column, kjt_error *err);

/* Fails unless the key's column can take its column of weights. */
kjt_status kjti_arrow_check_weights(const kjti_arrow_key *from, kjt_error *err);

static inline bool kjti_arrow_is_text(const kjti_arrow_scalars *scalars)
{
    return scalars->data.kind >= KJTI_ARROW_TEXT && scalars->data.kind <= KJTI_ARROW_FIXED_TEXT;
}

static inline int64_t kjti_arrow_width(const kjti_arrow_column *column)
{
    return column->vectors.kind ? column->vectors.size : 1;
}

/* NULL if the key has no weights. */
static inline const kjti_arrow_scalars *kjti_arrow_weights(const kjti_arrow_key *from)
{
    if (from->weight_column.name)
        return &from->weight_column.values;
    return from->column.pairs.kind ? &from->column.weights : NULL;
}

/* Which of the column's lists a row has, or -1 for a null. */
kjt_status kjti_arrow_find_list(const kjti_arrow_column *column, int64_t row, int64_t *list, kjt_error *err);

/* The bag that is one of the column's lists, or the empty one for -1. */
kjt_status kjti_arrow_list_bag(const kjti_arrow_column *column, int64_t list, kjti_arrow_bag *bag,
                               kjt_error *err);

kjt_status kjti_arrow_row_entries(const kjti_arrow_column *column, int64_t row, kjti_arrow_range *entries,
                                  kjt_error *err);

kjt_status kjti_arrow_row_bag(const kjti_arrow_key *from, int64_t row, kjti_arrow_bag *bag, kjt_error *err);

/* Where an entry's first scalar is among the column's values, if the entry is not null. */
static inline int64_t kjti_arrow_first_scalar(const kjti_arrow_column *column, int64_t entry)
{
    return (entry + column->pairs.offset + column->vectors.offset) * kjti_arrow_width(column);
}

/* Whether the entry is null as a whole. If not, its scalars still may be. */
bool kjti_arrow_entry_is_null(const kjti_arrow_column *column, int64_t entry);

kjt_status kjti_arrow_read(const kjti_arrow_scalars *scalars, int64_t index, kjti_value *value,
                           kjt_error *err);

/* The same for a run of scalars, with a null as the value that is given. The values are stride bytes apart.
 */
kjt_status kjti_arrow_read_run(const kjti_arrow_scalars *scalars, kjti_arrow_range run, kjti_value null,
                               kjti_value *values, int64_t stride, kjt_error *err);

/* The weight of a bag's i-th entry, which is a null if the weights have run out. */
kjt_status kjti_arrow_read_weight(const kjti_arrow_key *from, const kjti_arrow_bag *bag, int64_t i,
                                  kjti_value *weight, kjt_error *err);

/* The scalars from index on, if they are stored as an aligned array of that type; otherwise NULL. Nulls are
 * the caller's concern. */
const void *kjti_arrow_in_place(const kjti_arrow_scalars *scalars, int64_t index, kjt_type type);

/* Whether some entry or value of the column could be null. */
static inline bool kjti_arrow_has_null_entries(const kjti_arrow_column *column)
{
    return column->pairs.validity || column->vectors.validity || column->values.codes.validity ||
           column->values.data.validity;
}

#endif
