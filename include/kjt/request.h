/* Turns a request's fields into a tensor and dense values through a spec, with no file. A value gets the id
 * that it would get in a file's cell.
 *
 * A request belongs to one thread at a time, and is used again and again. Free each tensor before you finish
 * the next, and a request that has seen one as large allocates nothing.
 */
#ifndef KJT_REQUEST_H
#define KJT_REQUEST_H

#include <string.h>

#include <kjt/spec.h>
#include <kjt/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kjt_request kjt_request;

/* Text or values for the feature, the dense column, or both, that the spec gives this name. The name may also
 * be a column's, as in a file: the field then goes to all that read the column and have no field of their
 * own. A name may come several times, which makes a list. Nothing is kept after the call.
 *
 * Labels are ignored, and other names are errors. A name that is both one feature's and another's column
 * means the feature, unless the request has a name that is only a column's. A join's key goes by the name of
 * its column, of the join, or of a feature that reads that column. A range of columns goes by its feature's
 * name, and with "explode", a sample is one item without its label.
 */
typedef struct kjt_field {
    const char *name;
    const char *text; /* size bytes of UTF-8, read like a cell with '.' as its decimal mark; or NULL */
    int64_t size;
    kjt_array values;     /* numbers, also kjt_u64 and kjt_f64, read like their text. NaN is no value */
    const float *weights; /* optional: one for each value, or one for all the ids in text */
} kjt_field;

static inline kjt_field kjt_text_field(const char *name, const char *text)
{
    const kjt_field field = {name, text, text ? (int64_t)strlen(text) : 0, {NULL, 0, KJT_NONE, 0}, NULL};
    return field;
}

static inline kjt_field kjt_values_field(const char *name, kjt_array values)
{
    const kjt_field field = {name, NULL, 0, values, NULL};
    return field;
}

/* One field of many samples. Give values or texts. Nothing is kept after the call. */
typedef struct kjt_column {
    const char *name;
    const char *const *texts; /* one for each sample, where NULL is an empty cell; or NULL */
    kjt_array values;         /* one for each sample, unless there are offsets */
    kjt_array offsets;        /* optional: sample i has the values from offsets[i] up to offsets[i + 1] */
    const float *weights;     /* optional: one for each value or text */
} kjt_column;

static inline kjt_column kjt_text_column(const char *name, const char *const *texts)
{
    const kjt_column column = {name, texts, {NULL, 0, KJT_NONE, 0}, {NULL, 0, KJT_NONE, 0}, NULL};
    return column;
}

static inline kjt_column kjt_list_column(const char *name, kjt_array values, kjt_array offsets)
{
    const kjt_column column = {name, NULL, values, offsets, NULL};
    return column;
}

static inline kjt_column kjt_values_column(const char *name, kjt_array values)
{
    const kjt_array none = {NULL, 0, KJT_NONE, 0};
    return kjt_list_column(name, values, none);
}

kjt_status kjt_request_create(const kjt_spec *spec, kjt_request **request, kjt_error *err);
void kjt_request_free(kjt_request *request);

/* Gives the fields that all samples have in common, such as the user's in a ranking request. They are
 * encoded, stored and looked up once. Call it at most once for a tensor, before the first sample. */
kjt_status kjt_request_share(kjt_request *request, const kjt_field *fields, int64_t num_fields,
                             kjt_error *err);

/* Adds a sample. Whatever has no field, here or shared, is read from its side table if it has one, and
 * otherwise as an empty cell. */
kjt_status kjt_request_add(kjt_request *request, const kjt_field *fields, int64_t num_fields, kjt_error *err);

/* Adds num_samples samples, or none, each with a field from every column. It gives what kjt_request_add
 * would, several times as fast. */
kjt_status kjt_request_add_columns(kjt_request *request, const kjt_column *columns, int64_t num_columns,
                                   int64_t num_samples, kjt_error *err);

/* Makes a tensor of the samples, with inverse indices if a feature was shared, and starts afresh. The tensor
 * is yours to free, and may outlive the request. */
kjt_status kjt_request_finish(kjt_request *request, kjt_tensor **tensor, kjt_error *err);

/* The dense values that go with the latest tensor: fp32, a row for each sample, and the spec's columns in
 * order. Valid until fields are given again. */
kjt_matrix kjt_request_dense(const kjt_request *request);

/* The samples of the latest tensor that had no key for the join at this index, or one that its table lacks.
 */
int64_t kjt_request_missing_keys(const kjt_request *request, int64_t join);

/* Drops the samples and shared fields so far. */
void kjt_request_reset(kjt_request *request);

#ifdef __cplusplus
}
#endif

#endif
