#include <kjt/request.h>

#include "core/names.h"
#include "rows/encoder.h"

/* Where a dense column got its value. */
typedef enum origin {
    FROM_NOWHERE,
    FROM_SHARED,
    FROM_SAMPLE,
} origin;

typedef struct dense_column {
    origin origin;
    float shared_value;
} dense_column;

struct kjt_request {
    kjti_encoder encoder;
    kjti_name_index features;
    kjti_name_index dense;
    const char **dense_names;
    bool has_shared;
    dense_column columns[];
};

static kjt_status set_up(kjt_request *request, const kjt_spec *spec, kjt_error *err)
{
    KJTI_TRY(kjti_encoder_init(&request->encoder, spec, KJT_READ_DENSE, err));
    request->dense_names = kjti_alloc(spec->num_dense, sizeof *request->dense_names, err);
    if (!request->dense_names)
        return KJT_ERR_NO_MEMORY;
    for (int64_t n = 0; n < spec->num_dense; n++)
        request->dense_names[n] = spec->dense[n].name;
    KJTI_TRY(kjti_name_index_init(&request->dense, request->dense_names, spec->num_dense, err));
    return kjti_name_index_init(&request->features, spec->feature_names, spec->num_features, err);
}

kjt_status kjt_request_create(const kjt_spec *spec, kjt_request **request, kjt_error *err)
{
    KJTI_REQUIRE(spec, err);
    KJTI_REQUIRE(request, err);
    kjt_request *made =
        kjti_alloc_zeroed(1, sizeof *made + (size_t)spec->num_dense * sizeof(dense_column), err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    const kjt_status status = set_up(made, spec, err);
    if (status == KJT_OK)
        *request = made;
    else
        kjt_request_free(made);
    return status;
}

void kjt_request_free(kjt_request *request)
{
    if (!request)
        return;
    kjti_name_index_free(&request->features);
    kjti_name_index_free(&request->dense);
    kjt_free(request->dense_names);
    kjti_encoder_free(&request->encoder);
    kjt_free(request);
}

void kjt_request_reset(kjt_request *request)
{
    kjt_builder_reset(request->encoder.builder);
    request->has_shared = false;
    for (int64_t n = 0; n < request->encoder.num_dense; n++)
        request->columns[n].origin = FROM_NOWHERE;
}

static kjti_cell cell_of(const kjt_field *field)
{
    kjti_cell cell = field->text ? kjti_value_cell(kjti_text_value((kjti_span){field->text, field->size}))
                                 : (kjti_cell){KJTI_CELL_NUMBERS, .numbers = field->values};
    cell.scales = field->weights;
    return cell;
}

static kjt_status refuse_shared(kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_INVALID, "it is shared by the whole request, so a sample cannot give it");
}

static kjt_status give_feature(kjti_encoder *encoder, int64_t key, const kjt_field *field, origin from,
                               kjt_error *err)
{
    kjti_key_column *column = &encoder->builder->columns[key];
    if (encoder->spec->features[key].is_cross)
        return kjti_fail(err, KJT_ERR_INVALID, "it is a cross, which the spec makes from other features");
    if (field->weights && !encoder->spec->has_weights)
        return kjti_fail(err, KJT_ERR_INVALID, "it has weights, but the spec is not \"weighted\"");
    if (column->shared && from == FROM_SAMPLE)
        return refuse_shared(err);
    column->shared = from == FROM_SHARED;
    const kjti_cell cell = cell_of(field);
    return kjti_encode_ids(encoder, key, &cell, NULL, err);
}

static kjt_status give_dense(kjt_request *request, int64_t n, const kjt_field *field, origin from,
                             kjt_error *err)
{
    const origin earlier = request->columns[n].origin;
    if (earlier == FROM_SHARED && from == FROM_SAMPLE)
        return refuse_shared(err);
    if (earlier == from || field->values.count > 1)
        return kjti_fail(err, KJT_ERR_INVALID, "it is a dense column, which takes one value");
    request->columns[n].origin = from;
    const kjti_cell cell = cell_of(field);
    return kjti_encode_number(&request->encoder, n, &cell, err);
}

static kjt_status give_field(kjt_request *request, const kjt_field *field, origin from, kjt_error *err)
{
    KJTI_TRY(kjti_check_array(field->values, KJTI_NUMBERS | KJTI_ABSENT, "values", err));
    KJTI_TRY(kjti_check_count(field->size, KJT_MAX_ROW_BYTES, "the size of the text", err));
    if (field->text && field->values.count > 0)
        return kjti_fail(err, KJT_ERR_INVALID, "it has both text and values");
    const int64_t key = kjti_name_index_find(&request->features, field->name);
    const int64_t n =
        request->encoder.num_dense ? kjti_name_index_find(&request->dense, field->name) : KJTI_MISSING;
    if (key < 0 && n < 0)
        return kjti_fail(err, KJT_ERR_NOT_FOUND, "the spec has no feature or dense column of that name");
    if (key >= 0)
        KJTI_TRY(give_feature(&request->encoder, key, field, from, err));
    return n >= 0 ? give_dense(request, n, field, from, err) : KJT_OK;
}

static kjt_status give_fields(kjt_request *request, const kjt_field *fields, int64_t num_fields, origin from,
                              kjt_error *err)
{
    KJTI_TRY(kjti_check_count(num_fields, KJT_MAX_COUNT, "num_fields", err));
    KJTI_TRY(kjti_encoder_begin_sample(&request->encoder, err));
    for (int64_t i = 0; i < num_fields; i++) {
        if (!fields || !fields[i].name)
            return kjti_fail(err, KJT_ERR_INVALID, "fields[%" PRId64 "] has no name", i);
        const kjt_status status = give_field(request, &fields[i], from, err);
        if (status != KJT_OK) {
            kjti_prefix_error(err, "field '%s'", fields[i].name);
            return status;
        }
    }
    return KJT_OK;
}

static kjt_status share(kjt_request *request, const kjt_field *fields, int64_t num_fields, kjt_error *err)
{
    kjti_encoder *encoder = &request->encoder;
    KJTI_TRY(give_fields(request, fields, num_fields, FROM_SHARED, err));
    kjti_key_column *columns = encoder->builder->columns;
    for (int64_t k = 0; k < encoder->spec->num_features; k++) {
        const kjti_feature_spec *feature = &encoder->spec->features[k];
        if (feature->is_cross)
            columns[k].shared = columns[feature->crossed[0]].shared && columns[feature->crossed[1]].shared;
        if (columns[k].shared)
            KJTI_TRY(kjti_encoder_close_bag(encoder, k, err));
    }
    for (int64_t n = 0; n < encoder->num_dense; n++)
        if (request->columns[n].origin == FROM_SHARED)
            request->columns[n].shared_value = *kjti_encoder_slot(encoder, n);
    request->has_shared = true;
    return KJT_OK;
}

kjt_status kjt_request_share(kjt_request *request, const kjt_field *fields, int64_t num_fields,
                             kjt_error *err)
{
    KJTI_REQUIRE(request, err);
    if (request->has_shared || request->encoder.builder->num_samples > 0)
        return kjti_fail(err, KJT_ERR_INVALID, "shared fields are given once, before the first sample");
    const kjt_status status = share(request, fields, num_fields, err);
    if (status != KJT_OK) {
        kjt_request_reset(request);
        kjti_prefix_error(err, "shared fields");
    }
    return status;
}

static kjt_status add(kjt_request *request, const kjt_field *fields, int64_t num_fields, kjt_error *err)
{
    kjti_encoder *encoder = &request->encoder;
    KJTI_TRY(give_fields(request, fields, num_fields, FROM_SAMPLE, err));
    for (int64_t n = 0; n < encoder->num_dense; n++) {
        if (request->columns[n].origin == FROM_SHARED)
            *kjti_encoder_slot(encoder, n) = request->columns[n].shared_value;
        else if (request->columns[n].origin == FROM_NOWHERE)
            KJTI_TRY(kjti_encode_number(encoder, n, &(kjti_cell){0}, err));
    }
    for (int64_t k = 0; k < encoder->spec->num_features; k++)
        if (!encoder->builder->columns[k].shared)
            KJTI_TRY(kjti_encoder_close_bag(encoder, k, err));
    return kjti_encoder_end_sample(encoder, err);
}

kjt_status kjt_request_add(kjt_request *request, const kjt_field *fields, int64_t num_fields, kjt_error *err)
{
    KJTI_REQUIRE(request, err);
    const kjt_status status = add(request, fields, num_fields, err);
    for (int64_t n = 0; n < request->encoder.num_dense; n++)
        if (request->columns[n].origin == FROM_SAMPLE)
            request->columns[n].origin = FROM_NOWHERE;
    if (status != KJT_OK) {
        kjti_encoder_cancel_sample(&request->encoder);
        kjti_prefix_error(err, "sample %" PRId64, request->encoder.builder->num_samples);
    }
    return status;
}

kjt_status kjt_request_finish(kjt_request *request, kjt_tensor **tensor, kjt_error *err)
{
    KJTI_REQUIRE(request, err);
    KJTI_TRY(kjti_encoder_finish(&request->encoder, tensor, err));
    kjt_request_reset(request);
    return KJT_OK;
}

kjt_matrix kjt_request_dense(const kjt_request *request)
{
    return kjti_encoder_dense(&request->encoder);
}
