#include "rows/layout.h"

static int64_t without_labels(const kjt_spec *spec, int64_t position)
{
    int64_t before = 0;
    for (int64_t i = 0; i < spec->num_labels; i++)
        before += !spec->labels[i].column.name && spec->labels[i].column.position < position;
    return position - before;
}

kjt_status kjti_layout_init(kjti_layout *layout, const kjt_spec *spec, uint64_t flags, kjt_error *err)
{
    const int64_t num_dense = flags & KJT_READ_DENSE ? spec->num_dense : 0;
    const int64_t num_labels = flags & KJT_READ_LABELS ? spec->num_labels : 0;
    const int64_t count = 2 * spec->num_features + num_dense + num_labels;
    *layout = (kjti_layout){spec, flags, .num_columns = count, .decimal = '.', .row_noun = "line"};
    if (flags & KJT_READ_UNLABELED && num_labels > 0)
        return kjti_fail(err, KJT_ERR_INVALID, "labels cannot be read from a file that is --unlabeled");
    kjti_column *next = kjti_alloc(count, sizeof *next, err);
    layout->columns = next;
    layout->positions = kjti_alloc(count, sizeof *layout->positions, err);
    if (!next || !layout->positions)
        return KJT_ERR_NO_MEMORY;

    for (int64_t k = 0; k < spec->num_features; k++)
        *next++ = spec->features[k].column;
    for (int64_t k = 0; k < spec->num_features; k++)
        *next++ = spec->features[k].weight_column;
    for (int64_t n = 0; n < num_dense; n++)
        *next++ = spec->dense[n].column;
    for (int64_t n = 0; n < num_labels; n++)
        *next++ = spec->labels[n].column;
    for (int64_t i = 0; i < count; i++) {
        const int64_t position = layout->columns[i].position;
        layout->positions[i] = flags & KJT_READ_UNLABELED ? without_labels(spec, position) : position;
    }
    return KJT_OK;
}

void kjti_layout_free(kjti_layout *layout)
{
    kjt_free(layout->positions);
    kjt_free(layout->columns);
}
