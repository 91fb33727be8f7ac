#include "support/tables.h"

#define BAGS(...) (&(const kjt_bags_desc){.struct_size = sizeof(kjt_bags_desc), __VA_ARGS__})

static kjt_array bags_of_w(int64_t num_bags, const kjt_bags_desc *bags)
{
    const kjt_matrix out = blank_matrix(num_bags, 2);
    OK(kjt_embedding_bag(TABLE_W(.name = "w"), bags, NULL, out, &err));
    return flat(out);
}

TEST(embedding_gives_a_row_for_each_id)
{
    const kjt_table *table = TABLE_W(.name = "w");
    const kjt_matrix out = blank_matrix(2, 2);
    OK(kjt_embedding(table, I32(5, 0), NULL, out, &err));
    SAME(flat(out), F32(32, -4, 1, -8));
    OK(kjt_embedding(table, kjt_i64(NULL, 0), NULL, kjt_matrix_f32(NULL, 0, 2), &err));
    FAILS(kjt_embedding(table, I32(5, -1), NULL, out, &err), KJT_ERR_RANGE,
          "ids[1]: id -1 is outside [0, 6)");
}

TEST(bags_come_as_offsets_lengths_or_rows)
{
    const kjt_array wanted = F32(3, -24, 36, -5);
    SAME(bags_of_w(2, BAGS(.ids = I64(0, 1, 2, 5), .offsets = I32(0, 2))), wanted);
    SAME(bags_of_w(
             2, BAGS(.ids = I32(0, 1, 2, 5), .offsets = I64(0, 2, 4), .flags = KJT_BAGS_INCLUDE_LAST_OFFSET)),
         wanted);
    SAME(bags_of_w(2, BAGS(.ids = I64(0, 1, 2, 5), .lengths = I32(2, 2))), wanted);
    SAME(bags_of_w(2, BAGS(.ids = I64(0, 1, 2, 5), .bag_size = 2)), wanted);
}

TEST(the_last_offset_ends_the_last_bag_in_every_mode)
{
#define LEFT_OVER .ids = I64(0, 1, 2, 5, 99), .offsets = I32(0, 1, 3), .flags = KJT_BAGS_INCLUDE_LAST_OFFSET
    SAME(bags_of_w(2, BAGS(LEFT_OVER)), F32(1, -8, 6, -17));
    SAME(bags_of_w(2, BAGS(LEFT_OVER, .mode = KJT_POOL_MEAN)), F32(1, -8, 3, -8.5F));
    SAME(bags_of_w(2, BAGS(LEFT_OVER, .mode = KJT_POOL_MAX)), F32(1, -8, 4, -1));
}

TEST(weights_and_padding_are_per_call)
{
    SAME(bags_of_w(2,
                   BAGS(.ids = I64(4, 0, 2), .offsets = I32(0, 2), .per_sample_weights = F32(0.25F, 3, -2))),
         F32(7, -24.5F, -8, 2));
    SAME(bags_of_w(
             2, BAGS(.ids = I64(0, 3, 0, 0), .bag_size = 2, .mode = KJT_POOL_MAX, .flags = KJT_BAGS_PADDING)),
         F32(8, -32, 0, 0));
}

TEST(empty_input_is_fine)
{
    ck_assert_int_eq(bags_of_w(0, BAGS(.ids = I64(1), .offsets = kjt_i64(NULL, 0))).count, 0);
    SAME(bags_of_w(2, BAGS(.ids = kjt_i64(NULL, 0), .offsets = I32(0, 0), .mode = KJT_POOL_MEAN)),
         F32(0, 0, 0, 0));
}

TEST(bad_bags_are_named)
{
    const kjt_table *table = TABLE_W(.name = "w");
#define REFUSED(status, fragment, ...)                                                                       \
    FAILS(kjt_embedding_bag(table, BAGS(__VA_ARGS__), NULL, blank_matrix(2, 2), &err), status, fragment)
    REFUSED(KJT_ERR_INVALID, "exactly one of", .ids = I64(4));
    REFUSED(KJT_ERR_INVALID, "exactly one of", .ids = I64(4, 2), .bag_size = 1, .offsets = I32(0, 1));
    REFUSED(KJT_ERR_INVALID, "offsets[1] is 9", .ids = I64(4, 2, 1), .offsets = I32(0, 9, 3),
            .flags = KJT_BAGS_INCLUDE_LAST_OFFSET);
    REFUSED(KJT_ERR_INVALID, "offsets[0] is 1", .ids = I64(4, 2), .offsets = I32(1, 2));
    REFUSED(KJT_ERR_INVALID, "at least one offset", .ids = I64(4), .offsets = kjt_i32(NULL, 0),
            .flags = KJT_BAGS_INCLUDE_LAST_OFFSET);
    REFUSED(KJT_ERR_INVALID, "add up to 1", .ids = I64(4, 2), .lengths = I32(1, 0));
    REFUSED(KJT_ERR_INVALID, "whole bags of 2", .ids = I64(4, 2, 1), .bag_size = 2);
    REFUSED(KJT_ERR_INVALID, "max pooling", .ids = I64(4, 2), .bag_size = 1, .mode = KJT_POOL_MAX,
            .per_sample_weights = F32(1, 1));
    REFUSED(KJT_ERR_INVALID, "1 per_sample_weights for 2", .ids = I64(4, 2), .bag_size = 1,
            .per_sample_weights = F32(1));
    REFUSED(KJT_ERR_RANGE, "padding_idx is -7", .ids = I64(4, 2), .bag_size = 1, .padding_idx = -7,
            .flags = KJT_BAGS_PADDING);
    REFUSED(KJT_ERR_RANGE, "bag 1: id 6", .ids = I64(4, 6), .bag_size = 1);
}

TEST(an_output_may_not_overlap_what_it_is_made_from)
{
    float memory[12] = {0};
    kjt_table *table = TABLE(.name = "w", .num_embeddings = 3, .embedding_dim = 2, .data = memory + 2,
                             .feature_names = NAMES("a"));
    const kjt_tensor *batch = TENSOR(.keys = NAMES("a"), .values = I64(0), .lengths = I32(1));
    for (int at = 0; at <= 10; at++) {
        const kjt_matrix out = kjt_matrix_f32(memory + at, 1, 2);
        const kjt_status wanted = at == 0 || at >= 4 ? KJT_OK : KJT_ERR_INVALID;
        ck_assert_int_eq(kjt_embedding(table, I32(0), NULL, out, NULL), wanted);
        ck_assert_int_eq(kjt_ebc_forward(EBC(TABLES(table)), batch, NULL, out, NULL), wanted);
        ck_assert_int_eq(kjt_ec_forward(EC(TABLES(table)), batch, KJT_EXPANDED, NULL, &out, NULL), wanted);
    }
    const kjt_matrix out = kjt_matrix_f32(memory + 8, 1, 2);
    FAILS(kjt_embedding(table, kjt_i32((const void *)(memory + 9), 1), NULL, out, &err), KJT_ERR_INVALID,
          "shares memory with the ids for table 'w'");
    FAILS(kjt_embedding_bag(table,
                            BAGS(.ids = I32(0), .bag_size = 1, .per_sample_weights = kjt_f32(memory + 9, 1)),
                            NULL, out, &err),
          KJT_ERR_INVALID, "shares memory with the weights");
}

TEST(an_output_may_be_other_columns_of_the_matrix_that_holds_the_table)
{
    float memory[8] = {1, 2, 0, 0, 3, 4, 0, 0};
    const kjt_table *table =
        TABLE(.name = "w", .num_embeddings = 2, .embedding_dim = 2, .data = memory, .row_stride = 16);
    kjt_matrix out = kjt_matrix_f32(memory + 2, 2, 2);
    out.stride = 4;
    OK(kjt_embedding(table, I32(1, 0), NULL, out, &err));
    SAME(kjt_f32(memory, 8), F32(1, 2, 3, 4, 3, 4, 1, 2));
    out.stride = 3;
    FAILS(kjt_embedding(table, I32(1, 0), NULL, out, &err), KJT_ERR_INVALID, "shares memory with the rows");
}

TEST(one_output_may_not_overlap_what_another_is_made_from)
{
    enum {
        NUM = 9
    };
    float memory[2 * NUM] = {0};
    kjt_table *tables[NUM];
    const char *keys[NUM] = {"a", "b", "c", "d", "e", "f", "g", "h", "i"};
    kjt_matrix outs[NUM];
    for (int64_t i = 0; i < NUM; i++) {
        tables[i] = TABLE(.name = keys[i], .num_embeddings = 1, .embedding_dim = 1, .data = memory + 2 * i);
        outs[i] = kjt_matrix_f32(memory + 2 * (i * 4 % NUM) + 1, 1, 1);
    }
    const kjt_ec *ec = EC(.tables = tables, .num_tables = NUM);
    const kjt_tensor *batch = TENSOR(.keys = keys, .num_keys = NUM, .values = I32(0, 0, 0, 0, 0, 0, 0, 0, 0),
                                     .lengths = I32(1, 1, 1, 1, 1, 1, 1, 1, 1));
    OK(kjt_ec_forward(ec, batch, KJT_EXPANDED, NULL, outs, &err));
    for (int64_t i = 0; i < NUM; i++) {
        outs[2].data = memory + 2 * i;
        FAILS(kjt_ec_forward(ec, batch, KJT_EXPANDED, NULL, outs, &err), KJT_ERR_INVALID, "with the rows");
    }
}
