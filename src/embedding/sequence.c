/* Sequence lookup. A repeated bag is read from the table again: its rows are in cache by then, and copying
 * the earlier output would cost as much. */
#include "core/array.h"
#include "core/error.h"
#include "embedding/lookup.h"

static bool needs_expanding(const kjti_lookup *lookup, kjt_sequence_form form)
{
    return form == KJT_EXPANDED && lookup->input.inverse;
}

static void expand_ids(const kjt_jagged *input, char *ids)
{
    const int64_t id_size = kjti_type_size(input->values.type);
    for (int64_t sample = 0; sample < input->num_samples; sample++) {
        const int64_t size = kjt_jagged_length(input, sample) * id_size;
        kjti_copy(ids, kjti_advance(input->values.data, input->offsets[input->inverse[sample]] * id_size),
                  size);
        ids += size;
    }
}

kjt_status kjti_gather(kjti_lookup *lookups, int64_t count, kjt_sequence_form form, kjt_workspace *workspace,
                       kjt_error *err)
{
    int64_t num_expanded = 0;
    for (int64_t i = 0; i < count; i++)
        num_expanded =
            kjti_add(num_expanded, needs_expanding(&lookups[i], form) ? lookups[i].num_out_rows : 0);
    int64_t *expanded = kjti_scratch(workspace, KJTI_SCRATCH_POOLED, num_expanded, sizeof *expanded, err);
    kjti_strip *strips = kjti_scratch(workspace, KJTI_SCRATCH_STRIPS, count, sizeof *strips, err);
    if (!expanded || !strips)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        kjti_lookup *lookup = &lookups[i];
        strips[i] = (kjti_strip){lookup->rows, lookup->input.values, .count = lookup->num_out_rows,
                                 .out = lookup->out, .saw_bad_id = &lookup->saw_bad_id};
        if (needs_expanding(lookup, form)) {
            expand_ids(&lookup->input, (char *)expanded);
            strips[i].ids = (kjt_array){expanded, lookup->num_out_rows, lookup->input.values.type, 0};
            expanded += lookup->num_out_rows;
        }
    }
    KJTI_TRY(kjti_run_strips(strips, count, workspace, err));
    return kjti_settle_bad_ids(lookups, count, workspace, err);
}
