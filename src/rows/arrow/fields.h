/* The columns of an Arrow schema, and after them the fields inside its structs, named as in "user.id". */
#ifndef KJTI_ARROW_FIELDS_H
#define KJTI_ARROW_FIELDS_H

#include "arrow/column.h"
#include "core/arena.h"
#include "rows/arrow/path.h"
#include "rows/layout.h"

typedef struct kjti_arrow_field {
    const struct ArrowSchema *schema;
    const struct ArrowArray *array;
    kjti_arrow_column column;
    bool is_passed; /* it is a struct, and something inside it is read */
} kjti_arrow_field;

/* Zero it to start. A field comes after its struct, and a struct's fields stand together in their order. */
typedef struct kjti_arrow_fields {
    int64_t count;
    const char **names;
    kjti_arrow_path *paths;
    bool *is_read;
    kjti_arrow_field *list;
    kjti_arena arena;
} kjti_arrow_fields;

/* Places the layout's columns among the fields, and checks the types of those that are read. The names borrow
 * the schema. place is for messages. */
kjt_status kjti_arrow_fields_find(kjti_arrow_fields *fields, const struct ArrowSchema *schema,
                                  kjti_layout *layout, const char *place, kjt_error *err);
void kjti_arrow_fields_free(kjti_arrow_fields *fields);

/* From now on, schemas and batches hold only the fields that are read, and the structs around them. */
void kjti_arrow_fields_narrow(kjti_arrow_fields *fields);

/* Opens the fields that are read. With no batch, this checks the types alone. */
kjt_status kjti_arrow_fields_open(kjti_arrow_fields *fields, const struct ArrowSchema *schema,
                                  const struct ArrowArray *batch, kjt_error *err);

/* Turns a row of the batch into one of a field's column, or into -1 if a struct around it is null. */
kjt_status kjti_arrow_field_row(const kjti_arrow_fields *fields, int64_t field, int64_t *row, kjt_error *err);

#endif
