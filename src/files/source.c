#include "files/source.h"

#include <errno.h>
#include <iconv.h>
#include <strings.h>

#include <zlib.h>

#include "core/error.h"
#include "core/memory.h"

enum {
    STAGE_SIZE = 1 << 16,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
};

static const char GZIP_MAGIC[2] = {'\x1f', '\x8b'};

struct kjti_source {
    kjti_stored *stored;
    char head[sizeof GZIP_MAGIC];
    int64_t head_size; /* bytes that were read to look for the magic, and are still to be given out */

    bool gzip;
    bool inside_member;
    z_stream inflater;
    char compressed[STAGE_SIZE];

    bool converts;
    iconv_t converter;
    char encoding[64];
    char *unconverted;
    size_t num_unconverted;
    char encoded[STAGE_SIZE];
};

static kjt_status read_stored(kjti_source *source, char *out, int64_t capacity, int64_t *size, kjt_error *err)
{
    if (source->head_size == 0)
        return kjti_stored_read(source->stored, out, capacity, size, err);
    kjti_copy(out, source->head, source->head_size);
    *size = source->head_size;
    source->head_size = 0;
    return KJT_OK;
}

static kjt_status read_decompressed(kjti_source *source, char *out, int64_t capacity, int64_t *size,
                                    kjt_error *err)
{
    if (!source->gzip)
        return read_stored(source, out, capacity, size, err);
    z_stream *stream = &source->inflater;
    stream->next_out = (Bytef *)out;
    stream->avail_out = (uInt)kjti_min(capacity, INT32_MAX);
    for (*size = 0; *size == 0; *size = (char *)stream->next_out - out) {
        if (stream->avail_in == 0) {
            int64_t fetched = 0;
            KJTI_TRY(read_stored(source, source->compressed, STAGE_SIZE, &fetched, err));
            if (fetched == 0)
                return source->inside_member ? kjti_fail(err, KJT_ERR_FORMAT, "the gzip data is cut short")
                                             : KJT_OK;
            stream->next_in = (Bytef *)source->compressed;
            stream->avail_in = (uInt)fetched;
        }
        const int result = inflate(stream, Z_NO_FLUSH);
        if (result == Z_MEM_ERROR)
            return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory while decompressing");
        if (result != Z_OK && result != Z_STREAM_END)
            return kjti_fail(err, KJT_ERR_FORMAT, "the gzip data is damaged: %s",
                             stream->msg ? stream->msg : zError(result));
        /* Files that were joined with cat have several members. */
        source->inside_member = result == Z_OK;
        if (result == Z_STREAM_END)
            (void)inflateReset(stream);
    }
    return KJT_OK;
}

kjt_status kjti_source_read(kjti_source *source, char *out, int64_t capacity, int64_t *size, kjt_error *err)
{
    if (!source->converts)
        return read_decompressed(source, out, capacity, size, err);
    for (;;) {
        char *next = out;
        size_t room = (size_t)capacity;
        const bool invalid = iconv(source->converter, &source->unconverted, &source->num_unconverted, &next,
                                   &room) == (size_t)-1 &&
                             errno == EILSEQ;
        /* The text before a fault goes out first, so that the caller can say where the fault is. */
        *size = next - out;
        if (*size > 0)
            return KJT_OK;

        const int64_t kept = (int64_t)source->num_unconverted;
        int64_t fetched = 0;
        source->unconverted = memmove(source->encoded, source->unconverted, (size_t)kept);
        if (!invalid)
            KJTI_TRY(read_decompressed(source, source->encoded + kept, STAGE_SIZE - kept, &fetched, err));
        if (fetched == 0 && kept > 0)
            return kjti_fail(err, KJT_ERR_FORMAT, "the text is not %s; name its encoding with --encoding",
                             source->encoding);
        if (fetched == 0)
            return KJT_OK;
        source->num_unconverted += (size_t)fetched;
    }
}

static kjt_status open_inflater(kjti_source *source, kjt_error *err)
{
    int64_t size = 1;
    while (size > 0 && source->head_size < (int64_t)sizeof source->head) {
        KJTI_TRY(kjti_stored_read(source->stored, source->head + source->head_size, 1, &size, err));
        source->head_size += size;
    }
    if (memcmp(source->head, GZIP_MAGIC, sizeof GZIP_MAGIC) != 0)
        return KJT_OK;
    if (inflateInit2(&source->inflater, GZIP_WINDOW_BITS) != Z_OK)
        return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory while decompressing");
    source->gzip = true;
    return KJT_OK;
}

static kjt_status open_converter(kjti_source *source, const char *encoding, kjt_error *err)
{
    if (strcasecmp(encoding, "UTF-8") == 0 || strcasecmp(encoding, "UTF8") == 0)
        return KJT_OK;
    source->converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)source->converter == -1)
        return kjti_fail(err, KJT_ERR_UNSUPPORTED, "unknown encoding '%s'; `iconv -l` lists the names",
                         encoding);
    source->converts = true;
    source->unconverted = source->encoded;
    kjti_copy(source->encoding, encoding, (int64_t)strnlen(encoding, sizeof source->encoding - 1));
    return KJT_OK;
}

kjt_status kjti_source_open(const kjti_origin *file, const char *encoding, kjti_source **source,
                            kjt_error *err)
{
    kjti_source *made = kjti_alloc_zeroed(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    kjt_status status = open_converter(made, encoding, err);
    if (status == KJT_OK)
        status = kjti_stored_open(file, &made->stored, err);
    if (status == KJT_OK)
        status = open_inflater(made, err);
    if (status == KJT_OK)
        *source = made;
    else
        kjti_source_free(made);
    return status;
}

void kjti_source_free(kjti_source *source)
{
    if (!source)
        return;
    kjti_stored_free(source->stored);
    if (source->gzip)
        (void)inflateEnd(&source->inflater);
    if (source->converts)
        (void)iconv_close(source->converter);
    kjt_free(source);
}

int64_t kjti_source_position(const kjti_source *source)
{
    return kjti_stored_position(source->stored);
}

int64_t kjti_source_total(const kjti_source *source)
{
    return kjti_stored_total(source->stored);
}
