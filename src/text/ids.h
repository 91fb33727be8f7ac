/* How values become ids. Files, requests and the tensor transforms all come here, and stored models depend on
 * the results, so they never change.
 */
#ifndef KJTI_IDS_H
#define KJTI_IDS_H

#include "core/error.h"
#include "core/memory.h"

/* Text that is borrowed, and has no terminator. */
typedef struct kjti_span {
    const char *data;
    int64_t size;
} kjti_span;

/* The arguments of "%.*s" that quote the start of a span in a message. */
#define KJTI_QUOTED(span) (int)kjti_min((span).size, 60), (span).data

static inline kjti_span kjti_span_of(const char *string)
{
    return (kjti_span){string, (int64_t)strlen(string)};
}

static inline bool kjti_span_equal(kjti_span a, kjti_span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, (size_t)a.size) == 0);
}

static inline bool kjti_is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static inline bool kjti_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline kjti_span kjti_trim(kjti_span text)
{
    while (text.size > 0 && kjti_is_blank(text.data[text.size - 1]))
        text.size--;
    while (text.size > 0 && kjti_is_blank(text.data[0]))
        text = (kjti_span){text.data + 1, text.size - 1};
    return text;
}

typedef enum kjti_id_kind {
    KJTI_IDS_INT,
    KJTI_IDS_HEX,
    KJTI_IDS_HASH,
    KJTI_IDS_NUMBER, /* the id is the number's place among boundaries */
} kjti_id_kind;

typedef struct kjti_id_rule {
    kjti_id_kind kind;
    int64_t buckets; /* 0: none */
    bool wrap_int32; /* int and hex: keep the low 32 bits, signed, before the buckets */
    uint64_t seed;
    bool fold_case;
    bool raw;
    const double *boundaries; /* rising */
    int64_t num_boundaries;
} kjti_id_rule;

/* What reading text needs besides a rule. It belongs to one thread; free its scratch when done. */
typedef struct kjti_lexer {
    char decimal;           /* '.' or ',' */
    bool unsure_of_decimal; /* refuse 12,345, which proves nothing about the mark */
    kjti_buffer scratch;
} kjti_lexer;

bool kjti_is_utf8(kjti_span text);
kjt_status kjti_refuse_encoding(kjti_span text, kjt_error *err);

/* The form in which a token is hashed and compared: NFC, perhaps folded, and "12" for "12.0". It points into
 * the token or the lexer's scratch. */
kjt_status kjti_canonical_token(kjti_lexer *lexer, kjti_span token, bool fold_case, kjti_span *canonical,
                                kjt_error *err);

enum {
    KJTI_INTEGER_TEXT = 20
};

/* An integer in decimal, somewhere in room. */
kjti_span kjti_integer_text(int64_t value, char room[KJTI_INTEGER_TEXT]);

/* The id of a trimmed token that is not empty. A token that the rule cannot read is KJT_ERR_FORMAT. */
kjt_status kjti_id_of_token(const kjti_id_rule *rule, kjti_lexer *lexer, kjti_span token, int64_t *id,
                            kjt_error *err);

/* The id that the integer's text has. */
int64_t kjti_id_of_integer(const kjti_id_rule *rule, int64_t value);

/* The same for a float that is not NaN. Unless the rule has boundaries, it must be a whole number that fp32
 * cannot have rounded. */
kjt_status kjti_id_of_float(const kjti_id_rule *rule, float value, int64_t *id, kjt_error *err);

/* The same for fp64. */
kjt_status kjti_id_of_double(const kjti_id_rule *rule, double value, int64_t *id, kjt_error *err);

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

/* The id of an integer, under a rule that reads it as one. */
static inline int64_t kjti_reduce(const kjti_id_rule *rule, int64_t value)
{
    if (rule->wrap_int32)
        value = (int32_t)value;
    return rule->buckets > 0 ? kjti_modulo(value, rule->buckets) : value;
}

#endif
