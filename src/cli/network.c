#include "cli/network.h"

#include <stdio.h>
#include <string.h>

#include <kjt/ranker.h>

#include "cli/input.h"
#include "cli/messages.h"

void cli_print_network(const kjt_model *model)
{
    kjt_ranker *ranker = NULL;
    kjt_error err;
    const kjt_status status = kjt_ranker_create(model, &ranker, &err);
    if (status == KJT_OK)
        printf("network: %s, whose scores are %s\n", kjt_network_name(kjt_ranker_network(ranker)),
               kjt_ranker_gives_probabilities(ranker) ? "probabilities" : "in the label's units");
    else if (status != KJT_ERR_NOT_FOUND)
        cli_note("the network cannot be used: %s", err.message);
    kjt_ranker_free(ranker);
}

kjt_status cli_require_network(const kjt_model *model, const char *path, kjt_error *err)
{
    kjt_ranker *ranker = NULL;
    const kjt_status status = kjt_ranker_create(model, &ranker, err);
    kjt_ranker_free(ranker);
    if (status != KJT_OK)
        kjti_prefix_error(err, "%s", cli_input_name(path));
    return status;
}

kjt_status cli_check_spec_option(const kjt_model *model, const char *path, kjt_error *err)
{
    const kjt_model_desc *desc = kjt_model_describe(model);
    /* TorchRec's tensors do not count: a spec of their tables alone is usual. */
    for (int64_t i = 0; cli_spec_option() && i < desc->num_metadata; i++)
        if (strcmp(desc->metadata_keys[i], "rank.network") == 0)
            return cli_require_network(model, path, err);
    return KJT_OK;
}
