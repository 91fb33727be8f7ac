/* What specs and model headers share in reading and writing JSON. */
#ifndef KJTI_JSON_H
#define KJTI_JSON_H

#include <jansson.h>

#include "core/error.h"

enum {
    KJTI_MAX_JSON_VALUES = 1 << 22
};

/* jansson takes up to 80 times the size of its text, so the values are counted before it sees them. */
kjt_status kjti_check_json_size(const char *text, int64_t size, kjt_error *err);

/* What to add to jansson's message where that leaves out a limit or the way round it; otherwise "". */
const char *kjti_json_advice(const json_error_t *fault);

/* All JSON is parsed here. It fails only for lack of memory: for bad JSON, *top is NULL and fault says why.
 */
kjt_status kjti_json_decode(const char *text, int64_t size, json_t **top, json_error_t *fault,
                            kjt_error *err);

/* Parses a document of at most KJT_MAX_SPEC_BYTES, which messages call by the noun. */
kjt_status kjti_json_parse(const char *text, int64_t size, const char *noun, json_t **top, kjt_error *err);
kjt_status kjti_json_load(const char *path, const char *noun, json_t **top, kjt_error *err);

/* Whether text is within the limits of kjti_json_parse. */
kjt_status kjti_check_document(const char *text, int64_t size, const char *noun, kjt_error *err);

/* A top object as text for kjt_free, with a line for each field and each item of its lists. */
kjt_status kjti_json_to_text(json_t *top, char **text, kjt_error *err);

static inline kjt_status kjti_json_failure(kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory while handling JSON");
}

#endif
