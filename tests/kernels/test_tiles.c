/* Lookups of several features, in each shape of bag that has a loop of its own and in each output type,
 * against the reference and with unreadable pages against each array. */
#include <math.h>
#include <stdio.h>

#include "core/array.h"
#include "embedding/table.h"
#include "embedding/workspace.h"
#include "guards.h"
#include "reference.h"
#include "support/tables.h"

enum {
    NUM_TABLES = 3,
    NUM_ROWS = 11,
    UNWRITTEN = 0xa5,
};

typedef enum bag_shape {
    SINGLES,
    SINGLES_BUT_TWO, /* the lengths add up as if all were one */
    SHORT,
    MOSTLY_EMPTY,
    ALL_EMPTY,
    EQUAL,
    LONG,
    LONGER_THAN_A_TILE,
    NUM_SHAPES
} bag_shape;

typedef struct arenas {
    char *rows[NUM_TABLES];
    char *ids;
    char *weights;
    char *out;
    bool at_end;
    kjt_workspace *workspaces[2];
    kjt_type only_type; /* of outputs without gaps; or KJT_NONE for any output */
} arenas;

static arenas make_arenas(bool at_end)
{
    return (arenas){
        {make_arena(), make_arena(), make_arena()}, make_arena(), make_arena(), make_arena(), at_end,
        {make_workspace(1), eager_workspace(3)}};
}

static const char *const keys[NUM_TABLES] = {"a", "b", "c"};

static kjt_table *guarded_table(const arenas *on, int64_t index, kjt_table_desc desc)
{
    desc.struct_size = sizeof desc;
    desc.name = keys[index];
    desc.num_embeddings = NUM_ROWS;
    desc.bad_ids = KJT_BAD_ID_SKIP;
    desc.seed = (uint64_t)random_below(1000);
    const kjt_table_desc *seeded = kjt_table_describe(make_table(&desc));
    desc.row_stride = seeded->row_stride;
    const int64_t size = (NUM_ROWS - 1) * desc.row_stride + kjti_table_rows(&desc).size;
    desc.data = place_in(on->rows[index], on->at_end, seeded->data, size);
    if (desc.format == KJT_ROW_FP32)
        *(float *)desc.data = -0.0F; /* which a sum, even of one row, turns into 0 */
    return make_table(&desc);
}

static int32_t draw_length(bag_shape shape, int64_t bag, int64_t num_bags)
{
    switch (shape) {
    case SINGLES: return 1;
    case SINGLES_BUT_TWO: return bag == num_bags - 2 ? 0 : bag == num_bags - 1 ? 2 : 1;
    case SHORT: return (int32_t)random_below(5);
    case MOSTLY_EMPTY: return random_below(4) == 0;
    case EQUAL: return 3;
    case LONG: return (int32_t)random_below(30);
    case LONGER_THAN_A_TILE: return bag == num_bags / 2 ? 2100 : (int32_t)random_below(3);
    default: return 0;
    }
}

static kjt_tensor *guarded_batch(const arenas *on, const char *const *features, int64_t num_features,
                                 bag_shape shape, int64_t num_samples)
{
    const int64_t num_bags = num_features * num_samples;
    int32_t *lengths = test_alloc(num_bags, sizeof *lengths);
    int64_t count = 0;
    for (int64_t bag = 0; bag < num_bags; bag++)
        count += lengths[bag] = draw_length(shape, bag, num_bags);
    const bool wide = random_below(2);
    void *ids = place_in(on->ids, on->at_end, NULL, count * (wide ? 8 : 4));
    float *weights = place_in(on->weights, on->at_end, NULL, count * 4);
    const int64_t bad_one = random_below(4) == 0 ? random_below(count + 1) : -1;
    for (int64_t i = 0; i < count; i++) {
        kjti_set_int(ids, wide ? KJT_I64 : KJT_I32, i, i == bad_one ? NUM_ROWS : random_below(NUM_ROWS));
        weights[i] = random_float();
    }
    return TENSOR(.keys = features, .num_keys = num_features,
                  .values = {ids, count, wide ? KJT_I64 : KJT_I32}, .weights = kjt_f32(weights, count),
                  .lengths = kjt_i32(lengths, num_bags));
}

static void put(kjt_matrix matrix, int64_t row, int64_t column, float value)
{
    const int64_t at = row * matrix.stride + column;
    if (matrix.type == KJT_F32)
        ((float *)matrix.data)[at] = value;
    else
        ((uint16_t *)matrix.data)[at] = reference_narrow(value, matrix.type == KJT_F16 ? 5 : 8);
}

static int64_t size_of(kjt_matrix matrix)
{
    return matrix.rows ? ((matrix.rows - 1) * matrix.stride + matrix.cols) * kjti_type_size(matrix.type) : 0;
}

/* Of any type, and perhaps with gaps between its rows, which must stay as they are. */
static kjt_matrix random_output(const arenas *on, int64_t rows, int64_t cols)
{
    const kjt_type types[] = {KJT_F32, KJT_F32, KJT_F16, KJT_BF16};
    kjt_matrix out =
        kjt_matrix_of(on->only_type ? on->only_type : types[random_below(COUNT(types))], NULL, rows, cols);
    out.stride += !on->only_type && random_below(3) == 0 ? 16 - random_below(2) : 0;
    out.data = memset(test_alloc(size_of(out) + 1, 1), UNWRITTEN, (size_t)size_of(out));
    return out;
}

static void expect_everywhere(const arenas *on, const kjt_ebc *ebc, const kjt_ec *ec, const kjt_tensor *batch,
                              kjt_matrix wanted)
{
    kjt_matrix out = wanted;
    out.data = place_in(on->out, on->at_end, NULL, size_of(out));
    for (kjti_isa isa = KJTI_ISA_SCALAR; isa < KJTI_NUM_ISAS; isa++) {
        for (int64_t w = 0; w < COUNT(on->workspaces) && kjti_cpu_supports(isa); w++) {
            on->workspaces[w]->isa = isa;
            memset(out.data, UNWRITTEN, (size_t)size_of(out));
            OK(ebc ? kjt_ebc_forward(ebc, batch, on->workspaces[w], out, &err)
                   : kjt_ec_forward(ec, batch, KJT_EXPANDED, on->workspaces[w], &out, &err));
            if (!kjti_same_bytes(out.data, wanted.data, size_of(out)))
                ck_abort_msg("%s differs from the reference: %d x %d %s, %d ids", kjti_isa_name(isa),
                             (int)out.rows, (int)out.cols, kjti_type_name(out.type),
                             (int)kjt_tensor_values(batch).count);
        }
    }
}

static void check_pooling(const arenas *on, const kjt_ebc *ebc, const kjt_tensor *batch, bool weighted)
{
    const kjt_matrix wanted = random_output(on, kjt_tensor_batch_size(batch), kjt_ebc_dim(ebc));
    for (int64_t key = 0; key < kjt_tensor_num_keys(batch); key++) {
        const kjt_output *output = kjt_ebc_output(ebc, key);
        kjt_jagged input = kjt_tensor_at(batch, key);
        input.weights = weighted ? input.weights : NULL;
        for (int64_t sample = 0; sample < wanted.rows; sample++)
            for (int64_t column = 0; column < output->dim; column++)
                put(wanted, sample, output->column + column,
                    reference_pool(kjt_table_describe(output->table), &input, sample, column).value);
    }
    expect_everywhere(on, ebc, NULL, batch, wanted);
    if (random_below(3) == 0)
        expect_everywhere(on, ebc, NULL, deduped(batch), wanted);
}

static void check(const arenas *on, kjt_table_desc like, bag_shape shape, int64_t num_samples, bool weighted)
{
    kjt_table *tables[NUM_TABLES];
    for (int64_t t = 0; t < NUM_TABLES; t++) {
        like.embedding_dim += !on->only_type && t == NUM_TABLES - 1 && random_below(4) == 0 ? 4 : 0;
        tables[t] = guarded_table(on, t, like);
    }
    const kjt_ebc *ebc =
        EBC(.tables = tables, .num_tables = NUM_TABLES, .flags = weighted ? KJT_COLLECTION_WEIGHTED : 0);
    const kjt_tensor *batch = guarded_batch(on, keys, NUM_TABLES, shape, num_samples);
    check_pooling(on, ebc, batch, weighted);

    const kjt_table_desc *first = kjt_table_describe(tables[0]);
    const kjt_array ids = kjt_tensor_at(batch, 0).values;
    const kjt_matrix rows = random_output(on, ids.count, first->embedding_dim);
    for (int64_t i = 0; i < ids.count; i++)
        for (int64_t column = 0; column < rows.cols; column++)
            put(rows, i, column, reference_element(first, kjt_int_at(ids, i), column));
    expect_everywhere(on, NULL, EC(TABLES(tables[0])), random_below(3) ? batch : deduped(batch), rows);
}

TEST_EACH(tiles_equal_the_reference_bit_for_bit, 2 * KJTI_NUM_FORMATS)
{
    const kjt_row_format format = (kjt_row_format)(_i / 2);
    const arenas on = make_arenas(_i % 2);
    seed_random((uint64_t)_i);
    const int64_t step = format == KJT_ROW_INT2 ? 4 : format == KJT_ROW_INT4 ? 2 : 1;
    /* Each number of vectors that has a loop of its own, whole and with a remainder, for each width. */
    const int64_t dims[] = {1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 28, 32, 44, 48, 60, 64, 68, 80};
    for (int64_t d = 0; d < COUNT(dims); d++) {
        for (bag_shape shape = 0; shape < NUM_SHAPES && dims[d] % step == 0; shape++) {
            kjt_table_desc like = {
                .embedding_dim = dims[d], .format = format, .layout = (kjt_row_layout)random_below(3)};
            const int64_t num_samples = shape == LONGER_THAN_A_TILE ? 2 : 1 + random_below(12);
            check(&on, like, shape, num_samples, false);
            like.pooling = (kjt_pooling)random_below(3);
            if (shape != LONGER_THAN_A_TILE || dims[d] <= 20)
                check(&on, like, shape, num_samples, like.pooling != KJT_POOL_MAX && random_below(3));
        }
    }
}

TEST_EACH(whole_cache_lines_of_halves_equal_the_reference, 2 * KJTI_NUM_FORMATS)
{
    arenas on = make_arenas(_i % 4 < 2);
    on.only_type = _i % 2 ? KJT_F16 : KJT_BF16;
    seed_random((uint64_t)_i);
    const int64_t dims[] = {32, 64, 96, 128, 256, 320}; /* the last is cut into blocks that overlap */
    const bag_shape shapes[] = {SINGLES, SHORT};
    for (int64_t i = 0; i < COUNT(dims) * COUNT(shapes); i++) {
        kjt_table_desc like = {.embedding_dim = dims[i / 2], .format = (kjt_row_format)(_i / 2)};
        check(&on, like, shapes[i % 2], 3, false);
        like.pooling = (kjt_pooling)random_below(3);
        check(&on, like, shapes[i % 2], 3, like.pooling != KJT_POOL_MAX);
    }
}

TEST_EACH(a_batch_of_many_tiles_equals_the_reference, NUM_SHAPES)
{
    const arenas on = make_arenas(true);
    seed_random((uint64_t)_i);
    for (int64_t dim = 1; dim <= 16; dim *= 4)
        check(&on, (kjt_table_desc){.embedding_dim = dim, .pooling = dim == 4 ? KJT_POOL_MEAN : KJT_POOL_SUM},
              (bag_shape)_i, _i == LONG ? 300 : 2500, dim == 4);
}

TEST_EACH(a_row_wider_than_the_staging_area_equals_the_reference, 4)
{
    const arenas on = make_arenas(true);
    seed_random((uint64_t)_i);
    const kjt_table_desc like = {.embedding_dim = 33001, .format = _i % 2 ? KJT_ROW_INT8 : KJT_ROW_FP32};
    check(&on, like, _i < 2 ? SINGLES : SHORT, 2, false);
}

TEST_EACH(more_features_than_a_tile_holds_equal_the_reference, 2 * (EQUAL + 1))
{
    enum {
        NUM_FEATURES = 600,
        NUM_SAMPLES = 2
    };
    const arenas on = make_arenas(true);
    seed_random((uint64_t)_i);
    char names[NUM_FEATURES][8];
    const char *features[NUM_FEATURES];
    for (int f = 0; f < NUM_FEATURES; f++) {
        snprintf(names[f], sizeof names[f], "%d", f);
        features[f] = names[f];
    }
    kjt_table *table = guarded_table(&on, 0,
                                     (kjt_table_desc){.embedding_dim = _i % 2 ? 3 : 16,
                                                      .feature_names = features,
                                                      .num_features = NUM_FEATURES});
    const kjt_tensor *batch = guarded_batch(&on, features, NUM_FEATURES, (bag_shape)(_i / 2), NUM_SAMPLES);
    check_pooling(&on, EBC(TABLES(table)), batch, false);
}

TEST_EACH(sixteen_bit_outputs_round_to_nearest_even, 4 * KJTI_NUM_ISAS)
{
    const float row[32] = {NAN,     1 + 0x1p-11F, 1 + 0x3p-11F, 1 + 0x1p-8F, 1 + 0x3p-8F, 65519,
                           65520,   -1e30F,       0x1p-25F,     0x3p-25F,    3.4e38F,     INFINITY,
                           -1e-40F, -0.0F,        -INFINITY,    0.1F};
    const kjt_table *table =
        TABLE(.name = "a", .num_embeddings = 1, .embedding_dim = COUNT(row), .data = row);
    kjt_workspace *streaming = eager_workspace(1), *workspace = _i & 2 ? streaming : make_workspace(1);
    workspace->isa = kjti_isa_capped(kjti_isa_name((kjti_isa)(_i / 4)));
    const int exponent_bits = _i % 2 ? 5 : 8;
    _Alignas(KJTI_CACHE_LINE) uint16_t out[COUNT(row)];
    OK(kjt_embedding(table, I32(0), workspace, kjt_matrix_of(_i % 2 ? KJT_F16 : KJT_BF16, out, 1, COUNT(row)),
                     &err));
    ck_assert(isnan(reference_half(out[0], exponent_bits)));
    for (int64_t i = 1; i < COUNT(row); i++)
        ck_assert_uint_eq(out[i], reference_narrow(row[i], exponent_bits));
}

TEST(neighbouring_outputs_keep_their_own_types)
{
    const float row[] = {1};
    kjt_table *table = TABLE(.name = "t", .num_embeddings = 1, .embedding_dim = 1, .data = row,
                             .feature_names = keys, .num_features = 2);
    const kjt_tensor *batch = TENSOR(.keys = keys, .num_keys = 2, .values = I32(0, 0), .lengths = I32(1, 1));
    uint16_t out[2];
    const kjt_matrix outs[] = {kjt_matrix_of(KJT_F16, out, 1, 1), kjt_matrix_of(KJT_BF16, out + 1, 1, 1)};
    OK(kjt_ec_forward(EC(TABLES(table)), batch, KJT_EXPANDED, NULL, outs, &err));
    ck_assert_uint_eq(out[0], reference_narrow(1, 5));
    ck_assert_uint_eq(out[1], reference_narrow(1, 8));
}

TEST(one_huge_bag_takes_no_scratch_for_each_thread)
{
    const int64_t length = 1 << 20;
    const float row[] = {1};
    const kjt_table *table = TABLE(.name = "a", .num_embeddings = 1, .embedding_dim = 1, .data = row);
    const int32_t *ids = memset(test_alloc(length, sizeof *ids), 0, (size_t)length * sizeof *ids);
    const kjt_bags_desc bag = {sizeof bag, kjt_i32(ids, length), .bag_size = length};
    float sum = 0;
    const int64_t before = bytes_allocated_so_far();
    OK(kjt_embedding_bag(table, &bag, make_workspace(64), kjt_matrix_f32(&sum, 1, 1), &err));
    ck_assert_float_eq(sum, (float)length);
    ck_assert_int_lt(bytes_allocated_so_far() - before, 64 * length);
}
