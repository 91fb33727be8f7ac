#include "rank/served.h"

#include "rank/stored.h"
#include "rank/torchrec.h"

/* It has the first two, or the last. */
struct kjt_ranker {
    kjt_model *model;
    void *network;
    kjt_live *live;
};

static void free_network(void *network)
{
    if (network)
        kjti_network_free(network);
    kjt_free(network);
}

static kjt_status make_network(void *context, const kjt_model *model, void **network, kjt_error *err)
{
    (void)context;
    kjti_network *made = kjti_zeros(1, sizeof *made, err);
    kjt_status status = made ? kjti_network_load(made, model, err) : KJT_ERR_NO_MEMORY;
    if (status == KJT_ERR_NOT_FOUND && kjti_is_torchrecs(model))
        status = kjti_network_import(made, model, err);
    if (status == KJT_OK)
        *network = made;
    else
        free_network(made);
    return status;
}

kjt_status kjt_ranker_create(const kjt_model *model, kjt_ranker **ranker, kjt_error *err)
{
    KJTI_REQUIRE(model, err);
    KJTI_REQUIRE(ranker, err);
    kjt_ranker *made = kjti_zeros(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    made->model = kjt_model_retain(model);
    const kjt_status status = make_network(NULL, model, &made->network, err);
    if (status == KJT_OK)
        *ranker = made;
    else
        kjt_ranker_free(made);
    return status;
}

kjt_status kjt_ranker_create_live(kjt_live *live, kjt_ranker **ranker, kjt_error *err)
{
    KJTI_REQUIRE(ranker, err);
    KJTI_TRY(kjt_live_derive(live, make_network, NULL, free_network, err));
    kjt_ranker *made = kjti_zeros(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    made->live = kjt_live_retain(live);
    *ranker = made;
    return KJT_OK;
}

void kjt_ranker_free(kjt_ranker *ranker)
{
    if (!ranker)
        return;
    free_network(ranker->network);
    kjt_model_free(ranker->model);
    kjt_live_free(ranker->live);
    kjt_free(ranker);
}

kjti_served kjti_enter_ranker(const kjt_ranker *ranker)
{
    if (!ranker->live)
        return (kjti_served){ranker->model, ranker->network};
    const kjt_snapshot *now = kjt_live_enter(ranker->live);
    return (kjti_served){now->model, now->derived, now};
}

kjti_shape kjti_shape_of(const kjt_ranker *ranker)
{
    const kjti_served now = kjti_enter_ranker(ranker);
    const kjti_shape shape = now.network->shape;
    kjt_live_leave(now.snapshot);
    return shape;
}

const kjt_model *kjt_ranker_model(const kjt_ranker *ranker)
{
    return ranker->model;
}

kjt_network kjt_ranker_network(const kjt_ranker *ranker)
{
    return kjti_shape_of(ranker).kind;
}

bool kjt_ranker_gives_probabilities(const kjt_ranker *ranker)
{
    return kjti_shape_of(ranker).is_binary;
}
