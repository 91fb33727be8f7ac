/* Saving a model with its tables in another format. */
#include <math.h>

#include "core/parallel.h"
#include "embedding/row_format.h"
#include "embedding/writer.h"
#include "model/damage.h"
#include "model/model.h"

enum {
    VALUES_PER_TASK = 8192,
};

typedef struct error_sums {
    double max_error;
    double squared_errors;
    double squared_values;
} error_sums;

typedef struct task_result {
    error_sums sums;
    const char *fault; /* why a row cannot be stored, or NULL */
    int64_t faulty_row;
} task_result;

/* One chunk of one table. Tasks have a fixed size and are summed in order, so threads change nothing. */
typedef struct chunk_job {
    const kjt_table *from;
    kjt_table *to; /* just the chunk's rows */
    int64_t first_row;
    int64_t rows_per_task;
    float *scratch; /* for each worker, a task's old values and then its new ones */
    task_result *results;
} chunk_job;

typedef struct quantizer {
    const kjt_model *model;
    kjti_save_plan plan;
    int64_t num_threads;
    error_sums *sums; /* for each table */
    kjti_buffer scratch;
    kjti_buffer results;
    kjti_arena arena;
} quantizer;

/* ---- Rows ---- */

static error_sums measure(const float *old_values, const float *new_values, int64_t count)
{
    error_sums sums = {0};
    for (int64_t i = 0; i < count; i++) {
        const double value = old_values[i];
        const double error = fabs(new_values[i] - value);
        sums.max_error = error > sums.max_error ? error : sums.max_error;
        sums.squared_errors += error * error;
        sums.squared_values += value * value;
    }
    return sums;
}

static void convert_task(void *context, int64_t task, int64_t worker)
{
    const chunk_job *job = context;
    const kjti_rows *rows = &job->to->rows;
    const int64_t first = task * job->rows_per_task;
    const int64_t count = kjti_min(job->rows_per_task, rows->num_rows - first);
    float *old_values = job->scratch + 2 * worker * job->rows_per_task * rows->dim;
    float *new_values = old_values + job->rows_per_task * rows->dim;

    (void)kjt_table_read_rows(job->from, job->first_row + first, kjt_matrix_f32(old_values, count, rows->dim),
                              NULL);
    for (int64_t i = 0; i < count; i++) {
        const char *fault = kjti_format_fault(rows, old_values + i * rows->dim);
        if (fault) {
            job->results[task] = (task_result){.fault = fault, .faulty_row = job->first_row + first + i};
            return;
        }
        kjti_write_floats(job->to, first + i, old_values + i * rows->dim);
    }
    (void)kjt_table_read_rows(job->to, first, kjt_matrix_f32(new_values, count, rows->dim), NULL);
    job->results[task] = (task_result){.sums = measure(old_values, new_values, count * rows->dim)};
}

static kjt_status run_tasks(quantizer *self, chunk_job *job, error_sums *sums, kjt_error *err)
{
    const int64_t dim = job->to->rows.dim;
    job->rows_per_task = kjti_ceil_div(VALUES_PER_TASK, dim);
    const int64_t num_tasks = kjti_ceil_div(job->to->rows.num_rows, job->rows_per_task);
    job->scratch = kjti_buffer_reuse(&self->scratch, 2 * self->num_threads * job->rows_per_task * dim,
                                     sizeof(float), err);
    job->results = kjti_buffer_reuse(&self->results, num_tasks, sizeof *job->results, err);
    if (!job->scratch || !job->results)
        return KJT_ERR_NO_MEMORY;
    kjti_parallel_for(self->num_threads, num_tasks, convert_task, job);

    for (const task_result *result = job->results; result < job->results + num_tasks; result++) {
        if (result->fault)
            return kjti_fail(err, KJT_ERR_INVALID, "table '%s', row %" PRId64 " cannot be stored as %s: %s",
                             job->to->desc.name, result->faulty_row,
                             kjti_data_type_names[job->to->desc.format], result->fault);
        sums->max_error = fmax(sums->max_error, result->sums.max_error);
        sums->squared_errors += result->sums.squared_errors;
        sums->squared_values += result->sums.squared_values;
    }
    return KJT_OK;
}

static kjt_status convert_chunk(void *context, int64_t table, int64_t first_row, int64_t count, void *rows,
                                kjt_error *err)
{
    quantizer *self = context;
    const kjt_table_desc *stored = &self->plan.tables[table];
    const kjt_table_desc desc = {
        .struct_size = sizeof desc,
        .name = stored->name,
        .num_embeddings = count,
        .embedding_dim = stored->embedding_dim,
        .format = stored->format,
        .layout = stored->layout,
        .row_stride = stored->row_stride,
        .data = rows,
        .flags = KJT_TABLE_WRITABLE,
    };
    if (first_row == 0)
        self->sums[table] = (error_sums){0};
    kjt_table *chunk = NULL;
    KJTI_TRY(kjt_table_create(&desc, &chunk, err));
    chunk_job job = {.from = self->model->tables[table], .to = chunk, .first_row = first_row};
    const kjt_status status = run_tasks(self, &job, &self->sums[table], err);
    kjt_table_free(chunk);
    return status;
}

/* ---- The model ---- */

static kjt_status plan_table(kjt_table_desc *table, const kjt_quantize_options *options, kjt_error *err)
{
    table->format = options->format;
    table->layout = kjti_is_quantised(table->format) ? options->layout : KJT_LAYOUT_TORCH;
    return kjti_set_row_stride(
        table, kjti_is_quantised(table->format) ? kjti_max(options->row_alignment, 1) : 1, err);
}

static kjt_status plan_tables(quantizer *self, const kjt_quantize_options *options, kjt_error *err)
{
    KJTI_TRY(kjti_save_plan_init(&self->plan, self->model, &self->arena, err));
    const int64_t num_tables = kjt_spec_num_tables(self->model->desc.spec);
    const char **names = kjti_arena_alloc(&self->arena, num_tables, sizeof(char *), err);
    int64_t *chosen = kjti_arena_alloc(&self->arena, options->num_tables, sizeof *chosen, err);
    self->sums = kjti_arena_zeroed(&self->arena, num_tables, sizeof *self->sums, err);
    if (!names || !chosen || !self->sums)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < num_tables; i++)
        names[i] = self->plan.tables[i].name;
    KJTI_TRY(kjti_find_names(names, num_tables, options->tables, options->num_tables, "table", chosen, err));
    for (int64_t i = 0; i < (options->num_tables ? options->num_tables : num_tables); i++)
        KJTI_TRY(plan_table(&self->plan.tables[options->num_tables ? chosen[i] : i], options, err));
    return KJT_OK;
}

static void fill_reports(const quantizer *self, kjt_quantize_report *reports)
{
    for (int64_t i = 0; i < kjt_spec_num_tables(self->model->desc.spec); i++) {
        const kjt_table_desc *before = kjt_table_describe(self->model->tables[i]);
        const int64_t num_rows = kjt_table_num_rows(self->model->tables[i]);
        const double count = (double)kjti_max(num_rows, 1) * (double)before->embedding_dim;
        reports[i] = (kjt_quantize_report){
            .bytes_before = num_rows * before->row_stride,
            .bytes_after = num_rows * self->plan.tables[i].row_stride,
            .max_error = self->sums[i].max_error,
            .rms_error = sqrt(self->sums[i].squared_errors / count),
            .rms_value = sqrt(self->sums[i].squared_values / count),
        };
    }
}

static kjt_status quantize(quantizer *self, const char *path, const kjt_quantize_options *options,
                           kjt_error *err)
{
    KJTI_TRY(plan_tables(self, options, err));
    KJTI_TRY(kjti_check_origin(self->model, self->num_threads, err));
    /* Recording new outputs for a model that fails its record would hide the failure for good. */
    if (self->model->record.batch && !self->plan.drop_record) {
        const kjt_status status = kjti_record_verify(self->model, KJT_DEFAULT_TOLERANCE, NULL, NULL, err);
        if (status != KJT_OK) {
            kjti_prefix_error(err, "the model fails its recorded batch before quantising");
            return status;
        }
    }
    return kjti_model_write(self->model, &self->plan, path, err);
}

kjt_status kjt_model_quantize(const kjt_model *model, const char *path, const kjt_quantize_options *options,
                              kjt_quantize_report *reports, kjt_error *err)
{
    KJTI_REQUIRE(model, err);
    kjt_quantize_options given;
    KJTI_TRY(kjti_read_desc(options, &given, sizeof given, err));
    KJTI_TRY(kjti_check_flags(given.flags, KJT_QUANTIZE_DROP_RECORD, err));
    KJTI_TRY(kjti_check_names(given.tables, given.num_tables, "tables", err));
    KJTI_TRY(kjti_check_count(given.row_alignment, KJTI_MAX_ROW_ALIGNMENT, "row_alignment", err));
    KJTI_TRY(kjti_check_count(given.num_threads, KJT_MAX_THREADS, "num_threads", err));

    quantizer self = {
        .model = model,
        .plan = {.convert = convert_chunk,
                 .convert_context = &self,
                 .drop_record = given.flags & KJT_QUANTIZE_DROP_RECORD,
                 .num_threads = given.num_threads,
                 .progress = given.progress,
                 .progress_context = given.progress_context},
        .num_threads = given.num_threads ? given.num_threads : kjti_default_threads(),
    };
    const kjt_status status = quantize(&self, path, &given, err);
    if (status == KJT_OK && reports)
        fill_reports(&self, reports);
    kjti_buffer_free(&self.scratch);
    kjti_buffer_free(&self.results);
    kjti_arena_free(&self.arena);
    return status;
}
