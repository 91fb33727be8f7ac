#include <math.h>

#include "support/reading.h"

#define FIELDS(...) (const kjt_field[]){__VA_ARGS__}, COUNT(((const kjt_field[]){__VA_ARGS__}))

static const kjt_spec *ranking(void)
{
    return SPEC({
        "dense": [{"name": "age"}, {"name": "price", "transform": "log", "default": 5}],
        "features": [
            {"name": "history", "split": "|", "buckets": 100, "keep_last": 2, "missing": [-1]},
            {"name": "age", "ids": "number", "boundaries": [0.7, 18]},
            {"name": "genres", "ids": "hash", "buckets": 1000, "split": "|", "default": 0},
            {"name": "history_age", "cross": ["history", "age"], "buckets": 1000},
            {"name": "age_genres", "cross": ["age", "genres"], "buckets": 1000}
        ]
    });
}

static void free_request(void *request)
{
    kjt_request_free(request);
}

static kjt_request *request_for(const kjt_spec *spec)
{
    kjt_request *request = NULL;
    OK(kjt_request_create(spec, &request, &err));
    at_end_of_test(free_request, request);
    return request;
}

static kjt_tensor *finished(kjt_request *request)
{
    kjt_tensor *tensor = NULL;
    OK(kjt_request_finish(request, &tensor, &err));
    return keep(tensor);
}

static kjt_status rank(kjt_request *request, kjt_tensor **tensor)
{
    const kjt_field user[] = {kjt_values_field("history", I32(7, 108, 9, -1)),
                              kjt_values_field("age", F32(0.7F))};
    const kjt_field first[] = {kjt_text_field("genres", "Cafe\xcc\x81"), kjt_values_field("genres", I64(12)),
                               kjt_text_field("price", "2.5")};
    kjt_status status = kjt_request_share(request, user, COUNT(user), &err);
    if (status == KJT_OK)
        status = kjt_request_add(request, first, COUNT(first), &err);
    if (status == KJT_OK)
        status = kjt_request_add(request, NULL, 0, &err);
    return status == KJT_OK ? kjt_request_finish(request, tensor, &err) : status;
}

TEST(a_request_gives_what_its_rows_in_a_file_give)
{
    kjt_request *request = request_for(ranking());
    kjt_tensor *tensor = NULL;
    OK(rank(request, &tensor));
    const whole_file rows = read_whole(ranking(), TEXT("history,age,genres,price\n"
                                                       "7|108|9|-1,0.7,Café|12.0,2.5\n"
                                                       "7|108|9|-1,0.7,,\n",
                                                       .flags = KJT_READ_DENSE));
    EQUAL(keep(tensor), rows.tensor);
    SAME(elements(kjt_request_dense(request)), rows.dense);
    SAME(kjt_tensor_at(tensor, 0).values, I64(8, 9));
    SAME(structure(tensor, KJT_STRIDE_PER_KEY), I64(1, 1, 2, 1, 2));
}

TEST(a_warm_request_allocates_nothing)
{
    kjt_request *request = request_for(ranking());
    int64_t warm = 0;
    for (int round = 0; round < 5; round++) {
        kjt_tensor *tensor = NULL;
        OK(rank(request, &tensor));
        kjt_tensor_free(tensor);
        warm = round == 0 ? allocations_so_far() : warm;
    }
    ck_assert_int_eq(allocations_so_far(), warm);
}

TEST(fields_carry_weights)
{
    kjt_request *request = request_for(SPEC({"features": [{"name": "a", "split": "|"}], "weighted": true}));
    kjt_field values = kjt_values_field("a", F32(1, NAN, 2));
    kjt_field text = kjt_text_field("a", "3|4");
    values.weights = (const float[]){0.5F, 9, 2};
    text.weights = (const float[]){3};
    OK(kjt_request_add(request, FIELDS(values, text, kjt_text_field("a", "5")), &err));
    const kjt_tensor *tensor = finished(request);
    SAME(kjt_tensor_values(tensor), I64(1, 2, 3, 4, 5));
    SAME(kjt_tensor_weights(tensor), F32(0.5F, 2, 3, 3, 1));
    ck_assert(!kjt_tensor_has_inverse(tensor));
}

TEST(a_refused_sample_leaves_the_request_as_it_was)
{
    kjt_request *request = request_for(ranking());
    const kjt_field good = kjt_text_field("history", "1");
    FAILS(kjt_request_share(request, FIELDS(good, kjt_text_field("age", "old")), &err), KJT_ERR_FORMAT,
          "shared fields: field 'age': 'old' is not a number");
    OK(kjt_request_share(request, FIELDS(kjt_text_field("age", "20")), &err));
    OK(kjt_request_add(request, FIELDS(good), &err));

    FAILS(kjt_request_share(request, FIELDS(good), &err), KJT_ERR_INVALID, "once, before the first sample");
    FAILS(kjt_request_add(request, FIELDS(good, kjt_text_field("genre", "x")), &err), KJT_ERR_NOT_FOUND,
          "sample 1: field 'genre'");
    FAILS(kjt_request_add(request, FIELDS(good, kjt_text_field("age", "3")), &err), KJT_ERR_INVALID,
          "shared by the whole");
    FAILS(kjt_request_add(request, FIELDS(kjt_text_field("age_genres", "3")), &err), KJT_ERR_INVALID,
          "a cross");
    FAILS(kjt_request_add(request, FIELDS(kjt_values_field("price", I32(1, 2))), &err), KJT_ERR_INVALID,
          "one value");
    FAILS(kjt_request_add(request, FIELDS(kjt_values_field("history", F32(0x1p24F))), &err), KJT_ERR_FORMAT,
          "below 2^24");

    const whole_file row =
        read_whole(ranking(), TEXT("history,age,genres,price\n1,20,,\n", .flags = KJT_READ_DENSE));
    EQUAL(finished(request), row.tensor);
    SAME(elements(kjt_request_dense(request)), row.dense);
    ck_assert_int_eq(kjt_tensor_batch_size(finished(request)), 0);
}

static const kjt_spec *by_columns(void)
{
    return SPEC({
        "labels": [{"name": "click"}],
        "dense": [{"name": "age"}],
        "features": [
            {"name": "band", "column": "age", "ids": "number", "boundaries": [18, 65]},
            {"name": "seen", "column": "History", "split": "|", "weight_column": "w"},
            {"name": "both", "cross": ["band", "band"], "buckets": 1000}
        ]
    });
}

static void expect_rows(kjt_request *request, const kjt_spec *spec, const char *text)
{
    const whole_file rows = read_whole(spec, TEXT(text, .flags = KJT_READ_DENSE));
    EQUAL(finished(request), rows.tensor);
    SAME(elements(kjt_request_dense(request)), rows.dense);
}

TEST(fields_may_name_columns_as_a_header_does)
{
    kjt_request *request = request_for(by_columns());
    OK(kjt_request_add(request, FIELDS(kjt_text_field("age", "30"), kjt_text_field("click", "1")), &err));
    OK(kjt_request_add(request,
                       FIELDS(kjt_text_field("w", "0.5|2"), kjt_values_field(" history", I32(4, 5)),
                              kjt_values_field("AGE", I32(70))),
                       &err));
    OK(kjt_request_add(
        request,
        FIELDS(kjt_text_field("seen", "6"), kjt_text_field("seen", "7"), kjt_values_field("w", F32(3, 4))),
        &err));
    FAILS(kjt_request_add(request, FIELDS(kjt_text_field("seen", "6|7"), kjt_text_field("w", "1")), &err),
          KJT_ERR_FORMAT, "feature 'seen': an id has no weight");
    expect_rows(request, by_columns(), "age,history,w\n30,,\n70,4|5,0.5|2\n,6|7,3|4\n");

    OK(kjt_request_share(request, FIELDS(kjt_text_field("seen", "1")), &err));
    FAILS(kjt_request_add(request, FIELDS(kjt_text_field("w", "2")), &err), KJT_ERR_INVALID,
          "both be shared");
}

TEST(a_field_of_its_own_comes_before_a_column)
{
    kjt_request *request = request_for(by_columns());
    const kjt_field young = kjt_text_field("age", "10");
    const kjt_field old = kjt_text_field("band", "70");
    OK(kjt_request_add(request, FIELDS(young, old), &err));
    SAME(kjt_tensor_at(finished(request), 0).values, I64(2));
    OK(kjt_request_share(request, FIELDS(old), &err));
    OK(kjt_request_add(request, FIELDS(young), &err));
    SAME(kjt_tensor_at(finished(request), 0).values, I64(2));

    OK(kjt_request_share(request, FIELDS(young), &err));
    for (int sample = 0; sample < 2; sample++)
        OK(kjt_request_add(request, NULL, 0, &err));
    SAME(structure(finished(request), KJT_STRIDE_PER_KEY), I64(1, 2, 1));
    OK(kjt_request_share(request, FIELDS(young), &err));
    for (int sample = 0; sample < 4; sample++)
        OK(kjt_request_add(request, &old, sample == 2, &err));
    EQUAL(finished(request),
          read_whole(by_columns(), TEXT("age,history,w\n10,,\n10,,\n70,,\n10,,\n")).tensor);
}

TEST(a_word_that_is_a_feature_and_another_ones_column_follows_the_other_words)
{
    const kjt_spec *spec = SPEC({"features": [{"name": "a", "column": "b"}, {"name": "b", "column": "c"}]});
    kjt_request *request = request_for(spec);
    OK(kjt_request_add(request, FIELDS(kjt_text_field("a", "1"), kjt_text_field("b", "2")), &err));
    OK(kjt_request_add(request, FIELDS(kjt_text_field("b", "1"), kjt_text_field("c", "2")), &err));
    OK(kjt_request_add(request, FIELDS(kjt_text_field("b", "2")), &err));
    expect_rows(request, spec, "b,c\n1,2\n1,2\n,2\n");
}

static kjt_status create_and_rank(void *spec)
{
    kjt_request *request = NULL;
    kjt_tensor *tensor = NULL;
    kjt_status status = kjt_request_create(spec, &request, &err);
    if (status == KJT_OK)
        status = rank(request, &tensor);
    kjt_tensor_free(tensor);
    kjt_request_free(request);
    return status;
}

TEST(requests_survive_refused_allocations)
{
    ck_assert_int_gt(refuse_each_allocation(create_and_rank, (void *)ranking()), 10);
}

TEST(a_batch_with_too_many_pairs_is_refused_before_they_are_made)
{
    enum {
        LENGTH = 1000
    };
    kjt_request *request = NULL;
    OK(kjt_request_create(SPEC({"features": [{"name": "a"}, {"name": "x", "cross": ["a", "a"], "buckets": 9}]}), &request, &err));
    const kjt_field field = {"a", .values = kjt_i64(test_alloc(LENGTH, sizeof(int64_t)), LENGTH)};
    const int64_t before = bytes_allocated_so_far();
    for (int sample = 0; sample < KJT_MAX_CROSS_IDS / (LENGTH * LENGTH); sample++)
        OK(kjt_request_add(request, &field, 1, &err));
    FAILS(kjt_request_add(request, &field, 1, &err), KJT_ERR_LIMIT, "which 269 samples reach");
    ck_assert_int_lt(bytes_allocated_so_far() - before, 16 << 20);
    kjt_request_free(request);
}

TEST(the_dense_values_of_one_huge_batch_are_given_back)
{
    kjt_request *request = NULL;
    OK(kjt_request_create(SPEC({"dense": [{"name": "a"}, {"name": "b"}, {"name": "c"}]}), &request, &err));
    const int64_t before = bytes_live();
    for (int batch = 0; batch < 20; batch++) {
        kjt_status status = KJT_OK;
        for (int sample = 0; sample < (batch == 0 ? 1000000 : 1) && status == KJT_OK; sample++)
            status = kjt_request_add(request, NULL, 0, &err);
        OK(status);
        kjt_tensor *tensor = NULL;
        OK(kjt_request_finish(request, &tensor, &err));
        kjt_tensor_free(tensor);
    }
    ck_assert_int_lt(bytes_live() - before, 1 << 20);
    kjt_request_free(request);
}
