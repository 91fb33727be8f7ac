#include "text/ids.h"

#include <math.h>
#include <stdio.h>

#include "core/hash.h"

static int64_t hash_bytes(const void *bytes, int64_t size, int64_t buckets, uint64_t seed)
{
    return kjti_id_of_hash(kjti_hash(bytes, size, seed), buckets);
}

/* The number of boundaries at or below value. An fp32 value meets boundaries rounded to fp32, so that 0.7f,
 * which is a little less than 0.7, falls where the text "0.7" does. */
static int64_t bucket_of(const kjti_id_rule *rule, double value, bool fp32)
{
    int64_t low = 0;
    for (int64_t high = rule->num_boundaries; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        if ((fp32 ? (float)rule->boundaries[middle] : rule->boundaries[middle]) <= value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int64_t kjti_id_of_integer(const kjti_id_rule *rule, int64_t value)
{
    if (rule->kind == KJTI_IDS_NUMBER)
        return bucket_of(rule, (double)value, false);
    if (rule->kind != KJTI_IDS_HASH)
        return kjti_reduce(rule, value);
    char room[KJTI_INTEGER_TEXT];
    const kjti_span text = kjti_integer_text(value, room);
    return hash_bytes(text.data, text.size, rule->buckets, rule->seed);
}

static kjt_status id_of_float(const kjti_id_rule *rule, float value, int64_t *id, kjt_error *err)
{
    if (rule->kind == KJTI_IDS_NUMBER)
        *id = bucket_of(rule, value, true);
    else if (fabsf(value) < 0x1p24F && value == truncf(value))
        *id = kjti_id_of_integer(rule, (int64_t)value);
    else
        return kjti_fail(err, KJT_ERR_FORMAT, "%.9g is no id: an fp32 id must be a whole number below 2^24",
                         value);
    return KJT_OK;
}

static kjt_status id_of_double(const kjti_id_rule *rule, double value, int64_t *id, kjt_error *err)
{
    if (rule->kind == KJTI_IDS_NUMBER)
        *id = bucket_of(rule, value, false);
    else if (fabs(value) < 0x1p53 && value == trunc(value))
        *id = kjti_id_of_integer(rule, (int64_t)value);
    else
        return kjti_fail(err, KJT_ERR_FORMAT, "%.17g is no id: an fp64 id must be a whole number below 2^53",
                         value);
    return KJT_OK;
}

static kjt_status id_of_text(const kjti_id_rule *rule, kjti_lexer *lexer, kjti_span token, int64_t *id,
                             kjt_error *err)
{
    if (kjti_id_of_digits(rule, token, id))
        return KJT_OK;
    if (rule->kind == KJTI_IDS_HASH) {
        if (!rule->raw)
            KJTI_TRY(kjti_canonical_token(lexer, token, rule->fold_case, &token, err));
        *id = hash_bytes(token.data, token.size, rule->buckets, rule->seed);
        return KJT_OK;
    }
    if (rule->kind == KJTI_IDS_NUMBER) {
        double number = 0;
        KJTI_TRY(kjti_parse_number(lexer, token, &number, err));
        *id = bucket_of(rule, number, false);
        return KJT_OK;
    }
    kjti_integer value = {0};
    KJTI_TRY(rule->kind == KJTI_IDS_HEX ? kjti_parse_hex(token, &value, err)
                                        : kjti_parse_integer(lexer, token, &value, err));
    if (value.negative || value.magnitude <= INT64_MAX || rule->wrap_int32 || rule->all_bits)
        *id = kjti_reduce(rule, (int64_t)(value.negative ? -value.magnitude : value.magnitude));
    else if (rule->buckets > 0)
        *id = (int64_t)(value.magnitude % (uint64_t)rule->buckets);
    else
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "'%.*s' is 2^63 or more, so the feature needs \"buckets\" or a vocabulary",
                         KJTI_QUOTED(token));
    return KJT_OK;
}

static kjt_status id_of_boolean(const kjti_lexer *lexer, const kjti_value *value, int64_t *id, kjt_error *err)
{
    const bool is_text = value->kind == KJTI_TEXT;
    const int word = is_text ? kjti_boolean_word(value->text) : -1;
    double number = !is_text ? value->number : word % 2;
    if (is_text && word < 0 && kjti_parse_number(lexer, value->text, &number, NULL) != KJT_OK)
        return kjti_fail(
            err, KJT_ERR_FORMAT,
            "'%.*s' is not a boolean such as true, yes, t, y or 1; if it means no value, list it in "
            "\"missing\"",
            KJTI_QUOTED(value->text));
    if (number != 0 && number != 1)
        return kjti_fail(err, KJT_ERR_FORMAT, "%.17g is not a boolean, which as a number is 0 or 1", number);
    *id = number == 1;
    return KJT_OK;
}

kjti_span kjti_unsigned_text(const kjti_id_rule *rule, uint64_t value, char room[KJTI_INTEGER_TEXT + 1])
{
    (void)snprintf(room, KJTI_INTEGER_TEXT + 1, rule->kind == KJTI_IDS_HEX ? "%" PRIx64 : "%" PRIu64, value);
    return kjti_span_of(room);
}

kjt_status kjti_id_of_value(const kjti_id_rule *rule, kjti_lexer *lexer, const kjti_value *value, int64_t *id,
                            kjt_error *err)
{
    if (rule->kind == KJTI_IDS_TIME) {
        int64_t seconds = 0;
        KJTI_TRY(kjti_read_time(&rule->time, lexer, value, &seconds, err));
        *id = kjti_time_id(&rule->time, seconds);
        return KJT_OK;
    }
    if (value->kind == KJTI_TIME)
        return kjti_fail(err, KJT_ERR_FORMAT, "it holds times, which need \"ids\": \"time\" and a \"part\"");
    if (rule->kind == KJTI_IDS_BOOL)
        return id_of_boolean(lexer, value, id, err);
    char room[KJTI_INTEGER_TEXT + 1];
    switch (value->kind) {
    case KJTI_TEXT: return id_of_text(rule, lexer, value->text, id, err);
    case KJTI_UNSIGNED:
        return id_of_text(rule, lexer, kjti_unsigned_text(rule, (uint64_t)value->integer, room), id, err);
    case KJTI_FLOAT: return id_of_float(rule, (float)value->number, id, err);
    case KJTI_DOUBLE: return id_of_double(rule, value->number, id, err);
    default: *id = kjti_id_of_integer(rule, value->integer); return KJT_OK;
    }
}

kjt_status kjti_check_boundaries(const double *boundaries, int64_t count, kjt_error *err)
{
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(boundaries[i]) || (i > 0 && boundaries[i] <= boundaries[i - 1]))
            return kjti_fail(err, KJT_ERR_INVALID,
                             "boundaries must be finite and rising, but the one at index %" PRId64 " is %g",
                             i, boundaries[i]);
    return KJT_OK;
}
