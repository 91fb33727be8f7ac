/* How values become ids. Files, requests and the tensor transforms all come here, and stored models depend on
 * the results, so they never change.
 */
#ifndef KJTI_IDS_H
#define KJTI_IDS_H

#include "text/numbers.h"
#include "text/times.h"

typedef enum kjti_id_kind {
    KJTI_IDS_INT,
    KJTI_IDS_HEX,
    KJTI_IDS_HASH,
    KJTI_IDS_NUMBER, /* the id is the number's place among boundaries */
    KJTI_IDS_BOOL,
    KJTI_IDS_TIME,
} kjti_id_kind;

typedef struct kjti_id_rule {
    kjti_id_kind kind;
    int64_t buckets; /* 0: none */
    bool wrap_int32; /* int and hex: keep the low 32 bits, signed, before the buckets */
    bool all_bits;   /* in place of buckets: a hash is whole, and an integer from 2^63 on is negative */
    uint64_t seed;
    bool fold_case;
    bool raw;
    const double *boundaries; /* rising */
    int64_t num_boundaries;
    kjti_time_rule time;
} kjti_id_rule;

/* The id of a value that is there. Text must be trimmed and not empty. A number gets the id of its text, but
 * unless the rule has boundaries, a float must be a whole number that cannot have been rounded. What the rule
 * cannot read is KJT_ERR_FORMAT. Only text needs the lexer. */
kjt_status kjti_id_of_value(const kjti_id_rule *rule, kjti_lexer *lexer, const kjti_value *value, int64_t *id,
                            kjt_error *err);

/* Under any rule but those for booleans and times, which can refuse an integer. */
int64_t kjti_id_of_integer(const kjti_id_rule *rule, int64_t value);

/* Fails unless the boundaries are finite and rising. */
kjt_status kjti_check_boundaries(const double *boundaries, int64_t count, kjt_error *err);

/* The remainder as Python takes it: in [0, buckets). */
static inline int64_t kjti_modulo(int64_t value, int64_t buckets)
{
    /* Many processors divide 32 bits three times as fast as 64. */
    if ((uint64_t)(value | buckets) <= UINT32_MAX)
        return (uint32_t)value % (uint32_t)buckets;
    const int64_t remainder = value % buckets;
    return remainder < 0 ? remainder + buckets : remainder;
}

static inline int64_t kjti_id_of_hash(uint64_t hash, int64_t buckets)
{
    return (int64_t)(buckets > 0 ? hash % (uint64_t)buckets : hash);
}

/* The id of an integer, under a rule that reads it as one. */
static inline int64_t kjti_reduce(const kjti_id_rule *rule, int64_t value)
{
    if (rule->wrap_int32)
        value = (int32_t)value;
    return rule->buckets > 0 ? kjti_modulo(value, rule->buckets) : value;
}

/* The id of a token of plain digits, as most logs hold, without a call. False for any other token. */
static inline bool kjti_id_of_digits(const kjti_id_rule *rule, kjti_span token, int64_t *id)
{
    uint64_t magnitude = 0;
    if (rule->kind == KJTI_IDS_HEX
            ? token.size != 8 || !kjti_read_eight_hex(token.data, &magnitude)
            : rule->kind != KJTI_IDS_INT || token.size == 0 || !kjti_read_few_digits(token, &magnitude))
        return false;
    *id = kjti_reduce(rule, (int64_t)magnitude);
    return true;
}

/* An integer from 2^63 on, as the rule expects to find it in text. */
kjti_span kjti_unsigned_text(const kjti_id_rule *rule, uint64_t value, char room[KJTI_INTEGER_TEXT + 1]);

#endif
