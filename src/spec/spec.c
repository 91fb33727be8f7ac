#include "spec/spec.h"

#include "spec/json.h"
#include "spec/sides.h"

const char *const kjti_kind_names[] = {"bag", "sequence", NULL};
const char *const kjti_pooling_names[] = {"sum", "mean", "max", NULL};
const char *const kjti_bad_id_names[] = {"error", "skip", "row_zero", "modulo", NULL};
const char *const kjti_unknown_names[] = {"shared", "skip", "error", NULL};
const char *const kjti_eviction_names[] = {"none", "lru", "lfu", NULL};
const char *const kjti_data_type_names[] = {"fp32", "fp16", "bf16", "int8", "int4", "int2", NULL};
const char *const kjti_row_layout_names[] = {"torch", "fbgemm", "tbe", NULL};

void kjt_spec_free(kjt_spec *spec)
{
    if (!spec || !kjti_release(&spec->references))
        return;
    kjti_sides_free(spec->sides);
    kjti_arena_free(&spec->arena);
    json_decref(spec->json);
    kjt_free(spec);
}

kjt_status kjti_spec_text(const kjt_spec *spec, char **text, kjt_error *err)
{
    return kjti_json_to_text(spec->json, text, err);
}

kjt_status kjt_spec_to_json(const kjt_spec *spec, char **json, kjt_error *err)
{
    KJTI_REQUIRE(spec, err);
    KJTI_REQUIRE(json, err);
    char *text = NULL;
    KJTI_TRY(kjti_spec_text(spec, &text, err));
    const kjt_status status = kjti_check_document(text, (int64_t)strlen(text), "spec", err);
    if (status == KJT_OK) {
        *json = text;
    } else {
        kjti_prefix_error(err, "with its defaults spelled out, the spec would be too large to load");
        kjt_free(text);
    }
    return status;
}

const char *kjt_spec_feature_name(const kjt_spec *spec, int64_t index)
{
    return index >= 0 && index < spec->num_features ? spec->features[index].name : NULL;
}

const char *kjt_spec_dense_name(const kjt_spec *spec, int64_t index)
{
    return index >= 0 && index < spec->num_dense ? spec->dense[index].name : NULL;
}

const char *kjt_spec_label_name(const kjt_spec *spec, int64_t index)
{
    return index >= 0 && index < spec->num_labels ? spec->labels[index].name : NULL;
}

const char *kjt_spec_join_name(const kjt_spec *spec, int64_t index)
{
    return index >= 0 && index < spec->num_joins ? spec->joins[index].name : NULL;
}

int64_t kjt_spec_num_tables(const kjt_spec *spec)
{
    return spec->model.num_tables;
}

const kjt_table_desc *kjt_spec_table(const kjt_spec *spec, int64_t index)
{
    return index >= 0 && index < spec->model.num_tables ? &spec->model.tables[index] : NULL;
}

kjt_table_kind kjt_spec_table_kind(const kjt_spec *spec, int64_t index)
{
    return kjt_spec_table(spec, index) ? spec->model.kinds[index] : KJT_KIND_BAG;
}

bool kjt_spec_is_weighted(const kjt_spec *spec)
{
    return spec->model.weighted;
}
