#include "spec/json.h"

#include <errno.h>
#include <stdlib.h>

#include <kjt/spec.h>

#include "core/printout.h"
#include "files/source.h"
#include "text/span.h"

/* ---- Reading ---- */

kjt_status kjti_check_json_size(const char *text, int64_t size, kjt_error *err)
{
    int64_t count = 0;
    bool quoted = false;
    for (int64_t at = 0; at < size; at++) {
        quoted ^= text[at] == '"';
        count += !quoted && (text[at] == ',' || text[at] == '[' || text[at] == '{');
        at += quoted && text[at] == '\\';
    }
    return kjti_check_count(count, KJTI_MAX_JSON_VALUES, "the number of values in the JSON", err);
}

const char *kjti_json_advice(const json_error_t *fault)
{
    if (json_error_code(fault) == json_error_stack_overflow)
        return " (the limit on nesting is 2048)";
    if (json_error_code(fault) == json_error_numeric_overflow && strstr(fault->text, "integer"))
        return " (the limit is 2^63 - 1; to list a larger one in a spec's \"missing\", quote it)";
    return "";
}

kjt_status kjti_check_document(const char *text, int64_t size, const char *noun, kjt_error *err)
{
    char what[64];
    (void)snprintf(what, sizeof what, "the size of the %s in bytes", noun);
    KJTI_TRY(kjti_check_count(size, KJT_MAX_SPEC_BYTES, what, err));
    return kjti_check_json_size(text, size, err);
}

typedef struct feed {
    const char *text;
    int64_t size;
    int64_t given;
    bool ran_out; /* of memory */
} feed;

/* jansson's lexer drops a byte that it finds no memory for, and goes on. Only errno tells, until the next
 * number clears it. So it gets a byte at a time, and none after such a failure. */
static size_t feed_byte(void *to, size_t room, void *context)
{
    (void)room;
    feed *from = context;
    from->ran_out |= errno == ENOMEM;
    if (from->ran_out || from->given == from->size)
        return 0;
    *(char *)to = from->text[from->given++];
    return 1;
}

kjt_status kjti_json_decode(const char *text, int64_t size, json_t **top, json_error_t *fault, kjt_error *err)
{
    /* A malloc that succeeds at its second try sets errno too, so this starts over while it gets further. */
    for (int64_t reached = 0;;) {
        feed from = {text, size};
        errno = 0;
        *top = json_load_callback(feed_byte, &from, JSON_REJECT_DUPLICATES, fault);
        if (!from.ran_out && errno != ENOMEM && (*top || fault->text[0]))
            return KJT_OK;
        json_decref(*top);
        *top = NULL;
        if (from.given <= reached)
            return kjti_json_failure(err);
        reached = from.given;
    }
}

kjt_status kjti_json_parse(const char *text, int64_t size, const char *noun, json_t **top, kjt_error *err)
{
    KJTI_TRY(kjti_check_document(text, size, noun, err));
    const kjti_span json = kjti_without_bom((kjti_span){text, size});
    json_error_t fault;
    KJTI_TRY(kjti_json_decode(json.data, json.size, top, &fault, err));
    if (*top)
        return KJT_OK;
    const char *advice = kjti_json_advice(&fault);
    const char *verdict = advice[0]                                            ? "is past a limit"
                          : json_error_code(&fault) == json_error_invalid_utf8 ? "is not valid UTF-8"
                                                                               : "is not valid JSON";
    return kjti_fail(err, KJT_ERR_FORMAT, "the %s %s: line %d, column %d: %s%s", noun, verdict, fault.line,
                     fault.column, fault.text, advice);
}

static kjt_status read_all(kjti_source *source, const char *noun, kjti_buffer *text, kjt_error *err)
{
    const int64_t step = 1 << 16;
    for (int64_t size = 1; size > 0; text->size += size) {
        if (text->size > KJT_MAX_SPEC_BYTES)
            return kjti_fail(err, KJT_ERR_LIMIT, "the %s may have at most %d bytes", noun,
                             KJT_MAX_SPEC_BYTES);
        KJTI_TRY(kjti_buffer_reserve(text, step, err));
        KJTI_TRY(kjti_source_read(source, text->data + text->size, step, &size, err));
    }
    return KJT_OK;
}

kjt_status kjti_json_load(const char *path, const char *noun, json_t **top, kjt_error *err)
{
    kjti_source *source = NULL;
    kjti_buffer text = {0};
    kjt_status status = kjti_source_open(&(kjti_origin){.path = path}, "UTF-8", &source, err);
    if (status == KJT_OK)
        status = read_all(source, noun, &text, err);
    if (status == KJT_OK)
        status = kjti_json_parse(text.data, text.size, noun, top, err);
    kjti_buffer_free(&text);
    kjti_source_free(source);
    return status;
}

/* ---- Writing ---- */

/* JSON lets the control characters from U+007F to U+009F stand as they are, but a terminal may obey them. */
static int append_json(const char *bytes, size_t size, void *context)
{
    kjti_printout *text = context;
    for (size_t at = 0; at < size; at++) {
        const bool c1 = bytes[at] == '\xc2' && at + 1 < size && (uint8_t)bytes[at + 1] < 0xa0;
        at += c1;
        if (c1 || bytes[at] == '\x7f')
            kjti_printout_append(text, "\\u%04x", (uint8_t)bytes[at]);
        else
            text->failed |= kjti_buffer_append(&text->buffer, bytes + at, 1, NULL) != KJT_OK;
    }
    return text->failed ? -1 : 0;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as a spec
static bool survives_15_digits(json_t *value)
{
    if (json_is_real(value)) {
        char digits[40];
        (void)snprintf(digits, sizeof digits, "%.15g", json_real_value(value));
        return strtod(digits, NULL) == json_real_value(value);
    }
    bool survives = true;
    for (size_t i = 0; i < json_array_size(value); i++)
        survives &= survives_15_digits(json_array_get(value, i));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        survives &= survives_15_digits(json_object_iter_value(at));
    return survives;
}

/* With 15 digits, 0.1 stays 0.1. All 17 are used where fewer would change a number. */
static void append_value(kjti_printout *text, json_t *value)
{
    const size_t flags = JSON_ENCODE_ANY | JSON_REAL_PRECISION(survives_15_digits(value) ? 15 : 17);
    text->failed |= json_dump_callback(value, append_json, text, flags) != 0;
}

kjt_status kjti_json_to_text(json_t *top, char **text, kjt_error *err)
{
    kjti_printout out = {0};
    const char *name = NULL;
    json_t *value = NULL;
    const char *separator = "";
    kjti_printout_append(&out, "{");
    json_object_foreach (top, name, value) {
        kjti_printout_append(&out, "%s\n  \"%s\": ", separator, name);
        separator = ",";
        for (size_t i = 0; i < json_array_size(value); i++) {
            kjti_printout_append(&out, "%s\n    ", i == 0 ? "[" : ",");
            append_value(&out, json_array_get(value, i));
        }
        if (json_array_size(value) > 0)
            kjti_printout_append(&out, "\n  ]");
        else
            append_value(&out, value);
    }
    kjti_printout_append(&out, "\n}\n");
    return kjti_printout_finish(&out, text, err);
}
