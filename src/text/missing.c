#include "text/missing.h"

#include "core/hash.h"

typedef struct kjti_missing_slot slot;

enum {
    AS_TOKEN = 1, /* in canonical form */
    AS_DOUBLE,
    AS_FLOAT,
    AS_HEX,
};

static slot token_key(kjti_span token)
{
    return (slot){token.data, (uint64_t)token.size, AS_TOKEN};
}

/* "-999" stands for -999.0, and "-1.5" for -1.50. */
static slot number_key(double number, bool fp32)
{
    slot key = {.form = fp32 ? AS_FLOAT : AS_DOUBLE};
    number = number == 0 ? 0 : fp32 ? (float)number : number;
    memcpy(&key.bits, &number, sizeof number);
    return key;
}

/* Where the key is, or belongs. */
static uint64_t place_of(const kjti_missing *missing, slot key)
{
    uint64_t i =
        key.token ? kjti_hash(key.token, (int64_t)key.bits, 0) : kjti_random_at(key.bits, (uint64_t)key.form);
    for (;; i++) {
        const slot *at = &missing->slots[i & missing->mask];
        if (!at->form || (at->form == key.form && at->bits == key.bits &&
                          (!key.token || memcmp(at->token, key.token, key.bits) == 0)))
            return i & missing->mask;
    }
}

static bool lists(const kjti_missing *missing, slot key)
{
    return missing->slots[place_of(missing, key)].form != 0;
}

/* ---- Listing ---- */

enum {
    MOST_FORMS = 4
};

static kjt_status add_token(const kjti_missing *missing, slot *slots, const kjti_id_rule *rule,
                            kjti_lexer *lexer, kjti_span token, kjti_arena *arena, kjt_error *err)
{
    slot keys[MOST_FORMS];
    int count = 0;
    kjti_span canonical = token;
    if (!rule->raw)
        KJTI_TRY(kjti_canonical_token(lexer, token, rule->fold_case, &canonical, err));
    if (!(canonical.data = kjti_arena_copy(arena, canonical.data, canonical.size, 1, err)))
        return KJT_ERR_NO_MEMORY;
    keys[count++] = token_key(canonical);
    double number = 0;
    if (kjti_parse_number(lexer, token, &number, NULL) == KJT_OK) {
        keys[count++] = number_key(number, false);
        keys[count++] = number_key(number, true);
    }
    kjti_integer integer;
    if (rule->kind == KJTI_IDS_HEX && kjti_parse_hex(token, &integer, NULL) == KJT_OK)
        keys[count++] = (slot){.bits = integer.magnitude, .form = AS_HEX};
    for (int i = 0; i < count; i++)
        slots[place_of(missing, keys[i])] = keys[i];
    return KJT_OK;
}

kjt_status kjti_missing_init(kjti_missing *missing, const kjti_id_rule *rule, const kjti_span *tokens,
                             int64_t count, kjti_arena *arena, kjt_error *err)
{
    const int64_t size = kjti_hash_table_size((MOST_FORMS - (rule->kind != KJTI_IDS_HEX)) * count);
    slot *slots = kjti_arena_zeroed(arena, size, sizeof *slots, err);
    *missing = (kjti_missing){count, slots, (uint64_t)size - 1};
    kjti_lexer lexer = {.decimal = '.'};
    kjt_status status = slots ? KJT_OK : KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < count && status == KJT_OK; i++)
        status = add_token(missing, slots, rule, &lexer, tokens[i], arena, err);
    kjti_buffer_free(&lexer.scratch);
    return status;
}

/* ---- Asking ---- */

/* An integer is compared as one, because a double cannot tell large ids apart. */
static bool lists_integer(const kjti_missing *missing, int64_t value)
{
    char room[KJTI_INTEGER_TEXT];
    return lists(missing, token_key(kjti_integer_text(value, room)));
}

static kjt_status lists_text(const kjti_missing *missing, const kjti_id_rule *rule, kjti_lexer *lexer,
                             kjti_span token, bool *listed, kjt_error *err)
{
    kjti_span canonical = token;
    if (!rule->raw)
        KJTI_TRY(kjti_canonical_token(lexer, token, rule->fold_case, &canonical, err));
    kjti_integer integer;
    double number = 0;
    *listed = lists(missing, token_key(canonical)) ||
              (rule->kind == KJTI_IDS_INT && kjti_parse_integer(lexer, token, &integer, NULL) == KJT_OK &&
               integer.magnitude <= INT64_MAX &&
               lists_integer(missing, (int64_t)integer.magnitude * (integer.negative ? -1 : 1))) ||
              (rule->kind == KJTI_IDS_NUMBER && kjti_parse_number(lexer, token, &number, NULL) == KJT_OK &&
               lists(missing, number_key(number, false)));
    return KJT_OK;
}

kjt_status kjti_is_missing(const kjti_missing *missing, const kjti_id_rule *rule, kjti_lexer *lexer,
                           const kjti_value *value, bool *listed, kjt_error *err)
{
    if (value->kind == KJTI_TEXT)
        return lists_text(missing, rule, lexer, value->text, listed, err);
    if (value->kind == KJTI_FLOAT || value->kind == KJTI_DOUBLE) {
        *listed = lists(missing, number_key(value->number, value->kind == KJTI_FLOAT));
        return KJT_OK;
    }
    char room[KJTI_INTEGER_TEXT + 1];
    const kjti_span text = value->kind == KJTI_INTEGER
                               ? kjti_integer_text(value->integer, room)
                               : kjti_unsigned_text(rule, (uint64_t)value->integer, room);
    *listed = lists(missing, token_key(text)) ||
              (rule->kind == KJTI_IDS_HEX &&
               lists(missing, (slot){.bits = (uint64_t)value->integer, .form = AS_HEX})) ||
              (rule->kind == KJTI_IDS_NUMBER && lists(missing, number_key(value->number, false)));
    return KJT_OK;
}
