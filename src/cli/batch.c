#include <strings.h>
#include <unistd.h>

#include <jansson.h>

#include "cli/input.h"
#include "cli/progress.h"
#include "cli/tensors.h"
#include "core/memory.h"
#include "files/sink.h"

enum {
    AUTO,
    JSON,
    BYTES
};

static const char *const formats[] = {"auto", "json", "bytes", NULL};

static struct {
    const char *output;
    int format;
    bool dense, labels, lines;
} given = {.output = "-"};

static const cli_option options[] = {
    {"output", 'o', "OUT", .output = &given.output, .help = "write here, not to standard output"},
    {"format", .value = "FORMAT", .choice = &given.format, .choices = formats,
     .help = "json or bytes; auto is bytes for an OUT that is not named .json or .jsonl"},
    {"dense", .flag = &given.dense, .help = "add each sample's dense columns"},
    {"labels", .flag = &given.labels, .help = "add each sample's labels"},
    {"lines", .flag = &given.lines, .help = "add each sample's line number in FILE"},
    {0},
};

enum {
    FP32_DIGITS = 9 /* enough to read the same float back */
};

/* Like jansson's own, the functions that make JSON pass a lack of memory on as NULL. */
static json_t *append(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

static json_t *numbers(kjt_array array)
{
    json_t *list = json_array();
    for (int64_t i = 0; i < array.count; i++)
        list = append(list, array.type == KJT_F32 ? json_real(((const float *)array.data)[i])
                                                  : json_integer(kjt_int_at(array, i)));
    return list;
}

static json_t *rows(kjt_matrix matrix)
{
    json_t *list = json_array();
    for (int64_t row = 0; row < matrix.rows; row++) {
        const float *start = matrix.cols ? (const float *)matrix.data + row * matrix.stride : NULL;
        list = append(list, numbers(kjt_f32(start, matrix.cols)));
    }
    return list;
}

static json_t *keys(const kjt_tensor *batch)
{
    json_t *list = json_array();
    for (int64_t k = 0; k < kjt_tensor_num_keys(batch); k++)
        list = append(list, json_string(kjt_tensor_at(batch, k).key));
    return list;
}

static json_t *structure(const kjt_tensor *batch, kjt_structure which)
{
    int64_t *array = kjti_alloc(kjt_tensor_structure(batch, which, NULL), sizeof *array, NULL);
    json_t *list = array ? numbers(kjt_i64(array, kjt_tensor_structure(batch, which, array))) : NULL;
    kjt_free(array);
    return list;
}

static json_t *inverse_indices(const kjt_tensor *batch)
{
    if (!kjt_tensor_has_inverse(batch))
        return json_null();
    json_t *list = json_array();
    for (int64_t k = 0; k < kjt_tensor_num_keys(batch); k++) {
        const kjt_jagged jagged = kjt_tensor_at(batch, k);
        json_t *row = json_array();
        for (int64_t sample = 0; sample < jagged.num_samples; sample++)
            row = append(row, json_integer(kjt_jagged_bag(&jagged, sample)));
        list = append(list, row);
    }
    return list;
}

static bool add_fields(json_t *line, const kjt_tensor *batch, const kjt_reader *reader)
{
    const kjt_array weights = kjt_tensor_weights(batch);
    return !(json_object_set_new(line, "keys", keys(batch)) ||
             json_object_set_new(line, "lengths", structure(batch, KJT_LENGTHS)) ||
             json_object_set_new(line, "values", numbers(kjt_tensor_values(batch))) ||
             json_object_set_new(line, "stride_per_key", structure(batch, KJT_STRIDE_PER_KEY)) ||
             json_object_set_new(line, "inverse_indices", inverse_indices(batch)) ||
             (weights.type != KJT_NONE && json_object_set_new(line, "weights", numbers(weights))) ||
             (given.dense && json_object_set_new(line, "dense", rows(kjt_reader_dense(reader)))) ||
             (given.labels && json_object_set_new(line, "labels", rows(kjt_reader_labels(reader)))) ||
             (given.lines && json_object_set_new(line, "lines", numbers(kjt_reader_lines(reader)))));
}

static kjt_status write_batch(void *sink, const kjt_tensor *batch, const kjt_reader *reader, kjt_error *err)
{
    json_t *line = json_object();
    char *text = add_fields(line, batch, reader)
                     ? json_dumps(line, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(FP32_DIGITS))
                     : NULL;
    json_decref(line);
    if (!text)
        return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory; try a smaller --batch-size");
    if (cli_is_standard(given.output) && isatty(STDOUT_FILENO))
        cli_clear_progress();
    const size_t length = strlen(text);
    text[length] = '\n';
    const kjt_status status = kjti_sink_write(sink, text, (int64_t)length + 1, err);
    free(text);
    /* Whoever reads a pipe should not wait for the end of a line that is ready. */
    return status == KJT_OK ? kjti_sink_flush(sink, err) : status;
}

static kjt_status write_bytes(void *sink, const kjt_tensor *batch, const kjt_reader *reader, kjt_error *err)
{
    (void)reader;
    return cli_write_tensor(sink, batch, err);
}

static cli_batch_fn *choose_writer(void)
{
    const char *extension = strrchr(given.output, '.');
    const bool named_json =
        extension && (strcasecmp(extension, ".json") == 0 || strcasecmp(extension, ".jsonl") == 0);
    if (given.format == JSON || (given.format == AUTO && (cli_is_standard(given.output) || named_json)))
        return write_batch;
    if (given.dense || given.labels || given.lines)
        cli_usage_error("tensor bytes have no place for --dense, --labels or --lines; use --format json");
    cli_keep_off_terminal(given.output);
    return write_bytes;
}

static kjt_status run(char *const *operands, kjt_error *err)
{
    kjt_file_desc file = cli_describe_file(operands[1]);
    file.flags |= (given.dense ? KJT_READ_DENSE : 0) | (given.labels ? KJT_READ_LABELS : 0);
    cli_batch_fn *writer = choose_writer();
    kjt_spec *spec = NULL;
    kjti_sink *sink = NULL;
    kjt_status status = cli_load_spec(operands[0], &spec, err);
    if (status == KJT_OK)
        status = kjti_sink_open(given.output, &sink, err);
    if (status == KJT_OK)
        status = cli_read_batches(spec, &file, writer, sink, err);
    kjt_spec_free(spec);
    return kjti_sink_finish(sink, status, err);
}

const cli_command cli_batch = {
    .name = "batch",
    .operands = {"SPEC", "FILE"},
    .summary = "turn rows into keyed jagged tensors, as JSON lines or bytes",
    .details = "Reads a file of rows through the spec and prints a line of JSON for each batch:\n"
               "keys, lengths, values, stride_per_key, inverse_indices and any weights. With -o it\n"
               "writes the tensors' byte form instead, which kjt_tensor_from_bytes reads.",
    .options = {options, cli_batch_options, cli_file_options},
    .run = run,
};
