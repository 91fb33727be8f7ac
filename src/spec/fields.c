#include "spec/fields.h"

#include <math.h>
#include <stdio.h>

void kjti_fields_record(kjti_fields *fields, kjt_status status)
{
    fields->status = status == KJT_ERR_INVALID || status == KJT_ERR_RANGE ? KJT_ERR_FORMAT : status;
    if (status != KJT_OK && fields->err)
        fields->err->status = fields->status;
}

void *kjti_fields_alloc(kjti_fields *fields, int64_t count, size_t element_size)
{
    if (fields->status != KJT_OK)
        return NULL;
    void *block = kjti_arena_zeroed(&fields->spec->arena, count, element_size, fields->err);
    if (!block)
        fields->status = KJT_ERR_NO_MEMORY;
    return block;
}

void kjti_field_set(kjti_fields *fields, const char *name, json_t *value)
{
    if (json_object_set_new(fields->full, name, value) != 0)
        KJTI_FIELDS_CHECK(fields, kjti_json_failure(fields->err));
}

json_t *kjti_field(kjti_fields *fields, const char *name)
{
    json_t *value = json_object_get(fields->given, name);
    kjti_field_set(fields, name, value ? json_incref(value) : json_null());
    return json_is_null(value) || fields->status != KJT_OK ? NULL : value;
}

void kjti_field_omit(kjti_fields *fields, const char *name)
{
    (void)json_object_del(fields->given, name);
    (void)json_object_del(fields->full, name);
}

void kjti_field_require(kjti_fields *fields, const char *name)
{
    if (!kjti_field(fields, name))
        kjti_fields_fail(fields, "\"%s\" is required", name);
}

bool kjti_field_bool(kjti_fields *fields, const char *name, bool fallback)
{
    const json_t *value = kjti_field(fields, name);
    if (json_is_boolean(value))
        return json_is_true(value);
    if (value)
        kjti_fields_fail(fields, "\"%s\" must be true or false", name);
    kjti_field_set(fields, name, json_boolean(fallback));
    return fallback;
}

const char *kjti_field_string(kjti_fields *fields, const char *name, const char *fallback)
{
    const json_t *value = kjti_field(fields, name);
    if (json_is_string(value))
        return json_string_value(value);
    if (value)
        kjti_fields_fail(fields, "\"%s\" must be a string", name);
    if (fallback)
        kjti_field_set(fields, name, json_string(fallback));
    return fallback;
}

/* Appends to a comma-separated list for a message, and stops when it is full. */
static void list_word(char *list, size_t size, const char *word)
{
    const size_t used = strlen(list);
    (void)snprintf(list + used, size - used, "%s%s", used ? ", " : "", word);
}

int kjti_field_choice(kjti_fields *fields, const char *name, const char *const *choices)
{
    const char *value = kjti_field_string(fields, name, choices[0]);
    char known[256] = "";
    for (int i = 0; choices[i]; i++) {
        if (strcmp(value, choices[i]) == 0)
            return i;
        list_word(known, sizeof known, choices[i]);
    }
    kjti_fields_fail(fields, "\"%s\" is \"%.60s\", not one of: %s", name, value, known);
    return 0;
}

bool kjti_field_integer(kjti_fields *fields, const char *name, int64_t min, int64_t max, int64_t *value)
{
    const json_t *given = kjti_field(fields, name);
    /* 1e6 and 1000.0 will do, as long as a double is exact. */
    const double real = json_real_value(given);
    const bool whole = json_is_real(given) && fabs(real) < 0x1p53 && real == floor(real);
    const int64_t integer = whole ? (int64_t)real : json_integer_value(given);
    if (whole)
        kjti_field_set(fields, name, json_integer(integer));
    else if (given && !json_is_integer(given))
        kjti_fields_fail(fields, "\"%s\" must be an integer", name);
    if (given && (integer < min || integer > max))
        kjti_fields_fail(fields, "\"%s\" is %" PRId64 ", but must be at %s %" PRId64, name, integer,
                         integer < min ? "least" : "most", integer < min ? min : max);
    if (!given || fields->status != KJT_OK)
        return false;
    *value = integer;
    return true;
}

bool kjti_field_number(kjti_fields *fields, const char *name, double *value)
{
    const json_t *given = kjti_field(fields, name);
    if (json_is_number(given))
        *value = json_number_value(given);
    else if (given)
        kjti_fields_fail(fields, "\"%s\" must be a number", name);
    return json_is_number(given);
}

json_t *kjti_field_list(kjti_fields *fields, const char *name, unsigned types, const char *what)
{
    json_t *list = kjti_field(fields, name);
    bool fits = !list || json_is_array(list);
    for (size_t i = 0; i < json_array_size(list); i++)
        fits &= (types >> json_typeof(json_array_get(list, i)) & 1) != 0;
    if (!fits)
        kjti_fields_fail(fields, "\"%s\" must be a list of %s", name, what);
    return fits ? list : NULL;
}

const char *kjti_field_name(kjti_fields *fields)
{
    kjti_field_require(fields, "name");
    const char *name = kjti_field_string(fields, "name", "");
    if (!*name)
        kjti_fields_fail(fields, "\"name\" is empty");
    KJTI_FIELDS_CHECK(fields, kjti_check_count((int64_t)strlen(name), KJT_MAX_NAME,
                                               "the length of the name in bytes", fields->err));
    return name;
}

void kjti_fields_refuse_unknown(kjti_fields *fields)
{
    const char *name = NULL;
    const char *read = NULL;
    json_t *value = NULL;
    json_object_foreach (fields->given, name, value) {
        if (json_object_get(fields->full, name))
            continue;
        char known[512] = "";
        json_object_foreach (fields->full, read, value)
            list_word(known, sizeof known, read);
        kjti_fields_fail(fields, "unknown field \"%.60s\"; the fields that apply here are: %s", name, known);
        return;
    }
}

void kjti_fields_refuse_repeats(kjti_fields *fields, const char *list, const char *field)
{
    const json_t *objects = json_object_get(fields->full, list);
    json_t *seen = json_object();
    for (size_t i = 0; i < json_array_size(objects) && fields->status == KJT_OK; i++) {
        const char *name = json_string_value(json_object_get(json_array_get(objects, i), field));
        if (json_object_get(seen, name))
            kjti_fields_fail(fields, "\"%s\" has '%.60s' twice", list, name);
        else if (json_object_set_new(seen, name, json_true()) != 0)
            fields->status = kjti_json_failure(fields->err);
    }
    json_decref(seen);
}

bool kjti_field_object(kjti_fields *fields, const char *name, kjti_read_part_fn *read, void *part)
{
    json_t *given = kjti_field(fields, name);
    if (!given)
        return false;
    if (!json_is_object(given))
        kjti_fields_fail(fields, "\"%s\" must be an object, such as {}", name);
    kjti_fields inner = {given, json_object(), fields->spec, KJT_OK, fields->err};
    kjti_field_set(fields, name, inner.full);
    if (fields->status != KJT_OK)
        return false;
    read(&inner, part);
    kjti_fields_refuse_unknown(&inner);
    if (inner.status != KJT_OK)
        kjti_prefix_error(fields->err, "%s", name);
    fields->status = inner.status;
    return true;
}

static void locate_failure(const kjti_fields *item, const char *list, int64_t index)
{
    const char *name = json_string_value(json_object_get(item->given, "name"));
    if (name)
        kjti_prefix_error(item->err, "%s[%" PRId64 "] ('%.60s')", list, index, name);
    else
        kjti_prefix_error(item->err, "%s[%" PRId64 "]", list, index);
}

void *kjti_field_objects(kjti_fields *fields, const char *name, size_t element_size,
                         kjti_read_object_fn *read, void *context, int64_t *count)
{
    const json_t *list = kjti_field_list(fields, name, KJTI_JSON_OBJECT, "objects");
    const int64_t size = (int64_t)json_array_size(list);
    KJTI_FIELDS_CHECK(fields, kjti_check_count(size, KJT_MAX_KEYS, "the length of a list", fields->err));
    char *elements = kjti_fields_alloc(fields, size, element_size);
    json_t *full = json_array();
    kjti_field_set(fields, name, full);
    for (int64_t i = 0; i < size && fields->status == KJT_OK; i++) {
        kjti_fields item = {json_array_get(list, (size_t)i), json_object(), fields->spec, KJT_OK,
                            fields->err};
        if (json_array_append_new(full, item.full) != 0) {
            fields->status = kjti_json_failure(fields->err);
            break;
        }
        read(&item, i, elements + i * (int64_t)element_size, context);
        kjti_fields_refuse_unknown(&item);
        if (item.status != KJT_OK)
            locate_failure(&item, name, i);
        fields->status = item.status;
    }
    *count = fields->status == KJT_OK ? size : 0;
    return elements;
}
