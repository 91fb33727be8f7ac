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

/* The objects of a list that have "from", or all of them. */
static bool reads_alike(const kjt_spec *a, const kjt_spec *b, const char *list, bool all)
{
    const json_t *lists[] = {json_object_get(a->json, list), json_object_get(b->json, list)};
    for (size_t places[] = {0, 0};; places[0]++, places[1]++) {
        const json_t *objects[2];
        for (int i = 0; i < 2; i++)
            while ((objects[i] = json_array_get(lists[i], places[i])) && !all &&
                   !json_object_get(objects[i], "from"))
                places[i]++;
        if (!json_equal(objects[0], objects[1]))
            return !objects[0] && !objects[1];
    }
}

void kjti_spec_take_sides(kjt_spec *spec, const kjt_spec *other)
{
    if (!spec->sides || spec->has_weights != other->has_weights || !reads_alike(spec, other, "joins", true) ||
        !reads_alike(spec, other, "features", false) || !reads_alike(spec, other, "dense", false))
        return;
    kjti_sides_free(spec->sides);
    spec->sides = kjti_sides_retain(other->sides);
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

kjt_status kjti_spec_with_format(const kjt_spec *base, const char *format, kjti_dialect_text dialect,
                                 kjt_spec **spec, kjt_error *err)
{
    const char *const changes[][2] = {
        {"format", format},         {"separator", dialect.separator}, {"quote", dialect.quote},
        {"escape", dialect.escape}, {"decimal", dialect.decimal},     {"encoding", dialect.encoding},
    };
    json_t *top = json_deep_copy(base->json);
    bool is_whole = top;
    for (size_t i = 0; is_whole && i < sizeof changes / sizeof *changes; i++)
        is_whole = !changes[i][1] || json_object_set_new(top, changes[i][0], json_string(changes[i][1])) == 0;
    const kjt_status status =
        is_whole ? read_spec(top, NULL, base->sides, spec, err) : kjti_json_failure(err);
    json_decref(top);
    /* The copy spells out defaults that base's author left open. */
    if (status == KJT_OK)
        kjti_copy((unsigned *)(*spec)->model.stated, base->model.stated,
                  base->model.num_tables * (int64_t)sizeof(unsigned));
    return status;
}

kjt_status kjt_spec_without_tables(const kjt_spec *spec, kjt_spec **bare, kjt_error *err)
{
    KJTI_REQUIRE(spec, err);
    KJTI_REQUIRE(bare, err);
    return kjti_spec_with_model(spec, &(kjti_model_spec){.weighted = spec->model.weighted}, bare, err);
}
