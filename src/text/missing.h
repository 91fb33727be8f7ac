/* The values that a spec lists as standing for no value. */
#ifndef KJTI_MISSING_H
#define KJTI_MISSING_H

#include "text/ids.h"

/* Tokens that mean no value, in canonical form. */
typedef struct kjti_missing {
    const char *const *tokens;
    const double *numbers; /* what each reads as, or NaN */
    int64_t count;
} kjti_missing;

/* Whether a value is listed, as the rule would read it. Text must be trimmed. */
kjt_status kjti_is_missing(const kjti_missing *missing, const kjti_id_rule *rule, kjti_lexer *lexer,
                           const kjti_value *value, bool *listed, kjt_error *err);

#endif
