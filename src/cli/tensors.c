#include "cli/tensors.h"

#include <errno.h>
#include <stdio.h>

#include "cli/input.h"
#include "core/printout.h"

enum {
    READ_STEP = 1 << 20,
    ITEMS_SHOWN = 5,
};

kjt_status cli_write_tensor(kjti_sink *sink, const kjt_tensor *tensor, kjt_error *err)
{
    int64_t size = 0;
    KJTI_TRY(kjt_tensor_to_bytes(tensor, NULL, 0, &size, err));
    void *bytes = kjti_alloc(size, 1, err);
    kjt_status status = bytes ? kjt_tensor_to_bytes(tensor, bytes, size, &size, err) : KJT_ERR_NO_MEMORY;
    if (status == KJT_OK)
        status = kjti_sink_write(sink, bytes, size, err);
    kjt_free(bytes);
    return status == KJT_OK ? kjti_sink_flush(sink, err) : status;
}

bool cli_holds_tensors(const char *path)
{
    char start[sizeof KJT_BYTES_MAGIC];
    cli_read_start(path, start, sizeof start);
    return memcmp(start, KJT_BYTES_MAGIC, sizeof start - 1) == 0;
}

/* Reads until there are size bytes or the file ends. Memory grows with what arrives, whatever size says. */
static kjt_status read_up_to(FILE *file, int64_t size, kjti_buffer *bytes, kjt_error *err)
{
    while (bytes->size < size && !feof(file)) {
        const int64_t step = kjti_min(size - bytes->size, READ_STEP);
        KJTI_TRY(kjti_buffer_reserve(bytes, step, err));
        bytes->size += (int64_t)fread(bytes->data + bytes->size, 1, (size_t)step, file);
        if (ferror(file))
            return kjti_fail(err, KJT_ERR_IO, "cannot read: %s", strerror(errno));
    }
    return KJT_OK;
}

/* The tensor borrows the buffer. It is left alone at the end of the file. */
static kjt_status read_tensor(FILE *file, kjti_buffer *bytes, kjt_tensor **tensor, kjt_error *err)
{
    int64_t size = 0;
    bytes->size = 0;
    KJTI_TRY(read_up_to(file, KJT_BYTES_PREFIX, bytes, err));
    if (bytes->size == 0)
        return KJT_OK;
    KJTI_TRY(kjt_bytes_peek(bytes->data, bytes->size, &size, err));
    KJTI_TRY(read_up_to(file, size, bytes, err));
    const kjt_bytes_desc desc = {.struct_size = sizeof desc, .data = bytes->data, .size = bytes->size};
    return kjt_tensor_from_bytes(&desc, tensor, NULL, err);
}

typedef struct totals {
    int64_t tensors, samples, values;
    char *first;
} totals;

static kjt_status add_up(FILE *file, kjti_buffer *bytes, totals *sum, kjt_error *err)
{
    for (;; sum->tensors++) {
        kjt_tensor *tensor = NULL;
        KJTI_TRY(read_tensor(file, bytes, &tensor, err));
        if (!tensor)
            return KJT_OK;
        sum->samples = kjti_add(sum->samples, kjt_tensor_batch_size(tensor));
        sum->values += kjt_tensor_values(tensor).count;
        const kjt_status status =
            sum->first ? KJT_OK : kjt_tensor_to_string(tensor, ITEMS_SHOWN, &sum->first, err);
        kjt_tensor_free(tensor);
        KJTI_TRY(status);
    }
}

kjt_status cli_describe_tensors(const char *path, char **text, kjt_error *err)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return kjti_fail(err, KJT_ERR_IO, "%s: %s", path, strerror(errno));
    kjti_buffer bytes = {0};
    totals sum = {0};
    kjt_status status = add_up(file, &bytes, &sum, err);
    kjti_buffer_free(&bytes);
    fclose(file);
    if (status == KJT_OK) {
        kjti_printout summary = {0};
        kjti_printout_append(&summary,
                             "%" PRId64 " tensor%s, %" PRId64 " sample%s, %" PRId64 " stored value%s\n\n%s",
                             sum.tensors, cli_plural(sum.tensors), sum.samples, cli_plural(sum.samples),
                             sum.values, cli_plural(sum.values), sum.first ? sum.first : "");
        status = kjti_printout_finish(&summary, text, err);
    } else {
        kjti_prefix_error(err, "%s, tensor %" PRId64 " (from 0)", path, sum.tensors);
    }
    kjt_free(sum.first);
    return status;
}
