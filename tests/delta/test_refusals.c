/* A delta that does not fit is refused with the reason, by a live model and by applying alike. */
#include <stdio.h>

#include "delta/chain.h"

static chain *chain_of(int count)
{
    chain *run = begin_chain(KJT_SGD, 1);
    for (int d = 0; d < count; d++) {
        train_chain(run);
        add_delta(run);
    }
    return run;
}

static void expect_refusal(kjt_live *live, const char *base, const char *delta, kjt_status status,
                           const char *reason)
{
    FAILS(kjt_live_apply(live, delta, &err), status, reason);
    FAILS(apply_to_file(base, &delta, 1, "applied"), status, reason);
    FAILS(try_load("applied", NULL), KJT_ERR_IO, "No such file");
    expect_same_lookups(live, load_model(base, NULL));
}

TEST(one_for_another_base)
{
    chain *run = chain_of(2);
    OK(kjt_model_save(init_model(kjt_model_spec(run->model), 2), "other", NULL, &err));
    kjt_live *live = open_live("other", 0);
    expect_refusal(live, "other", run->deltas[0], KJT_ERR_MISMATCH, "for another base");
    expect_refusal(live, "other", run->deltas[1], KJT_ERR_MISMATCH, "for another base");
}

TEST(one_that_comes_early_or_twice)
{
    chain *run = chain_of(4);
    kjt_live *live = open_live("base", 0);
    expect_refusal(live, "base", run->deltas[1], KJT_ERR_OUT_OF_ORDER, "out of order");
    OK(kjt_live_apply(live, run->deltas[0], &err));
    OK(kjt_live_apply(live, run->deltas[1], &err));
    OK(apply_to_file("base", run->deltas, 2, "middle"));
    expect_refusal(live, "middle", run->deltas[3], KJT_ERR_OUT_OF_ORDER, "out of order");

    /* A file remembers where it came from. */
    kjt_live *restarted = open_live("middle", KJT_LOAD_COPY);
    for (int d = 0; d < 2; d++) {
        FAILS(kjt_live_apply(live, run->deltas[d], &err), KJT_ERR_ALREADY_APPLIED, "already applied");
        FAILS(kjt_live_apply(restarted, run->deltas[d], &err), KJT_ERR_ALREADY_APPLIED, "already applied");
    }
    bool skipped[4];
    OK(kjt_model_apply(load_model("middle", NULL), run->deltas, 4, "end", NULL, skipped, &err));
    ck_assert(skipped[0] && skipped[1] && !skipped[2] && !skipped[3]);
    OK(kjt_model_save(run->model, "full", NULL, &err));
    expect_same_tensors("end", "full");

    diff_files("base", "full", "shortcut");
    expect_refusal(live, "middle", "shortcut", KJT_ERR_OUT_OF_ORDER, "before later deltas");
    FAILS(apply_to_file("base", NAMES("delta1", "delta0"), "end"), KJT_ERR_OUT_OF_ORDER,
          "must come after delta0");
}

TEST(one_that_is_cut_short_anywhere)
{
    const file_bytes whole = read_bytes(chain_of(1)->deltas[0]);
    kjt_live *live = open_live("base", 0);
    for (int64_t size = 0; size < whole.size; size += size < 20 || size > whole.size - 200 ? 1 : 97)
        FAILS(kjt_live_apply(live, write_bytes("cut", whole.data, size), &err), KJT_ERR_FORMAT, "cut short");
    expect_refusal(live, "base", "cut", KJT_ERR_FORMAT, "cut short");
}

TEST(one_with_any_byte_damaged)
{
    const file_bytes whole = read_bytes(chain_of(1)->deltas[0]);
    kjt_live *live = open_live("base", KJT_LOAD_COPY);
    for (int64_t at = 8; at < whole.size; at += 1 + random_below(8)) {
        const uint8_t bit = (uint8_t)(1 << random_below(8));
        ((uint8_t *)whole.data)[at] ^= bit;
        ck_assert_int_eq(kjt_live_apply(live, write_bytes("damaged", whole.data, whole.size), &err),
                         KJT_ERR_FORMAT);
        ck_assert_msg(strstr(err.message, " is damaged"), "%s", err.message);
        ((uint8_t *)whole.data)[at] ^= bit;
    }
    expect_refusal(live, "base", "damaged", KJT_ERR_FORMAT, "is damaged");
}

TEST(a_damaged_base_gets_no_new_checksums)
{
    chain *run = chain_of(1);
    const file_bytes base = read_bytes("base");
    for (int64_t at = base.size - 2000; at < base.size - 1000; at++)
        base.data[at] ^= 1;
    write_bytes("damaged", base.data, base.size);
    FAILS(apply_to_file("damaged", run->deltas, 1, "applied"), KJT_ERR_FORMAT, "the base is damaged");
    FAILS(kjt_model_diff(run->model, load_model("damaged", NULL), "delta", NULL, &err), KJT_ERR_FORMAT,
          "the new model: tensor");
}

TEST(a_model_and_a_delta_are_not_taken_for_each_other)
{
    chain *run = chain_of(1);
    expect_refusal(open_live("base", 0), "base", "base", KJT_ERR_FORMAT, "a model and not a delta");
    FAILS(try_load(run->deltas[0], NULL), KJT_ERR_FORMAT, "a delta and not a model");
    FAILS(kjt_model_apply(run->model, run->deltas, KJT_MAX_DELTAS + 1, "applied", NULL, NULL, &err),
          KJT_ERR_LIMIT, "32768");
}

TEST(models_of_two_layouts_have_no_delta)
{
    enter_test_folder();
#define TABLE_JSON(name, more) "{\"name\": \"" name "\", \"embedding_dim\": 4, \"num_embeddings\": " more "}"
    static const char *const cases[][2] = {
        {TABLE_JSON("a", "6") "," TABLE_JSON("b", "5"), "num_embeddings of table 'a'"},
         {TABLE_JSON("a", "5") "," TABLE_JSON("b", "5, \"data_type\": \"int8\""), "data_type of table 'b'"},
          {TABLE_JSON("a", "5") "," TABLE_JSON("b", "5, \"pooling\": \"mean\""), "pooling of table 'b'"},
           {TABLE_JSON("a", "5") "," TABLE_JSON("b", "5, \"vocabulary\": {}"), "vocabulary of table 'b'"},
            {TABLE_JSON("a", "5") "," TABLE_JSON("c", "5"), "only one has table 'c'"},
             {TABLE_JSON("b", "5") "," TABLE_JSON("a", "5"), "place of table 'b'"},
              {TABLE_JSON("a", "5"), "only one has some of the tables"},
             };
    const kjt_model *model =
        init_model(parse_spec("{\"tables\": [" TABLE_JSON("a", "5") "," TABLE_JSON("b", "5") "]}"), 1);
    kjt_tracker *tracker = track(model, 0);
    for (int i = 0; i < COUNT(cases); i++) {
        char json[400];
        (void)snprintf(json, sizeof json, "{\"tables\": [%s]}", cases[i][0]);
        const kjt_model *other = init_model(parse_spec(json), 1);
        FAILS(kjt_model_diff(model, other, "delta", NULL, &err), KJT_ERR_INVALID, cases[i][1]);
        FAILS(kjt_tracker_save_delta(tracker, other, "delta", NULL, &err), KJT_ERR_INVALID, cases[i][1]);
    }
    track(model, 0);
    FAILS(kjt_tracker_save_delta(tracker, model, "delta", NULL, &err), KJT_ERR_INVALID, "a later tracker");
}
