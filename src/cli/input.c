#include "cli/input.h"

#include <limits.h>
#include <stdio.h>

#include "cli/progress.h"
#include "model/file_set.h"
#include "spec/parse.h"

static struct {
    const char *spec, *prefix;
    const char *format, *separator, *quote, *escape, *encoding, *decimal;
    bool pad_short_rows, skip_bad_rows, unlabeled;
    uint64_t batch_size, threads;
    bool dedup;
} given = {.batch_size = 4096};

const cli_option cli_model_options[] = {
    {"spec", .value = "SPEC", .text = &given.spec,
     .help = "use this spec; a plain state_dict dump needs one"},
    {"prefix", .value = "MODULE", .text = &given.prefix, .help = "take a dump's tables from this module"},
    {0},
};

const cli_option cli_file_options[] = {
    {"input-format", .value = "NAME", .text = &given.format,
     .help = "delimited, jsonl, libsvm, libffm or parquet"},
    {"separator", .value = "TEXT", .text = &given.separator,
     .help = "between fields, such as ';', '::' or 'tab'"},
    {"quote", .value = "C", .text = &given.quote, .help = "around fields: a character, or 'none'"},
    {"escape", .value = "C", .text = &given.escape, .help = "before a quote inside a field, such as '\\'"},
    {"encoding", .value = "NAME", .text = &given.encoding, .help = "such as latin1, cp1252 or utf-16"},
    {"decimal", .value = "C", .text = &given.decimal, .help = "the decimal mark: '.' or ','"},
    {"pad-short-rows", .flag = &given.pad_short_rows, .help = "take fields missing at a row's end as empty"},
    {"skip-bad-rows", .flag = &given.skip_bad_rows, .help = "skip and count rows that cannot be read"},
    {"unlabeled", .flag = &given.unlabeled, .help = "the spec's label columns were cut out of FILE"},
    {0},
};

#define THREADS_OPTION                                                                                       \
    {                                                                                                        \
        "threads", .value = "N", .number = &given.threads, .max = KJT_MAX_THREADS,                           \
                   .help = "threads to use (default: one for each CPU)"                                      \
    }

const cli_option cli_thread_options[] = {THREADS_OPTION, {0}};

const cli_option cli_batch_options[] = {
    {"batch-size", .value = "N", .number = &given.batch_size, .min = 1, .max = KJT_MAX_COUNT,
     .help = "samples in a batch (default 4096)"},
    {"dedup", .flag = &given.dedup, .help = "store each distinct bag of a batch once"},
    THREADS_OPTION,
    {0},
};

const char *cli_path_to_open(const char *path)
{
    return cli_is_standard(path) ? "/dev/stdin" : path;
}

void cli_read_start(const char *path, char *start, size_t size)
{
    memset(start, 0, size);
    FILE *file = fopen(path, "rb");
    if (file) {
        (void)!fread(start, 1, size, file);
        fclose(file);
    }
}

static kjt_status load_json_spec(const char *path, kjt_spec **spec, kjt_error *err)
{
    KJTI_TRY(kjt_spec_load(cli_path_to_open(path), spec, err));
    for (int64_t j = 0; j < (*spec)->num_joins; j++) {
        const char *file = (*spec)->joins[j].file;
        char side[PATH_MAX];
        (void)snprintf(side, sizeof side, "%s%s", kjti_side_folder((*spec)->sides, file), file);
        cli_keep_outputs_off(side);
    }
    return KJT_OK;
}

static kjt_status load_any_spec(const char *path, kjt_spec **spec, kjt_error *err)
{
    if (cli_is_pipe(path) || !kjti_names_model(path))
        return load_json_spec(path, spec, err);
    kjt_model *model = NULL;
    KJTI_TRY(kjt_model_load(path, NULL, &model, err));
    *spec = kjti_spec_retain(kjt_model_spec(model));
    kjt_model_free(model);
    return KJT_OK;
}

static kjti_dialect_text given_dialect(void)
{
    return (kjti_dialect_text){given.separator, given.quote, given.escape, given.decimal, given.encoding};
}

/* So that a model trained by the spec reads such files without the options. Parquet needs none. The reader
 * gets them too, and is the one to refuse those that do not fit the spec. */
static kjt_status adopt_file_options(kjt_spec **spec, kjt_error *err)
{
    const char *format = given.format && strcmp(given.format, "parquet") != 0 ? given.format : NULL;
    if (!format && !given.separator && !given.quote && !given.escape && !given.decimal && !given.encoding)
        return KJT_OK;
    kjt_spec *amended = NULL;
    const kjt_status status = kjti_spec_with_format(*spec, format, given_dialect(), &amended, err);
    const bool fits = status == KJT_OK && amended->has_weights == (*spec)->has_weights;
    kjt_spec_free(fits ? *spec : amended);
    if (fits)
        *spec = amended;
    return status == KJT_ERR_NO_MEMORY ? status : KJT_OK;
}

kjt_status cli_load_spec(const char *path, kjt_spec **spec, kjt_error *err)
{
    KJTI_TRY(load_any_spec(path, spec, err));
    const kjt_status status = adopt_file_options(spec, err);
    if (status != KJT_OK) {
        kjt_spec_free(*spec);
        *spec = NULL;
    }
    return status;
}

const char *cli_spec_option(void)
{
    return given.spec;
}

int64_t cli_num_threads(void)
{
    return (int64_t)given.threads;
}

kjt_status cli_load_model_as(const char *path, const char *spec_path, uint64_t flags, kjt_model **model,
                             kjt_error *err)
{
    kjt_spec *spec = NULL;
    if (spec_path)
        KJTI_TRY(cli_load_spec(spec_path, &spec, err));
    const kjt_load_options options = {sizeof options, spec, given.prefix, flags};
    const kjt_status status = kjt_model_load(cli_path_to_open(path), &options, model, err);
    kjt_spec_free(spec);
    return status;
}

kjt_status cli_load_model(const char *path, kjt_model **model, kjt_error *err)
{
    return cli_load_model_as(path, given.spec, 0, model, err);
}

kjt_file_desc cli_describe_file(const char *path)
{
    kjti_dialect dialect = {0};
    kjt_error err;
    int format = 0;
    if (kjti_dialect_override(&dialect, given_dialect(), &err) ||
        (given.format && kjti_find_format(given.format, &format, &err)))
        cli_usage_error("%s", err.message);
    return (kjt_file_desc){
        .struct_size = sizeof(kjt_file_desc),
        .path = path,
        .format = given.format,
        .separator = given.separator,
        .quote = given.quote,
        .escape = given.escape,
        .encoding = given.encoding,
        .decimal = given.decimal,
        .flags = (given.pad_short_rows ? KJT_READ_PAD_SHORT_ROWS : 0) |
                 (given.skip_bad_rows ? KJT_READ_SKIP_BAD_ROWS : 0) |
                 (given.unlabeled ? KJT_READ_UNLABELED : 0),
        .num_threads = cli_num_threads(),
    };
}

static kjt_status next_batch(kjt_reader *reader, kjt_tensor **batch, kjt_error *err)
{
    KJTI_TRY(kjt_reader_next(reader, (int64_t)given.batch_size, batch, err));
    if (!*batch || !given.dedup)
        return KJT_OK;
    kjt_tensor *plain = *batch;
    const kjt_status status = kjt_tensor_dedup(plain, batch, err);
    kjt_tensor_free(plain);
    return status;
}

void cli_show_reader(const kjt_reader *reader)
{
    cli_show_rows(kjt_reader_count(reader, KJT_SAMPLES_READ), kjt_reader_count(reader, KJT_BYTES_READ),
                  kjt_reader_count(reader, KJT_BYTES_TOTAL));
}

static kjt_status visit_batches(kjt_reader *reader, cli_batch_fn *visit, void *context, kjt_error *err)
{
    for (;;) {
        cli_show_reader(reader);
        kjt_tensor *batch = NULL;
        KJTI_TRY(next_batch(reader, &batch, err));
        if (!batch)
            return KJT_OK;
        const kjt_status status = visit(context, batch, reader, err);
        kjt_tensor_free(batch);
        KJTI_TRY(status);
    }
}

static void note_irregular_rows(const kjt_reader *reader)
{
    const int64_t blank = kjt_reader_count(reader, KJT_BLANK_ROWS);
    const int64_t padded = kjt_reader_count(reader, KJT_PADDED_ROWS);
    const int64_t bad = kjt_reader_count(reader, KJT_BAD_ROWS);
    const int64_t bad_lines = kjt_reader_count(reader, KJT_BAD_LINES);
    const int64_t empty = kjt_reader_count(reader, KJT_EMPTY_SAMPLES);
    if (blank)
        cli_note("skipped %" PRId64 " blank row%s", blank, cli_plural(blank));
    if (padded)
        cli_note("padded %" PRId64 " short row%s", padded, cli_plural(padded));
    if (empty)
        cli_note("kept %" PRId64 " row%s with no value for any feature; titles and totals should be removed",
                 empty, cli_plural(empty));
    if (bad_lines > bad)
        cli_note("skipped %" PRId64 " lines in %" PRId64 " bad row%s; the first: %s", bad_lines, bad,
                 cli_plural(bad), kjt_reader_first_bad_row(reader));
    else if (bad)
        cli_note("skipped %" PRId64 " bad row%s; the first: %s", bad, cli_plural(bad),
                 kjt_reader_first_bad_row(reader));
}

static void note_missing_keys(const kjt_spec *spec, const kjt_reader *reader)
{
    const int64_t samples = kjt_reader_count(reader, KJT_SAMPLES_READ);
    for (int64_t j = 0; kjt_spec_join_name(spec, j); j++)
        if (kjt_reader_missing_keys(reader, j) > 0)
            cli_note("join '%s': the key of %" PRId64 " of %" PRId64
                     " sample%s is missing from the side table",
                     kjt_spec_join_name(spec, j), kjt_reader_missing_keys(reader, j), samples,
                     cli_plural(samples));
}

void cli_note_reading(const kjt_spec *spec, const kjt_reader *reader)
{
    note_irregular_rows(reader);
    note_missing_keys(spec, reader);
}

kjt_status cli_read_batches(const kjt_spec *spec, const kjt_file_desc *file, cli_batch_fn *visit,
                            void *context, kjt_error *err)
{
    kjt_reader *reader = NULL;
    KJTI_TRY(kjt_reader_open(spec, file, &reader, err));
    const kjt_status status = visit_batches(reader, visit, context, err);
    cli_clear_progress();
    if (status == KJT_OK)
        cli_note_reading(spec, reader);
    kjt_reader_free(reader);
    return status;
}
