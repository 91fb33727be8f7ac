/* EmbeddingCollection. */
#include "embedding/collection.h"
#include "jagged/tensor.h"

kjt_status kjt_ec_create(const kjt_collection_desc *desc, kjt_ec **ec, kjt_error *err)
{
    KJTI_REQUIRE(ec, err);
    kjt_collection_desc given;
    KJTI_TRY(kjti_read_desc(desc, &given, sizeof given, err));
    if ((given.flags & KJT_COLLECTION_WEIGHTED) || given.num_position_features != 0)
        return kjti_fail(err, KJT_ERR_INVALID, "a sequence collection takes no weights");
    kjt_ec *made = kjti_alloc_zeroed(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    const kjt_status status = kjti_collection_init(&made->collection, &given, NULL, 0, err);
    if (status == KJT_OK)
        *ec = made;
    else
        kjt_ec_free(made);
    return status;
}

void kjt_ec_free(kjt_ec *ec)
{
    if (ec)
        kjti_collection_destroy(&ec->collection);
    kjt_free(ec);
}

const kjt_collection_desc *kjt_ec_describe(const kjt_ec *ec)
{
    return &ec->collection.desc;
}

int64_t kjt_ec_num_outputs(const kjt_ec *ec)
{
    return ec->collection.num_outputs;
}

const kjt_output *kjt_ec_output(const kjt_ec *ec, int64_t index)
{
    return kjti_collection_output(&ec->collection, index);
}

static int64_t count_rows(const kjt_jagged *input, kjt_sequence_form form)
{
    if (form == KJT_COMPACT || !input->inverse)
        return input->values.count;
    int64_t rows = 0;
    for (int64_t sample = 0; sample < input->num_samples; sample++)
        rows = kjti_add(rows, kjt_jagged_length(input, sample));
    return rows;
}

static kjt_status bind_inputs(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                              kjt_workspace *workspace, kjti_lookup **lookups, kjt_error *err)
{
    KJTI_REQUIRE(ec, err);
    if (form != KJT_EXPANDED && form != KJT_COMPACT)
        return kjti_fail(err, KJT_ERR_INVALID, "form is %d, not KJT_EXPANDED or KJT_COMPACT", (int)form);
    KJTI_TRY(kjti_bind(&ec->collection, batch, workspace, lookups, err));
    for (kjti_lookup *lookup = *lookups; lookup < *lookups + ec->collection.num_outputs; lookup++) {
        lookup->input.weights = NULL;
        lookup->num_out_rows = count_rows(&lookup->input, form);
    }
    return KJT_OK;
}

static kjt_status list_row_counts(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                                  kjt_workspace *workspace, int64_t *rows, kjt_error *err)
{
    kjti_lookup *lookups = NULL;
    KJTI_TRY(bind_inputs(ec, batch, form, workspace, &lookups, err));
    for (int64_t i = 0; i < ec->collection.num_outputs; i++) {
        KJTI_REQUIRE(rows, err);
        rows[i] = lookups[i].num_out_rows;
    }
    return KJT_OK;
}

kjt_status kjt_ec_count_rows(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                             kjt_workspace *workspace, int64_t *rows, kjt_error *err)
{
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    return kjti_workspace_end(workspace, &temporary, list_row_counts(ec, batch, form, workspace, rows, err));
}

kjt_status kjti_ec_bind(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                        kjt_workspace *workspace, const kjt_matrix *outs, kjti_role role,
                        kjti_lookup **lookups, kjt_error *err)
{
    KJTI_TRY(bind_inputs(ec, batch, form, workspace, lookups, err));
    for (int64_t i = 0; i < ec->collection.num_outputs; i++) {
        KJTI_REQUIRE(outs, err);
        kjti_lookup *lookup = &(*lookups)[i];
        const kjt_status status = kjti_check_typed_shape(outs[i], role.types, lookup->num_out_rows,
                                                         lookup->rows->dim, role.name, err);
        if (status != KJT_OK) {
            kjti_prefix_error(err, "output '%s'", ec->collection.output_names[i]);
            return status;
        }
        lookup->out = kjti_rows_of(outs[i]);
    }
    return kjti_translate_outputs(&ec->collection, *lookups, workspace, err);
}

kjt_status kjt_ec_forward(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                          kjt_workspace *workspace, const kjt_matrix *outs, kjt_error *err)
{
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    kjti_lookup *lookups = NULL;
    kjt_status status =
        kjti_ec_bind(ec, batch, form, workspace, outs, kjti_output_role("its matrix"), &lookups, err);
    if (status == KJT_OK)
        status = kjti_check_apart(outs, ec->collection.num_outputs, lookups, ec->collection.num_outputs,
                                  workspace, err);
    if (status == KJT_OK)
        status = kjti_gather(lookups, ec->collection.num_outputs, form, workspace, err);
    return kjti_workspace_end(workspace, &temporary, status);
}

static void copy_structure(const kjt_jagged *input, kjt_sequence_form form, kjti_feature *output)
{
    if (form == KJT_EXPANDED) {
        for (int64_t sample = 0; sample < input->num_samples; sample++)
            output->offsets[sample + 1] = output->offsets[sample] + kjt_jagged_length(input, sample);
        return;
    }
    kjti_copy(output->offsets, input->offsets, (input->num_bags + 1) * (int64_t)sizeof(int64_t));
    if (input->inverse)
        kjti_copy(output->inverse, input->inverse, input->num_samples * (int64_t)sizeof(int64_t));
}

static kjt_status fill_sequences(kjti_lookup *lookups, const char *const *names, kjt_sequence_form form,
                                 kjt_workspace *workspace, kjt_tensor *draft, kjt_error *err)
{
    draft->type = KJT_F32;
    draft->weighted = false;
    if (form == KJT_EXPANDED)
        draft->has_inverse = draft->variable_stride = false;
    for (int64_t i = 0; i < draft->num_keys; i++) {
        const kjt_jagged *input = &lookups[i].input;
        draft->features[i] = (kjti_feature){
            .key = names[i],
            .num_bags = form == KJT_COMPACT ? input->num_bags : input->num_samples,
            .num_entries = lookups[i].num_out_rows,
            .width = lookups[i].rows->dim,
            .indirect = form == KJT_COMPACT && input->inverse,
        };
    }
    KJTI_TRY(kjti_tensor_allocate(draft, err));
    for (int64_t i = 0; i < draft->num_keys; i++) {
        kjti_feature *output = &draft->features[i];
        copy_structure(&lookups[i].input, form, output);
        lookups[i].out = (kjti_out_rows){.data = (float *)output->values, .stride = output->width};
    }
    return kjti_gather(lookups, draft->num_keys, form, workspace, err);
}

static kjt_status look_up(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                          kjt_workspace *workspace, kjt_tensor **sequences, kjt_error *err)
{
    KJTI_REQUIRE(sequences, err);
    kjti_lookup *lookups = NULL;
    KJTI_TRY(bind_inputs(ec, batch, form, workspace, &lookups, err));
    KJTI_TRY(kjti_translate_outputs(&ec->collection, lookups, workspace, err));
    kjt_tensor *draft = NULL;
    KJTI_TRY(kjti_tensor_draft(batch, ec->collection.num_outputs, &draft, err));
    const kjt_status status =
        fill_sequences(lookups, ec->collection.output_names, form, workspace, draft, err);
    return kjti_tensor_publish(draft, status, sequences);
}

kjt_status kjt_ec_lookup(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                         kjt_workspace *workspace, kjt_tensor **sequences, kjt_error *err)
{
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    return kjti_workspace_end(workspace, &temporary, look_up(ec, batch, form, workspace, sequences, err));
}
