/* Trains a table on raw 64-bit ids, with no size given, and then looks up a known id and an unknown one. */
#include <stdio.h>

#include <kjt/kjt.h>

int main(void)
{
    const kjt_vocabulary_desc vocabulary = {
        .struct_size = sizeof vocabulary, .min_count = 2, .unknown = KJT_UNKNOWN_SKIP};
    const kjt_table_desc table_desc = {
        .struct_size = sizeof table_desc, .name = "user", .embedding_dim = 2, .vocabulary = &vocabulary};
    kjt_table *table = NULL;
    const kjt_collection_desc ebc_desc = {.struct_size = sizeof ebc_desc, .tables = &table, .num_tables = 1};
    const kjt_optimizer_desc optimizer_desc = {
        .struct_size = sizeof optimizer_desc, .tables = &table, .num_tables = 1, .lr = 0.5};
    const kjt_tensor_desc batch_desc = {
        .struct_size = sizeof batch_desc,
        .keys = (const char *[]){"user"},
        .num_keys = 1,
        .values = kjt_i64((int64_t[]){-8070450532247928832, 42, -8070450532247928832}, 3),
        .lengths = kjt_i32((int32_t[]){1, 1, 1}, 3),
    };

    kjt_ebc *ebc = NULL;
    kjt_optimizer *optimizer = NULL;
    kjt_tensor *batch = NULL;
    float gradient[3][2] = {{-1, -1}, {-1, -1}, {-1, -1}};
    float out[3][2];
    kjt_error err;
    const int failed = kjt_table_create(&table_desc, &table, &err) || kjt_ebc_create(&ebc_desc, &ebc, &err) ||
                       kjt_optimizer_create(&optimizer_desc, &optimizer, &err) ||
                       kjt_tensor_create(&batch_desc, &batch, &err) ||
                       kjt_ebc_admit(ebc, batch, NULL, &err) || /* 42 is seen only once, and waits */
                       kjt_ebc_update(ebc, batch, NULL, kjt_matrix_f32(gradient[0], 3, 2), optimizer, &err) ||
                       kjt_ebc_forward(ebc, batch, NULL, kjt_matrix_f32(out[0], 3, 2), &err);
    if (failed)
        fprintf(stderr, "%s\n", err.message);
    else
        printf("%d id has a row: %.1f %.1f. The other reads %g %g\n", (int)kjt_vocabulary_size(table),
               out[0][0], out[0][1], out[1][0], out[1][1]);

    kjt_tensor_free(batch);
    kjt_optimizer_free(optimizer);
    kjt_ebc_free(ebc);
    kjt_table_free(table);
    return failed || out[0][0] < 0.9F || out[1][0] != 0;
}
