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

static uint64_t stream_of(const kjt_table_desc *desc)
{
    return kjti_hash(desc->name, (int64_t)strlen(desc->name), desc->seed);
}

static void draw_row(const kjt_table_desc *desc, uint64_t table_stream, int64_t row, float *values)
{
    const uint64_t stream = kjti_random_at(table_stream, (uint64_t)row);
    const bool pads = row == desc->padding_idx && !desc->vocabulary;
    const float low = pads ? 0 : desc->init_min;
    const float span = pads ? 0 : desc->init_max - desc->init_min;
    for (int64_t column = 0; column < desc->embedding_dim; column++) {
        const int32_t top_bits = (int32_t)(kjti_random_at(stream, (uint64_t)column) >> 40);
        values[column] = low + span * ((float)top_bits * 0x1p-24F);
    }
}

/* Room for the row in its format follows the values. */
static void store_row(const kjti_rows *whole, float *values, kjt_table *part, int64_t row,
                      int64_t first_column)
{
    if (part->rows.dim == whole->dim) {
        kjti_write_floats(part, row, values);
        return;
    }
    uint8_t *bytes = (uint8_t *)(values + whole->dim);
    kjti_format_row(whole, values, bytes); /* a scale and bias depend on all columns */
    kjti_write_bytes(part, row, 1, whole, bytes, first_column);
}

static void seed_some(void *context, int64_t task, int64_t worker)
{
    seed_job *job = context;
    const kjti_rows *whole = &job->whole;
    float *values = job->scratch + worker * job->scratch_stride;
    const int64_t end = kjti_min((task + 1) * job->rows_in_task, job->table->rows.num_rows);
    for (int64_t row = task * job->rows_in_task; row < end; row++) {
        draw_row(job->desc, job->stream, job->first_row + row, values);
        const char *fault = kjti_format_fault(whole, values);
        if (fault) {
            job->fault = fault;
            return;
        }
        store_row(whole, values, job->table, row, job->first_column);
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
        .stream = stream_of(whole),
        .rows_in_task = VALUES_IN_TASK / whole->embedding_dim,
    };
    job.scratch_stride = kjti_seed_scratch(&job.whole);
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

kjti_seeder kjti_seeder_of(const kjt_table *table, float *scratch)
{
    return (kjti_seeder){table, stream_of(&table->desc), scratch};
}

void kjti_seed_row_of_id(const kjti_seeder *seeder, int64_t id, int64_t row)
{
    const kjt_table *table = seeder->table;
    draw_row(&table->desc, seeder->stream, id, seeder->scratch);
    store_row(&table->rows, seeder->scratch, table->part.table, row, table->part.first_column);
}

void kjti_seed_unknown_row(const kjti_seeder *seeder, int64_t index, int64_t row)
{
    kjti_seeder apart = *seeder;
    apart.stream = kjti_random_at(seeder->stream, seeder->stream);
    kjti_seed_row_of_id(&apart, index, row);
}
