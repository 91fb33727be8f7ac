#include <stdio.h>
#include <stdlib.h>

#include "cli/input.h"
#include "cli/progress.h"
#include "model/delta/file.h"

static const char *tolerance_text;
static uint64_t num_threads;

static const cli_option options[] = {
    {"tolerance", .value = "X", .text = &tolerance_text,
     .help = "as a share of an output's largest value; 0 is exact"},
    {"threads", .value = "N", .number = &num_threads, .min = 1, .max = KJT_MAX_THREADS,
     .help = "threads for the checksums (default: all)"},
    {0},
};

static double parse_tolerance(void)
{
    if (!tolerance_text)
        return KJT_DEFAULT_TOLERANCE;
    char *end = NULL;
    const double tolerance = strtod(tolerance_text, &end);
    if (end == tolerance_text || *end || !(tolerance >= 0))
        cli_usage_error("--tolerance takes a number from 0 up, not '%s'", tolerance_text);
    return tolerance;
}

static kjt_status verify_record(const kjt_model *model, double tolerance, int64_t num_tensors, kjt_error *err)
{
    const kjt_tensor *batch = kjt_model_describe(model)->recorded_batch;
    double difference = 0;
    const kjt_status status = kjt_model_verify(model, tolerance, NULL, &difference, err);
    if (status != KJT_OK && (batch || status != KJT_ERR_NOT_FOUND))
        return status;
    if (!batch && num_tensors == 0)
        return kjti_fail(err, KJT_ERR_NOT_FOUND,
                         "the model has no checksums and no recorded batch to verify");
    if (batch)
        printf("ok: %" PRId64 " recorded sample%s, largest relative difference %.3g\n",
               kjt_tensor_batch_size(batch), cli_plural(kjt_tensor_batch_size(batch)), difference);
    if (num_tensors > 0)
        printf("ok: the header and %" PRId64 " tensor%s match their checksums%s\n", num_tensors,
               cli_plural(num_tensors), batch ? "" : "; there is no recorded batch");
    else
        printf("the file has no checksums, so only the rows of that batch were checked\n");
    return KJT_OK;
}

static kjt_status run(char *const *operands, kjt_error *err)
{
    const double tolerance = parse_tolerance();
    const kjt_checksum_options reading = {sizeof reading, (int64_t)num_threads, cli_show_bytes, "verifying"};
    int64_t num_tensors = 0;
    kjt_status status = kjt_verify_checksums(cli_path_to_open(operands[0]), &reading, &num_tensors, err);
    cli_clear_progress();
    if (status != KJT_OK && status != KJT_ERR_NOT_FOUND)
        return status;
    if (kjti_is_delta(operands[0]) && status == KJT_OK) {
        printf("ok: the delta matches its checksums\n");
        return KJT_OK;
    }
    kjt_model *model = NULL;
    KJTI_TRY(cli_load_model(operands[0], &model, err));
    status = verify_record(model, tolerance, num_tensors, err);
    kjt_model_free(model);
    return status;
}

const cli_command cli_verify = {
    .name = "verify",
    .operands = {"MODEL"},
    .summary = "check a model against its checksums and recorded batch",
    .details = "Checks every byte against the file's checksums, and names a damaged tensor. Then\n"
               "looks up the batch recorded in the model, if any, and compares the results with\n"
               "the recorded ones. The default tolerance allows for rounding only: 1e-5, or\n"
               "2e-3 for fp16 tables and 1.6e-2 for bf16.",
    .options = {options, cli_model_options},
    .run = run,
};
