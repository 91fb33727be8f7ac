#include "cli/network.h"

#include <stdio.h>

#include <kjt/ranker.h>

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
