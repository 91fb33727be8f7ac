/* Every kernel that this CPU runs, against the reference, with unreadable pages against each array. */
#include <float.h>
#include <math.h>
#include <sys/mman.h>

#include "embedding/table.h"
#include "embedding/workspace.h"
#include "guards.h"
#include "reference.h"
#include "support/tables.h"

enum {
    NUM_ROWS = 11,
    NUM_SAMPLES = 5,
    MAX_DIM = 300
};

typedef struct bench {
    char *rows;
    char *ids;
    char *weights;
    char *out;
    bool plain;
    bool at_end; /* which guard page the arrays touch */
    kjt_workspace *workspaces[3];
} bench;

static void *place(const bench *on, char *arena, const void *bytes, int64_t size)
{
    return place_in(arena, on->at_end, bytes, size);
}

/* A plain case has no padding and no bad id, so that it stays in the loops for plain jobs. */
static kjt_table *guarded_table(const bench *on, kjt_row_format format, int64_t dim, kjt_pooling pooling)
{
    kjt_table_desc desc =
        *TABLE_DESC(.name = "k0", .num_embeddings = NUM_ROWS, .embedding_dim = dim, .format = format,
                    .pooling = pooling, .init_min = -3, .seed = (uint64_t)dim, .flags = KJT_TABLE_INIT_MIN);
    desc.layout = (kjt_row_layout)random_below(3);
    desc.bad_ids = (kjt_bad_id_policy)(1 + random_below(3));
    const int64_t row_size = kjti_table_rows(&desc).size;
    desc.row_stride = row_size + random_below(4);
    const void *seeded = kjt_table_describe(make_table(&desc))->data;

    desc.data = place(on, on->rows, seeded, (NUM_ROWS - 1) * desc.row_stride + row_size);
    if (!on->plain && random_below(2)) {
        desc.flags |= KJT_TABLE_PADDING;
        desc.padding_idx = random_below(NUM_ROWS);
    }
    kjt_table *table = make_table(&desc);

    return table;
}

static kjt_tensor *guarded_batch(const bench *on, bool weighted)
{
    batch_shape shape = {.num_keys = 1,
                         .batch_size = NUM_SAMPLES,
                         .max_length = 6,
                         .num_ids = on->plain ? NUM_ROWS : NUM_ROWS + 2,
                         .weighted = weighted};
    shape.type = random_below(2) ? KJT_I32 : KJT_I64;
    shape.inverse = random_below(2);
    const kjt_tensor *batch = random_batch(shape);
    kjt_array ids = kjt_tensor_values(batch);
    kjt_array weights = kjt_tensor_weights(batch);
    ids.data = place(on, on->ids, ids.data, ids.count * (ids.type == KJT_I64 ? 8 : 4));
    weights.data = place(on, on->weights, weights.data, weights.count * 4);
    if (!on->plain && ids.count > 0 && random_below(2))
        memset((void *)ids.data, 0xff, ids.type == KJT_I64 ? 8 : 4); /* the id -1 */
    return TENSOR(.keys = NAMES("k0"), .values = ids, .weights = weights,
                  .lengths = structure(batch, KJT_LENGTHS),
                  .inverse_indices = shape.inverse ? structure(batch, KJT_INVERSE_INDICES) : (kjt_array){0});
}

/* Runs a lookup, pooled if there is an ebc, on each instruction set and thread count. */
static void expect_everywhere(const bench *on, const kjt_ebc *ebc, const kjt_ec *ec, const kjt_tensor *batch,
                              kjt_matrix wanted)
{
    const int64_t size = wanted.rows * wanted.cols * 4;
    const kjt_matrix out = kjt_matrix_f32(place(on, on->out, NULL, size), wanted.rows, wanted.cols);
    for (kjti_isa isa = KJTI_ISA_SCALAR; isa < KJTI_NUM_ISAS; isa++) {
        for (int64_t w = 0; w < COUNT(on->workspaces) && kjti_cpu_supports(isa); w++) {
            kjt_workspace *workspace = on->workspaces[w];
            workspace->isa = isa;
            memset(out.data, 0xff, (size_t)size);
            OK(ebc ? kjt_ebc_forward(ebc, batch, workspace, out, &err)
                   : kjt_ec_forward(ec, batch, KJT_EXPANDED, workspace, &out, &err));
            if (!kjti_same_bytes(out.data, wanted.data, size))
                ck_abort_msg("%s differs from the reference: %s lookup, dim %d, %d threads",
                             kjti_isa_name(isa), ebc ? "pooled" : "sequence", (int)out.cols,
                             (int)workspace->num_threads);
        }
    }
}

static void check_pooling(const bench *on, kjt_row_format format, int64_t dim, kjt_pooling pooling,
                          bool weighted)
{
    kjt_table *table = guarded_table(on, format, dim, pooling);
    const kjt_tensor *batch = guarded_batch(on, weighted);
    const kjt_jagged input = kjt_tensor_at(batch, 0);
    const kjt_matrix wanted = blank_matrix(NUM_SAMPLES, dim);
    for (int64_t i = 0; i < NUM_SAMPLES * dim; i++) {
        const reference_result result = reference_pool(kjt_table_describe(table), &input, i / dim, i % dim);
        if (!(fabs(result.value - result.exact) <= 4 * FLT_EPSILON * result.magnitude))
            ck_abort_msg("the reference gives %.9g, and double precision %.9g", result.value, result.exact);
        ((float *)wanted.data)[i] = result.value;
    }
    expect_everywhere(on, EBC(TABLES(table), .flags = weighted ? KJT_COLLECTION_WEIGHTED : 0), NULL, batch,
                      wanted);
}

static void check_sequences(const bench *on, kjt_row_format format, int64_t dim)
{
    kjt_table *table = guarded_table(on, format, dim, KJT_POOL_SUM);
    const kjt_tensor *batch = guarded_batch(on, false);
    const kjt_array ids = kjt_tensor_values(expanded(batch));
    const kjt_matrix wanted = blank_matrix(ids.count, dim);
    for (int64_t i = 0; i < ids.count * dim; i++)
        ((float *)wanted.data)[i] =
            reference_element(kjt_table_describe(table), kjt_int_at(ids, i / dim), i % dim);
    expect_everywhere(on, NULL, EC(TABLES(table)), batch, wanted);
}

TEST_EACH(kernels_equal_the_reference_bit_for_bit, 2 * KJTI_NUM_FORMATS)
{
    const kjt_row_format format = (kjt_row_format)(_i / 2);
    bench on = {make_arena(),
                make_arena(),
                make_arena(),
                make_arena(),
                .at_end = _i % 2,
                .workspaces = {make_workspace(1), eager_workspace(2), eager_workspace(_i % 2 ? 3 : 7)}};
    seed_random((uint64_t)_i);
    const int64_t step = format == KJT_ROW_INT2 ? 4 : format == KJT_ROW_INT4 ? 2 : 1;
    for (int64_t dim = step; dim <= MAX_DIM; dim += step) {
        on.plain = true;
        check_pooling(&on, format, dim, KJT_POOL_SUM, false);
        check_pooling(&on, format, dim, KJT_POOL_MEAN, false);
        on.plain = false;
        check_pooling(&on, format, dim, KJT_POOL_SUM, false);
        check_pooling(&on, format, dim, KJT_POOL_SUM, true);
        check_pooling(&on, format, dim, KJT_POOL_MEAN, on.at_end);
        check_pooling(&on, format, dim, KJT_POOL_MAX, false);
        check_sequences(&on, format, dim);
    }
}

TEST_EACH(max_keeps_a_first_nan_and_a_first_zero, KJTI_NUM_ISAS)
{
    enum {
        DIM = 20
    };
    const float first[] = {NAN, 1, -0.0F, 0};
    const float second[] = {1, NAN, 0, -0.0F};
    float rows[2][DIM];
    for (int column = 0; column < DIM; column++) {
        rows[0][column] = first[column % 4];
        rows[1][column] = second[column % 4];
    }
    kjt_workspace *workspace = make_workspace(1);
    workspace->isa = kjti_isa_capped(kjti_isa_name((kjti_isa)_i));
    const kjt_ebc *ebc = EBC(TABLES(TABLE(.name = "a", .num_embeddings = 2, .embedding_dim = DIM,
                                          .data = rows, .pooling = KJT_POOL_MAX)));
    SAME(pooled(ebc, TENSOR(.keys = NAMES("a"), .values = I32(0, 1), .lengths = I32(2)), workspace),
         kjt_f32(rows[0], DIM));
}

TEST_EACH(a_pruned_id_stops_no_kernel, KJTI_NUM_ISAS)
{
    enum {
        DIM = 2 * 40 /* wide enough for every instruction set to use its own vectors */
    };
    float rows[6][DIM];
    float wanted[2][DIM];
    for (int column = 0; column < DIM; column++) {
        for (int row = 0; row < 6; row++)
            rows[row][column] = rows_w[2 * row + column % 2];
        wanted[0][column] = column % 2 ? -33 : 12;
        wanted[1][column] = column % 2 ? -1 : 4;
    }
    kjt_workspace *workspace = make_workspace(1);
    workspace->isa = kjti_isa_capped(kjti_isa_name((kjti_isa)_i));
    const kjt_ebc *ebc = EBC(TABLES(TABLE(.name = "a", .num_embeddings = 6, .embedding_dim = DIM,
                                          .data = rows, .bad_ids = KJT_BAD_ID_SKIP)),
                             .flags = KJT_COLLECTION_WEIGHTED);
    const kjt_tensor *batch = TENSOR(.keys = NAMES("a"), .values = I64(1, -1, 4, 2), .offsets = I32(0, 3, 4),
                                     .weights = F32(2, 100, 0.5F, 1));
    SAME(pooled(ebc, batch, workspace), kjt_f32((const float *)wanted, sizeof wanted / sizeof(float)));
    SAME(kjt_workspace_bad_ids(workspace), I64(1));
}

TEST_EACH(tables_past_32_bits_of_elements_work, KJTI_NUM_FORMATS)
{
    enum {
        LAST = 40000000,
        DIM = 128
    };
    kjt_table_desc desc = *TABLE_DESC(.name = "a", .num_embeddings = LAST + 1, .embedding_dim = DIM,
                                      .format = (kjt_row_format)_i, .flags = KJT_TABLE_WRITABLE);
    const size_t size = (size_t)(kjti_table_rows(&desc).stride * desc.num_embeddings);
    desc.data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert(desc.data != MAP_FAILED);
    kjt_table *table = make_table(&desc);
    float twos[DIM];
    for (int column = 0; column < DIM; column++)
        twos[column] = 2;
    OK(kjt_table_write_rows(table, LAST, kjt_matrix_f32(twos, 1, DIM), &err));

    const int32_t id = LAST;
    const kjt_tensor *batch = TENSOR(.keys = NAMES("a"), .values = kjt_i32(&id, 1), .lengths = I32(1));
    kjt_workspace *workspace = make_workspace(1);
    for (kjti_isa isa = KJTI_ISA_SCALAR; isa < KJTI_NUM_ISAS; isa++) {
        workspace->isa = kjti_isa_capped(kjti_isa_name(isa));
        SAME(pooled(EBC(TABLES(table)), batch, workspace), kjt_f32(twos, DIM));
        SAME(kjt_tensor_values(sequences(EC(TABLES(table)), batch, KJT_EXPANDED, workspace)),
             kjt_f32(twos, DIM));
    }
}
