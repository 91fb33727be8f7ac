#include <math.h>
#include <stdio.h>

#include "cli/input.h"
#include "cli/network.h"
#include "cli/tensors.h"
#include "core/printout.h"
#include "model/delta/file.h"
#include "model/file_set.h"
#include "spec/spec.h"

/* ---- Models ---- */

static kjt_status describe_model(const char *path, char **text, kjt_error *err)
{
    kjt_model *model = NULL;
    KJTI_TRY(cli_load_model(path, &model, err));
    const kjt_status status = kjt_model_to_string(model, text, err);
    if (status == KJT_OK)
        cli_print_network(model);
    kjt_model_free(model);
    return status;
}

/* ---- Files of rows ---- */

typedef struct feature_summary {
    int64_t ids, empty_bags, longest_bag, distinct_bags, min_id, max_id;
} feature_summary;

typedef struct number_summary {
    double min, max, sum;
} number_summary;

typedef struct file_summary {
    int64_t samples;
    feature_summary *features;
    number_summary *dense, *labels;
} file_summary;

static void add_feature(feature_summary *summary, const kjt_jagged *deduped)
{
    for (int64_t i = 0; i < deduped->values.count; i++) {
        const int64_t id = kjt_int_at(deduped->values, i);
        const bool first = summary->ids == 0 && i == 0;
        summary->min_id = first ? id : kjti_min(summary->min_id, id);
        summary->max_id = first ? id : kjti_max(summary->max_id, id);
    }
    for (int64_t sample = 0; sample < deduped->num_samples; sample++) {
        const int64_t length = kjt_jagged_length(deduped, sample);
        summary->ids += length;
        summary->empty_bags += length == 0;
        summary->longest_bag = kjti_max(summary->longest_bag, length);
    }
    summary->distinct_bags += deduped->num_bags;
}

static void add_numbers(number_summary *summaries, kjt_matrix numbers, int64_t earlier_samples)
{
    for (int64_t row = 0; row < numbers.rows; row++) {
        for (int64_t col = 0; col < numbers.cols; col++) {
            const double x = ((const float *)numbers.data)[row * numbers.stride + col];
            number_summary *s = &summaries[col];
            *s = earlier_samples + row == 0 ? (number_summary){x, x, x}
                                            : (number_summary){fmin(s->min, x), fmax(s->max, x), s->sum + x};
        }
    }
}

static kjt_status add_batch(void *context, const kjt_tensor *batch, const kjt_reader *reader, kjt_error *err)
{
    file_summary *summary = context;
    kjt_tensor *deduped = NULL;
    KJTI_TRY(kjt_tensor_dedup(batch, &deduped, err));
    for (int64_t k = 0; k < kjt_tensor_num_keys(deduped); k++) {
        const kjt_jagged jagged = kjt_tensor_at(deduped, k);
        add_feature(&summary->features[k], &jagged);
    }
    kjt_tensor_free(deduped);
    add_numbers(summary->dense, kjt_reader_dense(reader), summary->samples);
    add_numbers(summary->labels, kjt_reader_labels(reader), summary->samples);
    summary->samples += kjt_tensor_batch_size(batch);
    return KJT_OK;
}

/* Names come last in a row, where their width moves no column. */
static void end_row(kjti_printout *text, const char *name)
{
    kjti_printout_append(text, "  ");
    kjti_printout_append_name(text, name);
    kjti_printout_append(text, "\n");
}

static void print_features(kjti_printout *text, const kjt_spec *spec, const file_summary *summary)
{
    const double samples = (double)summary->samples;
    int width = 12;
    for (const feature_summary *f = summary->features; f < summary->features + spec->num_features; f++)
        if (f->ids && (f->min_id < -99999999999 || f->max_id > 999999999999))
            width = 20;
    kjti_printout_append(text, "\n%10s %8s %7s %9s %*s %*s  feature\n", "ids/sample", "longest", "empty",
                         "repeated", width, "min id", width, "max id");
    for (int64_t k = 0; k < spec->num_features; k++) {
        const feature_summary *f = &summary->features[k];
        kjti_printout_append(text, "%10.2f %8" PRId64 " %6.1f%% %8.1f%%", (double)f->ids / samples,
                             f->longest_bag, 100 * (double)f->empty_bags / samples,
                             100 * (1 - (double)f->distinct_bags / samples));
        if (f->ids)
            kjti_printout_append(text, " %*" PRId64 " %*" PRId64, width, f->min_id, width, f->max_id);
        else
            kjti_printout_append(text, " %*s %*s", width, "-", width, "-");
        end_row(text, spec->feature_names[k]);
    }
}

static void print_numbers(kjti_printout *text, const char *title, const kjti_number_spec *columns,
                          int64_t count, const number_summary *summaries, int64_t samples)
{
    if (count)
        kjti_printout_append(text, "\n%12s %12s %12s  %s\n", "min", "mean", "max", title);
    for (int64_t i = 0; i < count; i++) {
        kjti_printout_append(text, "%12.6g %12.6g %12.6g", summaries[i].min,
                             summaries[i].sum / (double)samples, summaries[i].max);
        end_row(text, columns[i].name);
    }
}

static kjt_status print_summary(const kjt_spec *spec, const file_summary *summary, bool labels, char **string,
                                kjt_error *err)
{
    kjti_printout text = {0};
    kjti_printout_append(&text, "%" PRId64 " sample%s%s\n", summary->samples, cli_plural(summary->samples),
                         cli_spec_option() ? "" : ", read with the spec that 'kjt spec' proposes");
    if (summary->samples) {
        print_features(&text, spec, summary);
        print_numbers(&text, "dense", spec->dense, spec->num_dense, summary->dense, summary->samples);
        print_numbers(&text, "label", spec->labels, labels ? spec->num_labels : 0, summary->labels,
                      summary->samples);
    }
    return kjti_printout_finish(&text, string, err);
}

static kjt_status summarize(const kjt_spec *spec, kjt_file_desc file, char **text, kjt_error *err)
{
    const bool labels = !(file.flags & KJT_READ_UNLABELED);
    file.flags |= KJT_READ_DENSE | (labels ? KJT_READ_LABELS : 0);
    file_summary summary = {
        .features = kjti_alloc_zeroed(spec->num_features, sizeof *summary.features, err),
        .dense = kjti_alloc_zeroed(spec->num_dense, sizeof *summary.dense, err),
        .labels = kjti_alloc_zeroed(spec->num_labels, sizeof *summary.labels, err),
    };
    kjt_status status = summary.features && summary.dense && summary.labels
                            ? cli_read_batches(spec, &file, add_batch, &summary, err)
                            : KJT_ERR_NO_MEMORY;
    if (status == KJT_OK)
        status = print_summary(spec, &summary, labels, text, err);
    kjt_free(summary.features);
    kjt_free(summary.dense);
    kjt_free(summary.labels);
    return status;
}

static kjt_status choose_spec(const kjt_file_desc *file, kjt_spec **spec, kjt_error *err)
{
    if (cli_spec_option())
        return cli_load_spec(cli_spec_option(), spec, err);
    char *json = NULL;
    KJTI_TRY(kjt_spec_propose(file, &json, err));
    const kjt_status status = kjt_spec_parse(json, (int64_t)strlen(json), spec, err);
    kjt_free(json);
    return status;
}

static kjt_status describe_file(const char *path, char **text, kjt_error *err)
{
    const kjt_file_desc file = cli_describe_file(path);
    kjt_spec *spec = NULL;
    KJTI_TRY(choose_spec(&file, &spec, err));
    const kjt_status status = summarize(spec, file, text, err);
    kjt_spec_free(spec);
    return status;
}

static kjt_status run(char *const *operands, kjt_error *err)
{
    const char *path = operands[0];
    const bool readable_once = cli_is_pipe(path);
    if (readable_once && !cli_spec_option())
        cli_usage_error("a pipe cannot be read twice, first to propose a spec, so give --spec");
    char *text = NULL;
    if (!readable_once && cli_holds_tensors(path))
        KJTI_TRY(cli_describe_tensors(path, &text, err));
    else if (!readable_once && kjti_is_delta(path))
        KJTI_TRY(kjt_delta_to_string(path, &text, err));
    else if (!readable_once && kjti_names_model(path) && !kjti_is_folder_without_index(path))
        KJTI_TRY(describe_model(path, &text, err));
    else
        KJTI_TRY(describe_file(path, &text, err));
    fputs(text, stdout);
    kjt_free(text);
    return KJT_OK;
}

const cli_command cli_inspect = {
    .name = "inspect",
    .operands = {"MODEL|FILE"},
    .summary = "describe a model, a delta, a file of tensors, or a log",
    .details = "Lists a model's network, tables, columns and other tensors. For a file of rows,\n"
               "reads every row and sums up each feature, dense column and label. 'repeated' is\n"
               "the share of bags that --dedup removes from batches of the default size.",
    .options = {cli_model_options, cli_file_options},
    .run = run,
};
