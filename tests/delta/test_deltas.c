#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "core/memory.h"
#include "delta/chain.h"

enum {
    NUM_ALGORITHMS = KJT_ADAM + 1,
    SEEDS = 3,
};

static void save_as(const kjt_model *model, const char *path)
{
    OK(kjt_model_save(model, path, NULL, &err));
}

static void expect_text(const char *delta, const char *fragment)
{
    char *text = NULL;
    OK(kjt_delta_to_string(delta, &text, &err));
    ck_assert_msg(strstr(text, fragment), "%s", text);
    kjt_free(text);
}

TEST_EACH(a_base_with_its_deltas_is_the_full_save, NUM_ALGORITHMS *SEEDS)
{
    chain *run = begin_chain((kjt_algorithm)(_i % NUM_ALGORITHMS), (uint64_t)_i);
    kjt_live *lives[] = {open_live("base", 0), open_live("base", KJT_LOAD_COPY)};
    const file_bytes base = read_bytes("base");
    for (int d = 0; d < 8; d++) {
        for (int64_t steps = random_below(5); steps > 0; steps--)
            train_chain(run);
        const char *delta = add_delta(run);
        for (int i = 0; i < 2; i++) {
            OK(kjt_live_apply(lives[i], delta, &err));
            expect_same_lookups(lives[i], run->model);
        }
        if (d % 4 != 3)
            continue;
        save_as(run->model, "full");
        OK(apply_to_file("base", run->deltas, run->count, "applied"));
        expect_same_tensors("applied", "full");
    }
    ck_assert_int_eq(kjt_vocabulary_size(kjt_model_table(run->model, 2)), 30); /* it has been evicting */
    ck_assert(has_bytes("base", base));
    OK(kjt_verify_checksums("applied", NULL, NULL, &err));
}

TEST_EACH(a_diff_leads_from_any_model_to_any_other, SEEDS)
{
    chain *run = begin_chain(KJT_ADAGRAD, (uint64_t)_i);
    const char *names[] = {"base", "later", "latest"};
    for (int i = 1; i < 3; i++) {
        for (int steps = 0; steps < 4; steps++)
            train_chain(run);
        save_as(run->model, names[i]);
    }
    /* Tables shrink on the way back, and then grow again. */
    const int way[] = {2, 0, 1, 1, 2, 1};
    kjt_live *lives[] = {open_live("latest", 0), open_live("latest", KJT_LOAD_COPY)};
    const char *deltas[] = {"a", "b", "c", "d", "e"};
    for (int d = 0; d < COUNT(deltas); d++) {
        diff_files(names[way[d]], names[way[d + 1]], deltas[d]);
        OK(apply_to_file("latest", deltas, d + 1, "applied"));
        expect_same_tensors("applied", names[way[d + 1]]);
        for (int i = 0; i < 2; i++) {
            OK(kjt_live_apply(lives[i], deltas[d], &err));
            expect_same_lookups(lives[i], load_model(names[way[d + 1]], NULL));
        }
    }
    expect_text("c", "no tensor");
}

TEST(a_restored_checkpoint_is_a_change_like_any_other)
{
    chain *run = begin_chain(KJT_ADAM, 1);
    train_chain(run);
    OK(kjt_checkpoint_save(run->model, run->optimizer, "checkpoint", NULL, &err));
    add_delta(run);
    for (int steps = 0; steps < 6; steps++)
        train_chain(run);
    add_delta(run);
    kjt_optimizer *restored = NULL;
    OK(kjt_checkpoint_restore(run->model, "checkpoint", &restored, &err));
    kjt_optimizer_free(restored);
    add_delta(run);
    train_chain(run);
    add_delta(run);
    save_as(run->model, "full");
    OK(apply_to_file("checkpoint", run->deltas + 1, 3, "applied"));
    expect_same_tensors("applied", "full");
}

/* ---- What a delta holds ---- */

static kjt_model *model_on(float *rows, int64_t num_rows, int64_t dim)
{
    return create_model(
        MODEL_DESC(EBC(TABLES(TABLE("t", num_rows, dim, .data = rows, .flags = KJT_TABLE_WRITABLE)))));
}

TEST(a_delta_is_little_more_than_its_rows_and_ids)
{
    enter_test_folder();
    const kjt_model *model =
        init_model(SPEC({"tables": [{"name": "t", "num_embeddings": 50000, "embedding_dim": 16}]}), 1);
    kjt_tracker *tracker = track(model, 0);
    for (int64_t row = 0; row < 50000; row += 100)
        OK(kjt_table_write_rows(kjt_model_table(model, 0), row, kjt_matrix_f32((float[16]){1}, 1, 16), &err));
    OK(kjt_tracker_save_delta(tracker, model, "delta", NULL, &err));
    expect_text("delta", "embedding_bags.t.weight: 500 of 50000 rows");
    ck_assert_int_lt(read_bytes("delta").size, 500 * (64 + 4) + 1024);
    OK(kjt_tracker_save_delta(tracker, model, "delta", NULL, &err));
    expect_text("delta", "no tensor");
}

TEST(direct_writes_and_moved_tables_are_found)
{
    enter_test_folder();
    float *rows = test_alloc(1000, sizeof *rows);
    const kjt_model *model = model_on(rows, 1000, 1);
    save_as(model, "base");
    kjt_tracker *tracker = track(model, 0);
    rows[130] = rows[999] = 1;
    OK(kjt_table_write_rows(kjt_model_table(model, 0), 5, kjt_matrix_f32(&(float){2}, 1, 1), &err));
    OK(kjt_tracker_save_delta(tracker, model, "a", NULL, &err));
    expect_text("a", "105 of 1000 rows"); /* two blocks, of which the last is short, and a row */

    float *copy = memcpy(test_alloc(1000, sizeof *rows), rows, 1000 * sizeof *rows);
    copy[0] = 3;
    const kjt_model *moved = model_on(copy, 1000, 1);
    OK(kjt_tracker_save_delta(tracker, moved, "b", NULL, &err));
    expect_text("b", "64 of 1000 rows");
    save_as(moved, "full");
    OK(apply_to_file("base", NAMES("a", "b"), "applied"));
    expect_same_tensors("applied", "full");
}

TEST_EACH(other_tensors_and_metadata_come_and_go, 2)
{
    enter_test_folder();
    float tall[200] = {0}, taller[220] = {[7] = 1, [219] = 2};
    kjt_model_desc desc = *kjt_model_describe(full_model());
    const kjt_extra *const before[] = {
        EXTRA("gone", "F32", SHAPE(2), rows_w, 8), EXTRA("kept", "F32", SHAPE(3), rows_w, 12),
        EXTRA("tall", "F32", SHAPE(100, 2), tall, sizeof tall), EXTRA("retyped", "F32", SHAPE(1), rows_w, 4),
        EXTRA("empty", "F32", SHAPE(0, 2))};
    const kjt_extra *const after[] = {before[1], EXTRA("tall", "F32", SHAPE(110, 2), taller, sizeof taller),
                                      EXTRA("retyped", "I32", SHAPE(1), rows_w, 4),
                                      EXTRA("new", "U8", NULL, 0, rows_w, 1), before[4]};
    desc.extras = before;
    desc.num_extras = COUNT(before);
    const kjt_model *old = create_model(&desc);
    desc.extras = after;
    desc.metadata_values = (const char *[]){"4"};
    desc.recorded_batch = _i ? NULL : desc.recorded_batch; /* only a diff carries one */
    desc.recorded_pooled = (kjt_matrix){0};
    desc.recorded_sequences = NULL;
    const kjt_model *new = create_model(&desc);
    save_as(old, "old");
    save_as(new, "new");
    if (_i) {
        OK(kjt_tracker_save_delta(track(old, 0), new, "delta", NULL, &err));
    } else {
        diff_files("old", "new", "delta");
        expect_text("delta", "tall: 11 of 110 rows");
    }
    expect_text("delta", "gone: removed");
    OK(apply_to_file("old", NAMES("delta"), "applied"));
    expect_same_tensors("applied", "new");
    const kjt_model_desc *applied = kjt_model_describe(load_model("applied", NULL));
    ck_assert_int_eq(applied->num_metadata, 1);
    ck_assert_str_eq(applied->metadata_values[0], "4");

    kjt_live *live = open_live("old", 0);
    OK(kjt_live_apply(live, "delta", &err));
    const kjt_snapshot *now = kjt_live_enter(live);
    const kjt_extra *found = NULL;
    OK(kjt_model_find_extra(now->model, "tall", &found, &err));
    ck_assert(kjti_same_bytes(found->data, taller, sizeof taller));
    ck_assert_int_eq(kjt_model_describe(now->model)->num_extras, COUNT(after));
    ck_assert_str_eq(kjt_model_describe(now->model)->metadata_values[0], "4");
    kjt_live_leave(now);
}

static void save_with_catalogue(const char *rows, int buckets, const char *path)
{
    write_bytes("items.csv", rows, (int64_t)strlen(rows));
    char json[400];
    (void)snprintf(
        json, sizeof json,
        JSON({
        "joins": [{"name": "items", "file": "items.csv", "on": "item"}],
        "features": [{"name": "genres", "from": "items", "split": "|", "buckets": %d}],
        "tables": [{"name": "genres", "num_embeddings": 9, "embedding_dim": 2}]}),
                         buckets);
    save_as(init_model(parse_spec(json), 1), path);
}

static kjt_array genres_of(kjt_live *live, const char *item)
{
    const kjt_snapshot *now = kjt_live_enter(live);
    kjt_request *request = NULL;
    OK(kjt_request_create(kjt_model_spec(now->model), &request, &err));
    kjt_live_leave(now);
    kjt_tensor *batch = NULL;
    OK(kjt_request_add(request, (kjt_field[]){kjt_text_field("item", item)}, 1, &err));
    OK(kjt_request_finish(request, &batch, &err));
    kjt_request_free(request);
    return kjt_tensor_values(expanded(keep(batch)));
}

TEST(side_rows_and_specs_change)
{
    enter_test_folder();
    save_with_catalogue("item,genres\na,1\nb,2|3\nc,4\nd,5\n", 9, "first");
    save_with_catalogue("item,genres\na,1\nb,2\nd,5\ne,6|7|8\n", 9, "second");
    save_with_catalogue("item,genres\na,1\nb,2\nd,5\ne,6|7|8\n", 5, "third");
    ck_assert_int_eq(remove("items.csv"), 0);
    diff_files("first", "second", "rows");
    diff_files("second", "third", "spec");
    expect_text("rows", "kjt.join.items: 80 bytes of side rows, 1 keys removed");
    expect_text("spec", "the spec");
    OK(apply_to_file("first", NAMES("rows"), "applied"));
    expect_same_tensors("applied", "second");
    OK(apply_to_file("first", NAMES("rows", "spec"), "applied"));
    expect_same_tensors("applied", "third");
    ck_assert_str_eq(spec_text(load_model("applied", NULL)), spec_text(load_model("third", NULL)));

    kjt_live *live = open_live("first", 0);
    SAME(genres_of(live, "c"), I64(4));
    OK(kjt_live_apply(live, "rows", &err));
    ck_assert_int_eq(genres_of(live, "c").count, 0);
    SAME(genres_of(live, "e"), I64(6, 7, 8));
    OK(kjt_live_apply(live, "spec", &err));
    SAME(genres_of(live, "e"), I64(1, 2, 3));
}

TEST_EACH(a_file_of_the_first_release_can_be_a_base, 2)
{
    enter_test_folder();
    const char *base = _i ? STORED "checkpoint_1.safetensors" : STORED "version_1.safetensors";
    const kjt_model *model = load_model(base, LOADING(.flags = KJT_LOAD_COPY));
    kjt_tracker *tracker = track(model, 0);
    kjt_table *table = kjt_model_table(model, 0);
    const int64_t dim = kjt_table_describe(table)->embedding_dim;
    OK(kjt_table_write_rows(table, 1, kjt_matrix_f32(test_alloc(dim, sizeof(float)), 1, dim), &err));
    OK(kjt_tracker_save_delta(tracker, model, "delta", NULL, &err));
    OK(apply_to_file(base, NAMES("delta"), "applied"));
    SAME(table_rows(kjt_model_table(load_model("applied", NULL), 0)), table_rows(table));
    OK(kjt_live_apply(open_live(base, 0), "delta", &err));
}

/* ---- Nothing is lost ---- */

static kjt_status with_room_for(int64_t bytes, chain *run, bool applies)
{
    const kjt_model *base = load_model("base", NULL);
    struct rlimit limit;
    ck_assert(getrlimit(RLIMIT_FSIZE, &limit) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)bytes, limit.rlim_max});
    const kjt_status status = applies
                                  ? kjt_model_apply(base, run->deltas, 1, "base", NULL, NULL, &err)
                                  : kjt_tracker_save_delta(run->tracker, run->model, "delta0", NULL, &err);
    setrlimit(RLIMIT_FSIZE, &limit);
    return status;
}

TEST(after_a_full_disk_the_old_file_stands_and_the_next_delta_has_the_rows)
{
    chain *run = begin_chain(KJT_SGD, 1);
    train_chain(run);
    const file_bytes first = read_bytes(add_delta(run)), base = read_bytes("base");
    train_chain(run);
    FAILS(with_room_for(500, run, false), KJT_ERR_IO, "File too large");
    FAILS(with_room_for(base.size - 100, run, true), KJT_ERR_IO, "File too large");
    ck_assert(has_bytes("delta0", first) && has_bytes("base", base));
    ck_assert_int_eq(files_in_folder(), 2);
    train_chain(run);
    add_delta(run);
    save_as(run->model, "full");
    OK(apply_to_file("base", run->deltas, 2, "base"));
    expect_same_tensors("base", "full");
}

static kjt_status try_delta(void *context)
{
    chain *run = context;
    return kjt_tracker_save_delta(run->tracker, run->model, "delta", NULL, &err);
}

static kjt_status try_tracker(void *context)
{
    kjt_tracker *tracker = NULL;
    const kjt_status status = kjt_tracker_create(((chain *)context)->model, 0, &tracker, &err);
    kjt_tracker_free(tracker);
    return status;
}

static kjt_status try_files(void *models)
{
    const kjt_model **pair = models;
    const kjt_status status = kjt_model_diff(pair[0], pair[1], "diff", NULL, &err);
    return status == KJT_OK ? kjt_model_apply(pair[0], NAMES("diff"), "applied", NULL, NULL, &err) : status;
}

TEST(each_allocation_may_fail)
{
    chain *run = begin_chain(KJT_SGD, 1);
    train_chain(run);
    save_as(run->model, "full");
    ck_assert_int_gt(refuse_each_allocation(try_delta, run), 50);
    OK(apply_to_file("base", NAMES("delta"), "applied"));
    expect_same_tensors("applied", "full");
    ck_assert_int_gt(refuse_each_allocation(try_tracker, run), 50);

    save_with_catalogue("item,genres\na,1\n", 9, "first");
    save_with_catalogue("item,genres\nb,2\n", 9, "second");
    const kjt_model *pair[] = {load_model("first", NULL), load_model("second", NULL)};
    ck_assert_int_gt(refuse_each_allocation(try_files, pair), 50);
    expect_same_tensors("applied", "second");
}
