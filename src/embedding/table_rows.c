/* Reading and changing a table's rows. */
#include <math.h>
#include <stdlib.h>

#include "core/array.h"
#include "core/error.h"
#include "core/pages.h"
#include "embedding/overlay.h"
#include "embedding/row_format.h"
#include "embedding/writer.h"
#include "kernels/kernels.h"

enum {
    READ_AHEAD_BYTES = 1 << 18
};

static kjt_status check_span(const kjt_table *table, int64_t first_row, kjt_matrix matrix, kjt_error *err)
{
    KJTI_REQUIRE(table, err);
    KJTI_TRY(kjti_check_shape(matrix, matrix.rows, table->rows.dim, "the matrix", err));
    if (first_row < 0 || first_row > table->rows.num_rows - matrix.rows)
        return kjti_fail(err, KJT_ERR_RANGE,
                         "%" PRId64 " rows from row %" PRId64 " do not fit in the %" PRId64 " of table '%s'",
                         matrix.rows, first_row, table->rows.num_rows, table->desc.name);
    return KJT_OK;
}

static float *matrix_row(kjt_matrix matrix, int64_t row)
{
    return (float *)matrix.data + row * matrix.stride;
}

void kjti_read_rows_ahead(const kjt_table *table, int64_t first_row, int64_t count)
{
    const kjti_rows *rows = &table->rows;
    if (table->paging.is_mapped && !rows->overlay)
        kjti_read_ahead(rows->data + first_row * rows->stride,
                        kjti_min(2 * count, rows->num_rows - first_row) * rows->stride);
}

kjt_status kjt_table_read_rows(const kjt_table *table, int64_t first_row, kjt_matrix out, kjt_error *err)
{
    KJTI_TRY(check_span(table, first_row, out, err));
    kjti_rows one = table->rows;
    const int64_t block = kjti_ceil_div(READ_AHEAD_BYTES, table->rows.stride);
    for (int64_t first = 0; first < out.rows; first += block) {
        if (out.rows >= block)
            kjti_read_rows_ahead(table, first_row + first, block);
        for (int64_t i = first; i < kjti_min(first + block, out.rows); i++) {
            one.data = kjti_row_address_of(&table->rows, first_row + i);
            kjti_decode_row(kjti_isa_in_use(), &one, 0, matrix_row(out, i));
        }
    }
    return KJT_OK;
}

kjt_status kjt_table_write_rows(kjt_table *table, int64_t first_row, kjt_matrix rows, kjt_error *err)
{
    KJTI_TRY(check_span(table, first_row, rows, err));
    KJTI_TRY(kjti_require_writable(table, err));
    for (int64_t i = 0; i < rows.rows; i++) {
        const char *fault = kjti_format_fault(&table->rows, matrix_row(rows, i));
        if (fault)
            return kjti_fail(err, KJT_ERR_INVALID, "table '%s', row %" PRId64 " cannot be stored: %s",
                             table->desc.name, first_row + i, fault);
    }
    for (int64_t i = 0; i < rows.rows; i++)
        kjti_write_floats(table, first_row + i, matrix_row(rows, i));
    return KJT_OK;
}

/* ---- max_norm ---- */

static double norm_of(const float *values, int64_t count, double p)
{
    double total = 0;
    for (int64_t i = 0; i < count; i++) {
        const double size = fabsf(values[i]);
        /* Not fmax, on which gcc 12 crashes for arm64. */
        total = !isinf(p) ? total + (p == 2 ? size * size : pow(size, p)) : size > total ? size : total;
    }
    return isinf(p) ? total : pow(total, 1 / p);
}

static void renorm_row(kjt_table *table, int64_t row, double max_norm, double p, float *values)
{
    const kjti_rows *rows = &table->rows;
    kjti_decode_row(kjti_isa_in_use(), rows, row, values);
    const double norm = norm_of(values, rows->dim, p);
    if (!(norm > max_norm))
        return;
    const float factor = (float)(max_norm / (norm + 1e-7));
    for (int64_t i = 0; i < rows->dim; i++)
        values[i] *= factor;
    kjti_write_floats(table, row, values);
}

static int compare_rows(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

/* The rows that ids read, sorted, with -1 for those that read none. */
static kjt_status sort_rows(const kjt_table *table, kjt_array ids, int64_t *sorted, kjt_error *err)
{
    const kjti_rows *rows = &table->rows;
    if (table->vocabulary)
        KJTI_TRY(kjt_vocabulary_rows(table, ids, NULL, sorted, err));
    for (int64_t i = 0; i < ids.count && !table->vocabulary; i++) {
        const int64_t id = kjt_int_at(ids, i);
        if (kjti_is_bad_id(rows, id) && rows->bad_ids == KJT_BAD_ID_ERROR)
            return kjti_fail(err, KJT_ERR_RANGE,
                             "ids[%" PRId64 "]: id %" PRId64 " is outside [0, %" PRId64
                             "), the rows of table '%s'",
                             i, id, rows->num_rows, table->desc.name);
        sorted[i] = kjti_is_bad_id(rows, id) ? kjti_row_for_bad_id(rows, id) : id;
    }
    qsort(sorted, (size_t)ids.count, sizeof *sorted, compare_rows);
    return KJT_OK;
}

kjt_status kjt_table_renorm(kjt_table *table, kjt_array ids, double max_norm, double p, kjt_error *err)
{
    KJTI_REQUIRE(table, err);
    KJTI_TRY(kjti_require_writable(table, err));
    KJTI_TRY(kjti_check_array(ids, KJTI_INTEGERS, "ids", err));
    if (kjti_is_quantised(table->rows.format))
        return kjti_fail(err, KJT_ERR_UNSUPPORTED, "table '%s' is quantised, so max_norm cannot change it",
                         table->desc.name);
    if (!(max_norm >= 0) || !(p > 0))
        return kjti_fail(err, KJT_ERR_INVALID, "max_norm is %g and p is %g; both must be positive", max_norm,
                         p);

    int64_t *sorted = kjti_alloc(ids.count, sizeof *sorted, err);
    float *values = kjti_alloc(table->rows.dim, sizeof *values, err);
    const kjt_status status = sorted && values ? sort_rows(table, ids, sorted, err) : KJT_ERR_NO_MEMORY;
    /* Once for each row: rounding may leave a scaled row just above the limit. */
    for (int64_t i = 0; i < ids.count && status == KJT_OK; i++)
        if (sorted[i] >= 0 && (i == 0 || sorted[i] != sorted[i - 1]))
            renorm_row(table, sorted[i], max_norm, p, values);
    kjt_free(sorted);
    kjt_free(values);
    return status;
}
