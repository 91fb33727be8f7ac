/* A model's contents, for people. */
#include <kjt/vocabulary.h>

#include "core/printout.h"
#include "model/model.h"
#include "model/safetensors.h"
#include "rows/side_files.h"
#include "spec/sides.h"

enum {
    MAX_VALUE_SHOWN = 100
};

/* Starts an indented line about something that the user named. */
static void start_item(kjti_printout *text, const char *name)
{
    kjti_printout_append(text, "  ");
    kjti_printout_append_name(text, name);
    kjti_printout_append(text, ": ");
}

static void print_vocabulary(kjti_printout *text, const kjt_table *table)
{
    const kjt_vocabulary_desc *desc = kjt_table_describe(table)->vocabulary;
    const int64_t capacity = kjt_table_describe(table)->num_embeddings;
    const int64_t size = kjt_vocabulary_size(table);
    kjti_printout_append(
        text, "    vocabulary: %" PRId64 " ids of %" PRId64 " (%.1f%% full), %" PRId64 " waiting", size,
        capacity, 100 * (double)size / (double)capacity, kjt_vocabulary_num_waiting(table));
    kjti_printout_append(text,
                         "; min_count %" PRId64 ", unknown %s, unknown_rows %" PRId64
                         ", eviction %s, max_age %" PRId64 "\n",
                         desc->min_count, kjti_unknown_names[desc->unknown], desc->unknown_rows,
                         kjti_eviction_names[desc->eviction], desc->max_age);
}

static void print_table(kjti_printout *text, const kjt_table *stored, kjt_table_kind kind)
{
    const kjt_table_desc *table = kjt_table_describe(stored);
    const int64_t num_rows = kjt_table_num_rows(stored);
    start_item(text, table->name);
    kjti_printout_append(text, "%" PRId64 " x %" PRId64 " %s", num_rows, table->embedding_dim,
                         kjti_data_type_names[table->format]);
    if (kjti_is_quantised(table->format))
        kjti_printout_append(text, " (%s layout)", kjti_row_layout_names[table->layout]);
    kjti_printout_append(text, ", %" PRId64 " bytes, %s of ", num_rows * table->row_stride,
                         kind == KJT_KIND_BAG ? kjti_pooling_names[table->pooling] : "sequence");
    for (int64_t i = 0; i < table->num_features; i++) {
        kjti_printout_append(text, "%s", i ? ", " : "");
        kjti_printout_append_name(text, table->feature_names[i]);
    }
    if (table->padding_idx >= 0)
        kjti_printout_append(text, "; padding row %" PRId64, table->padding_idx);
    if (table->bad_ids != KJT_BAD_ID_ERROR)
        kjti_printout_append(text, "; bad ids: %s", kjti_bad_id_names[table->bad_ids]);
    kjti_printout_append(text, "\n");
    if (table->vocabulary)
        print_vocabulary(text, stored);
}

static void print_pooled_columns(kjti_printout *text, const kjt_ebc *ebc)
{
    const kjt_collection_desc *desc = kjt_ebc_describe(ebc);
    kjti_printout_append(text, "pooled columns: %" PRId64 "%s\n", kjt_ebc_dim(ebc),
                         desc->flags & KJT_COLLECTION_WEIGHTED ? ", weighted" : "");
    for (int64_t i = 0; i < kjt_ebc_num_outputs(ebc); i++) {
        const kjt_output *output = kjt_ebc_output(ebc, i);
        start_item(text, output->name);
        kjti_printout_append(text, "%" PRId64 " to %" PRId64 "\n", output->column,
                             output->column + output->dim - 1);
    }
    if (desc->num_position_features > 0)
        kjti_printout_append(text, "position weights:\n");
    for (int64_t i = 0; i < desc->num_position_features; i++) {
        start_item(text, desc->position_features[i]);
        kjti_printout_append(text, "%" PRId64 " positions\n", desc->position_weights[i].count);
    }
}

static void print_side_tables(kjti_printout *text, const kjt_spec *spec)
{
    if (spec->num_joins > 0)
        kjti_printout_append(text, "side tables: %" PRId64 "\n", spec->num_joins);
    for (int64_t j = 0; j < spec->num_joins; j++) {
        const kjti_side_table *table = &spec->sides->tables[j];
        start_item(text, spec->joins[j].name);
        kjti_printout_append(text, "%" PRId64 " keys, %" PRId64 " sparse, %" PRId64 " dense\n",
                             table->num_keys, table->num_features, table->num_dense);
    }
}

static void print_extras(kjti_printout *text, const kjt_model_desc *model)
{
    if (model->num_extras > 0)
        kjti_printout_append(text, "other tensors: %" PRId64 "\n", model->num_extras);
    for (int64_t i = 0; i < model->num_extras; i++) {
        const kjt_extra *extra = model->extras[i];
        start_item(text, extra->name);
        kjti_printout_append(text, "%s %s\n", extra->dtype, kjti_shape_to_text(extra).text);
    }
    if (model->num_metadata > 0)
        kjti_printout_append(text, "metadata:\n");
    for (int64_t i = 0; i < model->num_metadata; i++) {
        char value[MAX_VALUE_SHOWN + 1];
        const int length = snprintf(value, sizeof value, "%s", model->metadata_values[i]);
        start_item(text, model->metadata_keys[i]);
        kjti_printout_append_name(text, value);
        kjti_printout_append(text, "%s\n", length > MAX_VALUE_SHOWN ? "..." : "");
    }
}

kjt_status kjt_model_to_string(const kjt_model *model, char **text, kjt_error *err)
{
    KJTI_REQUIRE(model, err);
    KJTI_REQUIRE(text, err);
    const kjt_spec *spec = model->desc.spec;
    KJTI_TRY(kjti_prepare_sides(spec, 0, err));
    kjti_printout out = {0};
    kjti_printout_append(&out, "inputs: %" PRId64 " sparse, %" PRId64 " dense, %" PRId64 " label\n",
                         spec->num_features, spec->num_dense, spec->num_labels);
    kjti_printout_append(&out, "tables: %" PRId64 "\n", spec->model.num_tables);
    for (int64_t i = 0; i < spec->model.num_tables; i++)
        print_table(&out, model->tables[i], spec->model.kinds[i]);
    if (model->desc.ebc)
        print_pooled_columns(&out, model->desc.ebc);
    print_side_tables(&out, spec);
    print_extras(&out, &model->desc);
    if (model->record.batch)
        kjti_printout_append(&out, "recorded batch: %" PRId64 " samples\n",
                             kjt_tensor_batch_size(model->record.batch));
    if (model->from_checkpoint)
        kjti_printout_append(&out, "checkpoint: the file also holds an optimizer\n");
    return kjti_printout_finish(&out, text, err);
}
