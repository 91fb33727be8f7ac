#include "rank/fit/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "rank/metrics.h"
#include "rank/stored.h"

enum {
    FEWEST_ROWS = 20,
};

void kjti_warn(kjti_reporter *reporter, const char *format, ...)
{
    kjt_error warning;
    char text[sizeof warning.message];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    kjt_error_set(&warning, KJT_OK, text);
    reporter->state.warning = warning.message;
    kjti_report(reporter, KJT_FIT_WARNING);
    reporter->state.warning = NULL;
}

/* One of so many rows is held out. A large log has enough of them in a smaller share. */
static int64_t rows_for_one_held_out(const kjt_reader *reader)
{
    const int64_t megabytes = kjt_reader_count(reader, KJT_BYTES_TOTAL) >> 20;
    return megabytes >= 4096 ? 100 : megabytes >= 256 ? 25 : 10;
}

/* The seed has no say, so that a resumed run holds out the same rows. */
static bool is_held_out(int64_t row, int64_t period)
{
    return period > 0 &&
           (int64_t)(kjti_random_at(0, (uint64_t)(row / period)) % (uint64_t)period) == row % period;
}

static void add_value(kjti_moments *moments, double value, bool is_first)
{
    moments->first = is_first ? value : moments->first;
    moments->sum += value - moments->first;
    moments->squares += (value - moments->first) * (value - moments->first);
}

static void measure(kjti_log *log, int64_t sample, const float *dense, float label)
{
    add_value(&log->labels, label, log->train.count == 0);
    for (int64_t n = 0; n < log->form.num_dense; n++)
        add_value(&log->dense[n], dense[n], log->train.count == 0);
    for (int64_t k = 0; k < log->form.num_keys; k++) {
        const kjt_jagged *feature = &log->views[k];
        const int64_t bag = kjt_jagged_bag(feature, sample);
        log->bags[k].sum += (double)(feature->offsets[bag + 1] - feature->offsets[bag]);
        for (int64_t i = feature->offsets[bag]; feature->weights && i < feature->offsets[bag + 1]; i++)
            log->bags[k].squares += (double)feature->weights[i] * feature->weights[i];
    }
}

/* A period of 1 holds every row out, and 0 none. */
static kjt_status add_batch(kjti_log *log, const kjt_reader *reader, const kjt_tensor *batch, int64_t period,
                            kjt_error *err)
{
    const kjt_matrix dense = kjt_reader_dense(reader);
    const kjt_matrix labels = kjt_reader_labels(reader);
    bool fits = kjt_tensor_num_keys(batch) == log->form.num_keys && dense.cols == log->form.num_dense &&
                labels.cols > log->label;
    for (int64_t k = 0; fits && k < log->form.num_keys; k++)
        fits = strcmp((log->views[k] = kjt_tensor_at(batch, k)).key, log->keys[k]) == 0;
    const bool weighted = kjt_tensor_weights(batch).type != KJT_NONE;
    if (!fits || (log->train.count + log->held_out.count > 0 && weighted != log->form.weighted))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "a reader must be of the same spec, with KJT_READ_DENSE and KJT_READ_LABELS");
    log->form.weighted = weighted;
    if (period == 1 && log->is_binary)
        KJTI_TRY(kjti_require_binary(reader, log->label, err));

    for (int64_t sample = 0; sample < labels.rows; sample++) {
        const float *values = dense.cols > 0 ? (const float *)dense.data + sample * dense.stride : NULL;
        const float label = ((const float *)labels.data)[sample * labels.stride + log->label];
        /* Each class is counted apart, so that a rare one gets its share. */
        const bool trains = !is_held_out(log->rows_by_class[label == 1]++, period);
        log->is_binary &= label == 0 || label == 1;
        if (trains) {
            measure(log, sample, values, label);
            KJTI_TRY(kjti_arrivals_add(&log->arrivals, log->views, sample, err));
        } else {
            add_value(&log->held_out_labels, label, log->held_out.count == 0);
        }
        KJTI_TRY(
            kjti_deck_add(trains ? &log->train : &log->held_out, log->views, sample, values, label, err));
    }
    return period == 1 ? KJT_OK : kjti_arrivals_end_admission(&log->arrivals, err);
}

static kjt_status read_all(kjti_log *log, kjt_reader *reader, int64_t period, kjti_reporter *reporter,
                           kjt_error *err)
{
    while (!reporter->stopped) {
        kjt_tensor *batch = NULL;
        KJTI_TRY(kjt_reader_next(reader, KJTI_ADMITTED_ROWS, &batch, err));
        if (!batch)
            break;
        const kjt_status status = add_batch(log, reader, batch, period, err);
        kjt_tensor_free(batch);
        KJTI_TRY(status);
        reporter->state.train_rows = log->train.count;
        reporter->state.held_out_rows = log->held_out.count;
        kjti_report(reporter, KJT_FIT_READING);
    }
    return KJT_OK;
}

static kjt_status check_enough(const kjti_log *log, kjt_error *err)
{
    const int64_t count = log->train.count + log->held_out.count;
    if (count < FEWEST_ROWS)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "too few rows: the log has %" PRId64
                         ", and training needs at least %d; give it a longer log",
                         count, FEWEST_ROWS);
    if (log->labels.squares == 0)
        return kjti_fail(
            err, KJT_ERR_FORMAT,
            "the label '%s' has one class: it is %g in all %" PRId64
            " rows to train on; add rows with another "
            "value, such as items shown and not clicked, check its \"threshold\", or choose another with --label",
            kjt_spec_label_name(log->spec, log->label), log->labels.first, log->train.count);
    return KJT_OK;
}

kjt_status kjti_log_read(kjti_log *log, const kjt_spec *spec, int64_t label, kjti_reporter *reporter,
                         kjt_error *err)
{
    const kjt_fit_desc *desc = reporter->desc;
    *log = (kjti_log){spec, label, .is_binary = true};
    log->form = (kjti_sample_form){NULL, kjti_count_names(spec, kjt_spec_feature_name),
                                   kjti_count_names(spec, kjt_spec_dense_name)};
    log->train = (kjti_deck){&log->form, desc->memory - desc->memory / 5, .random = {desc->seed}};
    log->held_out = (kjti_deck){&log->form, desc->memory / 5};
    log->form.keys = log->keys = kjt_allocate(log->form.num_keys, sizeof *log->keys, err);
    log->views = kjt_allocate(log->form.num_keys, sizeof *log->views, err);
    log->bags = kjti_zeros(log->form.num_keys, sizeof *log->bags, err);
    log->dense = kjti_zeros(log->form.num_dense, sizeof *log->dense, err);
    if (!log->keys || !log->views || !log->bags || !log->dense)
        return KJT_ERR_NO_MEMORY;
    for (int64_t k = 0; k < log->form.num_keys; k++)
        log->keys[k] = kjt_spec_feature_name(spec, k);
    KJTI_TRY(kjti_arrivals_init(&log->arrivals, spec, desc->memory / 8, err));

    KJTI_TRY(read_all(log, desc->rows, desc->valid ? 0 : rows_for_one_held_out(desc->rows), reporter, err));
    if (!reporter->stopped)
        KJTI_TRY(check_enough(log, err));
    if (desc->valid)
        KJTI_TRY(read_all(log, desc->valid, 1, reporter, err));
    if (!reporter->stopped && log->held_out.count == 0)
        return kjti_fail(err, KJT_ERR_FORMAT, "the file of --valid has no rows");
    return KJT_OK;
}

void kjti_log_free(kjti_log *log)
{
    kjti_deck_free(&log->train);
    kjti_deck_free(&log->held_out);
    kjti_arrivals_free(&log->arrivals);
    kjt_free(log->dense);
    kjt_free(log->bags);
    kjt_free(log->views);
    kjt_free(log->keys);
}
