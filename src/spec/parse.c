#include "spec/parse.h"

#include "spec/inputs.h"
#include "spec/joins.h"
#include "spec/sides.h"
#include "spec/tables.h"

/* path is that of the spec, or NULL. */
static kjt_status read_spec(json_t *top, const char *path, kjti_sides *shared, kjt_spec **spec,
                            kjt_error *err)
{
    if (!json_is_object(top))
        return kjti_fail(err, KJT_ERR_FORMAT, "a spec is a JSON object, not a list");
    kjt_spec *made = kjti_alloc_zeroed(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    atomic_init(&made->references, 1);
    made->json = json_object();

    kjti_fields fields = {top, made->json, made, KJT_OK, err};
    kjti_read_inputs(&fields);
    kjti_read_model(&fields);
    kjti_fields_refuse_unknown(&fields);
    kjti_deal_to_joins(&fields);
    if (shared)
        made->sides = kjti_sides_retain(shared);
    else if (made->num_joins > 0)
        KJTI_FIELDS_CHECK(&fields, kjti_sides_create(made->num_joins, path, &made->sides, err));
    if (fields.status == KJT_OK)
        *spec = made;
    else
        kjt_spec_free(made);
    return fields.status;
}

kjt_status kjt_spec_parse(const char *json, int64_t size, kjt_spec **spec, kjt_error *err)
{
    KJTI_REQUIRE(json, err);
    KJTI_REQUIRE(spec, err);
    json_t *top = NULL;
    KJTI_TRY(kjti_json_parse(json, size, "spec", &top, err));
    const kjt_status status = read_spec(top, NULL, NULL, spec, err);
    json_decref(top);
    return status;
}

kjt_status kjt_spec_load(const char *path, kjt_spec **spec, kjt_error *err)
{
    KJTI_REQUIRE(path, err);
    KJTI_REQUIRE(spec, err);
    json_t *top = NULL;
    kjt_status status = kjti_json_load(path, "spec", &top, err);
    if (status == KJT_OK)
        status = read_spec(top, path, NULL, spec, err);
    if (status != KJT_OK)
        kjti_prefix_error(err, "%s", path);
    json_decref(top);
    return status;
}

kjt_status kjti_spec_with_model(const kjt_spec *base, const kjti_model_spec *model, kjt_spec **spec,
                                kjt_error *err)
{
    /* A deep copy, since other threads may be using base, and jansson counts references loosely. */
    json_t *top = base ? json_deep_copy(base->json) : json_object();
    if (!top)
        return kjti_json_failure(err);
    kjt_status status = kjti_write_model(model, top, err);
    if (status == KJT_OK)
        status = read_spec(top, NULL, base ? base->sides : NULL, spec, err);
    json_decref(top);
    return status;
}
