/* Checking a model against its recorded outputs. */
#include <math.h>

#include <kjt/dense.h>

#include "core/array.h"
#include "embedding/table_vocabulary.h"
#include "model/model.h"

typedef struct comparison {
    double tolerance;
    double difference; /* the largest so far */
    kjt_status status;
} comparison;

/* PyTorch rounds a 16-bit table's sum to 16 bits, and then its mean: allow twice those two roundings. */
static double default_tolerance(const kjt_table_desc *table, int64_t rows_summed)
{
    if (table->format == KJT_ROW_FP16 || table->format == KJT_ROW_BF16)
        return table->format == KJT_ROW_FP16 ? 2e-3 : 1.6e-2;
    /* Our sums of codes and of biases grow with the bag and then cancel, which leaves about 4e-8 a row. */
    return fmax(1e-5, kjti_is_quantised(table->format) ? 2e-7 * (double)rows_summed : 0);
}

static int64_t longest_bag(const kjt_tensor *batch)
{
    int64_t longest = 0;
    for (int64_t k = 0; k < kjt_tensor_num_keys(batch); k++) {
        const kjt_jagged feature = kjt_tensor_at(batch, k);
        longest = kjti_max(longest, kjt_jagged_max_length(&feature));
    }
    return longest;
}

static double value_at(kjt_matrix matrix, int64_t row, int64_t column)
{
    return ((const float *)matrix.data)[row * matrix.stride + column];
}

/* An absolute tolerance would pass anything from a large table, whose values are tiny, and one relative to
 * each value would fail sums that cancel. So differences are measured against the output as a whole. */
static double largest_magnitude(kjt_matrix matrix)
{
    double largest = 0;
    for (int64_t row = 0; row < matrix.rows; row++)
        for (int64_t column = 0; column < matrix.cols; column++)
            if (isfinite(value_at(matrix, row, column)))
                largest = fmax(largest, fabs(value_at(matrix, row, column)));
    return largest;
}

static double relative_difference(double got, double recorded, double scale)
{
    if (got == recorded || (isnan(got) && isnan(recorded)))
        return 0;
    return isfinite(got) && isfinite(recorded) && scale > 0 ? fabs(got - recorded) / scale : INFINITY;
}

static void compare(comparison *result, const kjt_output *output, int64_t rows_summed, kjt_matrix got,
                    kjt_matrix recorded, kjt_error *err)
{
    const double tolerance = result->tolerance >= 0
                                 ? result->tolerance
                                 : default_tolerance(kjt_table_describe(output->table), rows_summed);
    const double scale = largest_magnitude(recorded);
    for (int64_t row = 0; row < got.rows; row++) {
        for (int64_t column = 0; column < got.cols; column++) {
            const double value = value_at(got, row, column);
            const double wanted = value_at(recorded, row, column);
            const double difference = relative_difference(value, wanted, scale);
            result->difference = fmax(result->difference, difference);
            if (difference > tolerance && result->status == KJT_OK)
                result->status =
                    kjti_fail(err, KJT_ERR_MISMATCH,
                              "output '%s', row %" PRId64 ", column %" PRId64
                              " is %.9g, but %.9g was recorded: they differ by %.3g of the output's "
                              "largest value, and the tolerance is %.3g",
                              output->name, row, column, value, wanted, difference, tolerance);
        }
    }
}

static void compare_outputs(comparison *result, const kjt_model_desc *model, const kjt_matrix *got,
                            kjt_error *err)
{
    const int64_t longest = longest_bag(model->recorded_batch);
    for (int64_t i = 0; model->ebc && i < kjt_ebc_num_outputs(model->ebc); i++) {
        const kjt_output *output = kjt_ebc_output(model->ebc, i);
        compare(result, output, longest, kjti_columns(got[0], output->column, output->dim),
                kjti_columns(model->recorded_pooled, output->column, output->dim), err);
    }
    const kjt_matrix *sequences = model->ebc ? got + 1 : got;
    for (int64_t i = 0; model->ec && i < kjt_ec_num_outputs(model->ec); i++)
        compare(result, kjt_ec_output(model->ec, i), 1, sequences[i], model->recorded_sequences[i], err);
}

kjt_status kjti_record_verify(const kjt_model *model, double tolerance, kjt_workspace *workspace,
                              double *difference, kjt_error *err)
{
    kjti_arena arena = {0};
    kjt_matrix *got = NULL;
    comparison result = {.tolerance = tolerance};
    result.status = kjti_record_replay(model, workspace, &arena, &got, err);
    if (result.status == KJT_OK) {
        compare_outputs(&result, &model->desc, got, err);
        if (difference)
            *difference = result.difference;
    }
    kjti_arena_free(&arena);
    return result.status;
}

kjt_status kjt_model_verify(const kjt_model *model, double tolerance, kjt_workspace *workspace,
                            double *difference, kjt_error *err)
{
    KJTI_REQUIRE(model, err);
    if (!(tolerance >= 0) && tolerance != KJT_DEFAULT_TOLERANCE)
        return kjti_fail(err, KJT_ERR_INVALID, "the tolerance is %g, but must be 0 or more", tolerance);
    for (int64_t i = 0; i < kjt_spec_num_tables(model->desc.spec); i++)
        KJTI_TRY(kjti_check_vocabulary(model->tables[i], err));
    if (model->record.batch)
        KJTI_TRY(kjti_record_verify(model, tolerance, workspace, difference, err));
    else if (difference)
        *difference = 0;
    KJTI_TRY(kjti_check_unicode(model, err));
    return model->record.batch
               ? KJT_OK
               : kjti_fail(err, KJT_ERR_NOT_FOUND, "the model has no recorded batch to verify");
}
