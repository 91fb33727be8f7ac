/* Compressed data and zip archives, as far as the text that they give. */
#include "files/source.h"
#include "fuzz.h"

enum {
    ENOUGH_TEXT = 1 << 16
};

/* The size of the text, or -1 if it is refused. */
static int64_t read_text(const input *in, int64_t step, char *text)
{
    kjti_source *source = NULL;
    kjt_status status = kjti_source_open(&(kjti_origin){NULL, in->data, in->size}, "UTF-8", &source, &err);
    int64_t total = 0;
    for (int64_t size = 1; status == KJT_OK && size > 0 && total < ENOUGH_TEXT; total += size)
        status = kjti_source_read(source, text + total, kjti_min(step, ENOUGH_TEXT - total), &size, &err);
    kjti_source_free(source);
    return accepted(status) ? total : -1;
}

void fuzz_archive(input *in)
{
    char *whole = scratch(ENOUGH_TEXT, 1);
    char *pieces = scratch(ENOUGH_TEXT, 1);
    cap_memory(4 << 20);
    const int64_t size = read_text(in, ENOUGH_TEXT, whole);
    const int64_t pieces_size = read_text(in, 61, pieces);
    if (size >= 0 && pieces_size >= 0)
        HOLDS(size == pieces_size && kjti_same_bytes(whole, pieces, size));
}
