/* Tables, collections and lookups for tests. All that these helpers make is freed when the test ends. */
#ifndef KJT_TEST_TABLES_H
#define KJT_TEST_TABLES_H

#include "support/batches.h"

#define TABLE_DESC(...) (&(const kjt_table_desc){.struct_size = sizeof(kjt_table_desc), __VA_ARGS__})
#define TABLE(...) make_table(TABLE_DESC(__VA_ARGS__))

/* Six rows of two columns, chosen so that every sum of distinct rows differs. */
extern const float rows_w[12];
#define TABLE_W(...) TABLE(.num_embeddings = 6, .embedding_dim = 2, .data = rows_w, __VA_ARGS__)
#define WRITABLE_W(...) TABLE_W(.name = "w", .flags = KJT_TABLE_COPY, __VA_ARGS__)

/* A list of tables and its length, as two fields in a row: EBC(TABLES(a, b)). */
#define TABLES(...) .tables = (kjt_table *const[]){__VA_ARGS__}, COUNT(((kjt_table *const[]){__VA_ARGS__}))
#define COLLECTION_DESC(...)                                                                                 \
    (&(const kjt_collection_desc){.struct_size = sizeof(kjt_collection_desc), __VA_ARGS__})
#define EBC(...) make_ebc(COLLECTION_DESC(__VA_ARGS__))
#define EC(...) make_ec(COLLECTION_DESC(__VA_ARGS__))

#define OPTIMIZER_DESC(...)                                                                                  \
    (&(const kjt_optimizer_desc){.struct_size = sizeof(kjt_optimizer_desc), __VA_ARGS__})
#define OPTIMIZER(...) make_optimizer(OPTIMIZER_DESC(__VA_ARGS__))

#define GRADIENT_DESC(...) (&(const kjt_gradient_desc){.struct_size = sizeof(kjt_gradient_desc), __VA_ARGS__})
#define GRADIENT(...) make_gradient(GRADIENT_DESC(__VA_ARGS__))

kjt_table *make_table(const kjt_table_desc *desc);
kjt_ebc *make_ebc(const kjt_collection_desc *desc);
kjt_ec *make_ec(const kjt_collection_desc *desc);
kjt_optimizer *make_optimizer(const kjt_optimizer_desc *desc);
kjt_gradient *make_gradient(const kjt_gradient_desc *desc);
kjt_workspace *make_workspace(int64_t num_threads);

/* A workspace that shares out even the smallest call, and streams every output that it can. */
kjt_workspace *eager_workspace(int64_t num_threads);

/* Filled with NaN, so that an unwritten element shows. */
kjt_matrix blank_matrix(int64_t rows, int64_t cols);

/* Over these floats. */
kjt_matrix matrix_over(int64_t rows, kjt_array values);
kjt_matrix random_matrix(int64_t rows, int64_t cols);

/* The elements of a matrix with no gap between its rows. */
kjt_array flat(kjt_matrix matrix);

/* All of a table's rows, decoded. */
kjt_array table_rows(const kjt_table *table);

/* workspace may be NULL. */
kjt_array pooled(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace);
kjt_tensor *sequences(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                      kjt_workspace *workspace);

#endif
