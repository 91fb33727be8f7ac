#include "rows/agreement.h"

kjt_status kjti_admit_part(kjti_agreement *agreement, const kjti_layout *layout, kjt_error *err)
{
    if (agreement->width && layout->width && layout->width != agreement->width)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "its rows have %" PRId64 " columns, but those of earlier parts have %" PRId64,
                         layout->width, agreement->width);
    if (agreement->order && layout->order && layout->order != agreement->order)
        return kjti_fail(
            err, KJT_ERR_FORMAT,
            "the columns that the spec reads by position or as a range have other names here than in "
            "earlier parts");
    agreement->width = layout->width ? layout->width : agreement->width;
    agreement->order = layout->order ? layout->order : agreement->order;
    return KJT_OK;
}

kjt_status kjti_end_part(kjti_agreement *agreement, const kjti_input *input, kjt_error *err)
{
    const kjti_layout *layout = &input->layout;
    if (!agreement->has_come &&
        !(agreement->has_come = kjti_alloc_zeroed(layout->num_columns, sizeof(bool), err)))
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < layout->num_columns; i++)
        agreement->has_come[i] |=
            !input->format->lacks || !input->format->lacks(input->state, layout->positions[i]);
    return KJT_OK;
}

kjt_status kjti_require_columns(const kjti_agreement *agreement, const kjti_layout *layout, kjt_error *err)
{
    for (int64_t i = 0; i < layout->num_columns; i++)
        if (layout->columns[i].name && !agreement->has_come[i])
            return kjti_fail(err, KJT_ERR_FORMAT, "no column is named '%.100s' in this part or any before it",
                             layout->columns[i].name);
    return KJT_OK;
}

void kjti_agreement_free(kjti_agreement *agreement)
{
    kjt_free(agreement->has_come);
}
