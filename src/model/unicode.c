/* Hashed text is normalised by utf8proc, whose tables differ in the characters that Unicode added lately. */
#include "model/model.h"
#include "text/tokens.h"

const char *kjti_unicode_of(const kjt_spec *spec)
{
    for (int64_t i = 0; i < spec->num_features; i++) {
        const kjti_feature_spec *feature = &spec->features[i];
        if (!feature->is_cross && feature->ids.kind == KJTI_IDS_HASH && !feature->ids.raw)
            return kjti_unicode_version();
    }
    return spec->num_joins > 0 ? kjti_unicode_version() : NULL;
}

kjt_status kjti_check_unicode(const kjt_model *model, kjt_error *err)
{
    const kjt_model_desc *desc = &model->desc;
    const char *own = kjti_unicode_of(desc->spec);
    for (int64_t i = 0; own && i < desc->num_metadata; i++)
        if (strcmp(desc->metadata_keys[i], KJTI_UNICODE_KEY) == 0 &&
            strcmp(desc->metadata_values[i], own) != 0)
            return kjti_fail(
                err, KJT_ERR_MISMATCH,
                "the model hashed text under Unicode %.20s, but this utf8proc has %s, so characters "
                "that only one knows may get other ids; to accept that, save it without metadata '" KJTI_UNICODE_KEY
                "'",
                desc->metadata_values[i], own);
    return KJT_OK;
}
