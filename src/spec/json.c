#include "spec/json.h"

#include "core/printout.h"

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
