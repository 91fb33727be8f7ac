#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/reading.h"

#define FIELDS(...) (const kjt_field[]){__VA_ARGS__}, COUNT(((const kjt_field[]){__VA_ARGS__}))

static const char *const NAMES_USED[] = {"movies.csv", "tags.csv", "model.safetensors"};

static void leave_folder(void *folder)
{
    for (int64_t i = 0; i < COUNT(NAMES_USED); i++)
        (void)unlink(NAMES_USED[i]);
    (void)rmdir(folder);
}

static void write_file(const char *name, const char *text)
{
    FILE *file = fopen(name, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static const char JOINED[] = JSON({
    "joins": [
        {"name": "movies", "file": "movies.csv", "on": "movie", "key": "id"},
        {"name": "tagged", "file": "tags.csv", "on": "movie", "many": true}
    ],
    "dense": [{"name": "year", "from": "movies", "default": 1990, "transform": "standardize", "mean": 2000, "std": 10}],
    "features": [
        {"name": "user"},
        {"name": "genres", "from": "movies", "split": "|", "default": 9},
        {"name": "tags", "from": "tagged", "column": "tag", "keep_last": 2},
        {"name": "pairs", "cross": ["user", "genres"], "buckets": 1000}
    ],
    "tables": [{"name": "genres", "num_embeddings": 10, "embedding_dim": 2}]
});

static const char LOG[] = "user,movie\n1,7\n2,8.0\n3,7\n4,99\n5,\n";

static void enter_folder(void)
{
    static char folder[] = "/tmp/kjt-joins-XXXXXX";
    ck_assert(mkdtemp(folder) && chdir(folder) == 0);
    at_end_of_test(leave_folder, folder);
    write_file("movies.csv", "id;genres;year\n8;;2010\n7;1|2;1980\n;5;1\n");
    write_file("tags.csv", "movie,tag\n7,1\n8,4\n7,2\n7,3\n");
}

static const kjt_tensor *flat(void)
{
    const kjt_spec *spec = SPEC({
        "features": [
            {"name": "user"},
            {"name": "genres", "split": "|"},
            {"name": "tags", "split": "|"},
            {"name": "pairs", "cross": ["user", "genres"], "buckets": 1000}
        ]
    });
    return read_whole(spec, TEXT("user,genres,tags\n1,1|2,2|3\n2,9,4\n3,1|2,2|3\n4,9,\n5,9,\n")).tensor;
}

static void expect_the_joined_log(const kjt_spec *spec)
{
    const whole_file file = read_whole(spec, TEXT(LOG, .flags = KJT_READ_DENSE));
    EQUAL(file.tensor, flat());
    SAME(file.dense, F32(-2, 1, -2, -1, -1));
    SAME(structure(file.tensor, KJT_STRIDE_PER_KEY), I64(5, 3, 3, 5));
    ck_assert_int_eq(kjt_reader_missing_keys(file.reader, 0), 2);
    ck_assert_int_eq(kjt_reader_missing_keys(file.reader, 2), 0);
}

TEST(a_join_gives_the_flattened_rows_and_stores_each_bag_once)
{
    enter_folder();
    expect_the_joined_log(spec_of(JOINED));
}

TEST(a_repeated_key_is_named)
{
    enter_folder();
    write_file("movies.csv", "id,genres,year\nb,1,\n7,1,\n7.0,2,\nb,2,\n");
    FAILS(try_reading(spec_of(JOINED), TEXT(LOG)), KJT_ERR_FORMAT, "line 4 repeats the key '7.0' of line 3");
}

TEST(a_side_file_is_tried_again_after_a_failure)
{
    enter_folder();
    const kjt_spec *spec = spec_of(JOINED);
    ck_assert(rename("tags.csv", "model.safetensors") == 0);
    FAILS(try_reading(spec, TEXT(LOG)), KJT_ERR_IO, "join 'tagged'");
    ck_assert(rename("model.safetensors", "tags.csv") == 0);
    expect_the_joined_log(spec);
}

static kjt_status save_joined(void)
{
    kjt_spec *spec = NULL;
    kjt_model *model = NULL;
    kjt_status status = kjt_spec_parse(JOINED, sizeof JOINED - 1, &spec, &err);
    if (status == KJT_OK)
        status = kjt_model_init(spec, 0, &model, &err);
    if (status == KJT_OK)
        status = kjt_model_save(model, "model.safetensors", NULL, &err);
    kjt_model_free(model);
    kjt_spec_free(spec);
    return status;
}

TEST_EACH(a_model_holds_its_side_tables, 2)
{
    enter_folder();
    OK(save_joined());
    ck_assert(unlink("movies.csv") == 0 && unlink("tags.csv") == 0);
    const kjt_load_options options = {sizeof options, .flags = _i ? KJT_LOAD_COPY : 0};
    for (int generation = 0; generation < 2; generation++) {
        kjt_model *model = NULL;
        OK(kjt_model_load("model.safetensors", &options, &model, &err));
        expect_the_joined_log(kjt_model_spec(model));
        ck_assert_int_eq(kjt_model_describe(model)->num_extras, 0);
        OK(kjt_model_save(model, "model.safetensors", NULL, &err));
        kjt_model_free(model);
    }
}

static kjt_status save_load_and_read(void *context)
{
    (void)context;
    kjt_model *model = NULL;
    kjt_status status = save_joined();
    if (status == KJT_OK)
        status = kjt_model_load("model.safetensors",
                                &(kjt_load_options){sizeof(kjt_load_options), .flags = KJT_LOAD_COPY}, &model,
                                &err);
    if (status == KJT_OK)
        status = try_reading(kjt_model_spec(model),
                             &(kjt_file_desc){sizeof(kjt_file_desc), .data = LOG, .size = sizeof LOG - 1});
    kjt_model_free(model);
    return status;
}

TEST(joins_survive_refused_allocations)
{
    enter_folder();
    ck_assert_int_gt(refuse_each_allocation(save_load_and_read, NULL), 100);
}

/* ---- Requests ---- */

static void free_request(void *request)
{
    kjt_request_free(request);
}

static kjt_request *joined_request(void)
{
    enter_folder();
    kjt_request *request = NULL;
    OK(kjt_request_create(spec_of(JOINED), &request, &err));
    at_end_of_test(free_request, request);
    return request;
}

static kjt_tensor *request_the_log(kjt_request *request)
{
    OK(kjt_request_add(request, FIELDS(kjt_text_field("user", "1"), kjt_values_field("movie", I64(7))),
                       &err));
    OK(kjt_request_add(request, FIELDS(kjt_text_field("user", "2"), kjt_text_field("MOVIE", "8")), &err));
    OK(kjt_request_add(
        request,
        FIELDS(kjt_text_field("user", "3"), kjt_text_field("movies", "7"), kjt_text_field("tagged", "7")),
        &err));
    OK(kjt_request_add(request, FIELDS(kjt_text_field("user", "4"), kjt_values_field("movie", F32(99))),
                       &err));
    OK(kjt_request_add(request, FIELDS(kjt_text_field("user", "5")), &err));
    kjt_tensor *tensor = NULL;
    OK(kjt_request_finish(request, &tensor, &err));
    return tensor;
}

TEST(a_request_needs_only_the_key_and_allocates_nothing_when_warm)
{
    kjt_request *request = joined_request();
    kjt_tensor_free(request_the_log(request));
    const int64_t warm = allocations_so_far();
    kjt_tensor *tensor = request_the_log(request);
    ck_assert_int_eq(allocations_so_far(), warm);
    EQUAL(keep(tensor), flat());
    SAME(elements(kjt_request_dense(request)), F32(-2, 1, -2, -1, -1));
    ck_assert_int_eq(kjt_request_missing_keys(request, 1), 2);
}

TEST(a_field_overrides_a_side_table_even_under_a_shared_key)
{
    kjt_request *request = joined_request();
    OK(kjt_request_share(request, FIELDS(kjt_text_field("movie", "7")), &err));
    OK(kjt_request_add(request, NULL, 0, &err));
    OK(kjt_request_add(request, FIELDS(kjt_text_field("genres", "5"), kjt_text_field("year", "2020")), &err));
    OK(kjt_request_add(request, NULL, 0, &err));
    FAILS(kjt_request_add(request, FIELDS(kjt_text_field("movie", "8")), &err), KJT_ERR_INVALID, "shared");
    kjt_tensor *tensor = NULL;
    OK(kjt_request_finish(request, &tensor, &err));
    SAME(structure(keep(tensor), KJT_STRIDE_PER_KEY), I64(3, 3, 1, 3));
    SAME(kjt_tensor_values(tensor), I64(1, 2, 5, 1, 2, 2, 3));
    SAME(elements(kjt_request_dense(request)), F32(-2, 2, -2));
}

/* ---- Exploded rows ---- */

static const kjt_spec *impressions(void)
{
    return SPEC({
        "explode": {"column": "shown", "split": " ", "label_separator": "-"},
        "labels": [{"name": "click", "column": "shown"}],
        "features": [{"name": "history", "split": " "}, {"name": "item", "column": "shown"}]
    });
}

static const char IMPRESSIONS[] = "history,shown\n1 2,5-1  7-0 8--1\n3,\n4,5-0 6-0 x-1\n9,6-1\n";

TEST(an_exploded_row_stores_its_other_bags_once)
{
    FAILS(try_reading(impressions(), TEXT(IMPRESSIONS)), KJT_ERR_FORMAT, "line 4, column 'shown'");
    const whole_file file =
        read_whole(impressions(), TEXT(IMPRESSIONS, .flags = KJT_READ_LABELS | KJT_READ_SKIP_BAD_ROWS));
    SAME(kjt_tensor_values(file.tensor), I64(1, 2, 9, 5, 7, 8, 6));
    SAME(kjt_i64(kjt_tensor_at(file.tensor, 0).inverse, 4), I64(0, 0, 0, 1));
    SAME(file.labels, F32(1, 0, -1, 1));
    SAME(file.lines, I64(2, 2, 2, 5));
    ck_assert_int_eq(kjt_reader_count(file.reader, KJT_BLANK_ROWS), 1);
}

static kjt_status read_impressions(void *spec)
{
    return try_reading(spec, TEXT(IMPRESSIONS, .flags = KJT_READ_LABELS | KJT_READ_SKIP_BAD_ROWS));
}

TEST(exploding_survives_refused_allocations)
{
    ck_assert_int_gt(refuse_each_allocation(read_impressions, (void *)impressions()), 10);
}
