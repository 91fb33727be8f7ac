/* Creating a table: a shape, and rows that are borrowed, copied or drawn. */
#include "core/error.h"
#include "embedding/seed.h"
#include "embedding/table_vocabulary.h"

static void borrow_rows(kjt_table *table, const kjt_table_desc *given)
{
    table->desc.data = table->rows.data = given->data;
    table->desc.flags |= given->flags & KJT_TABLE_WRITABLE;
    /* A description has one field for both kinds of loan, and the flag says that this one is not const. */
    if (given->flags & KJT_TABLE_WRITABLE)
        table->writable_rows = (uint8_t *)given->data;
    table->release = given->release;
    table->release_context = given->release_context;
}

static kjt_status own_rows(kjt_table *table, const void *given, kjt_error *err)
{
    KJTI_TRY(kjti_table_allocate_rows(table, err));
    const kjti_rows *rows = &table->rows;
    const int64_t padding = rows->stride - rows->size;
    /* The caller's last row may lack its padding. */
    if (given)
        kjti_copy(table->owned_rows.data, given, rows->num_rows * rows->stride - padding);
    else
        KJTI_TRY(kjti_seed_rows(table, &table->desc, 0, 0, err));
    for (int64_t row = given ? rows->num_rows - 1 : 0; row < rows->num_rows && padding > 0; row++)
        memset((char *)table->owned_rows.data + row * rows->stride + rows->size, 0, (size_t)padding);
    return KJT_OK;
}

kjt_status kjt_table_create(const kjt_table_desc *desc, kjt_table **table, kjt_error *err)
{
    KJTI_REQUIRE(table, err);
    kjt_table_desc given;
    KJTI_TRY(kjti_read_desc(desc, &given, sizeof given, err));
    kjt_table *made = NULL;
    KJTI_TRY(kjti_table_create_shape(&given, &made, err));
    if (given.data && !(given.flags & KJT_TABLE_COPY) && !given.vocabulary) {
        borrow_rows(made, &given);
    } else {
        const kjt_status status = given.vocabulary ? kjti_fill_vocabulary_table(made, &given, err)
                                                   : own_rows(made, given.data, err);
        if (status != KJT_OK) {
            kjti_prefix_error(err, "table '%s'", given.name);
            kjt_table_free(made);
            return status;
        }
        if (given.release)
            given.release(given.release_context);
    }
    *table = made;
    return KJT_OK;
}
