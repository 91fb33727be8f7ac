/* The other files' tests of lookups and files cover models with vocabularies too. */
#include "shard/sharded.h" /* first: its parameters would shadow the global err */

#include <stdio.h>

#include "core/hash.h"
#include "shard/training.h"

#define PATH "checkpoint.safetensors"

enum {
    NUM_IDS = 50
};

static const float ROUNDING = 1e-4F; /* after many steps */

/* ---- A plain dictionary. It does not know how to evict by frequency. ---- */

typedef struct entry {
    bool known;
    int64_t count; /* while it waits */
    int64_t seen;  /* by which admission */
    int64_t turn;  /* in the order of all visits */
} entry;

typedef struct dictionary {
    entry entries[NUM_IDS];
    int64_t admissions;
    int64_t turns;
} dictionary;

static void visit(dictionary *ids, entry *id)
{
    if (id->seen != ids->admissions)
        *id = (entry){true, 0, ids->admissions, ++ids->turns};
}

static bool make_room(dictionary *ids, const kjt_table_desc *table)
{
    int64_t size = 0;
    entry *oldest = NULL;
    for (entry *id = ids->entries; id < ids->entries + NUM_IDS; id++) {
        size += id->known;
        if (id->known && id->seen < ids->admissions && (!oldest || id->turn < oldest->turn))
            oldest = id;
    }
    if (size < table->num_embeddings)
        return true;
    if (table->vocabulary->eviction == KJT_EVICT_NONE || !oldest)
        return false;
    *oldest = (entry){0};
    return true;
}

/* Sample by sample, for each of the table's features k0, k1... */
static kjt_array ids_for(const kjt_table_desc *table, const kjt_tensor *batch)
{
    const kjt_tensor *plain = expanded(batch);
    int64_t *ids = test_alloc(1000, sizeof *ids);
    int64_t count = 0;
    for (int64_t f = 0; f < table->num_features; f++) {
        const kjt_array values = kjt_tensor_at(plain, table->feature_names[f][1] - '0').values;
        for (int64_t i = 0; i < values.count; i++)
            ids[count++] = kjt_int_at(values, i);
    }
    return kjt_i64(ids, count);
}

static void admit_plainly(dictionary *ids, const kjt_table_desc *table, kjt_array given)
{
    const kjt_vocabulary_desc *settings = table->vocabulary;
    ids->admissions++;
    for (int64_t i = 0; i < given.count; i++) {
        entry *id = &ids->entries[kjt_int_at(given, i)];
        if (id->known)
            visit(ids, id);
        else
            id->count++;
    }
    for (entry *id = ids->entries; id < ids->entries + NUM_IDS; id++)
        if (id->known && settings->max_age > 0 && ids->admissions - id->seen > settings->max_age)
            *id = (entry){0};
    for (int64_t i = 0; i < given.count; i++) {
        entry *id = &ids->entries[kjt_int_at(given, i)];
        if (!id->known && id->count >= settings->min_count && make_room(ids, table))
            visit(ids, id);
    }
}

/* ---- Random lives ---- */

static kjt_array rows_of_all_ids(const kjt_sharded *sharded, const kjt_table *whole, int64_t table)
{
    int64_t *ids = test_alloc(NUM_IDS, sizeof *ids);
    int64_t *rows = test_alloc(NUM_IDS, sizeof *rows);
    for (int64_t id = 0; id < NUM_IDS; id++)
        ids[id] = id;
    OK(whole ? kjt_vocabulary_rows(whole, kjt_i64(ids, NUM_IDS), NULL, rows, &err)
             : kjt_sharded_vocabulary_rows(sharded, table, kjt_i64(ids, NUM_IDS), NULL, rows, &err));
    return kjt_i64(rows, NUM_IDS);
}

static void expect_same_vocabularies(const kjt_sharded *sharded, const kjt_model *model)
{
    for (int64_t t = 0; kjt_model_table(model, t); t++) {
        const kjt_table *whole = kjt_model_table(model, t);
        const int64_t size = kjt_vocabulary_size(whole);
        ck_assert_int_eq(kjt_sharded_vocabulary_size(sharded, t), size);
        ck_assert_int_eq(kjt_sharded_vocabulary_num_waiting(sharded, t), kjt_vocabulary_num_waiting(whole));
        if (!kjt_table_describe(whole)->vocabulary)
            continue;
        int64_t got[NUM_IDS];
        int64_t wanted[NUM_IDS];
        OK(kjt_sharded_vocabulary_ids(sharded, t, got, &err));
        OK(kjt_vocabulary_ids(whole, wanted, &err));
        SAME(kjt_i64(got, size), kjt_i64(wanted, size));
        SAME(rows_of_all_ids(sharded, NULL, t), rows_of_all_ids(NULL, whole, t));
    }
}

static void admit_and_compare(twins pair, dictionary *dictionaries)
{
    const kjt_tensor *joined = admit_both(pair.sharded, pair.model);
    expect_same_vocabularies(pair.sharded, pair.model);
    for (int64_t t = 0; kjt_model_table(pair.model, t); t++) {
        const kjt_table_desc *table = kjt_table_describe(kjt_model_table(pair.model, t));
        if (!table->vocabulary || table->vocabulary->eviction == KJT_EVICT_LFU)
            continue;
        admit_plainly(&dictionaries[t], table, ids_for(table, joined));
        const kjt_array rows = rows_of_all_ids(pair.sharded, NULL, t);
        for (int64_t id = 0; id < NUM_IDS; id++)
            ck_assert_msg((kjt_int_at(rows, id) >= 0) == dictionaries[t].entries[id].known,
                          "table '%s', id %d", table->name, (int)id);
    }
}

static void look_up_and_compare(twins pair, bool inverse)
{
    const kjt_tensor *batch = random_batches(inverse)[this_rank()];
    NEAR(flat(sharded_pooled(pair.sharded, batch, NULL)), pooled(kjt_model_ebc(pair.model), batch, NULL),
         ROUNDING);
    const kjt_tensor *wanted = sequences(kjt_model_ec(pair.model), batch, KJT_EXPANDED, NULL);
    const kjt_matrix *got = blank_sequences(pair.sharded, batch, KJT_EXPANDED);
    OK(kjt_sharded_ec_forward(pair.sharded, batch, KJT_EXPANDED, NULL, got, &err));
    for (int64_t i = 0; i < kjt_tensor_num_keys(wanted); i++)
        NEAR(flat(got[i]), kjt_tensor_at(wanted, i).values, ROUNDING);
}

/* The checkpoint passes through two smaller jobs, which must write it again to the byte. */
static kjt_sharded *save_and_resume(twins pair)
{
    const kjt_spec *spec = kjt_model_spec(pair.model);
    const char *again = is_last_rank() ? "last.safetensors" : "rest.safetensors";
    (void)expect_same_checkpoint(pair, PATH, ROUNDING);
    MPI_Comm fewer = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, is_last_rank(), 0, &fewer);
    const kjt_plan_options *options = layout_options(spec, (int)random_below(NUM_LAYOUTS));
    OK(kjt_sharded_save(make_sharded(fewer, SHARDED_DESC(.checkpoint = PATH, .options = options)), again,
                        NULL, NULL, &err));
    MPI_Comm_free(&fewer);
    expect_same_files(again, PATH);
    MPI_Barrier(MPI_COMM_WORLD);
    return SHARDED(.checkpoint = again, .options = layout_options(spec, (int)random_below(NUM_LAYOUTS)));
}

TEST_EACH(a_random_life_equals_that_of_one_process_and_a_dictionary, 4 * NUM_LAYOUTS)
{
    seed_random((uint64_t)_i);
    const kjt_algorithm algorithm = (kjt_algorithm)(_i / NUM_LAYOUTS);
    twins pair = make_twins(GROWING, _i % NUM_LAYOUTS,
                            OPTIMIZER_DESC(.algorithm = algorithm, .lr = 0.1, .eps = 1e-2), NULL);
    dictionary *dictionaries =
        test_alloc(kjt_spec_num_tables(kjt_model_spec(pair.model)), sizeof *dictionaries);
    for (int move = 0; move < 40; move++) {
        const int64_t choice = random_below(20);
        if (choice < 9) {
            admit_and_compare(pair, dictionaries); /* which may evict rows that have a pending gradient */
        } else if (choice < 12) {
            look_up_and_compare(pair, random_below(2));
        } else if (choice < 16) {
            backward_both(pair, random_below(2));
        } else {
            step_both(pair);
            pair.sharded = choice == 19 ? save_and_resume(pair) : pair.sharded;
        }
    }
    step_both(pair);
    (void)expect_same_checkpoint(pair, PATH, ROUNDING);
}

TEST_EACH(empty_tables_train_and_resume, NUM_LAYOUTS)
{
    twins pair = make_twins(GROWING, _i, OPTIMIZER_DESC(.algorithm = KJT_ADAM, .eps = 1e-2), NULL);
    backward_both(pair, true);
    step_both(pair);
    pair.sharded = save_and_resume(pair);
    (void)admit_both(pair.sharded, pair.model);
    look_up_and_compare(pair, false);
}

/* ---- One table ---- */

static kjt_spec *one_table(const char *settings)
{
    char json[200];
    (void)snprintf(
        json, sizeof json,
        "{'tables': [{'name': 'k', 'num_embeddings': 10000000000, 'embedding_dim': 8, 'vocabulary': {%s}}]}",
        settings);
    return parse_spec(json);
}

static kjt_tensor *one_id_each(kjt_array ids)
{
    int32_t *ones = test_alloc(ids.count, sizeof *ones);
    for (int64_t i = 0; i < ids.count; i++)
        ones[i] = 1;
    return TENSOR(.keys = NAMES("k"), .values = ids, .lengths = kjt_i32(ones, ids.count),
                  .flags = KJT_TENSOR_COPY);
}

/* Enough for several blocks of a save and of a load, and from all over the 64 bits. */
TEST(many_ids_are_dealt_out_evenly_and_saved_as_by_one_process)
{
    enum {
        COUNT_EACH = 70001
    };
    const int64_t count = (int64_t)COUNT_EACH * num_ranks();
    int64_t *ids = test_alloc(count, sizeof *ids);
    for (int64_t i = 0; i < count; i++)
        ids[i] = (int64_t)((uint64_t)i * UINT64_C(0x9e3779b97f4a7c15));
    memcpy(ids + 1, (const int64_t[]){INT64_MIN, INT64_MAX, -1}, 3 * sizeof *ids);
    const kjt_spec *spec = one_table("'unknown': 'error'");
    const kjt_model *model = seeded_model(spec, 4);
    kjt_sharded *sharded = SHARDED(.spec = spec, .seed = 4);
    OK(kjt_table_admit(kjt_model_table(model, 0), kjt_i64(ids, count), NULL, &err));
    OK(kjt_sharded_ebc_admit(
        sharded, one_id_each(kjt_i64(ids + (int64_t)COUNT_EACH * this_rank(), COUNT_EACH)), NULL, &err));
    ck_assert_int_eq(kjt_sharded_bytes_sent(sharded), (num_ranks() - 1) * (16 + 8 * (int64_t)COUNT_EACH));
    OK(kjt_sharded_save(sharded, PATH, NULL, NULL, &err));
    if (this_rank() == 0) {
        OK(kjt_model_save(model, "alone.safetensors", NULL, &err));
        expect_same_files(PATH, "alone.safetensors");
    }
    kjt_sharded *loaded = SHARDED(.model = loaded_model(PATH));
    ck_assert_int_eq(kjt_plan_shard(kjt_sharded_plan(loaded), 0, this_rank())->num_rows, COUNT_EACH);
    const kjt_tensor *all = one_id_each(kjt_i64(ids, count));
    const kjt_array got = flat(sharded_pooled(loaded, all, NULL));
    ck_assert(memcmp(got.data, pooled(kjt_model_ebc(model), all, NULL).data,
                     (size_t)got.count * sizeof(float)) == 0);
}

/* Such ids make each map take a secret seed, so every rank's then has another layout. */
TEST(ids_chosen_to_collide_get_the_same_rows_on_every_rank)
{
    int64_t ids[400];
    for (int64_t id = 0, count = 0; count < COUNT(ids); id++)
        if (kjti_random_at(0, (uint64_t)id) % 1024 == 0)
            ids[count++] = id;
    const kjt_array all = kjt_i64(ids, COUNT(ids));
    const kjt_model *model = seeded_model(one_table("'eviction': 'lfu'"), 0);
    kjt_table *whole = kjt_model_table(model, 0);
    OK(kjt_table_admit(whole, kjt_i64(ids, COUNT(ids) / 2), NULL, &err));
    ck_assert_uint_ne(whole->vocabulary->maps[KJTI_ADMITTED].shape.seed, 0);
    kjt_sharded *sharded = SHARDED(.model = model);
    OK(kjt_table_admit(whole, all, NULL, &err));
    OK(kjt_sharded_ebc_admit(sharded, one_id_each(all), NULL, &err));
    SAME(flat(sharded_pooled(sharded, one_id_each(all), NULL)),
         pooled(kjt_model_ebc(model), one_id_each(all), NULL));
}

TEST_EACH(an_unknown_id_can_fail_every_rank, NUM_LAYOUTS)
{
    const kjt_spec *spec = one_table("'unknown': 'error'");
    kjt_plan_options *options = layout_options(spec, _i);
    options->optimizer = OPTIMIZER_DESC();
    kjt_sharded *sharded = SHARDED(.spec = spec, .options = options);
    OK(kjt_sharded_ebc_admit(sharded, one_id_each(I64(5)), NULL, &err));
    const kjt_matrix rows = sharded_pooled(sharded, one_id_each(I64(5, 5)), NULL);
    const kjt_tensor *batch = one_id_each(I64(5, is_last_rank() ? INT64_MIN : 5));
    const char *message = "key 'k', sample 1: id -9223372036854775808 is not in the vocabulary of table 'k'";
    FAILS(kjt_sharded_ebc_backward(sharded, batch, NULL, rows, &err), KJT_ERR_RANGE, message);
    FAILS(kjt_sharded_ebc_forward(sharded, batch, NULL, blank_matrix(2, 8), &err), KJT_ERR_RANGE, message);
    OK(kjt_sharded_step(sharded, NULL, &err));

    const kjt_tensor *unused = TENSOR(.keys = NAMES("k"), .values = I64(6, 5), .lengths = I64(1, 1),
                                      .stride_per_key = I64(2), .inverse_indices = I64(1, 1));
    OK(kjt_sharded_ebc_admit(sharded, unused, NULL, &err));
    ck_assert_int_eq(kjt_sharded_vocabulary_size(sharded, 0), 1);
    SAME(flat(sharded_pooled(sharded, unused, NULL)), flat(rows));
}

/* ---- Failures ---- */

TEST(a_bad_call_on_one_rank_admits_nothing_on_any)
{
    kjt_sharded *sharded = SHARDED(.spec = one_table(""));
    const kjt_tensor *batch = one_id_each(I64(this_rank()));
    const kjt_tensor *other = TENSOR(.keys = NAMES("x"), .values = I64(1), .lengths = I64(1));
    FAILS(kjt_sharded_ebc_admit(sharded, is_last_rank() ? NULL : batch, NULL, &err), KJT_ERR_INVALID,
          "batch is NULL");
    FAILS(kjt_sharded_ebc_admit(sharded, is_last_rank() ? other : batch, NULL, &err), KJT_ERR_NOT_FOUND,
          "'k'");
    FAILS((is_last_rank() ? kjt_sharded_ec_admit : kjt_sharded_ebc_admit)(sharded, batch, NULL, &err),
          KJT_ERR_INVALID,
          num_ranks() > 1 ? "one called kjt_sharded_ebc_admit, and another kjt_sharded_ec_admit"
                          : "no table of kind");
    ck_assert_int_eq(kjt_sharded_vocabulary_size(sharded, 0), 0);
    OK(kjt_sharded_ebc_admit(sharded, batch, NULL, &err));
    ck_assert_int_eq(kjt_sharded_vocabulary_size(sharded, 0), num_ranks());
}

TEST(only_a_table_with_a_vocabulary_has_ids)
{
    const kjt_sharded *sharded = SHARDED(.spec = spec_of(GROWING));
    int64_t row = 0;
    ck_assert_int_eq(kjt_sharded_vocabulary_size(sharded, 7), 0);
    ck_assert_int_eq(kjt_sharded_vocabulary_num_waiting(sharded, -1), 0);
    FAILS(kjt_sharded_vocabulary_ids(sharded, 7, &row, &err), KJT_ERR_RANGE, "table is 7, outside [0, 7)");
    FAILS(kjt_sharded_vocabulary_ids(NULL, 0, &row, &err), KJT_ERR_INVALID, "sharded is NULL");
    FAILS(kjt_sharded_vocabulary_rows(sharded, 4, I64(1), NULL, &row, &err), KJT_ERR_INVALID,
          "table 'plain' has no vocabulary");
}

/* The last rank's differs: in an id, in one that waits, and in the order of eviction. */
TEST_EACH(ranks_must_have_the_same_vocabularies, 3)
{
    const kjt_model *model = seeded_model(one_table("'min_count': 2, 'eviction': 'lru'"), 0);
    const int odd = is_last_rank();
    const kjt_array later[] = {I64(3 + odd, 3 + odd), I64(3 + odd), I64(1 + odd, 2 - odd)};
    OK(kjt_table_admit(kjt_model_table(model, 0), I64(1, 1, 2, 2), NULL, &err));
    OK(kjt_table_admit(kjt_model_table(model, 0), later[_i], NULL, &err));
    kjt_sharded *sharded = NULL;
    const kjt_status status =
        kjt_sharded_create(MPI_COMM_WORLD, SHARDED_DESC(.model = model), &sharded, &err);
    kjt_sharded_free(sharded);
    if (num_ranks() == 1)
        OK(status);
    else
        FAILS(status, KJT_ERR_INVALID, "differs from rank 0's in the vocabularies");
}

/* The last rank's first allocation is refused, then its second, and so on, each time in a new model. */
TEST_EACH(a_refused_allocation_on_one_rank_admits_nothing_on_any, NUM_LAYOUTS)
{
    twins pair = make_twins(GROWING, _i, OPTIMIZER_DESC(.algorithm = KJT_ADAGRAD), NULL);
    for (int round = 0; round < 4; round++)
        (void)admit_both(pair.sharded, pair.model);
    OK(kjt_sharded_save(pair.sharded, "before.safetensors", NULL, NULL, &err));
    kjt_tensor **batches = random_batches(true);
    const kjt_plan_options *options = layout_options(kjt_model_spec(pair.model), _i);
    int64_t granted = 0;
    for (kjt_status status = KJT_ERR_NO_MEMORY; status != KJT_OK; granted++) {
        pair.sharded = SHARDED(.checkpoint = "before.safetensors", .options = options);
        refuse_allocations(granted, is_last_rank());
        status = kjt_sharded_ebc_admit(pair.sharded, batches[this_rank()], NULL, &err);
        refuse_allocations(0, 0);
        if (status == KJT_OK)
            continue;
        FAILS(status, KJT_ERR_NO_MEMORY, "out of memory");
        expect_same_vocabularies(pair.sharded, pair.model);
        OK(kjt_sharded_save(pair.sharded, PATH, NULL, NULL, &err));
        expect_same_files(PATH, "before.safetensors");
    }
    ck_assert_int_gt(granted, 8);
    OK(kjt_ebc_admit(kjt_model_ebc(pair.model), joined_batch(batches), NULL, &err));
    expect_same_vocabularies(pair.sharded, pair.model);
    (void)expect_same_checkpoint(pair, PATH, 0);
}
