#include "spec/parse.h"

#include "files/source.h"
#include "spec/inputs.h"
#include "spec/tables.h"

static kjt_status read_spec(json_t *top, kjt_spec **spec, kjt_error *err)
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
    KJTI_TRY(kjti_check_count(size, KJT_MAX_SPEC_BYTES, "the size of the spec in bytes", err));
    KJTI_TRY(kjti_check_json_size(json, size, err));
    const kjti_span text = kjti_without_bom((kjti_span){json, size});
    json_error_t fault;
    json_t *top = json_loadb(text.data, (size_t)text.size, JSON_REJECT_DUPLICATES, &fault);
    if (!top && json_error_code(&fault) == json_error_out_of_memory)
        return kjti_json_failure(err);
    if (!top)
        return kjti_fail(err, KJT_ERR_FORMAT, "the spec is not valid %s: line %d, column %d: %s",
                         json_error_code(&fault) == json_error_invalid_utf8 ? "UTF-8" : "JSON", fault.line,
                         fault.column, fault.text);
    const kjt_status status = read_spec(top, spec, err);
    json_decref(top);
    return status;
}

static kjt_status read_all(kjti_source *source, kjti_buffer *text, kjt_error *err)
{
    const int64_t step = 1 << 16;
    for (int64_t size = 1; size > 0; text->size += size) {
        if (text->size > KJT_MAX_SPEC_BYTES)
            return kjti_fail(err, KJT_ERR_LIMIT, "a spec has at most %d bytes", KJT_MAX_SPEC_BYTES);
        KJTI_TRY(kjti_buffer_reserve(text, step, err));
        KJTI_TRY(kjti_source_read(source, text->data + text->size, step, &size, err));
    }
    return KJT_OK;
}

kjt_status kjt_spec_load(const char *path, kjt_spec **spec, kjt_error *err)
{
    KJTI_REQUIRE(path, err);
    kjti_source *source = NULL;
    kjti_buffer text = {0};
    kjt_status status = kjti_source_open(&(kjti_origin){.path = path}, "UTF-8", &source, err);
    if (status == KJT_OK)
        status = read_all(source, &text, err);
    if (status == KJT_OK)
        status = kjt_spec_parse(text.data, text.size, spec, err);
    if (status != KJT_OK)
        kjti_prefix_error(err, "%s", path);
    kjti_buffer_free(&text);
    kjti_source_free(source);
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
        status = read_spec(top, spec, err);
    json_decref(top);
    return status;
}
