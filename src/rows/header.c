#include "rows/header.h"

#include <stdio.h>

/* Appends the form in which names are compared. A name that cannot be folded stays as it is. */
static kjt_status append_folded(kjti_header *header, kjti_span name, kjti_buffer *out, kjt_error *err)
{
    name = kjti_trim(name);
    if (kjti_canonical_token(&header->lexer, name, true, &name, NULL) == KJT_ERR_NO_MEMORY)
        return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory while reading the header");
    KJTI_TRY(kjti_buffer_append(out, name.data, (int64_t)strnlen(name.data, (size_t)name.size), err));
    return kjti_buffer_append(out, "", 1, err);
}

kjt_status kjti_header_fill(kjti_header *header, const kjti_span *given, int64_t count, kjt_error *err)
{
    header->given = given;
    header->count = count;
    header->folded.size = 0;
    for (int64_t i = 0; i < header->count; i++)
        KJTI_TRY(append_folded(header, header->given[i], &header->folded, err));
    const char **names = kjti_buffer_reuse(&header->names, header->count, sizeof *names, err);
    if (!names)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < header->count; i++)
        names[i] = i == 0 ? header->folded.data : names[i - 1] + strlen(names[i - 1]) + 1;
    kjti_name_index_free(&header->index);
    return kjti_name_index_init(&header->index, names, header->count, err);
}

void kjti_header_free(kjti_header *header)
{
    kjti_name_index_free(&header->index);
    kjti_buffer_free(&header->sought);
    kjti_buffer_free(&header->names);
    kjti_buffer_free(&header->folded);
    kjti_buffer_free(&header->lexer.scratch);
}

kjt_status kjti_header_find(kjti_header *header, const char *name, int64_t *position, kjt_error *err)
{
    header->sought.size = 0;
    KJTI_TRY(append_folded(header, kjti_span_of(name), &header->sought, err));
    *position = kjti_name_index_find(&header->index, header->sought.data);
    if (*position != KJTI_AMBIGUOUS)
        return KJT_OK;
    int64_t exact_matches = 0;
    for (int64_t i = 0; i < header->count; i++)
        if (kjti_span_equal(kjti_trim(header->given[i]), kjti_trim(kjti_span_of(name))))
            *position = exact_matches++ == 0 ? i : KJTI_AMBIGUOUS;
    return KJT_OK;
}

kjt_status kjti_header_refuse(const kjti_header *header, const char *name, int64_t position,
                              const char *place, const char *advice, kjt_error *err)
{
    if (position == KJTI_AMBIGUOUS)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "%s: more than one column is named '%s'; give its position instead", place, name);
    char names[500] = "";
    int64_t shown = 0;
    for (size_t used = 0; shown < header->count && used + 70 < sizeof names; shown++, used = strlen(names))
        (void)snprintf(names + used, sizeof names - used, "%s'%.*s'", shown ? ", " : "",
                       KJTI_QUOTED(header->given[shown]));
    for (int64_t i = 0; i < header->count; i++)
        if (!kjti_is_utf8(header->given[i]))
            advice = "; that is not UTF-8, so name the file's encoding with --encoding";
    return kjti_fail(err, KJT_ERR_FORMAT, "no column is named '%.100s': %s has %s%s%s", name, place, names,
                     shown < header->count ? ", ..." : "", advice);
}
