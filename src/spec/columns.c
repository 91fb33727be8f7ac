#include "spec/columns.h"

#define FORMAT(name) #name,
const char *const kjti_format_names[] = {KJTI_INPUT_FORMATS NULL};
#undef FORMAT

kjt_status kjti_find_format(const char *name, int *index, kjt_error *err)
{
    for (*index = 0; kjti_format_names[*index]; ++*index)
        if (strcmp(name, kjti_format_names[*index]) == 0)
            return KJT_OK;
#define FORMAT(name) " " #name
    return kjti_fail(err, KJT_ERR_INVALID, "the format is '%.40s', not one of:" KJTI_INPUT_FORMATS, name);
#undef FORMAT
}

static bool has_format(const kjt_spec *file, const char *name)
{
    return strcmp(kjti_format_names[file->format], name) == 0;
}

static void read_dialect(kjti_fields *fields, kjti_dialect *dialect)
{
    kjti_dialect_text stated;
    stated.separator = kjti_field_string(fields, "separator", NULL);
    stated.quote = kjti_field_string(fields, "quote", "\"");
    stated.escape = kjti_field_string(fields, "escape", NULL);
    stated.decimal = kjti_field_string(fields, "decimal", NULL);
    stated.encoding = kjti_field_string(fields, "encoding", "UTF-8");
    if (!stated.escape)
        kjti_field_omit(fields, "escape");
    KJTI_FIELDS_CHECK(fields, kjti_dialect_override(dialect, stated, fields->err));
}

void kjti_read_file_fields(kjti_fields *fields, kjt_spec *file, const bool *implied_header)
{
    const bool stated = kjti_field(fields, "header") != NULL;
    file->format = kjti_field_choice(fields, "format", kjti_format_names);
    if (file->format == 0)
        kjti_field_omit(fields, "format");
    file->is_sparse = has_format(file, "libsvm") || has_format(file, "libffm");
    file->header = kjti_field_bool(fields, "header", implied_header ? *implied_header : !file->is_sparse);
    file->header_is_known = stated || implied_header || file->format != 0;
    fields->spec->has_weights |= file->is_sparse;
    read_dialect(fields, &file->dialect);
}

kjti_column kjti_read_column(kjti_fields *fields, const char *field, const char *fallback,
                             const kjt_spec *file)
{
    kjti_column column = KJTI_NO_COLUMN;
    const json_t *given = kjti_field(fields, field);
    if (json_is_integer(given))
        (void)kjti_field_integer(fields, field, 0, KJT_MAX_KEYS - 1, &column.position);
    else if (!given || json_is_string(given))
        column.name = kjti_field_string(fields, field, fallback);
    else
        kjti_fields_fail(fields, "\"%s\" must be a header name or a position from 0", field);

    const bool is_log = file == fields->spec;
    if (column.position >= 0 && !file->header_is_known)
        kjti_fields_fail(fields, "\"%s\" is a position, so %s must state \"header\": true or false", field,
                         is_log ? "the top of the spec" : "its join");
    if (column.name && !file->header)
        kjti_fields_fail(fields, "\"header\" is false%s, so \"%s\" must be a position from 0",
                         is_log ? "" : " for the side table", field);
    return column;
}

kjti_span kjti_read_delimiter(kjti_fields *fields, const char *field)
{
    const char *text = kjti_field_string(fields, field, NULL);
    if (text && !*text)
        kjti_fields_fail(fields, "\"%s\" is empty", field);
    return kjti_span_of(text ? text : "");
}
