#include "rows/request/entries.h"

static kjt_status encode_entry(kjti_encoder *encoder, int64_t key, kjti_span entry, const float *scale,
                               kjt_error *err)
{
    kjti_span id = entry;
    kjti_span weight = kjti_span_of("1");
    (void)kjti_cut_weight(&id, kjti_span_of(":"), &weight);
    if (id.size == 0 || memchr(id.data, ':', (size_t)id.size))
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "'%.*s' is not ID:VALUE; in a request, a name takes the place of libffm's FIELD",
                         KJTI_QUOTED(entry));
    kjti_cell ids = kjti_value_cell(kjti_text_value(id));
    const kjti_cell weights = kjti_value_cell(kjti_text_value(weight));
    ids.scales = scale;
    return kjti_encode_ids(encoder, key, &ids, &weights, err);
}

kjt_status kjti_encode_entries(kjti_encoder *encoder, int64_t key, const kjt_field *field, kjt_error *err)
{
    for (kjti_span rest = kjti_trim((kjti_span){field->text, field->size}); rest.size > 0;) {
        kjti_span entry = {rest.data, 0};
        while (entry.size < rest.size && !kjti_is_blank(rest.data[entry.size]))
            entry.size++;
        KJTI_TRY(encode_entry(encoder, key, entry, field->weights, err));
        rest = kjti_trim(kjti_span_from(rest, entry.size));
    }
    return KJT_OK;
}
