/* TorchRec's networks, small enough to work out by hand. tests/parity compares them with TorchRec itself. */
#include <math.h>

#include "rank/shop.h"
#include "support/tables.h"

typedef struct tensor {
    const char *name;
    int64_t shape[2];
    float values[3];
} tensor;

enum {
    MOST_TENSORS = 10
};

#define DLRM_LAYERS                                                                                          \
    {"m.dense_arch.model._mlp.0._linear.weight", {1, 1}, {2}},                                               \
        {"m.dense_arch.model._mlp.0._linear.bias", {1}, {1}},                                                \
        {"m.over_arch.model.0._mlp.0._linear.weight", {1, 2}, {1, -0.125F}},                                 \
        {"m.over_arch.model.0._mlp.0._linear.bias", {1}, {0.5F}},                                            \
        {"m.over_arch.model.1.weight", {1, 1}, {0.5F}},                                                      \
    {                                                                                                        \
        "m.over_arch.model.1.bias", {1},                                                                     \
        {                                                                                                    \
            -0.5F                                                                                            \
        }                                                                                                    \
    }

/* Each makes 3 of the dense value, and the field is 4. */
static const struct {
    kjt_network network;
    float logit;
    tensor tensors[MOST_TENSORS];
} MODELS[] = {
    {KJT_NETWORK_DLRM, 0.5F, {DLRM_LAYERS}}, /* the mix is 3, 12 */
    {KJT_NETWORK_DCN,
     6, /* 12, -4 */
     {DLRM_LAYERS,
      {"m.inter_arch.crossnet.V_kernels.0", {1, 2}, {0.5F, 0.25F}},
      {"m.inter_arch.crossnet.W_kernels.0", {2, 1}, {1, -1}},
      {"m.inter_arch.crossnet.bias.0", {2}, {0.5F, 0.5F}}}},
    {KJT_NETWORK_DEEPFM,
     0.25F, /* 3, 3, 12 */
     {{"m.dense_arch.model.0.weight", {1, 1}, {2}},
      {"m.dense_arch.model.0.bias", {1}, {1}},
      {"m.inter_arch.deep_fm.dense_module.0.weight", {1, 2}, {1, -0.125F}},
      {"m.inter_arch.deep_fm.dense_module.0.bias", {1}, {0.5F}},
      {"m.over_arch.model.0.weight", {1, 3}, {0.5F, -1, 0.125F}},
      {"m.over_arch.model.0.bias", {1}, {0.25F}}}},
};

static kjt_model *model_of(const tensor *tensors)
{
    kjt_extra extras[MOST_TENSORS];
    const kjt_extra *list[MOST_TENSORS];
    kjt_model_desc desc = {sizeof desc,
                           EBC(TABLES(TABLE(.name = "a", .num_embeddings = 1, .embedding_dim = 1,
                                            .data = F32(4).data, .flags = KJT_TABLE_COPY))),
                           .spec =
                               spec_of("{\"features\": [{\"name\": \"a\"}], \"dense\": [{\"name\": \"x\"}]}"),
                           .extras = list};
    for (int64_t i = 0; i < MOST_TENSORS && tensors[i].name; i++) {
        const int64_t *shape = tensors[i].shape;
        extras[i] = (kjt_extra){sizeof *extras,
                                tensors[i].name,
                                "F32",
                                shape,
                                shape[1] ? 2 : 1,
                                tensors[i].values,
                                4 * shape[0] * (shape[1] ? shape[1] : 1)};
        list[desc.num_extras++] = &extras[i];
    }
    kjt_model *model = NULL;
    OK(kjt_model_create(&desc, &model, &err));
    return model;
}

static kjt_status import(const tensor *tensors, kjt_ranker **ranker)
{
    kjt_model *model = model_of(tensors);
    const kjt_status status = kjt_ranker_create(model, ranker, &err);
    kjt_model_free(model);
    return status;
}

TEST_EACH(torchrecs_networks_score_by_their_formulas, COUNT(MODELS))
{
    kjt_ranker *ranker = NULL;
    kjt_scorer *scorer = NULL;
    OK(import(MODELS[_i].tensors, &ranker));
    ck_assert_int_eq(kjt_ranker_network(ranker), MODELS[_i].network);
    OK(kjt_scorer_create(ranker, 1, &scorer, &err));
    const kjt_field fields[] = {kjt_text_field("a", "0"), kjt_text_field("x", "1")};
    float score = 0;
    OK(kjt_scorer_score(scorer, &(kjt_query){sizeof(kjt_query), fields, 2, 1}, &score, &err));
    ck_assert_float_eq_tol(score, 1 / (1 + expf(-MODELS[_i].logit)), 1e-7);
    kjt_scorer_free(scorer);
    kjt_ranker_free(ranker);
}

static kjt_status try_import(void *model)
{
    kjt_ranker *ranker = NULL;
    const kjt_status status = kjt_ranker_create(model, &ranker, &err);
    kjt_ranker_free(ranker);
    return status;
}

TEST_EACH(importing_survives_each_refused_allocation, COUNT(MODELS))
{
    kjt_model *model = model_of(MODELS[_i].tensors);
    ck_assert_int_gt(refuse_each_allocation(try_import, model), 2);
    kjt_model_free(model);
}

TEST(a_tensor_that_does_not_fit_is_named)
{
    static const struct {
        int place;
        tensor instead;
        const char *message;
    } cases[] = {
        {1, {"other", {1}}, "lacks its tensor 'm.dense_arch.model._mlp.0._linear.bias'"},
        {0, {"m.dense_arch.model._mlp.0._linear.weight", {1, 2}}, "takes 2 inputs, but would get 1"},
        {4, {"m.over_arch.model.1.weight", {2, 1}}, "for 1 output"},
        {5, {"m.over_arch.model.1.bias", {1}, {INFINITY}}, "it holds inf"},
        {6, {"m.inter_arch.projection.weight", {1}}, "has no place"},
        {6, {"n.over_arch.model.1.weight", {1, 1}}, "each end a network"},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        tensor tensors[MOST_TENSORS];
        memcpy(tensors, MODELS[0].tensors, sizeof tensors);
        tensors[cases[i].place] = cases[i].instead;
        FAILS(import(tensors, &(kjt_ranker *){0}), KJT_ERR_FORMAT, cases[i].message);
    }
}
