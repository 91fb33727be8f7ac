/* Seeded rows. Users rely on these bits: they never change. */
#include "embedding/seed.h"

#include "core/error.h"
#include "core/hash.h"
#include "core/parallel.h"
#include "embedding/row_format.h"
#include "embedding/writer.h"

enum {
    VALUES_IN_TASK = 1 << 18
};

typedef struct seed_job {
    kjt_table *table;
    const kjt_table_desc *desc; /* of the whole table, like the next */
    kjti_rows whole;
    int64_t first_row;
    int64_t first_column;
    uint64_t stream;
    int64_t rows_in_task;
    float *scratch; /* for each worker a whole row as floats, and then in its format */
    int64_t scratch_stride;
    _Atomic(const char *) fault;
} seed_job;

static void draw_row(const seed_job *job, int64_t row, float *values)
{
    const kjt_table_desc *desc = job->desc;
    const uint64_t stream = kjti_random_at(job->stream, (uint64_t)row);
    const float low = row == desc->padding_idx ? 0 : desc->init_min;
    const float span = row == desc->padding_idx ? 0 : desc->init_max - desc->init_min;
    for (int64_t column = 0; column < desc->embedding_dim; column++) {
        const int32_t top_bits = (int32_t)(kjti_random_at(stream, (uint64_t)column) >> 40);
        values[column] = low + span * ((float)top_bits * 0x1p-24F);
    }
}

static void seed_some(void *context, int64_t task, int64_t worker)
{
    seed_job *job = context;
    const kjti_rows *whole = &job->whole;
    float *values = job->scratch + worker * job->scratch_stride;
    uint8_t *bytes = (uint8_t *)(values + whole->dim);
    const int64_t end = kjti_min((task + 1) * job->rows_in_task, job->table->rows.num_rows);
    for (int64_t row = task * job->rows_in_task; row < end; row++) {
        draw_row(job, job->first_row + row, values);
        const char *fault = kjti_format_fault(whole, values);
        if (fault) {
            job->fault = fault;
            return;
        }
        if (job->table->rows.dim == whole->dim) {
            kjti_write_floats(job->table, row, values);
        } else { /* a scale and bias depend on all columns */
            kjti_format_row(whole, values, bytes);
            kjti_write_bytes(job->table, row, 1, whole, bytes, job->first_column);
        }
    }
}

kjt_status kjti_seed_rows(kjt_table *table, const kjt_table_desc *whole, int64_t first_row,
                          int64_t first_column, kjt_error *err)
{
    const int64_t num_threads = kjti_default_threads();
    seed_job job = {
        .table = table,
        .desc = whole,
        .whole = kjti_table_rows(whole),
        .first_row = first_row,
        .first_column = first_column,
        .stream = kjti_hash(whole->name, (int64_t)strlen(whole->name), whole->seed),
        .rows_in_task = VALUES_IN_TASK / whole->embedding_dim,
    };
    job.scratch_stride = job.whole.dim + kjti_ceil_div(job.whole.size, sizeof(float)) + KJTI_CACHE_LINE;
    job.scratch = kjti_alloc(num_threads * job.scratch_stride, sizeof(float), err);
    if (!job.scratch)
        return KJT_ERR_NO_MEMORY;
    kjti_parallel_for(num_threads, kjti_ceil_div(table->rows.num_rows, job.rows_in_task), seed_some, &job);
    kjt_free(job.scratch);
    if (job.fault)
        return kjti_fail(err, KJT_ERR_INVALID, "a row between %g and %g cannot be stored: %s",
                         whole->init_min, whole->init_max, job.fault);
    return KJT_OK;
}
