/* JSON lines, libsvm and libffm, after two bytes that choose a spec and options. */
#include <jansson.h>

#include "rows/input.h"
#include "rows/jsonl/scanner.h"
#include "fuzz.h"

#define JSON(...) #__VA_ARGS__

/* As a proposal does. A spec of no columns can fail only on the text. */
static void read_every_cell(const kjt_file_desc *file)
{
    kjt_spec *spec = NULL;
    OK(kjt_spec_parse("{}", 2, &spec, &err));
    kjti_input source = {.layout.reads_all = true};
    kjt_status status = kjti_input_open(&source, spec, file, &err);
    for (kjti_row row = {KJTI_BLANK_ROW}; accepted(status) || row.kind == KJTI_BAD_ROW;) {
        row = (kjti_row){KJTI_NO_ROW};
        status = source.format->next(source.state, &source.window.cursor, &row, &err);
        for (int64_t i = 0; row.kind == KJTI_SAMPLE_ROW && i < row.count; i++) {
            const kjti_cell cell = kjti_cell_at(&row, i);
            kjti_value item;
            for (int64_t n = 0; n < kjti_count_items(&cell); n++)
                OK(kjti_read_item(&cell, n, &item, &err));
        }
        if (row.kind == KJTI_NO_ROW)
            break;
    }
    kjti_input_close(&source);
    kjt_spec_free(spec);
}

static void read_format(input *in, const char *format, const char *const *specs, int64_t num_specs)
{
    const int64_t choice = draw(in, num_specs + 1);
    const int64_t options = draw(in, 256);
    kjt_file_desc file = {
        .struct_size = sizeof file,
        .data = in->data,
        .size = in->size,
        .format = format,
        .flags = KJT_READ_DENSE | (options & 1 ? KJT_READ_UNLABELED : KJT_READ_LABELS) |
                 (options & 2 ? KJT_READ_SKIP_BAD_ROWS : 0),
    };
    if (options >= 0xe0 && file.size > 0)
        lengthen(&file);
    cap_memory((32 << 20) + file.size * (1 << 20));
    if (choice == num_specs) {
        read_every_cell(&file);
        return;
    }
    kjt_spec *spec = NULL;
    OK(kjt_spec_parse(specs[choice], (int64_t)strlen(specs[choice]), &spec, &err));
    compare_readings(spec, file);
    kjt_spec_free(spec);
}

/* jansson is stricter only in what it can hold, and in refusing Python's words. */
static void compare_with_jansson(const input *in)
{
    kjti_cursor cursor = {in->data, in->data + in->size, true};
    kjti_line line = {0};
    OK(kjti_take_line(&cursor, &line, &err));
    if (line.text && !memchr(line.text, 0, (size_t)line.size)) {
        json_error_t why = {0};
        json_t *theirs = json_loadb(line.text, (size_t)line.size,
                                    JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &why);
        const bool may_differ = strpbrk(why.text, "NI") ||
                                memmem(line.text, (size_t)line.size, "-Infinity", 9) ||
                                memmem(line.text, (size_t)line.size, "\\u", 2) ||
                                json_error_code(&why) == json_error_numeric_overflow ||
                                json_error_code(&why) == json_error_invalid_utf8;
        kjti_json_scanner scanner = {0};
        kjti_json_scalar scalar = {0};
        char *start = kjti_json_skip_space(line.text);
        const char *end = kjti_json_is_scalar(start) ? kjti_json_take_scalar(&scanner, start, &scalar)
                                                     : kjti_json_skip_value(&scanner, start, 0);
        const bool is_sound = end && *end == '\n';
        HOLDS(theirs ? is_sound || strstr(scanner.fault, "nested deeper") : !is_sound || may_differ);
        if (json_is_string(theirs))
            HOLDS(kjti_span_equal(
                scalar.text, (kjti_span){json_string_value(theirs), (int64_t)json_string_length(theirs)}));
        json_decref(theirs);
    }
    kjti_buffer_free(&line.room);
}

void fuzz_jsonl(input *in)
{
    static const char *const specs[] = {
        JSON({"features": [{"name": "a", "missing": ["NA", -1]}, {"name": "b", "ids": "hash", "buckets": 99,
              "split": "|"}], "dense": [{"name": "c"}]}),
            JSON({"features": [{"name": "a", "ids": "hex", "buckets": 99},
              {"name": "d.a", "weight_column": "d.b"}, {"name": "e.a.b", "ids": "hash", "buckets": 9}]}),
                               JSON({"header": true, "labels": [{"name": "y", "column": 0}],
              "features": [{"name": "r", "columns": {"first": "b"}, "ids": "hash", "buckets": 99}]}),
                               };
    if (in->size > 2)
        compare_with_jansson(&(input){in->data + 2, in->size - 2});
    read_format(in, "jsonl", specs, COUNT(specs));
}

/* Those that state no format have no weights. */
static const char *const SPARSE_SPECS[] = {
    JSON({"format": "libsvm", "labels": [{"name": "y", "column": 0}], "features": [{"name": "a", "column": 1}]}),
          JSON({"header": false, "features": [{"name": "a", "column": 1, "ids": "hash", "buckets": 9}]}),
                JSON({"format": "libffm", "features": [{"name": "a", "column": 1}, {"name": "b", "columns": {"first": 3}}]}),
};

void fuzz_libffm(input *in)
{
    read_format(in, "libffm", SPARSE_SPECS, COUNT(SPARSE_SPECS));
}

void fuzz_libsvm(input *in)
{
    read_format(in, "libsvm", SPARSE_SPECS, COUNT(SPARSE_SPECS));
}
