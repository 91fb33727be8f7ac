/* A field goes to what has its name. It also goes to all that read a column of that name, unless they have a
 * field of their own. */
#include <kjt/request.h>

#include "rows/request/entries.h"

static int64_t num_inputs(const kjt_spec *spec)
{
    return 2 * spec->num_features + spec->num_dense + spec->num_labels;
}

kjt_status kjt_request_create(const kjt_spec *spec, kjt_request **request, kjt_error *err)
{
    KJTI_REQUIRE(spec, err);
    KJTI_REQUIRE(request, err);
    KJTI_TRY(kjti_prepare_sides(spec, 0, err));
    kjt_request *made =
        kjti_alloc_zeroed(1, sizeof *made + (size_t)num_inputs(spec) * sizeof(kjti_request_input), err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    kjt_status status = kjti_encoder_init(&made->encoder, spec, KJT_READ_DENSE, err);
    if (status == KJT_OK)
        status = kjti_words_init(&made->words, spec, err);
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
    for (int64_t k = 0; k < request->encoder.spec->num_features; k++) {
        kjti_buffer_free(&request->inputs[k].ids);
        kjti_buffer_free(&request->inputs[k].weights);
    }
    kjti_buffer_free(&request->items[0]);
    kjti_buffer_free(&request->items[1]);
    kjti_buffer_free(&request->meanings);
    kjti_buffer_free(&request->column_fields);
    kjti_words_free(&request->words);
    kjti_encoder_free(&request->encoder);
    kjt_free(request);
}

void kjt_request_reset(kjt_request *request)
{
    kjt_builder_reset(request->encoder.builder);
    request->has_shared = request->shares_columns = false;
    request->shared_keys.given = 0;
    memset(request->missing_keys, 0, (size_t)request->encoder.spec->num_joins * sizeof(int64_t));
    for (int64_t i = 0; i < num_inputs(request->encoder.spec); i++)
        request->inputs[i].sharing = KJTI_NOT_SHARED;
}

/* ---- Where fields go ---- */

static bool is_name(const kjti_word *word)
{
    return word->feature >= 0 || word->number >= 0;
}

static kjt_status blame(const kjt_field *field, kjt_status status, kjt_error *err)
{
    if (status != KJT_OK)
        kjti_prefix_error(err, "field '%s'", field->name);
    return status;
}

static kjt_status check_field(const kjt_field *field, kjt_error *err)
{
    KJTI_TRY(kjti_check_array(field->values, KJTI_FIELD_TYPES, "values", err));
    KJTI_TRY(kjti_check_count(field->size, KJT_MAX_ROW_BYTES, "the size of the text", err));
    if (field->text && field->values.count > 0)
        return kjti_fail(err, KJT_ERR_INVALID, "it has both text and values");
    return KJT_OK;
}

/* An ambiguous word is a column if the request has another word that can only be one. */
static kjt_status find_meanings(kjt_request *request, kjt_error *err)
{
    kjti_word *words = kjti_buffer_reuse(&request->meanings, request->num_fields, sizeof *words, err);
    if (!words)
        return KJT_ERR_NO_MEMORY;
    bool by_columns = request->shares_columns;
    for (int64_t i = 0; i < request->num_fields; i++) {
        const kjt_field *field = &request->fields[i];
        if (!request->fields || !field->name)
            return kjti_fail(err, KJT_ERR_INVALID, "fields[%" PRId64 "] has no name", i);
        KJTI_TRY(blame(field, check_field(field, err), err));
        KJTI_TRY(blame(field, kjti_words_find(&request->words, field->name, &words[i], err), err));
        by_columns |= !is_name(&words[i]) && words[i].first_reader >= 0;
    }
    request->shares_columns |= request->is_sharing && by_columns;
    for (kjti_word *word = words; word < words + request->num_fields; word++) {
        if (word->is_ambiguous && by_columns)
            word->feature = word->number = -1;
        else if (word->is_ambiguous)
            *word = (kjti_word){word->feature, word->number, -1, .joins_of_feature = word->joins_of_feature};
        if (word->feature >= 0)
            request->inputs[word->feature].named_in = request->call;
        if (word->number >= 0)
            request->inputs[word->number].named_in = request->call;
    }
    return KJT_OK;
}

typedef kjt_status receiver(kjt_request *request, int64_t column, const kjt_field *field,
                            kjti_input_sharing how, kjt_error *err);

/* Calls receive for each input that each field goes to. */
static inline kjt_status deliver(kjt_request *request, receiver *receive, kjt_error *err)
{
    for (int64_t i = 0; i < request->num_fields; i++) {
        const kjt_field *field = &request->fields[i];
        const kjti_word *word = (const kjti_word *)request->meanings.data + i;
        if (word->feature >= 0)
            KJTI_TRY(blame(field, receive(request, word->feature, field, KJTI_SHARED, err), err));
        if (word->number >= 0)
            KJTI_TRY(blame(field, receive(request, word->number, field, KJTI_SHARED, err), err));
        const kjti_input_sharing how = is_name(word) ? KJTI_SHARED_UNLESS_NAMED : KJTI_SHARED;
        const int64_t end = num_inputs(request->encoder.spec);
        for (int64_t r = word->first_reader; r >= 0 && r < end; r = request->words.next_reader[r]) {
            const kjti_request_input *reader = &request->inputs[r];
            const bool has_its_own =
                reader->named_in == request->call ||
                (!request->is_sharing && reader->sharing == KJTI_SHARED && is_name(word));
            if (!has_its_own)
                KJTI_TRY(blame(field, receive(request, r, field, how, err), err));
        }
    }
    return KJT_OK;
}

/* ---- Features ---- */

/* Gives each sample so far a copy of a shared bag, and keeps one for later samples. */
static kjt_status stop_sharing(kjt_request *request, int64_t key, kjt_error *err)
{
    const kjt_spec *spec = request->encoder.spec;
    kjt_builder *builder = request->encoder.builder;
    for (int64_t k = spec->num_features - 1; k >= key; k--)
        if (builder->columns[k].shared && (k == key || spec->features[k].is_cross))
            KJTI_TRY(
                kjti_builder_unshare(builder, k, &request->inputs[k].ids, &request->inputs[k].weights, err));
    return KJT_OK;
}

static kjt_status check_feature(kjt_request *request, int64_t key, const kjt_field *field, kjt_error *err)
{
    const kjt_spec *spec = request->encoder.spec;
    if (spec->features[key].is_cross)
        return kjti_fail(err, KJT_ERR_INVALID, "it is a cross, which the spec makes from other features");
    if (field->weights && !spec->has_weights)
        return kjti_fail(err, KJT_ERR_INVALID, "it has weights, but the spec is not \"weighted\"");
    if (kjti_has_several_items(request, key, field))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "it holds several items; give each its own sample, without its label");
    kjti_key_column *column = &request->encoder.builder->columns[key];
    if (request->is_sharing)
        column->shared = true;
    return column->shared && !request->is_sharing ? stop_sharing(request, key, err) : KJT_OK;
}

/* Notes what this call gives, before any of it is encoded. */
static kjt_status announce(kjt_request *request, int64_t column, const kjt_field *field,
                           kjti_input_sharing how, kjt_error *err)
{
    const kjt_spec *spec = request->encoder.spec;
    const int64_t number = column - 2 * spec->num_features;
    kjti_request_input *receiving = &request->inputs[column];
    if (number >= spec->num_dense)
        return KJT_OK;
    if (!request->is_sharing && receiving->sharing == KJTI_SHARED)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "it is shared by the whole request, so a sample cannot give it");
    if (number >= 0 && (receiving->given_in == request->call || field->values.count > 1))
        return kjti_fail(err, KJT_ERR_INVALID, "it is a dense column, which takes one value");
    if (number >= 0 && field->weights)
        return kjti_fail(err, KJT_ERR_INVALID, "it is a dense column, which takes no weight");
    if (column < spec->num_features)
        KJTI_TRY(check_feature(request, column, field, err));
    receiving->given_by =
        receiving->given_in == request->call ? KJTI_BY_SEVERAL_FIELDS : field - request->fields;
    receiving->given_in = request->call;
    if (request->is_sharing)
        receiving->sharing = how;
    return KJT_OK;
}

static bool takes_weights_from_column(const kjt_request *request, int64_t key)
{
    return request->inputs[request->encoder.spec->num_features + key].given_in == request->call;
}

static kjt_status encode(kjt_request *request, int64_t column, const kjt_field *field, kjti_input_sharing how,
                         kjt_error *err)
{
    (void)how;
    kjti_encoder *encoder = &request->encoder;
    const int64_t num_features = encoder->spec->num_features;
    const int64_t number = column - 2 * num_features;
    const kjti_cell cell = kjti_cell_of_field(field);
    if (column < num_features && (field->weights || !takes_weights_from_column(request, column)))
        return kjti_has_entries(request, column, field) ? kjti_encode_entries(encoder, column, field, err)
                                                        : kjti_encode_ids(encoder, column, &cell, NULL, err);
    if (number >= 0 && number < encoder->num_dense)
        return kjti_encode_number(encoder, number, &cell, err);
    return KJT_OK;
}

/* ---- Columns of weights. Ids and weights may each come in several fields, so they are paired as lists. ----
 */

static kjt_status collect(kjt_request *request, int64_t column, const kjt_field *field,
                          kjti_input_sharing how, kjt_error *err)
{
    (void)how;
    const kjt_spec *spec = request->encoder.spec;
    const int64_t key = request->weighted_key;
    if ((column != key || field->weights) && column != spec->num_features + key)
        return KJT_OK;
    kjti_buffer *items = &request->items[column != key];
    for (int64_t i = 0; i < field->values.count; i++) {
        const kjti_value value = kjti_value_at(field->values, i);
        KJTI_TRY(kjti_buffer_append(items, &value, sizeof value, err));
    }
    kjti_list list = {0};
    if (field->text)
        list = kjti_open_list(&spec->features[key].list, (kjti_span){field->text, field->size});
    for (kjti_value item = {KJTI_TEXT}; list.rest.data;) {
        KJTI_TRY(kjti_take_item(&list, &item.text, err));
        KJTI_TRY(kjti_buffer_append(items, &item, sizeof item, err));
    }
    return KJT_OK;
}

static kjt_status read_collected(const void *context, int64_t index, kjti_value *item, kjt_error *err)
{
    (void)err;
    *item = ((const kjti_value *)context)[index];
    return KJT_OK;
}

static kjt_status encode_with_weights(kjt_request *request, int64_t key, kjt_error *err)
{
    request->weighted_key = key;
    request->items[0].size = request->items[1].size = 0;
    KJTI_TRY(deliver(request, collect, err));
    kjti_cell cells[2];
    for (int i = 0; i < 2; i++) {
        const int64_t count = request->items[i].size / (int64_t)sizeof(kjti_value);
        cells[i] = (kjti_cell){KJTI_CELL_LIST, .list = {request->items[i].data, 0, count, read_collected}};
    }
    return cells[0].list.count > 0 ? kjti_encode_ids(&request->encoder, key, &cells[0], &cells[1], err)
                                   : KJT_OK;
}

static kjt_status encode_weighted(kjt_request *request, int64_t key, kjt_error *err)
{
    const kjti_request_input *ids = &request->inputs[key];
    const kjti_request_input *weights = &request->inputs[request->encoder.spec->num_features + key];
    const bool given = ids->given_in == request->call;
    if (given && weights->given_in == request->call)
        return encode_with_weights(request, key, err);
    if (!request->is_sharing &&
        (given ? weights->sharing : ids->sharing && weights->given_in == request->call))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "its ids and its column of weights must both be shared, or neither");
    return KJT_OK;
}

/* ---- Side tables give what has no field ---- */

static bool lacks_field(const kjt_request *request, int64_t column)
{
    return request->inputs[column].given_in != request->call && !request->inputs[column].sharing;
}

static void mark_given(kjt_request *request, int64_t column)
{
    request->inputs[column].given_in = request->call;
    request->inputs[column].given_by = KJTI_BY_SIDE_TABLE;
    request->inputs[column].sharing = request->is_sharing ? KJTI_SHARED_UNLESS_NAMED : KJTI_NOT_SHARED;
}

static kjt_status give_side_row(kjt_request *request, int64_t index, int64_t row, kjt_error *err)
{
    kjti_encoder *encoder = &request->encoder;
    const kjti_join_spec *join = &encoder->spec->joins[index];
    const kjti_side_table *table = &encoder->spec->sides->tables[index];
    for (int64_t f = 0; f < join->num_features; f++) {
        const int64_t key = join->features[f];
        if (!lacks_field(request, key))
            continue;
        mark_given(request, key);
        encoder->builder->columns[key].shared = request->is_sharing;
        KJTI_TRY(kjti_add_side_bag(encoder->builder, key, table, row, f, err));
    }
    for (int64_t n = 0; n < join->num_dense; n++) {
        const int64_t column = 2 * encoder->spec->num_features + join->dense[n];
        if (!lacks_field(request, column))
            continue;
        mark_given(request, column);
        *kjti_encoder_slot(encoder, join->dense[n]) = kjti_side_dense(table, row)[n];
    }
    return KJT_OK;
}

static kjt_status give_side_rows(kjt_request *request, kjt_error *err)
{
    KJTI_TRY(kjti_find_keys(&request->encoder, request->fields, (const kjti_word *)request->meanings.data,
                            request->num_fields, &request->shared_keys, &request->keys, err));
    for (int64_t j = 0; j < request->encoder.spec->num_joins; j++)
        if (request->keys.given >> j & 1)
            KJTI_TRY(give_side_row(request, j, request->keys.rows[j], err));
    return KJT_OK;
}

/* ---- Samples ---- */

static kjt_status give_fields(kjt_request *request, const kjt_field *fields, int64_t num_fields,
                              bool is_sharing, kjt_error *err)
{
    const kjt_spec *spec = request->encoder.spec;
    KJTI_TRY(kjti_check_count(num_fields, KJT_MAX_COUNT, "num_fields", err));
    KJTI_TRY(kjti_encoder_begin_sample(&request->encoder, err));
    request->call++;
    request->is_sharing = is_sharing;
    request->fields = fields;
    request->num_fields = num_fields;
    KJTI_TRY(find_meanings(request, err));
    KJTI_TRY(deliver(request, announce, err));
    KJTI_TRY(deliver(request, encode, err));
    for (int64_t k = 0; spec->has_weights && k < spec->num_features; k++) {
        const kjt_status status = encode_weighted(request, k, err);
        if (status != KJT_OK) {
            kjti_prefix_error(err, "feature '%s'", spec->features[k].name);
            return status;
        }
    }
    return spec->num_joins > 0 ? give_side_rows(request, err) : KJT_OK;
}

static kjt_status share(kjt_request *request, const kjt_field *fields, int64_t num_fields, kjt_error *err)
{
    kjti_encoder *encoder = &request->encoder;
    KJTI_TRY(give_fields(request, fields, num_fields, true, err));
    kjti_key_column *columns = encoder->builder->columns;
    for (int64_t k = 0; k < encoder->spec->num_features; k++) {
        const kjti_feature_spec *feature = &encoder->spec->features[k];
        if (feature->is_cross)
            columns[k].shared = columns[feature->crossed[0]].shared && columns[feature->crossed[1]].shared;
        if (columns[k].shared)
            KJTI_TRY(kjti_encoder_close_bag(encoder, k, err));
    }
    kjti_request_input *dense = request->inputs + 2 * encoder->spec->num_features;
    for (int64_t n = 0; n < encoder->num_dense; n++)
        if (dense[n].sharing)
            dense[n].shared_number = *kjti_encoder_slot(encoder, n);
    request->shared_keys = request->keys;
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

static kjt_status close_bag(kjt_request *request, int64_t key, kjt_error *err)
{
    const kjti_request_input *feature = &request->inputs[key];
    if (!feature->sharing || feature->given_in == request->call)
        return kjti_encoder_close_bag(&request->encoder, key, err);
    const kjt_array ids =
        kjt_i64((const int64_t *)feature->ids.data, feature->ids.size / (int64_t)sizeof(int64_t));
    const float *weights = request->encoder.spec->has_weights ? (const float *)feature->weights.data : NULL;
    return kjt_builder_add(request->encoder.builder, key, ids, weights, err);
}

static kjt_status add(kjt_request *request, const kjt_field *fields, int64_t num_fields, kjt_error *err)
{
    kjti_encoder *encoder = &request->encoder;
    KJTI_TRY(give_fields(request, fields, num_fields, false, err));
    const kjti_request_input *dense = request->inputs + 2 * encoder->spec->num_features;
    for (int64_t n = 0; n < encoder->num_dense; n++) {
        if (dense[n].given_in == request->call)
            continue;
        if (dense[n].sharing)
            *kjti_encoder_slot(encoder, n) = dense[n].shared_number;
        else
            KJTI_TRY(kjti_encode_number(encoder, n, &(kjti_cell){0}, err));
    }
    for (int64_t k = 0; k < encoder->spec->num_features; k++)
        if (!encoder->builder->columns[k].shared)
            KJTI_TRY(close_bag(request, k, err));
    KJTI_TRY(kjti_encoder_end_sample(encoder, err));
    for (int64_t j = 0; j < encoder->spec->num_joins; j++)
        request->missing_keys[j] += kjti_misses_key(request, j);
    return KJT_OK;
}

kjt_status kjt_request_add(kjt_request *request, const kjt_field *fields, int64_t num_fields, kjt_error *err)
{
    KJTI_REQUIRE(request, err);
    const kjt_status status = add(request, fields, num_fields, err);
    if (status != KJT_OK) {
        kjti_encoder_cancel_sample(&request->encoder);
        kjti_prefix_error(err, "sample %" PRId64, request->encoder.builder->num_samples);
    }
    return status;
}

kjt_status kjt_request_finish(kjt_request *request, kjt_tensor **tensor, kjt_error *err)
{
    KJTI_REQUIRE(request, err);
    KJTI_TRY(kjti_encoder_finish(&request->encoder, 1, tensor, err));
    memcpy(request->encoder.missing_keys, request->missing_keys, sizeof request->missing_keys);
    kjt_request_reset(request);
    return KJT_OK;
}

kjt_matrix kjt_request_dense(const kjt_request *request)
{
    return kjti_encoder_dense(&request->encoder);
}

int64_t kjt_request_missing_keys(const kjt_request *request, int64_t join)
{
    return kjti_missing_keys(&request->encoder, join);
}
