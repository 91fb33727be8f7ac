#include "spec/spec.h"

#include "spec/json.h"

const char *const kjti_kind_names[] = {"bag", "sequence", NULL};
const char *const kjti_pooling_names[] = {"sum", "mean", "max", NULL};
const char *const kjti_bad_id_names[] = {"error", "skip", "row_zero", "modulo", NULL};
const char *const kjti_data_type_names[] = {"fp32", "fp16", "bf16", "int8", "int4", "int2", NULL};
const char *const kjti_row_layout_names[] = {"torch", "fbgemm", "tbe", NULL};

void kjt_spec_free(kjt_spec *spec)
{
    if (!spec || !kjti_release(&spec->references))
        return;
    kjti_arena_free(&spec->arena);
    json_decref(spec->json);
    kjt_free(spec);
}

kjt_status kjt_spec_to_json(const kjt_spec *spec, char **json, kjt_error *err)
{
    KJTI_REQUIRE(spec, err);
    KJTI_REQUIRE(json, err);
    return kjti_json_to_text(spec->json, json, err);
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
