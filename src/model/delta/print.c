/* A delta, described for people. */
#include <kjt/delta.h>

#include "core/printout.h"
#include "model/delta/file.h"

static void print_item(kjti_printout *text, const char *name)
{
    kjti_printout_append(text, "  ");
    kjti_printout_append_name(text, name);
    kjti_printout_append(text, ": ");
}

static void print_tensor(kjti_printout *text, const kjti_delta *delta, const kjt_extra *tensor)
{
    const char *name = tensor->name;
    if (kjti_starts_with(name, KJTI_DELTA_ROWS)) {
        name += strlen(KJTI_DELTA_ROWS);
        print_item(text, name);
        kjti_row_patch patch;
        const kjt_extra *gone = kjti_delta_tensor(delta, KJTI_DELTA_IDS, name);
        if (kjti_delta_patch(delta, name, &patch))
            kjti_printout_append(text, "%" PRId64 " of %" PRId64 " rows\n", patch.count, patch.num_rows);
        else
            kjti_printout_append(text, "%" PRId64 " bytes of side rows, %" PRId64 " keys removed\n",
                                 tensor->size, gone ? gone->size / (int64_t)sizeof(uint64_t) : 0);
    } else if (!kjti_starts_with(name, KJTI_DELTA_KEY) && !kjti_starts_with(name, KJTI_RECORD)) {
        print_item(text, name);
        kjti_printout_append(text, "all of it, %s %s\n", tensor->dtype, kjti_shape_to_text(tensor).text);
    }
}

static void print_delta(kjti_printout *text, const kjti_delta *delta)
{
    kjti_printout_append(text, "delta of %" PRId64 " bytes\nbase: %s\nresult: %s\nchanges:\n",
                         delta->file.file_size, kjti_checksum_to_text(delta->link.base).digits,
                         kjti_checksum_to_text(delta->link.result).digits);
    const int64_t size = text->buffer.size;
    for (int64_t i = 0; i < delta->file.num_tensors; i++)
        print_tensor(text, delta, &delta->file.tensors[i].tensor);
    for (void *at = json_object_iter(delta->removed); at; at = json_object_iter_next(delta->removed, at)) {
        print_item(text, json_object_iter_key(at));
        kjti_printout_append(text, "removed\n");
    }
    if (json_object_get(delta->file.metadata, KJTI_SPEC_KEY))
        kjti_printout_append(text, "  the spec\n");
    if (text->buffer.size == size)
        kjti_printout_append(text, "  no tensor\n");
}

kjt_status kjt_delta_to_string(const char *path, char **text, kjt_error *err)
{
    KJTI_REQUIRE(text, err);
    kjti_delta delta;
    kjt_status status = kjti_delta_open(&delta, path, NULL, err);
    if (status == KJT_OK) {
        kjti_printout out = {0};
        print_delta(&out, &delta);
        status = kjti_printout_finish(&out, text, err);
    }
    kjti_delta_close(&delta);
    return status;
}
