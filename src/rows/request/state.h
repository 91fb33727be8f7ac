/* Inside a request. */
#ifndef KJTI_REQUEST_STATE_H
#define KJTI_REQUEST_STATE_H

#include "core/array.h"
#include "rows/request/keys.h"
#include "rows/side_files.h"

enum {
    KJTI_FIELD_TYPES = KJTI_NUMBERS | KJTI_ABSENT | 1 << KJT_U64 | 1 << KJT_F64
};

typedef enum kjti_input_sharing {
    KJTI_NOT_SHARED,
    KJTI_SHARED,
    KJTI_SHARED_UNLESS_NAMED, /* through a field that is something else's own, so a sample may still give it
                               */
} kjti_input_sharing;

/* One of the layout's columns. The calls of a request are numbered, so that nothing needs clearing. */
typedef struct kjti_request_input {
    int64_t named_in;
    int64_t given_in;
    int64_t given_by; /* the index of the field, or one of the below */
    kjti_input_sharing sharing;
    float shared_number;
    /* A shared bag, once some sample has had its own instead. */
    kjti_buffer ids;
    kjti_buffer weights;
} kjti_request_input;

enum {
    KJTI_BY_SEVERAL_FIELDS = -1,
    KJTI_BY_SIDE_TABLE = -2,
};

struct kjt_request {
    kjti_encoder encoder;
    kjti_words words;
    bool has_shared;
    bool shares_columns;
    kjti_keys shared_keys;
    int64_t missing_keys[KJT_MAX_JOINS]; /* so far. The encoder has those of the latest tensor */

    /* The call in progress. */
    int64_t call;
    bool is_sharing;
    const kjt_field *fields;
    int64_t num_fields;
    kjti_buffer meanings; /* a word for each field */
    kjti_keys keys;
    int64_t weighted_key;
    kjti_buffer items[2];      /* its ids and its weights, as values */
    kjti_buffer column_fields; /* those of one sample of kjt_request_add_columns */

    kjti_request_input inputs[];
};

/* Whether a field for the feature of an exploded column would make several samples in a file. */
static inline bool kjti_has_several_items(const kjt_request *request, int64_t key, const kjt_field *field)
{
    const kjt_spec *spec = request->encoder.spec;
    const kjti_span split = spec->explode.list.split;
    if (spec->features[key].origin != KJTI_OF_ITEM || split.size == 0 || !field->text)
        return false;
    const kjti_span text = kjti_trim((kjti_span){field->text, field->size});
    return text.size > 0 && memmem(text.data, (size_t)text.size, split.data, (size_t)split.size);
}

/* For the sample whose keys were found last. */
static inline bool kjti_misses_key(const kjt_request *request, int64_t join)
{
    const kjti_keys *keys = request->shared_keys.given >> join & 1 ? &request->shared_keys : &request->keys;
    return !(keys->given >> join & 1) ||
           keys->rows[join] == request->encoder.spec->sides->tables[join].missing_row;
}

#endif
