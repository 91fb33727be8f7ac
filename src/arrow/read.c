/* Bags and values out of an open column. Arrow promises no alignment, so every load is a memcpy. */
#include <math.h>

#include "arrow/column.h"
#include "core/array.h"
#include "core/half.h"

#define LOAD(type, bytes) (*(type *)memcpy(&(type){0}, (bytes), sizeof(type)))

enum {
    INLINE_TEXT = 12, /* the longest string that a view holds by itself */
    SECONDS_IN_A_DAY = 86400,
    EXACT_POWERS_OF_TEN = 22, /* in a double */
};

typedef struct text_view {
    int32_t size;
    char prefix[4];
    int32_t buffer;
    int32_t offset;
} text_view;

static inline bool bit_at(const uint8_t *bits, int64_t index)
{
    return bits[index / 8] >> (index % 8) & 1;
}

static inline bool is_null(const kjti_arrow_layer *layer, int64_t index)
{
    return layer->validity && !bit_at(layer->validity, layer->offset + index);
}

static inline const char *element(const kjti_arrow_layer *layer, int64_t index)
{
    return layer->data + (layer->offset + index) * layer->size;
}

/* An integer or an offset. A uint64 keeps its bits. */
static inline int64_t integer_at(const kjti_arrow_layer *layer, int64_t index)
{
    const char *at = element(layer, index);
    const bool is_unsigned = layer->kind == KJTI_ARROW_UNSIGNED;
    switch (layer->size) {
    case 1: return is_unsigned ? (int64_t)LOAD(uint8_t, at) : (int64_t)LOAD(int8_t, at);
    case 2: return is_unsigned ? (int64_t)LOAD(uint16_t, at) : (int64_t)LOAD(int16_t, at);
    case 4: return is_unsigned ? (int64_t)LOAD(uint32_t, at) : (int64_t)LOAD(int32_t, at);
    default: return LOAD(int64_t, at);
    }
}

/* Turns an index among the codes into one in their dictionary, or -1 for a null. */
static inline kjt_status decode(const kjti_arrow_layer *codes, int64_t *index, kjt_error *err)
{
    if (is_null(codes, *index)) {
        *index = -1;
        return KJT_OK;
    }
    *index = integer_at(codes, *index);
    const int64_t size = codes->array->dictionary->length;
    if (*index < 0 || *index >= size)
        return kjti_fail(err, KJT_ERR_INVALID, "dictionary index %" PRId64 " is outside [0, %" PRId64 ")",
                         *index, size);
    return KJT_OK;
}

static inline kjt_status range_at(const kjti_arrow_layer *layer, int64_t index, int64_t limit,
                                  kjti_arrow_range *range, kjt_error *err)
{
    const int64_t first = integer_at(layer, index);
    const int64_t end = integer_at(layer, index + 1);
    if (first < 0 || end < first || end > limit)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "the offsets %" PRId64 " and %" PRId64 " fall, or lie outside [0, %" PRId64 "]",
                         first, end, limit);
    *range = (kjti_arrow_range){first, end - first};
    return KJT_OK;
}

/* ---- Bags ---- */

kjt_status kjti_arrow_find_list(const kjti_arrow_column *column, int64_t row, int64_t *list, kjt_error *err)
{
    *list = is_null(&column->batch, row) ? -1 : column->batch.offset + row;
    return *list >= 0 && column->inverse.kind ? decode(&column->inverse, list, err) : KJT_OK;
}

kjt_status kjti_arrow_list_bag(const kjti_arrow_column *column, int64_t list, kjti_arrow_bag *bag,
                               kjt_error *err)
{
    const kjti_arrow_layer *lists = &column->lists;
    *bag = (kjti_arrow_bag){0};
    /* Lists of the null type take no memory however long they are, so they are not walked. */
    if (list < 0 || column->values.data.kind == KJTI_ARROW_NULL)
        return KJT_OK;
    if (lists->kind == KJTI_ARROW_LIST)
        KJTI_TRY(range_at(lists, list, lists->array->children[0]->length, &bag->entries, err));
    else if (lists->kind == KJTI_ARROW_FIXED_LIST)
        bag->entries = (kjti_arrow_range){(lists->offset + list) * lists->size, lists->size};
    else
        bag->entries = (kjti_arrow_range){list, 1};
    if (is_null(lists, list))
        bag->entries.count = 0;
    bag->weights = (kjti_arrow_range){bag->entries.first + column->pairs.offset, bag->entries.count};
    return KJT_OK;
}

static kjt_status bag_of_row(const kjti_arrow_column *column, int64_t row, kjti_arrow_bag *bag,
                             kjt_error *err)
{
    int64_t list = 0;
    KJTI_TRY(kjti_arrow_find_list(column, row, &list, err));
    return kjti_arrow_list_bag(column, list, bag, err);
}

kjt_status kjti_arrow_row_entries(const kjti_arrow_column *column, int64_t row, kjti_arrow_range *entries,
                                  kjt_error *err)
{
    kjti_arrow_bag bag;
    KJTI_TRY(bag_of_row(column, row, &bag, err));
    *entries = bag.entries;
    return KJT_OK;
}

kjt_status kjti_arrow_row_bag(const kjti_arrow_key *from, int64_t row, kjti_arrow_bag *bag, kjt_error *err)
{
    KJTI_TRY(bag_of_row(&from->column, row, bag, err));
    if (!from->weight_column.name)
        return KJT_OK;
    KJTI_TRY(kjti_arrow_row_entries(&from->weight_column, row, &bag->weights, err));
    /* A single weight may stay behind when its id is missing. */
    if (from->weight_column.lists.kind && bag->weights.count > bag->entries.count)
        return kjti_fail(err, KJT_ERR_FORMAT, "there are more weights than ids");
    return KJT_OK;
}

bool kjti_arrow_entry_is_null(const kjti_arrow_column *column, int64_t entry)
{
    return is_null(&column->pairs, entry) || is_null(&column->vectors, entry + column->pairs.offset);
}

/* ---- Values ---- */

KJTI_ALWAYS_INLINE kjt_status read_text(const kjti_arrow_layer *layer, int64_t index, kjti_span *text,
                                        kjt_error *err)
{
    const char *bytes = layer->array->buffers[2];
    kjti_arrow_range range = {0};
    KJTI_TRY(range_at(layer, index, bytes ? integer_at(layer, layer->length) : 0, &range, err));
    *text = (kjti_span){bytes ? bytes + range.first : "", range.count};
    return KJT_OK;
}

/* After validity and views come the buffers of text, and last a buffer of their sizes. */
static kjt_status read_view(const kjti_arrow_layer *layer, int64_t index, kjti_span *text, kjt_error *err)
{
    const text_view view = LOAD(text_view, element(layer, index));
    if (view.size >= 0 && view.size <= INLINE_TEXT) {
        *text = (kjti_span){element(layer, index) + sizeof view.size, view.size};
        return KJT_OK;
    }
    const void *const *buffers = layer->array->buffers + 2;
    const int64_t num_buffers = layer->array->n_buffers - 3;
    const char *sizes = buffers[num_buffers];
    if (view.size < 0 || view.offset < 0 || view.buffer < 0 || view.buffer >= num_buffers || !sizes ||
        !buffers[view.buffer] ||
        (int64_t)view.offset + view.size > LOAD(int64_t, sizes + view.buffer * sizeof(int64_t)))
        return kjti_fail(err, KJT_ERR_INVALID, "a string view points outside its buffers");
    *text = (kjti_span){(const char *)buffers[view.buffer] + view.offset, view.size};
    return KJT_OK;
}

KJTI_ALWAYS_INLINE kjti_value read_integer(const kjti_arrow_layer *layer, int64_t index)
{
    if (layer->kind == KJTI_ARROW_BOOL)
        return kjti_integer_value(layer->size ? *element(layer, index) != 0
                                              : bit_at((const uint8_t *)layer->data, layer->offset + index));
    const int64_t bits = integer_at(layer, index);
    return layer->kind == KJTI_ARROW_UNSIGNED ? kjti_unsigned_value((uint64_t)bits)
                                              : kjti_integer_value(bits);
}

KJTI_ALWAYS_INLINE kjti_value read_float(const kjti_arrow_layer *layer, int64_t index)
{
    const char *at = element(layer, index);
    const double number = layer->size == 8   ? LOAD(double, at)
                          : layer->size == 4 ? LOAD(float, at)
                                             : kjti_from_fp16(LOAD(uint16_t, at));
    return kjti_float_value(number, layer->size < 8);
}

static kjti_value read_time(const kjti_arrow_layer *layer, int64_t index)
{
    const int64_t units = integer_at(layer, index);
    if (layer->scale == 0)
        return kjti_time_value(units * SECONDS_IN_A_DAY);
    return kjti_time_value(units / layer->scale - (units % layer->scale < 0));
}

/* Whether a decimal's digits fit in 128 bits. */
static bool read_digits(const kjti_arrow_layer *layer, int64_t index, __int128 *digits)
{
    const char *at = element(layer, index);
    *digits = layer->size <= 8 ? integer_at(layer, index) : LOAD(__int128, at);
    return layer->size <= 16 || LOAD(__int128, at + 16) == (*digits < 0 ? -1 : 0);
}

/* A whole number of 64 bits stays exact, so that it can be an id. */
static kjti_value read_decimal(const kjti_arrow_layer *layer, int64_t index)
{
    __int128 digits = 0;
    int64_t scale = layer->scale;
    if (!read_digits(layer, index, &digits)) {
        const long double high = ldexpl(LOAD(__int128, element(layer, index) + 16), 128);
        return kjti_float_value((double)((high + (long double)(unsigned __int128)digits) / powl(10, scale)),
                                false);
    }
    for (; scale > 0 && digits % 10 == 0; scale--)
        digits /= 10;
    for (; scale < 0 && digits >= INT64_MIN && digits <= UINT64_MAX; scale++)
        digits *= 10;
    if (scale == 0 && digits >= INT64_MIN && digits <= UINT64_MAX)
        return digits < 0 ? kjti_integer_value((int64_t)digits) : kjti_unsigned_value((uint64_t)digits);
    /* One division of two exact doubles gives what the number's text would. */
    if (scale > 0 && scale <= EXACT_POWERS_OF_TEN && digits > -(1LL << 53) && digits < 1LL << 53)
        return kjti_float_value((double)digits / pow(10, (double)scale), false);
    return kjti_float_value((double)((long double)digits / powl(10, scale)), false);
}

KJTI_ALWAYS_INLINE kjt_status read_present(const kjti_arrow_layer *data, int64_t index, kjti_value *value,
                                           kjt_error *err)
{
    switch (data->kind) {
    case KJTI_ARROW_TEXT: value->kind = KJTI_TEXT; return read_text(data, index, &value->text, err);
    case KJTI_ARROW_TEXT_VIEW: value->kind = KJTI_TEXT; return read_view(data, index, &value->text, err);
    case KJTI_ARROW_FIXED_TEXT:
        *value = kjti_text_value((kjti_span){element(data, index), data->size});
        break;
    case KJTI_ARROW_TIME: *value = read_time(data, index); break;
    case KJTI_ARROW_DECIMAL: *value = read_decimal(data, index); break;
    case KJTI_ARROW_FLOAT: *value = read_float(data, index); break;
    default: *value = read_integer(data, index);
    }
    return KJT_OK;
}

kjt_status kjti_arrow_read(const kjti_arrow_scalars *scalars, int64_t index, kjti_value *value,
                           kjt_error *err)
{
    const kjti_arrow_layer *data = &scalars->data;
    if (scalars->codes.kind)
        KJTI_TRY(decode(&scalars->codes, &index, err));
    if (index < 0 || data->kind == KJTI_ARROW_NULL || is_null(data, index)) {
        *value = (kjti_value){KJTI_NO_VALUE};
        return KJT_OK;
    }
    return read_present(data, index, value, err);
}

/* With a constant kind and size, the loop has no choice left to make but for nulls. */
KJTI_ALWAYS_INLINE kjt_status read_run_as(kjti_arrow_layer data, kjti_arrow_kind kind, int64_t size,
                                          kjti_arrow_range run, kjti_value null, char *out, int64_t stride,
                                          kjt_error *err)
{
    data.kind = kind;
    data.size = size;
    for (int64_t index = run.first; index < run.first + run.count; index++, out += stride) {
        if (is_null(&data, index))
            *(kjti_value *)out = null;
        else
            KJTI_TRY(read_present(&data, index, (kjti_value *)out, err));
    }
    return KJT_OK;
}

kjt_status kjti_arrow_read_run(const kjti_arrow_scalars *scalars, kjti_arrow_range run, kjti_value null,
                               kjti_value *values, int64_t stride, kjt_error *err)
{
    const kjti_arrow_layer *data = &scalars->data;
    char *out = (char *)values;
#define IF_IT_IS(its_kind, its_size)                                                                         \
    if (!scalars->codes.kind && data->kind == (its_kind) && data->size == (its_size))                        \
    return read_run_as(*data, its_kind, its_size, run, null, out, stride, err)
    IF_IT_IS(KJTI_ARROW_SIGNED, 8);
    IF_IT_IS(KJTI_ARROW_SIGNED, 4);
    IF_IT_IS(KJTI_ARROW_FLOAT, 8);
    IF_IT_IS(KJTI_ARROW_FLOAT, 4);
    IF_IT_IS(KJTI_ARROW_TEXT, 4);
    IF_IT_IS(KJTI_ARROW_TEXT, 8);
#undef IF_IT_IS
    for (int64_t i = 0; i < run.count; i++) {
        kjti_value *value = (kjti_value *)(out + i * stride);
        KJTI_TRY(kjti_arrow_read(scalars, run.first + i, value, err));
        if (value->kind == KJTI_NO_VALUE)
            *value = null;
    }
    return KJT_OK;
}

kjt_status kjti_arrow_read_weight(const kjti_arrow_key *from, const kjti_arrow_bag *bag, int64_t i,
                                  kjti_value *weight, kjt_error *err)
{
    *weight = (kjti_value){KJTI_NO_VALUE};
    if (i >= bag->weights.count)
        return KJT_OK;
    return kjti_arrow_read(kjti_arrow_weights(from), bag->weights.first + i, weight, err);
}

const void *kjti_arrow_in_place(const kjti_arrow_scalars *scalars, int64_t index, kjt_type type)
{
    const kjti_arrow_layer *data = &scalars->data;
    const bool agrees = !scalars->codes.kind && data->size == kjti_type_size(type) &&
                        data->kind == (type == KJT_F32 ? KJTI_ARROW_FLOAT : KJTI_ARROW_SIGNED);
    return agrees && data->data && ((uintptr_t)data->data & (uintptr_t)(data->size - 1)) == 0
               ? element(data, index)
               : NULL;
}
