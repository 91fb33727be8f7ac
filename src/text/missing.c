#include "text/missing.h"

static bool lists_token(const kjti_missing *missing, kjti_span canonical)
{
    for (int64_t i = 0; i < missing->count; i++)
        if (kjti_span_equal(canonical, kjti_span_of(missing->tokens[i])))
            return true;
    return false;
}

/* An integer is compared as one, because a double cannot tell large ids apart. */
static bool lists_integer(const kjti_missing *missing, int64_t value)
{
    char room[KJTI_INTEGER_TEXT];
    return lists_token(missing, kjti_integer_text(value, room));
}

/* "-999" stands for -999.0, and "-1.5" for -1.50. */
static bool lists_number(const kjti_missing *missing, double value, bool fp32)
{
    for (int64_t i = 0; i < missing->count; i++)
        if ((fp32 ? (float)missing->numbers[i] : missing->numbers[i]) == value)
            return true;
    return false;
}

static kjt_status lists_text(const kjti_missing *missing, const kjti_id_rule *rule, kjti_lexer *lexer,
                             kjti_span token, bool *listed, kjt_error *err)
{
    kjti_span canonical = token;
    if (!rule->raw)
        KJTI_TRY(kjti_canonical_token(lexer, token, rule->fold_case, &canonical, err));
    kjti_integer integer;
    double number = 0;
    *listed = lists_token(missing, canonical) ||
              (rule->kind == KJTI_IDS_INT && kjti_parse_integer(lexer, token, &integer, NULL) == KJT_OK &&
               integer.magnitude <= INT64_MAX &&
               lists_integer(missing, (int64_t)integer.magnitude * (integer.negative ? -1 : 1))) ||
              (rule->kind == KJTI_IDS_NUMBER && kjti_parse_number(lexer, token, &number, NULL) == KJT_OK &&
               lists_number(missing, number, false));
    return KJT_OK;
}

kjt_status kjti_is_missing(const kjti_missing *missing, const kjti_id_rule *rule, kjti_lexer *lexer,
                           const kjti_value *value, bool *listed, kjt_error *err)
{
    char room[KJTI_INTEGER_TEXT + 1];
    switch (value->kind) {
    case KJTI_TEXT: return lists_text(missing, rule, lexer, value->text, listed, err);
    case KJTI_UNSIGNED:
        return lists_text(missing, rule, lexer, kjti_unsigned_text(rule, (uint64_t)value->integer, room),
                          listed, err);
    case KJTI_INTEGER: *listed = lists_integer(missing, value->integer); return KJT_OK;
    default: *listed = lists_number(missing, value->number, value->kind == KJTI_FLOAT); return KJT_OK;
    }
}
