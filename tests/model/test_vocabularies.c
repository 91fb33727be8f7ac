/* Vocabularies through whole lives, against a plain list of ids with their counts; and their stored form. */
#include <math.h>
#include <stdio.h>

#include "core/hash.h"
#include "embedding/vocabulary_bytes.h"
#include "model/models.h"

enum {
    NUM_IDS = 60,
    DIM = 3,
};

/* What is known of one id. Row -1 stands for all unknown ones. */
typedef struct entry {
    bool known;
    int64_t count, seen, order, row;
    float values[DIM], squares[DIM];
} entry;

typedef struct life {
    kjt_vocabulary_desc settings;
    int64_t capacity, now, ticks, num_rows, num_free, free_rows[NUM_IDS];
    entry entries[NUM_IDS], unknown;
    kjt_model *model;
    kjt_optimizer *optimizer;
} life;

static int64_t raw_id(int64_t index)
{
    return index < 3 ? (const int64_t[]){0, -1, INT64_MIN}[index]
                     : (int64_t)kjti_random_at(7, (uint64_t)index);
}

static void read_row(const kjt_table *table, int64_t id, float *values)
{
    OK(kjt_embedding(table, I64(id), NULL, kjt_matrix_f32(values, 1, DIM), &err));
}

/* ---- The plain way ---- */

static void evict(life *l, entry *e)
{
    l->free_rows[l->num_free++] = e->row;
    *e = (entry){0};
}

static bool goes_before(const life *l, const entry *a, const entry *b)
{
    if (l->settings.eviction == KJT_EVICT_LRU)
        return a->order < b->order;
    return a->count != b->count ? a->count < b->count
           : a->seen != b->seen ? a->seen < b->seen
                                : a->row < b->row;
}

static bool find_row(life *l, int64_t *row)
{
    entry *victim = NULL;
    for (entry *e = l->entries; e < l->entries + NUM_IDS && l->settings.eviction != KJT_EVICT_NONE; e++)
        if (e->known && e->seen != l->now && (!victim || goes_before(l, e, victim)))
            victim = e;
    const bool is_full = l->num_free == 0 && l->num_rows == l->capacity + l->settings.unknown_rows;
    if (is_full && !victim)
        return false;
    if (is_full)
        evict(l, victim);
    *row = l->num_free > 0 ? l->free_rows[--l->num_free] : l->num_rows++;
    return true;
}

static void evict_the_old(life *l)
{
    for (entry *oldest = l->entries; oldest && l->settings.max_age > 0;) {
        oldest = NULL;
        for (entry *e = l->entries; e < l->entries + NUM_IDS; e++)
            if (e->known && l->now - e->seen > l->settings.max_age && (!oldest || e->order < oldest->order))
                oldest = e;
        if (oldest)
            evict(l, oldest);
    }
}

static void admit_plainly(life *l, kjt_array indices)
{
    l->now++;
    for (int64_t i = 0; i < indices.count; i++) {
        entry *e = &l->entries[kjt_int_at(indices, i)];
        e->count++;
        if (e->known && e->seen != l->now) {
            e->seen = l->now;
            e->order = l->ticks++;
        }
    }
    evict_the_old(l);
    for (int64_t i = 0; i < indices.count; i++) {
        entry *e = &l->entries[kjt_int_at(indices, i)];
        if (e->known || e->count < l->settings.min_count || !find_row(l, &e->row))
            continue;
        *e = (entry){true, e->count, l->now, l->ticks++, e->row};
        const kjt_vocabulary_desc alone = {sizeof alone, .ids = I64(raw_id(e - l->entries))};
        read_row(
            TABLE(.name = "t", .num_embeddings = 1, .embedding_dim = DIM, .seed = 5, .vocabulary = &alone),
            raw_id(e - l->entries), e->values);
    }
    for (entry *e = l->entries; e < l->entries + NUM_IDS && l->settings.min_count == 1; e++)
        e->count = e->known ? e->count : 0;
}

static entry *entry_read_by(life *l, int64_t index)
{
    return l->entries[index].known ? &l->entries[index] : l->settings.unknown_rows ? &l->unknown : NULL;
}

/* Every gradient is 1, so a row's sum is its number of uses. */
static void step_plainly(life *l, kjt_array indices)
{
    for (int64_t k = 0; k <= NUM_IDS; k++) {
        entry *e = k < NUM_IDS ? &l->entries[k] : &l->unknown;
        float sum = 0;
        for (int64_t i = 0; i < indices.count; i++)
            sum += (float)(entry_read_by(l, kjt_int_at(indices, i)) == e);
        for (int column = 0; column < DIM && sum > 0; column++) {
            e->squares[column] += sum * sum;
            e->values[column] -= 0.01F * sum / (sqrtf(e->squares[column]) + 1e-8F);
        }
    }
}

/* ---- The library's way ---- */

static void begin_life(life *l)
{
    l->settings = (kjt_vocabulary_desc){.min_count = 1 + random_below(3),
                                        .eviction = random_below(3),
                                        .unknown_rows = random_below(2),
                                        .max_age = random_below(2) * (1 + random_below(6))};
    l->capacity = 1 + random_below(NUM_IDS);
    l->num_rows = l->settings.unknown_rows;
    char json[400];
    (void)snprintf(json, sizeof json,
                   JSON({"tables": [{"name": "t", "num_embeddings": %d, "embedding_dim": 3, "feature_names": ["k0", "k1"],
                        "vocabulary": {"min_count": %d, "eviction": "%s", "unknown": "%s", "max_age": %d}}]}),
                                    (int)l->capacity, (int)l->settings.min_count,
                                    (const char *[]){"none", "lru", "lfu"}[l->settings.eviction],
                                    l->settings.unknown_rows ? "shared" : "skip", (int)l->settings.max_age);
    OK(kjt_model_init(parse_spec(json), 5, &l->model, &err));
    OK(kjt_optimizer_create(OPTIMIZER_DESC(TABLES(kjt_model_table(l->model, 0)), .algorithm = KJT_ADAGRAD),
                            &l->optimizer, &err));
    read_row(kjt_model_table(l->model, 0), 0, l->unknown.values);
}

/* Replaces the indices by their raw ids. */
static const kjt_tensor *with_raw_ids(kjt_tensor *batch)
{
    const kjt_array values = kjt_tensor_values(batch);
    for (int64_t i = 0; i < values.count; i++)
        ((int64_t *)values.data)[i] = raw_id(kjt_int_at(values, i));
    return batch;
}

static void expect_lookup(life *l, const kjt_model *model, const kjt_tensor *indices, const kjt_tensor *batch,
                          kjt_workspace *workspace)
{
    const kjt_array got = pooled(kjt_model_ebc(model), batch, workspace);
    float *wanted = test_alloc(got.count, sizeof *wanted);
    int64_t unknown[2] = {0};
    for (int64_t bag = 0; bag < got.count / DIM; bag++) {
        const kjt_jagged feature = kjt_tensor_at(indices, bag % 2);
        const kjt_array ids = kjt_jagged_values(&feature, bag / 2);
        for (int64_t i = 0; i < ids.count; i++) {
            const entry *e = entry_read_by(l, kjt_int_at(ids, i));
            unknown[bag % 2] += !e || !e->known;
            for (int column = 0; e && column < DIM; column++)
                wanted[bag * DIM + column] += e->values[column];
        }
    }
    SAME(got, kjt_f32(wanted, got.count));
    SAME(kjt_workspace_unknown_ids(workspace), kjt_i64(unknown, 2));
}

static void expect_same_rows(const life *l)
{
    int64_t ids[NUM_IDS], got[NUM_IDS], wanted[NUM_IDS];
    for (int64_t i = 0; i < NUM_IDS; i++) {
        ids[i] = raw_id(i);
        wanted[i] = l->entries[i].known ? l->entries[i].row : -1;
    }
    OK(kjt_vocabulary_rows(kjt_model_table(l->model, 0), kjt_i64(ids, NUM_IDS), NULL, got, &err));
    SAME(kjt_i64(got, NUM_IDS), kjt_i64(wanted, NUM_IDS));
}

/* Into a new model, or into a live one that has gone another way. */
static void save_and_resume(life *l, const kjt_tensor *batch)
{
    OK(kjt_checkpoint_save(l->model, l->optimizer, "run", NULL, &err));
    kjt_optimizer_free(l->optimizer);
    if (random_below(2)) {
        kjt_model_free(l->model);
        OK(kjt_checkpoint_load("run", &l->model, &l->optimizer, &err));
    } else {
        if (random_below(2)) {
            kjt_model *used = l->model;
            OK(kjt_model_init(kjt_model_spec(used), 6, &l->model, &err));
            kjt_model_free(used);
        }
        OK(kjt_ebc_admit(kjt_model_ebc(l->model), batch, NULL, &err));
        OK(kjt_checkpoint_restore(l->model, "run", &l->optimizer, &err));
    }
    OK(kjt_checkpoint_save(l->model, l->optimizer, "again", NULL, &err));
    ck_assert(has_bytes("again", read_bytes("run")));
}

TEST_EACH(a_life_agrees_with_a_plain_list, 48)
{
    seed_random((uint64_t)_i);
    enter_test_folder();
    life *l = test_alloc(1, sizeof *l);
    begin_life(l);
    kjt_workspace *workspace = eager_workspace(1 + _i % 4);
    for (int step = 0; step < 60; step++) {
        kjt_tensor *stored = random_batch((batch_shape){2, 1 + random_below(6), 3, 1 + random_below(NUM_IDS),
                                                        1, KJT_I64, .inverse = random_below(2)});
        kjt_tensor *indices = NULL;
        OK(kjt_tensor_permute(expanded(stored), I32(0, 1), &indices, &err));
        const kjt_array all = kjt_tensor_values(keep(indices));
        const kjt_tensor *batch = with_raw_ids(stored);
        const kjt_ebc *ebc = kjt_model_ebc(l->model);
        const int64_t action = random_below(12);
        if (action < 7) {
            OK(kjt_ebc_admit(ebc, batch, workspace, &err));
            admit_plainly(l, all);
        } else if (action < 10) {
            const kjt_matrix ones = blank_matrix(kjt_tensor_batch_size(batch), 2 * (int64_t)DIM);
            for (int64_t i = 0; i < ones.rows * ones.cols; i++)
                ((float *)ones.data)[i] = 1;
            OK(kjt_ebc_update(ebc, batch, workspace, ones, l->optimizer, &err));
            step_plainly(l, all);
        } else if (action == 10) {
            save_and_resume(l, batch);
        } else {
            expect_lookup(l, load_model(save_model(l->model), NULL), indices, batch, workspace);
        }
        expect_same_rows(l);
        expect_lookup(l, l->model, indices, batch, workspace);
    }
    kjt_optimizer_free(l->optimizer);
    kjt_model_free(l->model);
}

/* ---- Files ---- */

/* It has every section of the stored form: overflow buckets, waiting ids, and a free row. */
static const kjt_model *busy_model(void)
{
    const kjt_model *model = init_model(SPEC({"tables": [{"name": "t", "embedding_dim": 4, "vocabulary": {"min_count": 2, "eviction": "lfu", "max_age": 1}}]}),
                                              1);
    int64_t ids[41] = {0};
    for (int64_t i = 0; i < COUNT(ids); i++)
        ids[i] = raw_id(i);
    const int64_t counts[] = {41, 39, 38, 38};
    for (int64_t i = 0; i < COUNT(counts); i++)
        OK(kjt_table_admit(kjt_model_table(model, 0), kjt_i64(ids, counts[i]), NULL, &err));
    return model;
}

static kjt_array some_rows(const kjt_model *model)
{
    return model_pooled(
        model, TENSOR(.keys = NAMES("t"), .values = I64(-1, raw_id(37), 5), .lengths = I32(1, 1, 1)));
}

TEST(a_file_of_format_version_2_opens)
{
    const kjt_model *model = load_model(STORED "version_2.safetensors", LOADING(.flags = KJT_LOAD_COPY));
    SAME(some_rows(model), some_rows(busy_model()));
    kjt_table *table = kjt_model_table(model, 0);
    ck_assert(kjt_vocabulary_size(table) == 38 && kjt_vocabulary_num_waiting(table) == 2 &&
              kjt_table_num_rows(table) == 40);
    OK(kjt_table_admit(table, I64(raw_id(40)), NULL, &err));
    ck_assert(kjt_vocabulary_size(table) == 39 && kjt_table_num_rows(table) == 40);
}

static char *vocabulary_in(file_bytes file, int64_t *size)
{
    char *data = file.data + sizeof(int64_t) + *(int64_t *)file.data;
    const int64_t weights = (int64_t)sizeof(float) * 40 * 4;
    *size = file.data + file.size - data - weights;
    return data + weights;
}

TEST(any_damaged_byte_of_a_vocabulary_is_refused_mapped_or_not)
{
    enter_test_folder();
    const file_bytes file = read_bytes(STORED "version_2.safetensors"); /* it has no other checksums */
    int64_t size = 0;
    char *bytes = vocabulary_in(file, &size);
    ck_assert_int_gt(((kjti_vocabulary_head *)bytes)->maps[0].num_overflow, 0);
    int64_t by_checksum = 0;
    for (int64_t at = 0; at < size; at++) {
        bytes[at] = (char)(bytes[at] ^ 1 << at % 7);
        FAILS(try_load(write_bytes("damaged", file.data, file.size),
                       LOADING(.flags = at % 2 ? KJT_LOAD_COPY : 0)),
              KJT_ERR_FORMAT, "table 't': the vocabulary is damaged");
        by_checksum += strstr(err.message, "checksum") != NULL;
        bytes[at] = (char)(bytes[at] ^ 1 << at % 7);
    }
    /* A forged checksum must not be enough, so most faults are found without it. */
    ck_assert_int_lt(by_checksum, size / 5);
}

TEST(a_vocabulary_must_fit_its_spec_and_its_rows)
{
    const char *const patches[][3] = {
        {"min_count\\\": 2", "min_count\\\": 1", "does not fit its counts and settings"},
        {"2000000000", "        38", "more rows than num_embeddings"},
        {"unknown_rows\\\": 1", "unknown_rows\\\": 2", "is for 41 rows, but there are 40"},
        {"kjt.vocabulary.embedding_bags.t", "kjt.vocabulary.embedding_bags.u",
         "needs a tensor 'kjt.vocabulary"},
    };
    for (int64_t i = 0; i < COUNT(patches); i++) {
        const char *path = save_model(busy_model());
        patch_file(path, patches[i][0], patches[i][1]);
        FAILS(try_load(path, NULL), KJT_ERR_FORMAT, patches[i][2]);
    }
    const kjt_spec *plain =
        SPEC({"tables": [{"name": "t", "embedding_dim": 4, "num_embeddings": 2000000000}]});
    FAILS(try_load(save_model(busy_model()), LOADING(.spec = plain)), KJT_ERR_INVALID,
          "differ in the vocabulary");
}

TEST(a_mapped_vocabulary_is_used_in_place_and_admits_nothing)
{
    const char *path = save_model(busy_model());
    ck_assert(strstr(read_bytes(path).data + 8, "\"kjt.format_version\":\"2\""));
    const kjt_model *model = load_model(path, NULL);
    SAME(some_rows(model), some_rows(busy_model()));
    FAILS(kjt_table_admit(kjt_model_table(model, 0), I64(1), NULL, &err), KJT_ERR_INVALID, "read-only");
}

TEST(a_run_does_not_resume_with_other_bounds_for_new_rows)
{
    enter_test_folder();
    const kjt_model *saved =
        init_model(SPEC({"tables": [{"name": "t", "embedding_dim": 4, "vocabulary": {}}]}), 1);
    OK(kjt_checkpoint_save(saved, OPTIMIZER(TABLES(kjt_model_table(saved, 0))), "run", NULL, &err));
    kjt_model *other = init_model(
        SPEC({"tables": [{"name": "t", "embedding_dim": 4, "vocabulary": {}, "weight_init_max": 1}]}), 1);
    FAILS(kjt_checkpoint_restore(other, "run", &(kjt_optimizer *){NULL}, &err), KJT_ERR_INVALID,
          "draws new rows between -0.01 and 1");
    kjt_model *plain =
        init_model(SPEC({"tables": [{"name": "t", "embedding_dim": 4, "num_embeddings": 1}]}), 1);
    FAILS(kjt_checkpoint_restore(plain, "run", &(kjt_optimizer *){NULL}, &err), KJT_ERR_INVALID,
          "differ in the vocabulary of table 't'");
}

#define WITH_CAPACITY(n)                                                                                     \
    parse_spec(                                                                                              \
        "{\"tables\": [{\"name\": \"t\", \"embedding_dim\": 4, \"vocabulary\": {}, \"num_embeddings\": " #n  \
        "}]}")

TEST(a_full_table_loads_and_resumes_with_a_larger_capacity)
{
    enter_test_folder();
    const kjt_model *full = init_model(WITH_CAPACITY(2), 1);
    OK(kjt_table_admit(kjt_model_table(full, 0), I64(7, 8, 9), NULL, &err));
    OK(kjt_checkpoint_save(full, OPTIMIZER(TABLES(kjt_model_table(full, 0))), "run", NULL, &err));
    kjt_optimizer *optimizer = NULL;
    FAILS(kjt_checkpoint_restore(init_model(WITH_CAPACITY(1), 1), "run", &optimizer, &err), KJT_ERR_INVALID,
          "capacity of 1");
    FAILS(try_load("run", LOADING(.spec = WITH_CAPACITY(1))), KJT_ERR_FORMAT,
          "more rows than num_embeddings");
    kjt_model *models[] = {init_model(WITH_CAPACITY(3), 1),
                           load_model("run", LOADING(.spec = WITH_CAPACITY(3), .flags = KJT_LOAD_COPY)),
                           load_model("run", LOADING(.spec = WITH_CAPACITY(null), .flags = KJT_LOAD_COPY))};
    OK(kjt_checkpoint_restore(models[0], "run", &optimizer, &err));
    kjt_optimizer_free(optimizer);
    for (int i = 0; i < COUNT(models); i++) {
        OK(kjt_table_admit(kjt_model_table(models[i], 0), I64(9, 10), NULL, &err));
        ck_assert_int_eq(kjt_vocabulary_size(kjt_model_table(models[i], 0)), i < 2 ? 3 : 2);
    }
}

TEST(quantising_keeps_the_vocabulary)
{
    enter_test_folder();
    kjt_quantize_report report;
    const kjt_quantize_options options = {.struct_size = sizeof options, .format = KJT_ROW_INT8};
    OK(kjt_model_quantize(busy_model(), "small", &options, &report, &err));
    ck_assert(report.bytes_before == 640 && report.bytes_after == 480);
    const kjt_array exact = some_rows(busy_model());
    const kjt_array got = some_rows(load_model("small", NULL));
    for (int64_t i = 0; i < got.count; i++)
        ck_assert_float_eq_tol(((const float *)got.data)[i], ((const float *)exact.data)[i], 1e-4F);
}

static kjt_status load_both_ways(void *path)
{
    const kjt_status status = try_load(path, NULL);
    return status == KJT_OK ? try_load(path, LOADING(.flags = KJT_LOAD_COPY)) : status;
}

TEST(loading_a_vocabulary_survives_refused_allocations)
{
    ck_assert_int_gt(refuse_each_allocation(load_both_ways, (void *)save_model(busy_model())), 20);
}
