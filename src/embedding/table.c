/* A table's shape and its memory. */
#include "embedding/table.h"

#include <math.h>

#include "core/error.h"
#include "core/names.h"

enum {
    KNOWN_FLAGS =
        KJT_TABLE_PADDING | KJT_TABLE_INIT_MIN | KJT_TABLE_INIT_MAX | KJT_TABLE_COPY | KJT_TABLE_WRITABLE,
    MAX_ROW_STRIDE = 8 * KJT_MAX_DIM,
};

kjti_rows kjti_table_rows(const kjt_table_desc *desc)
{
    kjti_rows rows = {
        .data = desc->data,
        .num_rows = desc->num_embeddings,
        .dim = desc->embedding_dim,
        .size = desc->embedding_dim * kjti_element_bits(desc->format) / 8,
        .padding = desc->padding_idx,
        .format = desc->format,
        .bad_ids = desc->bad_ids,
    };
    if (kjti_is_quantised(desc->format)) {
        rows.fp32_params = desc->format == KJT_ROW_INT8 && desc->layout == KJT_LAYOUT_TORCH;
        const int64_t params_size = rows.fp32_params ? 8 : 4;
        rows.codes_offset = desc->layout == KJT_LAYOUT_TBE ? params_size : 0;
        rows.params_offset = desc->layout == KJT_LAYOUT_TBE ? 0 : rows.size;
        rows.size += params_size;
    }
    rows.stride = desc->row_stride ? desc->row_stride : rows.size;
    return rows;
}

static kjt_status resolve_shape(kjt_table_desc *desc, kjt_error *err)
{
    if (desc->vocabulary && desc->num_embeddings == 0)
        desc->num_embeddings = KJT_MAX_VOCABULARY;
    KJTI_TRY(kjti_check_count(desc->num_embeddings, KJT_MAX_COUNT, "num_embeddings", err));
    KJTI_TRY(kjti_check_count(desc->embedding_dim, KJT_MAX_DIM, "embedding_dim", err));
    KJTI_TRY(kjti_check_count(desc->row_stride, MAX_ROW_STRIDE, "row_stride", err));
    if (desc->num_embeddings == 0 || desc->embedding_dim == 0)
        return kjti_fail(err, KJT_ERR_INVALID, "%s must be at least 1",
                         desc->num_embeddings == 0 ? "num_embeddings" : "embedding_dim");
    const int64_t bits = kjti_element_bits(desc->format);
    if (desc->embedding_dim * bits % 8 != 0)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "embedding_dim is %" PRId64 ", but int%" PRId64 " rows need a multiple of %" PRId64,
                         desc->embedding_dim, bits, 8 / bits);
    const kjti_rows rows = kjti_table_rows(desc);
    if (rows.stride < rows.size)
        return kjti_fail(err, KJT_ERR_INVALID, "row_stride is %" PRId64 ", but a row takes %" PRId64 " bytes",
                         rows.stride, rows.size);
    if (!desc->vocabulary && kjti_mul(rows.num_rows, rows.stride) == INT64_MAX)
        return kjti_fail(err, KJT_ERR_LIMIT, "its size in bytes overflows the limit of 2^63 - 1");
    desc->row_stride = rows.stride;
    return KJT_OK;
}

kjt_status kjti_resolve_padding(int64_t padding_idx, int64_t num_rows, int64_t *row, kjt_error *err)
{
    if (padding_idx < -num_rows || padding_idx >= num_rows)
        return kjti_fail(err, KJT_ERR_RANGE, "padding_idx is %" PRId64 ", outside [%" PRId64 ", %" PRId64 ")",
                         padding_idx, -num_rows, num_rows);
    *row = padding_idx < 0 ? padding_idx + num_rows : padding_idx;
    return KJT_OK;
}

static kjt_status resolve_bounds(kjt_table_desc *desc, kjt_error *err)
{
    /* A capacity says nothing of how many rows there will be. */
    const float bound = desc->vocabulary ? 0.01F : (float)sqrt(1 / (double)desc->num_embeddings);
    if (!(desc->flags & KJT_TABLE_INIT_MIN))
        desc->init_min = -bound;
    if (!(desc->flags & KJT_TABLE_INIT_MAX))
        desc->init_max = bound;
    desc->flags |= KJT_TABLE_INIT_MIN | KJT_TABLE_INIT_MAX;
    if (!isfinite(desc->init_max - desc->init_min) || desc->init_min > desc->init_max)
        return kjti_fail(err, KJT_ERR_INVALID, "init_min %g and init_max %g are not a finite range",
                         desc->init_min, desc->init_max);
    return KJT_OK;
}

static kjt_status resolve(kjt_table_desc *desc, kjt_error *err)
{
    KJTI_TRY(kjti_check_flags(desc->flags, KNOWN_FLAGS, err));
    KJTI_TRY(kjti_check_names(desc->feature_names, desc->num_features, "feature_names", err));
    KJTI_TRY(kjti_check_choice((int)desc->pooling, KJT_POOL_MAX, "pooling", err));
    KJTI_TRY(kjti_check_choice((int)desc->bad_ids, KJT_BAD_ID_MODULO, "bad_ids", err));
    KJTI_TRY(kjti_check_choice((int)desc->format, KJTI_NUM_FORMATS - 1, "format", err));
    KJTI_TRY(kjti_check_choice((int)desc->layout, KJT_LAYOUT_TBE, "layout", err));
    KJTI_TRY(resolve_shape(desc, err));
    desc->struct_size = desc->vocabulary ? sizeof *desc : offsetof(kjt_table_desc, vocabulary);
    if (desc->vocabulary && desc->bad_ids != KJT_BAD_ID_ERROR)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "with a vocabulary no id is bad; in place of bad_ids, set its unknown");
    if (desc->vocabulary && (desc->flags & KJT_TABLE_PADDING))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "padding_idx cannot go with a vocabulary; leave the padding id out of the batch");
    if (desc->flags & KJT_TABLE_PADDING)
        KJTI_TRY(kjti_resolve_padding(desc->padding_idx, desc->num_embeddings, &desc->padding_idx, err));
    else if (desc->padding_idx == 0 || desc->padding_idx == -1)
        desc->padding_idx = -1;
    else
        return kjti_fail(err, KJT_ERR_INVALID, "padding_idx needs the flag KJT_TABLE_PADDING");
    return resolve_bounds(desc, err);
}

kjt_status kjti_table_resolve(kjt_table_desc *desc, kjt_error *err)
{
    if (!desc->name)
        return kjti_fail(err, KJT_ERR_INVALID, "the table has no name");
    KJTI_TRY(kjti_check_names(&desc->name, 1, "table names", err));
    const kjt_status status = resolve(desc, err);
    if (status != KJT_OK)
        kjti_prefix_error(err, "table '%s'", desc->name);
    return status;
}

static kjt_status own_names(kjt_table *table, kjt_error *err)
{
    kjt_table_desc *desc = &table->desc;
    const char *const *features = desc->num_features ? desc->feature_names : &desc->name;
    desc->num_features = kjti_max(desc->num_features, 1);
    table->name = kjti_copy_names(&desc->name, 1, err);
    table->features = kjti_copy_names(features, desc->num_features, err);
    if (!table->name || !table->features)
        return KJT_ERR_NO_MEMORY;
    desc->name = table->name[0];
    desc->feature_names = table->features;
    return KJT_OK;
}

static kjt_status add_vocabulary(kjt_table *table, kjt_error *err)
{
    kjt_vocabulary_desc settings;
    KJTI_TRY(kjti_vocabulary_resolve(table->desc.vocabulary, &settings, err));
    table->vocabulary = kjti_alloc(1, sizeof *table->vocabulary, err);
    if (!table->vocabulary)
        return KJT_ERR_NO_MEMORY;
    *table->vocabulary = kjti_vocabulary_of(&settings, table->desc.num_embeddings, table->desc.seed);
    table->desc.vocabulary = &table->vocabulary->desc;
    table->part = (kjti_table_part){table, .row_step = 1};
    /* To the kernels, an unknown id without a row is the bad id -1. */
    table->rows.bad_ids = KJT_BAD_ID_SKIP;
    kjti_settle_rows(table);
    return KJT_OK;
}

void kjti_settle_rows(kjt_table *table)
{
    table->rows.num_rows = kjti_vocabulary_num_rows(table->vocabulary);
    if (table->part.table)
        table->part.table->rows.num_rows = kjti_rows_in_part(&table->part, table->rows.num_rows);
}

kjt_status kjti_table_create_shape(const kjt_table_desc *desc, kjt_table **table, kjt_error *err)
{
    kjt_table_desc shape = *desc;
    shape.data = NULL;
    shape.release = NULL;
    shape.release_context = NULL;
    KJTI_TRY(kjti_table_resolve(&shape, err));
    shape.flags &= ~(uint64_t)(KJT_TABLE_COPY | KJT_TABLE_WRITABLE);
    kjt_table *made = kjti_alloc_zeroed(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    atomic_init(&made->references, 1);
    made->desc = shape;
    made->rows = kjti_table_rows(&shape);
    kjt_status status = own_names(made, err);
    if (status == KJT_OK && shape.vocabulary)
        status = add_vocabulary(made, err);
    if (status == KJT_OK) {
        *table = made;
    } else {
        kjti_prefix_error(err, "table '%s'", shape.name);
        kjt_table_free(made);
    }
    return status;
}

kjt_status kjti_table_allocate_rows(kjt_table *table, kjt_error *err)
{
    table->owned_rows = kjti_alloc_lasting(table->rows.num_rows, (size_t)table->rows.stride, err);
    if (!table->owned_rows.data)
        return KJT_ERR_NO_MEMORY;
    table->desc.data = table->rows.data = table->writable_rows = table->owned_rows.data;
    table->desc.flags |= KJT_TABLE_WRITABLE;
    return KJT_OK;
}

void kjt_table_free(kjt_table *table)
{
    if (!table || !kjti_release(&table->references))
        return;
    if (table->release)
        table->release(table->release_context);
    kjti_free_lasting(table->owned_rows);
    kjti_region_free(&table->changes.blocks);
    if (table->growth) {
        kjti_region_free(&table->growth->rows);
        (void)pthread_mutex_destroy(&table->growth->lock);
    }
    if (table->vocabulary)
        kjti_vocabulary_close(table->vocabulary);
    kjt_free(table->growth);
    kjt_free(table->vocabulary);
    kjt_free(table->features);
    kjt_free(table->name);
    kjt_free(table);
}

const kjt_table_desc *kjt_table_describe(const kjt_table *table)
{
    return &table->desc;
}

int64_t kjt_table_num_rows(const kjt_table *table)
{
    return table->rows.num_rows;
}

kjt_status kjti_require_writable(const kjt_table *table, kjt_error *err)
{
    if (!(table->desc.flags & KJT_TABLE_WRITABLE))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "table '%s' is read-only; copy it, or lend its rows as writable", table->desc.name);
    return KJT_OK;
}

kjt_status kjti_require_not_live(const kjt_table *table, kjt_error *err)
{
    if (table->rows.overlay)
        return kjti_fail(err, KJT_ERR_UNSUPPORTED,
                         "table '%s' is a live model's, which only serves; `kjt apply` makes a whole model",
                         table->desc.name);
    return KJT_OK;
}

kjt_status kjti_require_vocabulary(const kjt_table *table, kjt_error *err)
{
    KJTI_REQUIRE(table, err);
    if (!table->vocabulary)
        return kjti_fail(err, KJT_ERR_INVALID, "table '%s' has no vocabulary", table->desc.name);
    return KJT_OK;
}
