/* Tables with vocabularies, by example. tests/model/test_vocabularies.c has the property test. */
#include <sys/resource.h>

#include "embedding/table.h"
#include "train/gradient.h"
#include "support/tables.h"

#define VOCABULARY(...)                                                                                      \
    .vocabulary = (&(const kjt_vocabulary_desc){.struct_size = sizeof(kjt_vocabulary_desc), __VA_ARGS__})
#define WORDS(...) TABLE(.name = "w", .embedding_dim = 2, __VA_ARGS__)

static void admit(kjt_table *table, kjt_array ids)
{
    OK(kjt_table_admit(table, ids, NULL, &err));
}

static kjt_array known_ids(const kjt_table *table)
{
    int64_t *ids = test_alloc(kjt_vocabulary_size(table), sizeof *ids);
    OK(kjt_vocabulary_ids(table, ids, &err));
    return kjt_i64(ids, kjt_vocabulary_size(table));
}

static kjt_array rows_of(const kjt_table *table, kjt_array ids)
{
    int64_t *rows = test_alloc(ids.count, sizeof *rows);
    OK(kjt_vocabulary_rows(table, ids, NULL, rows, &err));
    return kjt_i64(rows, ids.count);
}

static kjt_array embed(const kjt_table *table, kjt_array ids)
{
    const kjt_matrix out = blank_matrix(ids.count, kjt_table_describe(table)->embedding_dim);
    OK(kjt_embedding(table, ids, NULL, out, &err));
    return flat(out);
}

/* Ids 70 and -9 have the rows (1, 2) and (10, 20), after any shared one of (100, 200). */
static kjt_table *two_words(kjt_unknown_policy unknown)
{
    static const float rows[] = {100, 200, 1, 2, 10, 20};
    return WORDS(.data = rows + (unknown == KJT_UNKNOWN_SHARED ? 0 : 2),
                 VOCABULARY(.unknown = unknown, .ids = I64(70, -9)));
}

TEST(every_64_bit_id_gets_a_row_after_the_shared_one)
{
    kjt_table *table = WORDS(VOCABULARY());
    admit(table, I64(INT64_MAX, 0, -1, 0, INT64_MIN));
    SAME(known_ids(table), I64(INT64_MAX, 0, -1, INT64_MIN));
    SAME(rows_of(table, I32(-1, 5, 0)), I64(3, -1, 2));
    ck_assert_int_eq(kjt_table_num_rows(table), 5);
    ck_assert_int_eq(kjt_table_describe(table)->num_embeddings, KJT_MAX_VOCABULARY);
}

TEST_EACH(a_first_row_depends_on_the_id_and_not_on_when_it_came, KJTI_NUM_FORMATS)
{
    kjt_table *tables[2];
    for (int i = 0; i < 2; i++) {
        tables[i] = TABLE(.name = "w", .num_embeddings = i ? 3 : 0, .embedding_dim = 8, .format = _i,
                          .seed = 3, VOCABULARY());
        admit(tables[i], i ? I64(-1, 8, 5) : I64(5, -1));
    }
    SAME(embed(tables[0], I64(5, -1, 99)), embed(tables[1], I64(5, -1, 98)));
    const kjt_table *plain =
        TABLE(.name = "w", .num_embeddings = 10000, .embedding_dim = 8, .format = _i, .seed = 3);
    SAME(embed(tables[0], I64(5)), embed(plain, I64(5)));
}

TEST(unknown_ids_are_shared_skipped_or_an_error_and_counted_by_sample)
{
    const kjt_tensor *batch =
        TENSOR(.keys = NAMES("w"), .values = I64(5, 70, 6, -9, 7), .lengths = I32(1, 3, 1),
               .stride_per_key = I32(3), .inverse_indices = I32(1, 1, 2));
    kjt_workspace *workspace = make_workspace(1);
    SAME(pooled(EBC(TABLES(two_words(KJT_UNKNOWN_SHARED))), batch, workspace),
         F32(111, 222, 111, 222, 100, 200));
    SAME(kjt_workspace_unknown_ids(workspace), I64(3));
    SAME(pooled(EBC(TABLES(two_words(KJT_UNKNOWN_SKIP))), expanded(batch), workspace),
         F32(11, 22, 11, 22, 0, 0));
    SAME(kjt_workspace_unknown_ids(workspace), I64(3));
    SAME(kjt_workspace_bad_ids(workspace), I64(0));
    SAME(
        kjt_tensor_values(sequences(EC(TABLES(two_words(KJT_UNKNOWN_SKIP))), batch, KJT_EXPANDED, workspace)),
        F32(1, 2, 0, 0, 10, 20, 1, 2, 0, 0, 10, 20, 0, 0));
    SAME(kjt_workspace_unknown_ids(workspace), I64(3));
    FAILS(kjt_ebc_forward(EBC(TABLES(two_words(KJT_UNKNOWN_ERROR))), batch, workspace, blank_matrix(3, 2),
                          &err),
          KJT_ERR_RANGE, "key 'w', sample 0: id 6 is not in the vocabulary of table 'w'");
    ck_assert_int_eq(kjt_workspace_unknown_ids(workspace).count, 0);
}

TEST(several_shared_rows_are_chosen_by_a_fixed_hash)
{
    const kjt_table *table = TABLE(.name = "w", .embedding_dim = 1, .data = (const float[]){0, 1, 2, 9},
                                   VOCABULARY(.unknown_rows = 3, .ids = I64(4)));
    SAME(embed(table, I64(0, 1, 2, 3, 4)), F32(1, 0, 1, 1, 9));
}

TEST(an_empty_vocabulary_without_shared_rows_looks_up_and_trains)
{
    kjt_table *table = WORDS(VOCABULARY(.unknown = KJT_UNKNOWN_SKIP));
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(table), .algorithm = KJT_ADAM);
    SAME(embed(table, I64(0)), F32(0, 0));
    OK(kjt_embedding_backward(table, I64(0), NULL, kjt_matrix_f32((float[]){1, 1}, 1, 2), optimizer, &err));
    OK(kjt_optimizer_step(optimizer, NULL, &err));
    ck_assert_int_eq(kjt_optimizer_state(optimizer, 0, 1).rows, 0);
}

TEST(each_policy_evicts_its_own_victim_and_never_an_id_of_the_batch)
{
    const kjt_array wanted[] = {I64(1, 2, 3), I64(4, 2, 3), I64(1, 2, 4)};
    for (kjt_eviction policy = KJT_EVICT_NONE; policy <= KJT_EVICT_LFU; policy++) {
        kjt_table *table = WORDS(.num_embeddings = 3, VOCABULARY(.eviction = policy));
        admit(table, I64(1, 1, 1, 2));
        admit(table, I64(3));
        admit(table, I64(4, 2));
        SAME(known_ids(table), wanted[policy]);
        const kjt_array before = known_ids(table);
        admit(table, I64(9, 8, 7, 6, kjt_int_at(before, 0), kjt_int_at(before, 1), kjt_int_at(before, 2)));
        SAME(known_ids(table), before);
    }
}

TEST(an_evicted_row_loses_its_values_its_state_and_its_pending_gradient)
{
    kjt_table *table = WORDS(VOCABULARY(.max_age = 1, .unknown = KJT_UNKNOWN_SKIP));
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(table), .algorithm = KJT_ADAGRAD);
    kjt_gradient *gradient = GRADIENT(TABLES(table));
    const kjt_matrix ones = kjt_matrix_f32((float[]){1, 1, 2, 2, 3, 3}, 3, 2);
    admit(table, I64(1, 2, 3));
    const kjt_array first_row = embed(table, I64(1));
    OK(kjt_embedding_backward(table, I64(1, 2, 3), NULL, ones, optimizer, &err));
    OK(kjt_optimizer_step(optimizer, NULL, &err));
    for (int call = 0; call < 2; call++)
        OK(kjt_gradient_add_embedding(gradient, table, call ? I64(3, 2, 1) : I64(3, 3, 3), NULL, ones, &err));
    admit(table, I64(2));
    SAME(known_ids(table), I64(1, 2, 3));
    admit(table, I64(2));
    SAME(known_ids(table), I64(2));
    SAME(flat(kjt_optimizer_state(optimizer, 0, 0)), F32(0, 0, 4, 4, 0, 0));
    OK(kjt_gradient_add_embedding(gradient, table, I64(3, 2, 1), NULL, ones, &err));
    SAME(kjt_gradient_rows(gradient, 0), I64(1));
    SAME(flat(kjt_gradient_sums(gradient, 0)), F32(4, 4));
    admit(table, I64(1));
    SAME(embed(table, I64(1)), first_row);
    ck_assert_int_eq(kjt_table_num_rows(table), 3);
}

TEST(admitting_to_new_rows_does_not_sort_a_pending_gradient)
{
    kjt_table *table = WORDS(VOCABULARY(.ids = I64(1, 2)));
    kjt_gradient *gradient = GRADIENT(TABLES(table));
    const kjt_matrix ones = kjt_matrix_f32((float[]){1, 1}, 1, 2);
    OK(kjt_gradient_add_embedding(gradient, table, I64(2), NULL, ones, &err));
    OK(kjt_gradient_add_embedding(gradient, table, I64(1), NULL, ones, &err));
    admit(table, I64(3));
    ck_assert(gradient->tables[0].kept.out_of_order);
    OK(kjt_gradient_add_embedding(gradient, table, I64(1), NULL, ones, &err));
    SAME(flat(kjt_gradient_sums(gradient, 0)), F32(2, 2, 1, 1));
}

TEST(waiting_ids_are_forgotten_after_two_generations)
{
    kjt_table *table = WORDS(VOCABULARY(.min_count = 2));
    table->vocabulary->least_generation = 4;
    admit(table, I64(-1, -2));
    for (int64_t id = 0; id < 100; id++) {
        admit(table, I64(id == 4 ? -1 : id));
        ck_assert_int_le(kjt_vocabulary_num_waiting(table), 8);
    }
    admit(table, I64(-2, 99));
    SAME(known_ids(table), I64(-1, 99));
}

static int64_t peak_kilobytes(void)
{
    struct rusage usage;
    ck_assert(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_maxrss;
}

TEST(a_capacity_costs_nothing_and_rows_do_not_move)
{
    const int64_t before = peak_kilobytes();
    kjt_table *table = TABLE(.name = "w", .num_embeddings = 10000000000, .embedding_dim = 512,
                             VOCABULARY(.min_count = 2, .eviction = KJT_EVICT_LFU));
    const kjt_optimizer *optimizer = OPTIMIZER(TABLES(table), .algorithm = KJT_ADAM);
    const void *rows = kjt_table_describe(table)->data;
    admit(table, I64(1, 1));
    ck_assert_int_lt(peak_kilobytes() - before, 16384);
    for (int64_t id = 2; id < 3000; id++)
        admit(table, I64(id, id));
    ck_assert_ptr_eq(kjt_table_describe(table)->data, rows);
    ck_assert(((const float *)kjt_optimizer_state(optimizer, 0, 1).data)[3000 * 512 - 1] == 0);
}

TEST(an_admission_that_fails_changes_no_table)
{
    kjt_table *small = TABLE(.name = "a", .embedding_dim = 2, .feature_names = NAMES("f"), VOCABULARY());
    kjt_table *wide = TABLE(.name = "b", .embedding_dim = 1024, .feature_names = NAMES("f"), VOCABULARY());
    const kjt_ebc *ebc = EBC(TABLES(small, wide));
    int64_t ids[100];
    for (int64_t i = 0; i < COUNT(ids); i++)
        ids[i] = i;
    const kjt_tensor *batch = TENSOR(.keys = NAMES("f"), .values = kjt_i64(ids, 100), .lengths = I32(100));
    const int64_t reserved = wide->growth->rows.reserved;
    wide->growth->rows.reserved = wide->growth->rows.usable;
    FAILS(kjt_ebc_admit(ebc, batch, NULL, &err), KJT_ERR_NO_MEMORY, "table 'b': out of memory");
    wide->growth->rows.reserved = reserved;
    for (int64_t granted = 0; kjt_vocabulary_size(small) == 0; granted++) {
        ck_assert(small->vocabulary->admissions == 0 && kjt_table_num_rows(wide) == 1);
        refuse_allocations(granted, 1);
        const kjt_status status = kjt_ebc_admit(ebc, batch, NULL, &err);
        ck_assert((status == KJT_OK) == (kjt_vocabulary_size(small) == 100));
    }
    refuse_allocations(0, 0);
    ck_assert_int_gt(refusals_so_far(), 3);
}

static kjt_status create_and_train(void *context)
{
    (void)context;
    kjt_table *table = NULL;
    kjt_optimizer *optimizer = NULL;
    kjt_status status = kjt_table_create(TABLE_DESC(.name = "w", .num_embeddings = 9, .embedding_dim = 2,
                                                    VOCABULARY(.eviction = KJT_EVICT_LFU, .ids = I32(1))),
                                         &table, &err);
    if (status == KJT_OK)
        status = kjt_optimizer_create(OPTIMIZER_DESC(TABLES(table), .algorithm = KJT_ADAM), &optimizer, &err);
    kjt_optimizer_free(optimizer);
    if (status == KJT_OK)
        status = kjt_table_admit(table, I64(2), NULL, &err);
    kjt_table_free(table);
    return status;
}

TEST(tables_with_vocabularies_survive_refused_allocations)
{
    ck_assert_int_gt(refuse_each_allocation(create_and_train, NULL), 15);
}

TEST(a_warm_lookup_allocates_nothing_even_at_its_first_unknown_id)
{
    const kjt_ebc *ebc = EBC(TABLES(two_words(KJT_UNKNOWN_SKIP)));
    const kjt_tensor *batches[] = {TENSOR(.keys = NAMES("w"), .values = I64(70), .lengths = I32(1)),
                                   TENSOR(.keys = NAMES("w"), .values = I64(71), .lengths = I32(1))};
    kjt_workspace *workspace = make_workspace(1);
    const kjt_matrix out = blank_matrix(1, 2);
    OK(kjt_ebc_forward(ebc, batches[0], workspace, out, &err));
    const int64_t before = allocations_so_far();
    OK(kjt_ebc_forward(ebc, batches[1], workspace, out, &err));
    ck_assert_int_eq(allocations_so_far(), before);
}

#define REFUSED(fragment, status, ...)                                                                       \
    FAILS(kjt_table_create(TABLE_DESC(.name = "w", .embedding_dim = 2, __VA_ARGS__), &(kjt_table *){NULL},   \
                           &err),                                                                            \
          status, fragment)

TEST(bad_vocabularies_are_named)
{
    REFUSED("has the id 4 twice", KJT_ERR_INVALID, VOCABULARY(.ids = I32(4, 4)));
    REFUSED("2 ids, and room for 1", KJT_ERR_LIMIT, .num_embeddings = 1, VOCABULARY(.ids = I32(4, 5)));
    REFUSED("data needs the vocabulary's ids", KJT_ERR_INVALID, .data = rows_w, VOCABULARY());
    REFUSED("padding_idx cannot go", KJT_ERR_INVALID, .flags = KJT_TABLE_PADDING, VOCABULARY());
    REFUSED("share no rows", KJT_ERR_INVALID, VOCABULARY(.unknown = KJT_UNKNOWN_SKIP, .unknown_rows = 2));
    REFUSED("no id is bad", KJT_ERR_INVALID, .bad_ids = KJT_BAD_ID_SKIP, VOCABULARY());
    REFUSED("min_count", KJT_ERR_INVALID, VOCABULARY(.min_count = -1));
    REFUSED("cannot be stored", KJT_ERR_INVALID, .format = KJT_ROW_FP16, .init_max = 1e6F,
            .flags = KJT_TABLE_INIT_MAX, VOCABULARY(.unknown = KJT_UNKNOWN_SKIP));
    FAILS(kjt_table_admit(TABLE_W(.name = "p"), I64(1), NULL, &err), KJT_ERR_INVALID,
          "table 'p' has no vocabulary");
}

TEST(an_older_program_can_copy_a_description)
{
    ck_assert_uint_eq(kjt_table_describe(TABLE_W(.name = "p"))->struct_size,
                      offsetof(kjt_table_desc, vocabulary));
}
