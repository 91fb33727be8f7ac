/* The one form that a token has, however it was written. */
#ifndef KJTI_TOKENS_H
#define KJTI_TOKENS_H

#include "core/error.h"
#include "text/span.h"

/* What reading text needs besides a rule. It belongs to one thread; free its scratch when done. */
typedef struct kjti_lexer {
    char decimal;           /* '.' or ',' */
    bool unsure_of_decimal; /* refuse 12,345 or 12.345, where the mark may group thousands */
    kjti_buffer scratch;
} kjti_lexer;

bool kjti_is_utf8(kjti_span text);
kjt_status kjti_refuse_encoding(kjti_span text, kjt_error *err);

/* The form in which a token is hashed and compared: NFC, perhaps folded, and "12" for "12.0". It points into
 * the token or the lexer's scratch. */
kjt_status kjti_canonical_token(kjti_lexer *lexer, kjti_span token, bool fold_case, kjti_span *canonical,
                                kjt_error *err);

/* That of the tables which normalise and fold, such as "15.0.0". */
const char *kjti_unicode_version(void);

enum {
    KJTI_INTEGER_TEXT = 20
};

/* An integer in decimal, somewhere in room. */
kjti_span kjti_integer_text(int64_t value, char room[KJTI_INTEGER_TEXT]);

#endif
