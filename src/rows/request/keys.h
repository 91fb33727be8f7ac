/* The joins of a request: which field has each key, and the row of the side table that it finds. */
#ifndef KJTI_KEYS_H
#define KJTI_KEYS_H

#include <kjt/request.h>

#include "rows/encoder.h"
#include "rows/request/words.h"

/* A bit for each join, and the rows of those that have theirs set. */
typedef struct kjti_keys {
    uint64_t given;
    int64_t rows[KJT_MAX_JOINS];
    int64_t fields[KJT_MAX_JOINS]; /* the index of the one that gave each key */
} kjti_keys;

static inline kjti_cell kjti_cell_of_field(const kjt_field *field)
{
    kjti_cell cell = field->text ? kjti_value_cell(kjti_text_value((kjti_span){field->text, field->size}))
                                 : (kjti_cell){KJTI_CELL_NUMBERS, .numbers = field->values};
    cell.scales = field->weights;
    return cell;
}

/* Finds the keys among fields, each with its meaning. A key cannot be given again if it is among the shared.
 */
kjt_status kjti_find_keys(kjti_encoder *encoder, const kjt_field *fields, const kjti_word *meanings,
                          int64_t count, const kjti_keys *shared, kjti_keys *keys, kjt_error *err);

#endif
