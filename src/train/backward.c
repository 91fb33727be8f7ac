/* The public backward calls. Each binds its lookups as the forward call does, with gradients for outputs. */
#include "core/error.h"
#include "embedding/collection.h"
#include "embedding/functional.h"
#include "train/position_gradient.h"
#include "train/step.h"

typedef enum purpose {
    ADD_TO_GRADIENT,
    ADD_TO_PENDING,
    UPDATE,
} purpose;

/* Where a call's gradient goes. The purpose says which of the two handles the caller gave. */
typedef struct target {
    purpose purpose;
    kjt_optimizer *optimizer;
    kjt_gradient *gradient;
} target;

static bool reaches_a_table(const kjt_gradient *gradient, kjti_backward call)
{
    for (int64_t i = 0; i < call.count; i++)
        if (kjti_gradient_index(gradient, call.lookups[i].table) >= 0)
            return true;
    return false;
}

/* ebc is NULL unless the lookups are a pooled collection's. */
static kjt_status run(target to, kjti_backward call, const kjt_ebc *ebc, kjt_workspace *workspace,
                      kjt_error *err)
{
    const char *noun = to.purpose == ADD_TO_GRADIENT ? "gradient" : "optimizer";
    kjt_gradient *gradient = to.optimizer ? to.optimizer->pending : to.gradient;
    if (!gradient)
        return kjti_fail(err, KJT_ERR_INVALID, "%s is NULL", noun);
    bool reached = call.count == 0 || reaches_a_table(gradient, call);
    if (ebc)
        KJTI_TRY(kjti_sum_positions(gradient, ebc, call.lookups, workspace, &reached, err));
    if (!reached)
        return kjti_fail(err, KJT_ERR_NOT_FOUND,
                         "the %s was not created for table '%s', or any other of this call", noun,
                         call.lookups[0].table->desc.name);
    if (to.purpose == UPDATE)
        return kjti_update(to.optimizer, call, workspace, err);
    KJTI_TRY(kjti_sum_gradients(gradient, call, workspace, err));
    kjti_keep_sums(gradient);
    if (ebc)
        kjti_keep_positions(gradient);
    return KJT_OK;
}

/* ---- Pooled collections ---- */

static kjt_status through_ebc(target to, const kjt_ebc *ebc, const kjt_tensor *batch,
                              kjt_workspace *workspace, kjt_matrix gradient, kjt_error *err)
{
    KJTI_REQUIRE(ebc, err);
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    kjti_backward call = {.count = ebc->collection.num_outputs, .kind = KJTI_POOLED};
    kjt_status status =
        kjti_ebc_bind(ebc, batch, workspace, gradient, kjti_fp32_role("the gradient"), &call.lookups, err);
    if (status == KJT_OK)
        status = run(to, call, ebc, workspace, err);
    return kjti_workspace_end(workspace, &temporary, status);
}

kjt_status kjt_gradient_add_ebc(kjt_gradient *gradient, const kjt_ebc *ebc, const kjt_tensor *batch,
                                kjt_workspace *workspace, kjt_matrix out_gradient, kjt_error *err)
{
    return through_ebc((target){ADD_TO_GRADIENT, NULL, gradient}, ebc, batch, workspace, out_gradient, err);
}

kjt_status kjt_ebc_backward(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace,
                            kjt_matrix gradient, kjt_optimizer *optimizer, kjt_error *err)
{
    return through_ebc((target){ADD_TO_PENDING, optimizer}, ebc, batch, workspace, gradient, err);
}

kjt_status kjt_ebc_update(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace,
                          kjt_matrix gradient, kjt_optimizer *optimizer, kjt_error *err)
{
    return through_ebc((target){UPDATE, optimizer}, ebc, batch, workspace, gradient, err);
}

/* ---- Sequence collections ---- */

static kjt_status through_ec(target to, const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                             kjt_workspace *workspace, const kjt_matrix *gradients, kjt_error *err)
{
    KJTI_REQUIRE(ec, err);
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    kjti_backward call = {.count = ec->collection.num_outputs,
                          .kind = form == KJT_COMPACT ? KJTI_COMPACT_SEQUENCE : KJTI_EXPANDED_SEQUENCE};
    kjt_status status = kjti_ec_bind(ec, batch, form, workspace, gradients, kjti_fp32_role("its gradient"),
                                     &call.lookups, err);
    if (status == KJT_OK)
        status = run(to, call, NULL, workspace, err);
    return kjti_workspace_end(workspace, &temporary, status);
}

kjt_status kjt_gradient_add_ec(kjt_gradient *gradient, const kjt_ec *ec, const kjt_tensor *batch,
                               kjt_sequence_form form, kjt_workspace *workspace,
                               const kjt_matrix *out_gradients, kjt_error *err)
{
    return through_ec((target){ADD_TO_GRADIENT, NULL, gradient}, ec, batch, form, workspace, out_gradients,
                      err);
}

kjt_status kjt_ec_backward(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                           kjt_workspace *workspace, const kjt_matrix *gradients, kjt_optimizer *optimizer,
                           kjt_error *err)
{
    return through_ec((target){ADD_TO_PENDING, optimizer}, ec, batch, form, workspace, gradients, err);
}

kjt_status kjt_ec_update(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                         kjt_workspace *workspace, const kjt_matrix *gradients, kjt_optimizer *optimizer,
                         kjt_error *err)
{
    return through_ec((target){UPDATE, optimizer}, ec, batch, form, workspace, gradients, err);
}

/* ---- One table ---- */

static kjt_status through_bags(target to, const kjt_table *table, const kjt_bags_desc *bags,
                               kjt_workspace *workspace, kjt_matrix gradient, kjt_error *err)
{
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    kjti_single_lookup single;
    kjt_status status =
        kjti_bind_bags(table, bags, workspace, gradient, kjti_fp32_role("the gradient"), &single, err);
    if (status == KJT_OK)
        status = run(to, (kjti_backward){&single.lookup, 1, KJTI_POOLED}, NULL, workspace, err);
    return kjti_workspace_end(workspace, &temporary, status);
}

kjt_status kjt_gradient_add_embedding_bag(kjt_gradient *gradient, const kjt_table *table,
                                          const kjt_bags_desc *bags, kjt_workspace *workspace,
                                          kjt_matrix out_gradient, kjt_error *err)
{
    return through_bags((target){ADD_TO_GRADIENT, NULL, gradient}, table, bags, workspace, out_gradient, err);
}

kjt_status kjt_embedding_bag_backward(const kjt_table *table, const kjt_bags_desc *bags,
                                      kjt_workspace *workspace, kjt_matrix gradient, kjt_optimizer *optimizer,
                                      kjt_error *err)
{
    return through_bags((target){ADD_TO_PENDING, optimizer}, table, bags, workspace, gradient, err);
}

static kjt_status through_ids(target to, const kjt_table *table, kjt_array ids, kjt_workspace *workspace,
                              kjt_matrix gradient, kjt_error *err)
{
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    kjti_single_lookup single;
    kjt_status status =
        kjti_bind_ids(table, ids, workspace, gradient, kjti_fp32_role("the gradient"), &single, err);
    if (status == KJT_OK)
        status = run(to, (kjti_backward){&single.lookup, 1, KJTI_EXPANDED_SEQUENCE}, NULL, workspace, err);
    return kjti_workspace_end(workspace, &temporary, status);
}

kjt_status kjt_gradient_add_embedding(kjt_gradient *gradient, const kjt_table *table, kjt_array ids,
                                      kjt_workspace *workspace, kjt_matrix out_gradient, kjt_error *err)
{
    return through_ids((target){ADD_TO_GRADIENT, NULL, gradient}, table, ids, workspace, out_gradient, err);
}

kjt_status kjt_embedding_backward(const kjt_table *table, kjt_array ids, kjt_workspace *workspace,
                                  kjt_matrix gradient, kjt_optimizer *optimizer, kjt_error *err)
{
    return through_ids((target){ADD_TO_PENDING, optimizer}, table, ids, workspace, gradient, err);
}
