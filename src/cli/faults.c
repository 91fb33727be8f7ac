#include "cli/faults.h"

#include <kjt/vocabulary.h>

#include "cli/paths.h"
#include "core/error.h"
#include "core/names.h"
#include "spec/spec.h"

typedef struct fault_search {
    const kjt_tensor *batch;
    kjti_name_index keys;
    int64_t sample; /* the earliest that is known to fail, or the batch size */
    kjt_error *err; /* why it fails */
} fault_search;

static kjt_jagged find_feature(const fault_search *search, const char *name)
{
    return kjt_tensor_at(search->batch, kjti_name_index_find(&search->keys, name));
}

static void find_unknown_id(fault_search *search, const kjt_output *output)
{
    const kjt_table_desc *table = kjt_table_describe(output->table);
    const kjt_jagged feature = find_feature(search, output->feature);
    for (int64_t sample = 0; sample < search->sample && table->vocabulary->unknown == KJT_UNKNOWN_ERROR;
         sample++) {
        const kjt_array ids = kjt_jagged_values(&feature, sample);
        for (int64_t i = 0, row = 0; i < ids.count; i++) {
            const int64_t id = kjt_int_at(ids, i);
            if (kjt_vocabulary_rows(output->table, kjt_i64(&id, 1), NULL, &row, NULL) != KJT_OK || row >= 0)
                continue;
            kjti_set_error(search->err, KJT_ERR_RANGE,
                           "feature '%s' has the id %" PRId64 ", which table '%s' does not know", feature.key,
                           id, table->name);
            search->sample = sample;
            return;
        }
    }
}

static void find_bad_id(fault_search *search, const kjt_output *output)
{
    const kjt_table_desc *table = kjt_table_describe(output->table);
    const kjt_jagged feature = find_feature(search, output->feature);
    for (int64_t sample = 0; sample < search->sample && table->bad_ids == KJT_BAD_ID_ERROR; sample++) {
        const kjt_array ids = kjt_jagged_values(&feature, sample);
        for (int64_t i = 0; i < ids.count; i++) {
            const int64_t id = kjt_int_at(ids, i);
            if (id >= 0 && id < table->num_embeddings)
                continue;
            kjti_set_error(search->err, KJT_ERR_RANGE,
                           "feature '%s' has the id %" PRId64 ", but table '%s' has rows 0 to %" PRId64
                           "; give the feature \"buckets\" or the table \"bad_ids\" in the spec",
                           feature.key, id, table->name, table->num_embeddings - 1);
            search->sample = sample;
            return;
        }
    }
}

static void find_long_bag(fault_search *search, const char *name, int64_t max_length)
{
    const kjt_jagged feature = find_feature(search, name);
    for (int64_t sample = 0; sample < search->sample; sample++) {
        if (kjt_jagged_length(&feature, sample) <= max_length)
            continue;
        kjti_set_error(search->err, KJT_ERR_RANGE,
                       "feature '%s' has %" PRId64 " ids, but only %" PRId64
                       " position weights; give it \"keep_first\" or \"keep_last\" in the spec",
                       name, kjt_jagged_length(&feature, sample), max_length);
        search->sample = sample;
    }
}

void cli_locate_failure(const char *path, const kjt_model *model, const kjt_tensor *batch, kjt_array lines,
                        kjt_error *err)
{
    const kjt_spec *spec = kjt_model_spec(model);
    const kjt_ebc *pooled = kjt_model_ebc(model);
    const kjt_collection_desc *ebc = kjt_ebc_describe(pooled);
    fault_search search = {.batch = batch, .sample = lines.count, .err = err};
    if (err->status == KJT_ERR_RANGE &&
        kjti_name_index_init(&search.keys, spec->feature_names, spec->num_features, NULL) == KJT_OK) {
        for (int64_t i = 0; i < kjt_ebc_num_outputs(pooled); i++) {
            const kjt_output *output = kjt_ebc_output(pooled, i);
            (kjt_table_describe(output->table)->vocabulary ? find_unknown_id : find_bad_id)(&search, output);
        }
        for (int64_t i = 0; i < ebc->num_position_features; i++)
            find_long_bag(&search, ebc->position_features[i], ebc->position_weights[i].count);
    }
    kjti_name_index_free(&search.keys);
    if (search.sample < lines.count)
        kjti_prefix_error(err, "%s, line %" PRId64, cli_input_name(path), kjt_int_at(lines, search.sample));
    else
        kjti_prefix_error(err, "%s, the batch from line %" PRId64, cli_input_name(path),
                          kjt_int_at(lines, 0));
}
