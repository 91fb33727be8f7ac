/* Only a request takes doubles and unsigned integers. Every other call must say so, not misread them. */
#include "support/tables.h"

static const kjt_type TYPES[] = {KJT_F64, KJT_U64};
static const char *const TYPE_NAMES[] = {"not float64", "not uint64"};
static int64_t zeros[64];

#define REFUSES(call) FAILS(call, KJT_ERR_INVALID, TYPE_NAMES[_i])
#define ARRAY(count) ((kjt_array){zeros, (count), TYPES[_i]})
#define MATRIX(rows, cols) ((kjt_matrix){zeros, (rows), (cols), (cols), TYPES[_i]})

TEST_EACH(tensors_refuse_a_requests_types, COUNT(TYPES))
{
    kjt_tensor *made = NULL;
    for (int part = 0; part < 6; part++) {
        kjt_tensor_desc desc = *TENSOR_DESC(.keys = NAMES("a"), .values = I64(0), .lengths = I64(1),
                                            .stride_per_key = I64(1), .inverse_indices = I64(0));
        *(kjt_array *[]){&desc.values,  &desc.weights,        &desc.lengths,
                         &desc.offsets, &desc.stride_per_key, &desc.inverse_indices}[part] = ARRAY(1);
        REFUSES(kjt_tensor_create(&desc, &made, &err));
    }
    REFUSES(kjt_tensor_from_bags("a", &ARRAY(1), NULL, 1, 1, &made, &err));
    const kjt_padded padded = {sizeof padded, 5, 2, .values = MATRIX(5, 2)};
    REFUSES(kjt_tensor_from_padded("a", &padded, I64(1, 1, 1, 1, 1), &made, &err));
    REFUSES(kjt_tensor_to_padded(batch_v(), 0, &padded, &err));
    kjt_keyed *keyed = NULL;
    REFUSES(kjt_keyed_create((const char *[]){"a"}, I64(2), MATRIX(5, 2), &keyed, &err));

    kjt_builder *builder = NULL;
    kjt_builder_desc building = {sizeof building, NAMES("a"), TYPES[_i]};
    REFUSES(kjt_builder_create(&building, &builder, &err));
    building.type = KJT_I64;
    OK(kjt_builder_create(&building, &builder, &err));
    REFUSES(kjt_builder_add(builder, 0, ARRAY(1), NULL, &err));
    REFUSES(kjt_builder_share(builder, 0, ARRAY(1), NULL, &err));
    kjt_builder_free(builder);
}

TEST_EACH(operations_refuse_a_requests_types, COUNT(TYPES))
{
    const kjt_tensor *batch = batch_v();
    kjt_tensor *made[2] = {0};
    REFUSES(kjt_tensor_split(batch, ARRAY(2), made, &err));
    REFUSES(kjt_tensor_permute(batch, ARRAY(2), made, &err));
    REFUSES(kjt_tensor_select_samples(batch, ARRAY(2), made, &err));
    REFUSES(kjt_tensor_dedup_groups(batch, ARRAY(2), made, &err));
    REFUSES(kjt_tensor_hash(batch, NAMES("u"), ARRAY(1), 0, made, &err));
    REFUSES(kjt_tensor_modulo(batch, NAMES("u"), ARRAY(1), made, &err));
    REFUSES(kjt_tensor_keep_last(batch, NAMES("u"), ARRAY(1), made, &err));
    REFUSES(kjt_tensor_drop_ids(batch, NAMES("u"), ARRAY(1), made, &err));
    REFUSES(kjt_tensor_weigh_by_position(batch, NAMES("u"), &ARRAY(4), made, &err));
    const kjt_blocks_desc blocks = {sizeof blocks, 2, ARRAY(2)};
    REFUSES(kjt_tensor_block_bucketize(batch, &blocks, made, NULL, NULL, &err));
    kjt_jagged feature = kjt_tensor_at(batch, 0);
    feature.values.type = TYPES[_i];
    REFUSES(kjt_tensor_from_jagged(&feature, 1, made, &err));
}

TEST_EACH(tables_refuse_a_requests_types, COUNT(TYPES))
{
    kjt_table *table = TABLE(.name = "u", .num_embeddings = 6, .embedding_dim = 2);
    const kjt_ebc *ebc = EBC(TABLES(table));
    const kjt_tensor *batch = batch_v();
    REFUSES(kjt_ebc_forward(ebc, batch, NULL, MATRIX(5, 2), &err));
    REFUSES(kjt_ec_forward(EC(TABLES(table)), batch, KJT_COMPACT, NULL, &MATRIX(3, 2), &err));
    REFUSES(kjt_embedding(table, ARRAY(1), NULL, blank_matrix(1, 2), &err));
    REFUSES(kjt_embedding(table, I64(0), NULL, MATRIX(1, 2), &err));
    const kjt_bags_desc bags = {sizeof bags, I64(0), .bag_size = 1, .per_sample_weights = ARRAY(1)};
    REFUSES(kjt_embedding_bag(table, &bags, NULL, blank_matrix(1, 2), &err));
    REFUSES(kjt_table_read_rows(table, 0, MATRIX(1, 2), &err));
    REFUSES(kjt_table_write_rows(table, 0, MATRIX(1, 2), &err));
    REFUSES(kjt_table_renorm(table, ARRAY(1), 1, 2, &err));
    REFUSES(kjt_ebc_backward(ebc, batch, NULL, MATRIX(5, 2), OPTIMIZER(TABLES(table)), &err));
    REFUSES(kjt_gradient_add_ebc(GRADIENT(TABLES(table)), ebc, batch, NULL, MATRIX(5, 2), &err));
    kjt_table *growing = TABLE(.name = "u", .num_embeddings = 6, .embedding_dim = 2,
                               .vocabulary = &(kjt_vocabulary_desc){sizeof(kjt_vocabulary_desc)});
    REFUSES(kjt_table_admit(growing, ARRAY(1), NULL, &err));
    REFUSES(kjt_vocabulary_rows(growing, ARRAY(1), NULL, zeros, &err));
}
