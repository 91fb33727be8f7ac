#include "spec/json.h"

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

kjt_status kjti_json_parse(const char *text, int64_t size, const char *noun, json_t **top, kjt_error *err)
{
    KJTI_TRY(kjti_check_document(text, size, noun, err));
    const kjti_span json = kjti_without_bom((kjti_span){text, size});
    json_error_t fault;
    *top = json_loadb(json.data, (size_t)json.size, JSON_REJECT_DUPLICATES, &fault);
    if (*top)
        return KJT_OK;
    if (json_error_code(&fault) == json_error_out_of_memory)
        return kjti_json_failure(err);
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

/* With 15 digits, 0.1 stays 0.1. All 17 are used where fewer would change a number. */
static void append_value(kjti_printout *text, const json_t *value)
{
    const int64_t start = text->buffer.size;
    text->failed |= json_dump_callback(value, append_json, text, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    if (text->failed)
        return;
    json_t *reread =
        json_loadb(text->buffer.data + start, (size_t)(text->buffer.size - start), JSON_DECODE_ANY, NULL);
    if (!json_equal(reread, value)) {
        text->buffer.size = start;
        text->failed |= json_dump_callback(value, append_json, text, JSON_ENCODE_ANY);
    }
    json_decref(reread);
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
