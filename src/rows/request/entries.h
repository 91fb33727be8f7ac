/* Under a spec for libsvm or libffm, a feature's text is a list like "2:1 22:0.86", as it is in a file. */
#ifndef KJTI_REQUEST_ENTRIES_H
#define KJTI_REQUEST_ENTRIES_H

#include "rows/request/state.h"

/* Whether the field is such a list, and more than a bare id. */
static inline bool kjti_has_entries(const kjt_request *request, int64_t key, const kjt_field *field)
{
    const kjti_feature_spec *feature = &request->encoder.spec->features[key];
    if (!request->encoder.spec->is_sparse || !field->text || feature->origin != KJTI_OF_ROW ||
        !kjti_is_one_token(feature))
        return false;
    for (int64_t i = 0; i < field->size; i++)
        if (field->text[i] == ':' || kjti_is_blank(field->text[i]))
            return true;
    return false;
}

kjt_status kjti_encode_entries(kjti_encoder *encoder, int64_t key, const kjt_field *field, kjt_error *err);

#endif
