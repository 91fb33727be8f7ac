#include <stdio.h>

#include "cli/input.h"
#include "cli/network.h"
#include "cli/progress.h"
#include "core/printable.h"
#include "model/model.h"

static const char *output_path;
static const char *table_list;
static int format;
static int layout;
static uint64_t row_alignment;
static uint64_t num_threads;
static bool drop_record;

static const cli_option options[] = {
    {"to", .value = "TYPE", .choice = &format, .choices = kjti_data_type_names, .required = true,
     .help = "fp16, bf16, int8, int4, int2, or back to fp32"},
    {"output", 'o', "MODEL", .output = &output_path, .binary = true, .required = true,
     .help = "the file to write, which may be the one read"},
    {"tables", .value = "A,B", .text = &table_list, .help = "convert only these tables"},
    {"layout", .value = "NAME", .choice = &layout, .choices = kjti_row_layout_names,
     .help = "of integer rows: torch (default), fbgemm or tbe"},
    {"row-alignment", .value = "N", .number = &row_alignment, .min = 1, .max = KJTI_MAX_ROW_ALIGNMENT,
     .help = "pad integer rows to a multiple of N bytes"},
    {"drop-record", .flag = &drop_record, .help = "leave out the recorded batch, unchecked"},
    {"threads", .value = "N", .number = &num_threads, .min = 1, .max = KJT_MAX_THREADS,
     .help = "threads to use (default: all)"},
    {0},
};

static kjt_status split_table_list(kjti_arena *arena, kjt_quantize_options *quantize, kjt_error *err)
{
    char *rest = kjti_arena_join(arena, table_list, "", "", err);
    const char **names = kjti_arena_alloc(arena, (int64_t)strlen(table_list) + 1, sizeof *names, err);
    if (!rest || !names)
        return KJT_ERR_NO_MEMORY;
    while (rest)
        names[quantize->num_tables++] = strsep(&rest, ",");
    quantize->tables = names;
    return KJT_OK;
}

static void print_reports(FILE *stream, const kjt_spec *spec, const kjt_quantize_report *reports)
{
    int64_t before = 0;
    int64_t after = 0;
    fprintf(stream, "%14s %14s %10s %10s %10s  table\n", "bytes before", "bytes after", "max error",
            "rms error", "rms value");
    for (int64_t i = 0; i < kjt_spec_num_tables(spec); i++) {
        const kjt_quantize_report *report = &reports[i];
        char name[KJT_MAX_NAME + 1];
        snprintf(name, sizeof name, "%s", kjt_spec_table(spec, i)->name);
        kjti_make_printable(name);
        fprintf(stream, "%14" PRId64 " %14" PRId64 " %10.3g %10.3g %10.3g  %s\n", report->bytes_before,
                report->bytes_after, report->max_error, report->rms_error, report->rms_value, name);
        before += report->bytes_before;
        after += report->bytes_after;
    }
    fprintf(stream, "%14" PRId64 " %14" PRId64 "  in all, %.1f%% of the tables' size\n", before, after,
            100 * (double)after / (double)before);
}

static kjt_status quantize_model(const kjt_model *model, kjti_arena *arena, kjt_error *err)
{
    kjt_quantize_options quantize = {
        .struct_size = sizeof quantize,
        .format = (kjt_row_format)format,
        .layout = (kjt_row_layout)layout,
        .row_alignment = (int64_t)row_alignment,
        .num_threads = (int64_t)num_threads,
        .progress = cli_show_bytes,
        .progress_context = "quantising",
        .flags = drop_record ? KJT_QUANTIZE_DROP_RECORD : 0,
    };
    if (table_list)
        KJTI_TRY(split_table_list(arena, &quantize, err));
    const kjt_spec *spec = kjt_model_spec(model);
    kjt_quantize_report *reports = kjti_arena_alloc(arena, kjt_spec_num_tables(spec), sizeof *reports, err);
    if (!reports)
        return KJT_ERR_NO_MEMORY;
    FILE *report_stream = cli_report_stream(output_path);
    KJTI_TRY(kjt_model_quantize(model, output_path, &quantize, reports, err));
    cli_clear_progress();
    print_reports(report_stream, spec, reports);
    return KJT_OK;
}

static kjt_status run(char *const *operands, kjt_error *err)
{
    kjt_model *model = NULL;
    KJTI_TRY(cli_load_model(operands[0], &model, err));
    kjti_arena arena = {0};
    kjt_status status = cli_check_spec_option(model, operands[0], err);
    if (status == KJT_OK)
        status = quantize_model(model, &arena, err);
    kjti_arena_free(&arena);
    kjt_model_free(model);
    return status;
}

const cli_command cli_quantize = {
    .name = "quantize",
    .operands = {"MODEL"},
    .summary = "store a model's tables in a smaller type",
    .details = "Converts the tables a few megabytes at a time, keeps the spec and all other\n"
               "tensors, and prints each table's size and error. A recorded batch is verified\n"
               "first, and saved with the outputs that the new tables give.",
    .options = {options, cli_model_options},
    .in_place = true,
    .run = run,
};
