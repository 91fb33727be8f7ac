#include "model/delta/output.h"

#include "spec/json.h"

kjt_status kjti_output_metadata(kjti_output *out, const kjti_edition *edition, bool with_spec, kjt_error *err)
{
    char *spec = NULL;
    if (with_spec)
        KJTI_TRY(kjt_spec_to_json(edition->spec, &spec, err));
    const bool is_set =
        (!spec || json_object_set_new(out->metadata, KJTI_SPEC_KEY, json_string(spec)) == 0) &&
        json_object_update_missing(out->metadata, edition->metadata) == 0;
    kjt_free(spec);
    return is_set ? KJT_OK : kjti_json_failure(err);
}

kjt_status kjti_output_tensor(kjti_output *out, const kjt_extra *tensor, kjt_error *err)
{
    return kjti_buffer_append(&out->tensors, &(kjti_stored){*tensor}, sizeof(kjti_stored), err);
}

kjt_status kjti_output_write(kjti_output *out, const void *bytes, int64_t size, kjt_error *err)
{
    if (size == 0)
        return KJT_OK;
    KJTI_TRY(kjti_safetensors_write(out->writer, bytes, size, err));
    out->done += size;
    if (out->options.progress && !kjti_is_rehearsal(out->writer))
        out->options.progress(out->options.progress_context, out->done, out->total);
    return KJT_OK;
}

static kjt_status write_tensors(void *context, kjti_tensor_writer *writer, kjt_error *err)
{
    kjti_output *out = context;
    const kjti_stored *first = (const kjti_stored *)out->tensors.data;
    const kjti_stored *last = (const kjti_stored *)(out->tensors.data + out->tensors.size) - 1;
    out->writer = writer;
    out->done = first->offset;
    out->total = last->offset + last->tensor.size;
    for (const kjti_stored *stored = first; stored <= last; stored++)
        KJTI_TRY(out->write(out->context, stored->index, out, err));
    return KJT_OK;
}

kjt_status kjti_output_save(kjti_output *out, const char *path, const kjt_save_options *options,
                            kjt_error *err)
{
    if (options)
        KJTI_TRY(kjti_read_desc(options, &out->options, sizeof out->options, err));
    KJTI_TRY(kjti_sink_open(path, &out->sink, err));
    const kjti_contents contents = {(kjti_stored *)out->tensors.data,
                                    out->tensors.size / (int64_t)sizeof(kjti_stored), out->metadata,
                                    write_tensors, out};
    return kjti_safetensors_save(out->sink, &contents, err);
}

kjt_status kjti_output_finish(kjti_output *out, kjt_status status, kjt_error *err)
{
    json_decref(out->metadata);
    kjti_buffer_free(&out->tensors);
    kjti_buffer_free(&out->chunk);
    return kjti_sink_finish(out->sink, status, err);
}
