/* Reading the JSON objects of a spec.
 *
 * Each read copies the field, or its default, into a second object. That one is the spec with every default
 * spelled out, and a given field that it lacks at the end is unknown. A null field counts as absent. After a
 * failure, reads return their defaults, so callers check the status only where they rely on a value.
 */
#ifndef KJTI_FIELDS_H
#define KJTI_FIELDS_H

#include "spec/json.h"
#include "spec/spec.h"

typedef struct kjti_fields {
    json_t *given;
    json_t *full;
    kjt_spec *spec; /* owns what the reads allocate */
    kjt_status status;
    kjt_error *err;
} kjti_fields;

/* Records a failure, unless there is one already. */
#define kjti_fields_fail(fields, ...)                                                                        \
    do {                                                                                                     \
        if ((fields)->status == KJT_OK)                                                                      \
            (fields)->status = kjti_fail((fields)->err, KJT_ERR_FORMAT, __VA_ARGS__);                        \
    } while (0)

/* Runs a check that reports into fields->err, unless something has failed already. A spec that fails is
 * malformed, whatever a caller with the same values would have been told. */
#define KJTI_FIELDS_CHECK(fields, call)                                                                      \
    do {                                                                                                     \
        if ((fields)->status == KJT_OK)                                                                      \
            kjti_fields_record((fields), (call));                                                            \
    } while (0)

void kjti_fields_record(kjti_fields *fields, kjt_status status);

/* Zeroed memory that lasts as long as the spec, or NULL after any failure. */
void *kjti_fields_alloc(kjti_fields *fields, int64_t count, size_t element_size);

/* The given value, or NULL. Until kjti_field_set says otherwise, it is spelled out as given, or as null. */
json_t *kjti_field(kjti_fields *fields, const char *name);

/* Spells a field out, taking over value. NULL means that making the value ran out of memory. */
void kjti_field_set(kjti_fields *fields, const char *name, json_t *value);

/* Leaves a field out of what is spelled out. Do so while a field that the first release lacks has its
 * default, so that every release reads the spec. */
void kjti_field_omit(kjti_fields *fields, const char *name);

/* Fails if the field is absent. */
void kjti_field_require(kjti_fields *fields, const char *name);

bool kjti_field_bool(kjti_fields *fields, const char *name, bool fallback);
const char *kjti_field_string(kjti_fields *fields, const char *name, const char *fallback);

/* The index of the value in choices, which ends with NULL and begins with the default. */
int kjti_field_choice(kjti_fields *fields, const char *name, const char *const *choices);

/* Each returns whether the field was given, and otherwise leaves value alone and spells out null. */
bool kjti_field_integer(kjti_fields *fields, const char *name, int64_t min, int64_t max, int64_t *value);
bool kjti_field_number(kjti_fields *fields, const char *name, double *value);

/* Sets of JSON types. */
enum {
    KJTI_JSON_OBJECT = 1 << JSON_OBJECT,
    KJTI_JSON_STRING = 1 << JSON_STRING,
    KJTI_JSON_INTEGER = 1 << JSON_INTEGER,
    KJTI_JSON_NUMBER = 1 << JSON_INTEGER | 1 << JSON_REAL,
};

/* The given list, whose items have these types, or NULL. what names them, such as "strings". */
json_t *kjti_field_list(kjti_fields *fields, const char *name, unsigned types, const char *what);

/* The required "name" of an object. */
const char *kjti_field_name(kjti_fields *fields);

/* Reads a field that is an object, and returns whether it was given. */
typedef void kjti_read_part_fn(kjti_fields *fields, void *part);
bool kjti_field_object(kjti_fields *fields, const char *name, kjti_read_part_fn *read, void *part);

/* Reads each object of a list into an element of a new array. Elements that were not read are zero. */
typedef void kjti_read_object_fn(kjti_fields *fields, int64_t index, void *element, void *context);
void *kjti_field_objects(kjti_fields *fields, const char *name, size_t element_size,
                         kjti_read_object_fn *read, void *context, int64_t *count);

/* Fails if the object has a field that nothing read. */
void kjti_fields_refuse_unknown(kjti_fields *fields);

/* Fails if two objects of a list that has been read agree in a string field. */
void kjti_fields_refuse_repeats(kjti_fields *fields, const char *list, const char *field);

#endif
