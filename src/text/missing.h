/* The values that a spec lists as standing for no value. */
#ifndef KJTI_MISSING_H
#define KJTI_MISSING_H

#include "core/arena.h"
#include "text/ids.h"

/* All zero lists nothing. */
typedef struct kjti_missing {
    int64_t count;
    const struct kjti_missing_slot *slots; /* a hash table of each form in which a listed value can come */
    uint64_t mask;
} kjti_missing;

struct kjti_missing_slot {
    const char *token; /* NULL for a number */
    uint64_t bits;     /* of the number, or the size of the token */
    int form;          /* 0: the slot is free */
};

/* Lists these trimmed tokens. The result lives in the arena. */
kjt_status kjti_missing_init(kjti_missing *missing, const kjti_id_rule *rule, const kjti_span *tokens,
                             int64_t count, kjti_arena *arena, kjt_error *err);

/* Whether a value is listed, as the rule would read it. Text must be trimmed. */
kjt_status kjti_is_missing(const kjti_missing *missing, const kjti_id_rule *rule, kjti_lexer *lexer,
                           const kjti_value *value, bool *listed, kjt_error *err);

#endif
