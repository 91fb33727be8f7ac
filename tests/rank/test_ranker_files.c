/* Models whose network is damaged. */
#include <math.h>
#include <stdio.h>

#include "rank/couples.h"
#include "rank/shop.h"

static kjt_status try_ranker(const kjt_model_desc *desc)
{
    kjt_model *model = NULL;
    kjt_ranker *ranker = NULL;
    OK(kjt_model_create(desc, &model, &err));
    const kjt_status status = kjt_ranker_create(model, &ranker, &err);
    kjt_ranker_free(ranker);
    kjt_model_free(model);
    return status;
}

static kjt_model_desc shop_desc(kjt_network network)
{
    train_shop(PLAIN_SPEC, network);
    const kjt_model *model = model_at("model", 0);
    static const char *const keys[] = {"rank.network", "rank.couples"};
    const char **values = test_alloc(COUNT(keys), sizeof *values);
    for (int i = 0; i < COUNT(keys); i++)
        values[i] = metadata_of(model, keys[i]);
    kjt_model_desc desc = *kjt_model_describe(model);
    desc.metadata_keys = keys;
    desc.metadata_values = values;
    desc.num_metadata = COUNT(keys);
    OK(try_ranker(&desc));
    return desc;
}

TEST(a_damaged_description_is_refused)
{
    static const char *const cases[][3] = {
        {"{", "[", "is damaged"},
        {"\"dcn\"", "\"tree\"", "its kind is unknown"},
        {"\"dcn\"", "\"fm\"", "hidden layers"},
        {"\"kind\"", "\"future\": 1, \"kind\"", "needs a newer kjt"},
        {"\"binary\": true", "\"binary\": 1", "is damaged"},
        {"[40, 12]", "40", "is damaged"},
        {"[40, 12]", "[40, -1]", "the width of a layer"},
        {"[40, 12]", "[40, \"12\"]", "the width of a layer"},
        {"[40, 12]", "[40, 9223372036854775807]", "the width of a layer"},
        {"[40, 12]", "[40, 13]", "rank.top.1.weight"},
        {"[40, 12]", "[8192, 8192, 8192, 8192]", "rank.top.0.weight"},
        {"[40, 12]", "[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", "hidden layers"},
    };
    kjt_model_desc desc = shop_desc(KJT_NETWORK_DCN);
    const char *sound = *desc.metadata_values;
    char damaged[1000];
    const char *const values[] = {damaged, desc.metadata_values[1]};
    desc.metadata_values = values;
    const int64_t bytes_before = bytes_allocated_so_far();
    for (int i = 0; i < COUNT(cases); i++) {
        const char *at = strstr(sound, cases[i][0]);
        ck_assert_ptr_nonnull(at);
        (void)snprintf(damaged, sizeof damaged, "%.*s%s%s", (int)(at - sound), sound, cases[i][1],
                       at + strlen(cases[i][0]));
        ck_assert_int_ne(try_ranker(&desc), KJT_OK);
        ck_assert_msg(strstr(err.message, cases[i][2]), "case %d: %s", i, err.message);
    }
    /* What a file only claims to hold gets no memory. */
    ck_assert_int_lt(bytes_allocated_so_far() - bytes_before, 10 << 20);
    desc.num_metadata = 0;
    FAILS(try_ranker(&desc), KJT_ERR_NOT_FOUND, "no network");
}

TEST(a_damaged_list_of_couples_is_refused)
{
    static const char *const cases[] = {
        "",
        "[",
        "{}",
        "[1]",
        JSON([["user", "item"]]),
             JSON([["user", "item", 1, 1]]),
                  JSON([["user", 1, 1]]),
                       JSON([["user", "colour", 1]]),
                            JSON([["user", "age", 1]]),
                                 JSON([["user", "item", 0]]),
                                      JSON([["user", "item", 1], ["user", "item", -1]]),
                                      };
    kjt_model_desc desc = shop_desc(KJT_NETWORK_FM);
    const char *values[] = {desc.metadata_values[0], NULL};
    desc.metadata_values = values;
    for (int i = 0; i < COUNT(cases); i++) {
        values[1] = cases[i];
        FAILS(try_ranker(&desc), KJT_ERR_FORMAT, "rank.couples");
    }
    char *many = test_alloc(KJTI_MOST_COUPLES + 1, 20), *end = many;
    values[1] = many;
    for (int count = 1; count <= KJTI_MOST_COUPLES + 1; count++) {
        end += sprintf(end, "%c[\"user\",\"item\",1]]", count == 1 ? '[' : ',') - 1;
        ck_assert_int_eq(try_ranker(&desc), count > KJTI_MOST_COUPLES ? KJT_ERR_FORMAT : KJT_OK);
    }
    desc.num_metadata = 1;
    FAILS(try_ranker(&desc), KJT_ERR_FORMAT, "rank.couples");
}

TEST_EACH(a_damaged_tensor_is_refused, NUM_NETWORKS)
{
    kjt_model_desc desc = shop_desc(KJT_NETWORK_LINEAR + _i);
    const kjt_extra **extras = test_alloc(desc.num_extras, sizeof(kjt_extra *));
    memcpy(extras, desc.extras, (size_t)desc.num_extras * sizeof(kjt_extra *));
    desc.extras = extras;
    int refused = 0;
    for (int64_t i = 0; i < desc.num_extras; i++) {
        const kjt_extra *sound = extras[i];
        const int64_t fewer = sound->size / 4 - 1;
        float *values = memcpy(test_alloc(sound->size, 1), sound->data, (size_t)sound->size);
        values[fewer] = NAN;
        kjt_extra damaged[] = {*sound, *sound, *sound, *sound};
        damaged[0].name = "another";
        damaged[1].dtype = "I32";
        damaged[2] = (kjt_extra){sizeof *sound, sound->name, "F32", &fewer, 1, values, 4 * fewer};
        damaged[3].data = values;
        /* Other tensors are only for resuming. */
        const bool is_read = strncmp(sound->name, "rank.", 5) == 0 && !strstr(sound->name, "rank.adagrad.");
        for (int d = 0; is_read && d < COUNT(damaged); d++, refused++) {
            extras[i] = &damaged[d];
            FAILS(try_ranker(&desc), KJT_ERR_FORMAT, sound->name);
        }
        extras[i] = sound;
    }
    ck_assert_int_ge(refused, 20);
}
