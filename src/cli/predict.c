#include <stdio.h>

#include "cli/faults.h"
#include "cli/input.h"
#include "cli/scoring.h"
#include "core/memory.h"
#include "files/sink.h"

static const char *output_path = "-";
static bool with_lines;

static const cli_option options[] = {
    {"output", 'o', "OUT.txt", .output = &output_path, .help = "write here, not to standard output"},
    {"lines", .flag = &with_lines, .help = "put the sample's line in FILE and a tab before each score"},
    {0},
};

typedef struct predictor {
    const char *path;
    cli_scoring scoring;
    kjti_buffer scores;
    kjti_sink *sink;
    bool skipped_rows;
} predictor;

static kjt_status write_scores(kjti_sink *sink, const float *scores, kjt_array lines, kjt_error *err)
{
    for (int64_t i = 0; i < lines.count; i++) {
        char text[48];
        int size = with_lines ? snprintf(text, sizeof text, "%" PRId64 "\t", kjt_int_at(lines, i)) : 0;
        /* Nine digits give any fp32 value back. */
        size += snprintf(text + size, sizeof text - (size_t)size, "%.9g\n", (double)scores[i]);
        KJTI_TRY(kjti_sink_write(sink, text, size, err));
    }
    return kjti_sink_flush(sink, err);
}

static kjt_status predict_batch(void *context, const kjt_tensor *batch, const kjt_reader *reader,
                                kjt_error *err)
{
    predictor *p = context;
    float *scores = kjti_buffer_reuse(&p->scores, kjt_tensor_batch_size(batch), sizeof *scores, err);
    if (!scores)
        return KJT_ERR_NO_MEMORY;
    if (kjt_scorer_score_batch(p->scoring.scorer, batch, kjt_reader_dense(reader), scores, err) != KJT_OK) {
        cli_locate_failure(p->path, p->scoring.model, batch, kjt_reader_lines(reader), err);
        return err->status;
    }
    p->skipped_rows = kjt_reader_count(reader, KJT_BAD_ROWS) + kjt_reader_count(reader, KJT_BLANK_ROWS) > 0;
    return write_scores(p->sink, scores, kjt_reader_lines(reader), err);
}

static kjt_status run(char *const *operands, kjt_error *err)
{
    kjt_file_desc file = cli_describe_file(operands[1]);
    file.flags |= KJT_READ_DENSE;
    predictor p = {file.path};
    kjt_status status = cli_scoring_init(&p.scoring, operands[0], err);
    if (status == KJT_OK)
        status = kjti_sink_open(output_path, &p.sink, err);
    if (status == KJT_OK)
        status = cli_read_batches(kjt_model_spec(p.scoring.model), &file, predict_batch, &p, err);
    status = kjti_sink_finish(p.sink, status, err);
    if (status == KJT_OK && p.skipped_rows && !with_lines)
        cli_note("a skipped row has no score, so later scores are out of step with the file's rows; "
                 "--lines gives each its line");
    kjti_buffer_free(&p.scores);
    cli_scoring_free(&p.scoring);
    return status;
}

const cli_command cli_predict = {
    .name = "predict",
    .operands = {"MODEL", "FILE"},
    .summary = "score a file's rows with a trained model",
    .details = "Prints one score a line, for each sample in order: a probability if the label\n"
               "was 0 or 1, or else a value in its units. FILE needs no label column; if it has\n"
               "no header and that column was cut out, add --unlabeled.",
    .options = {options, cli_batch_options, cli_file_options, cli_model_options},
    .run = run,
};
