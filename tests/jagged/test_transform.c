/* The hashes here hold for every release, and come from Python's xxhash package. */
#include <math.h>

#include "support/batches.h"

static kjt_tensor *out;

/* The result of a call that writes to out. */
#define RESULT(call) (OK(call), keep(out))
#define ALL NULL, KJT_ALL_KEYS
#define BLOCKS(...) (&(const kjt_blocks_desc){.struct_size = sizeof(kjt_blocks_desc), __VA_ARGS__})

static kjt_tensor *one_bag(kjt_array values)
{
    return TENSOR(.keys = NAMES("a"), .values = values, .lengths = I64(values.count),
                  .flags = KJT_TENSOR_COPY);
}

TEST(a_transform_keeps_the_inverse)
{
    const kjt_tensor *result = RESULT(kjt_tensor_modulo(batch_v(), NAMES("i", "u"), I32(2, 4), &out, &err));
    SAME(kjt_tensor_values(result), I64(1, 0, 1, 0, 0, 1));
    SAME(structure(result, KJT_STRIDE_PER_KEY), I64(2, 3));
    SAME(structure(result, KJT_INVERSE_INDICES), I64(1, 0, 0, 1, 0, 2, 2, 0, 1, 0));
}

TEST(modulo_is_never_negative)
{
    SAME(kjt_tensor_values(
             RESULT(kjt_tensor_modulo(one_bag(I64(-1, INT64_MIN, 1000)), ALL, I32(1000), &out, &err))),
         I64(999, 192, 0));
}

TEST(hash_matches_the_published_vectors)
{
    SAME(kjt_tensor_values(
             RESULT(kjt_tensor_hash(one_bag(I64(12, -7, INT64_MIN)), ALL, I32(1000003), 0, &out, &err))),
         I64(294513, 145722, 652462));
    SAME(kjt_tensor_values(RESULT(kjt_tensor_hash(one_bag(I32(12)), ALL, I32(1000003), 42, &out, &err))),
         I64(776288));
}

TEST(cross_matches_the_published_vectors)
{
    const kjt_tensor *tensor =
        TENSOR(.keys = NAMES("a", "b"), .values = I64(1, 2, 0, -1, 9155697141, 2, 1, 0, 5, 39),
               .lengths = I32(1, 1, 1, 1, 1, 1, 1, 1, 1, 1));
    SAME(kjt_tensor_at(RESULT(kjt_tensor_cross(tensor, "a", "b", "ab", 1000003, 0, &out, &err)), 2).values,
         I64(179878, 807328, 434662, 543247, 174297));
    ck_assert_int_eq(
        kjt_int_at(kjt_tensor_at(RESULT(kjt_tensor_cross(tensor, "a", "b", "ab", 1000003, 42, &out, &err)), 2)
                       .values,
                   0),
        335053);
}

TEST(cross_orders_pairs_and_multiplies_weights)
{
    const kjt_tensor *tensor = TENSOR(.keys = NAMES("a", "b"), .values = I32(1, 2, 2, 1),
                                      .weights = F32(2, 3, 5, 7), .lengths = I32(2, 2));
    const kjt_jagged cross =
        kjt_tensor_at(RESULT(kjt_tensor_cross(tensor, "a", "b", "ab", 1000003, 0, &out, &err)), 2);
    ck_assert(kjt_int_at(cross.values, 0) == 179878 && kjt_int_at(cross.values, 3) == 807328);
    SAME(kjt_f32(cross.weights, 4), F32(10, 14, 15, 21));
}

TEST(cross_stores_each_distinct_pair_once)
{
    const kjt_tensor *tensor = RESULT(kjt_tensor_cross(batch_v(), "u", "i", "ui", 100, 0, &out, &err));
    const kjt_jagged cross = kjt_tensor_at(tensor, 2);
    SAME(kjt_i64(cross.inverse, 5), I64(0, 1, 2, 3, 2));
    SAME(kjt_i64(cross.offsets, cross.num_bags + 1), I64(0, 2, 6, 8, 8));
}

TEST(cross_refuses_too_many_pairs_in_a_batch_before_allocating_them)
{
    enum {
        BAGS = 2 * 257,
        LENGTH = 1024
    };
    int32_t lengths[BAGS];
    for (int bag = 0; bag < BAGS; bag++)
        lengths[bag] = LENGTH;
    const kjt_array ids = kjt_i32(test_alloc(BAGS, LENGTH * sizeof(int32_t)), (int64_t)BAGS * LENGTH);
    const kjt_tensor *tensor =
        TENSOR(.keys = NAMES("a", "b"), .values = ids, .lengths = kjt_i32(lengths, BAGS));
    refuse_allocations(0, INT32_MAX);
    FAILS(kjt_tensor_cross(tensor, "a", "b", "ab", 100, 0, &(kjt_tensor *){0}, &err), KJT_ERR_LIMIT,
          "269484032 pairs, and the limit for a batch is 268435456");
}

TEST(bucketize_counts_boundaries_at_or_below)
{
    const double boundaries[] = {0.7, 3, 10};
    SAME(kjt_tensor_values(
             RESULT(kjt_tensor_bucketize(one_bag(I32(0, 3, 9, 11)), ALL, boundaries, 3, &out, &err))),
         I64(0, 2, 2, 3));
    SAME(kjt_tensor_values(RESULT(
             kjt_tensor_bucketize(one_bag(F32(0.69F, 0.7F, NAN, INFINITY)), ALL, boundaries, 3, &out, &err))),
         I64(0, 1, 3));
}

TEST(bags_are_cut_and_filtered_with_their_weights)
{
    const kjt_tensor *tensor = TENSOR(.keys = NAMES("a"), .values = I64(1, 2, 3, 2),
                                      .weights = F32(5, 6, 7, 8), .lengths = I32(3, 1));
    SAME(kjt_tensor_weights(RESULT(kjt_tensor_keep_first(tensor, ALL, I32(2), &out, &err))), F32(5, 6, 8));
    SAME(kjt_tensor_values(RESULT(kjt_tensor_keep_last(tensor, ALL, I32(2), &out, &err))), I64(2, 3, 2));
    SAME(kjt_tensor_weights(RESULT(kjt_tensor_keep_ids(tensor, ALL, I32(9, 2), &out, &err))), F32(6, 8));
    SAME(structure(RESULT(kjt_tensor_drop_ids(tensor, ALL, I32(9, 2), &out, &err)), KJT_LENGTHS), I64(2, 0));

    const kjt_tensor *rows =
        TENSOR(.keys = NAMES("a"), .values = F32(1, 2, 3, 4), .width = 2, .lengths = I32(2));
    SAME(kjt_tensor_values(RESULT(kjt_tensor_keep_last(rows, ALL, I32(1), &out, &err))), F32(3, 4));
}

TEST(position_weights_leave_other_keys_at_one)
{
    SAME(kjt_tensor_weights(RESULT(
             kjt_tensor_weigh_by_position(batch_v(), NAMES("u"), (kjt_array[]){F32(3, 4)}, &out, &err))),
         F32(3, 4, 3, 1, 1, 1));
    FAILS(kjt_tensor_weigh_by_position(batch_v(), NAMES("u"), (kjt_array[]){F32(3)}, &out, &err),
          KJT_ERR_RANGE, "key 'u', sample 1");
}

TEST(a_bag_that_no_sample_uses_is_never_an_error)
{
    const kjt_tensor *tensor =
        TENSOR(.keys = NAMES("a"), .values = kjt_i32(test_alloc(2001, 4), 2001), .lengths = I32(2000, 1),
               .stride_per_key = I32(2), .inverse_indices = I32(1));
    RESULT(kjt_tensor_weigh_by_position(tensor, ALL, (kjt_array[]){F32(3)}, &out, &err));
    RESULT(kjt_tensor_cross(tensor, "a", "a", "aa", 9, 0, &out, &err));
    FAILS(kjt_tensor_cross(one_bag(kjt_tensor_values(tensor)), "a", "a", "aa", 9, 0, &out, &err),
          KJT_ERR_LIMIT, "sample 0: bags of 2001 and 2001");
}

TEST(blocks_follow_fbgemm)
{
    const kjt_tensor *tensor =
        TENSOR(.keys = NAMES("a", "b"), .values = I32(7, 1, 5, 13, 3, -2), .lengths = I32(3, 1, 0, 2));
    int64_t unbucketize[6];
    int64_t positions[6];
    const kjt_tensor *result = RESULT(kjt_tensor_block_bucketize(
        tensor, BLOCKS(.num_buckets = 2, .block_sizes = I32(5, 2)), &out, unbucketize, positions, &err));
    EQUAL(result, TENSOR(.keys = NAMES("a", "b", "a", "b"), .values = I64(1, INT32_MAX, 2, 0, 6, 1),
                         .lengths = I32(1, 0, 0, 1, 2, 1, 0, 1)));
    SAME(kjt_i64(unbucketize, 6), I64(2, 0, 3, 4, 5, 1));
    SAME(kjt_i64(positions, 6), I64(1, 1, 0, 2, 0, 0));
}

TEST(blocks_may_be_uneven_or_empty)
{
    const kjt_tensor *tensor = one_bag(I64(0, 2, 9, 10));
    const kjt_tensor *result = RESULT(kjt_tensor_block_bucketize(
        tensor, BLOCKS(.num_buckets = 3, .block_starts = I32(0, 2, 2, 10)), &out, NULL, NULL, &err));
    SAME(structure(result, KJT_LENGTHS), I64(1, 1, 2));
    SAME(kjt_tensor_values(result), I64(0, 3, 0, 7));
    result = RESULT(kjt_tensor_block_bucketize(
        batch_v(),
        BLOCKS(.num_buckets = 2, .block_starts = I32(0, 5, 6, 0, 1, 6), .flags = KJT_BLOCKS_KEEP_IDS), &out,
        NULL, NULL, &err));
    SAME(kjt_tensor_values(result), I64(1, 4, 0, 5, 2, 3));
}

TEST(bad_arguments_are_explained)
{
    const kjt_tensor *v = batch_v();
    FAILS(kjt_tensor_hash(v, NAMES("x"), I32(5), 0, &out, &err), KJT_ERR_NOT_FOUND, "no key is named 'x'");
    FAILS(kjt_tensor_hash(v, NAMES("u", "u"), I32(5), 0, &out, &err), KJT_ERR_INVALID, "chosen twice");
    FAILS(kjt_tensor_modulo(v, ALL, I32(0), &out, &err), KJT_ERR_INVALID, "buckets is 0");
    FAILS(kjt_tensor_modulo(v, ALL, I32(1, 2, 3), &out, &err), KJT_ERR_INVALID, "buckets has 3 elements");
    FAILS(kjt_tensor_modulo(one_bag(I32(1)), ALL, I64(INT64_C(1) << 32), &out, &err), KJT_ERR_INVALID,
          "need int64");
    FAILS(kjt_tensor_modulo(one_bag(F32(1)), ALL, I32(2), &out, &err), KJT_ERR_INVALID, "not integer ids");
    FAILS(kjt_tensor_keep_last(v, ALL, I32(-1), &out, &err), KJT_ERR_INVALID, "max_length is -1");
    FAILS(kjt_tensor_bucketize(v, ALL, (double[]){1, NAN}, 2, &out, &err), KJT_ERR_INVALID,
          "finite and rising");
    FAILS(kjt_tensor_bucketize(one_bag(F32(1)), NULL, 0, NULL, 0, &out, &err), KJT_ERR_INVALID,
          "choose every key");
    FAILS(kjt_tensor_cross(v, "u", "i", "u", 5, 0, &out, &err), KJT_ERR_INVALID, "already");
    FAILS(kjt_tensor_block_bucketize(v, BLOCKS(.num_buckets = 2), &out, NULL, NULL, &err), KJT_ERR_INVALID,
          "either");
    FAILS(kjt_tensor_block_bucketize(v, BLOCKS(.num_buckets = 1, .block_starts = I32(1, 2)), &out, NULL, NULL,
                                     &err),
          KJT_ERR_INVALID, "begin at 0");
    FAILS(kjt_tensor_block_bucketize(v, BLOCKS(.num_buckets = KJT_MAX_KEYS, .block_sizes = I32(1)), &out,
                                     NULL, NULL, &err),
          KJT_ERR_LIMIT, "keys");
}

/* ---- Properties ---- */

enum {
    BUCKETIZE = 2,
    CROSS = 8,
    NUM_TRANSFORMS = 10,
};

/* Transforms every other key, or all of a tensor of floats. */
static kjt_status apply(int which, const kjt_tensor *tensor)
{
    const char *const *keys = (const char *const[]){"k0", "k2", "k4"};
    const int64_t count = (kjt_tensor_num_keys(tensor) + 1) / 2;
    const bool floats = kjt_tensor_values(tensor).type == KJT_F32;
    const kjt_array weights = F32(2, 3, 4, 5);
    switch (which) {
    case 0: return kjt_tensor_hash(tensor, keys, count, I32(11), 5, &out, &err);
    case 1: return kjt_tensor_modulo(tensor, keys, count, I32(2), &out, &err);
    case BUCKETIZE:
        return kjt_tensor_bucketize(tensor, keys, floats ? KJT_ALL_KEYS : count, (double[]){0.5, 2, 20}, 3,
                                    &out, &err);
    case 3: return kjt_tensor_keep_first(tensor, keys, count, I32(2), &out, &err);
    case 4: return kjt_tensor_keep_last(tensor, keys, count, I32(1), &out, &err);
    case 5: return kjt_tensor_keep_ids(tensor, keys, count, I32(30, 2, 0), &out, &err);
    case 6: return kjt_tensor_drop_ids(tensor, keys, count, I32(1), &out, &err);
    case 7:
        return kjt_tensor_weigh_by_position(tensor, keys, count, (kjt_array[]){weights, weights, weights},
                                            &out, &err);
    case CROSS: return kjt_tensor_cross(tensor, "k0", count > 1 ? "k1" : "k0", "x", 97, 1, &out, &err);
    default:
        return kjt_tensor_block_bucketize(tensor, BLOCKS(.num_buckets = 3, .block_sizes = I32(2)), &out, NULL,
                                          NULL, &err);
    }
}

TEST_EACH(transforming_and_expanding_commute, NUM_TRANSFORMS)
{
    for (int round = 0; round < 1000; round++) {
        batch_shape shape = random_shape();
        shape.num_keys += _i == CROSS && shape.num_keys == 0;
        shape.type = _i == BUCKETIZE && round % 2 ? KJT_F32 : shape.type;
        const kjt_tensor *tensor = random_batch(shape);
        const kjt_tensor *result = RESULT(apply(_i, tensor));
        ck_assert(kjt_tensor_has_inverse(result) == kjt_tensor_has_inverse(tensor));
        EQUAL(expanded(result), RESULT(apply(_i, expanded(tensor))));
    }
}

TEST(unbucketize_undoes_block_bucketize)
{
    for (int round = 0; round < 500; round++) {
        const kjt_tensor *tensor = random_batch(random_shape());
        const kjt_array ids = kjt_tensor_values(tensor);
        int64_t *went = test_alloc(ids.count, sizeof *went);
        const kjt_blocks_desc *blocks =
            BLOCKS(.num_buckets = 1 + random_below(4), .block_sizes = I32(7), .flags = KJT_BLOCKS_KEEP_IDS);
        const kjt_array dealt =
            kjt_tensor_values(RESULT(kjt_tensor_block_bucketize(tensor, blocks, &out, went, NULL, &err)));
        int64_t *restored = test_alloc(ids.count, sizeof *restored);
        for (int64_t i = 0; i < ids.count; i++)
            restored[i] = kjt_int_at(dealt, went[i]);
        SAME(kjt_i64(restored, ids.count), ids);
    }
}

typedef struct attempt {
    int which;
    const kjt_tensor *tensor;
} attempt;

static kjt_status apply_and_free(void *context)
{
    const attempt *a = context;
    out = NULL;
    const kjt_status status = apply(a->which, a->tensor);
    kjt_tensor_free(out);
    return status;
}

TEST_EACH(transforms_survive_refused_allocations, NUM_TRANSFORMS)
{
    const batch_shape shape = {
        .num_keys = 3, .batch_size = 20, .max_length = 1, .num_ids = 2, .type = KJT_I64};
    ck_assert_int_ge(refuse_each_allocation(apply_and_free, &(attempt){_i, deduped(random_batch(shape))}), 2);
}
