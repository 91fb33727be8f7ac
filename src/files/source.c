#include "files/source.h"

#include <errno.h>
#include <iconv.h>
#include <strings.h>

#include <zlib.h>

#include "core/error.h"
#include "core/memory.h"
#include "files/signatures.h"

enum {
    STAGE_SIZE = 1 << 16,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
};

static const char GZIP_MAGIC[2] = {'\x1f', '\x8b'};

/* Stored bytes are decompressed and then converted. A stage gives what it can after one read at most. */
struct kjti_source {
    kjti_stored *stored;

    bool gzip;
    bool inside_member;
    bool inflater_is_full; /* it may have more to give without more input */
    z_stream inflater;     /* its input is the bytes that were read and not yet used, even without gzip */
    char compressed[STAGE_SIZE];
    bool decompressed_some;
    bool decompressed_all;

    bool converts;
    bool converter_is_stuck; /* it needs more input */
    bool converted_all;
    iconv_t converter;
    char encoding[64];
    char *unconverted;
    size_t num_unconverted;
    char encoded[STAGE_SIZE];
};

/* ---- Decompressing ---- */

static kjt_status pass_on(kjti_source *source, char *out, int64_t capacity, int64_t *size, kjt_error *err)
{
    z_stream *stream = &source->inflater;
    *size = kjti_min(stream->avail_in, capacity);
    kjti_copy(out, stream->next_in, *size);
    stream->next_in += *size;
    stream->avail_in -= (uInt)*size;
    if (*size == 0)
        KJTI_TRY(kjti_stored_read(source->stored, out, capacity, size, err));
    source->decompressed_all = *size == 0;
    return KJT_OK;
}

static kjt_status inflate_some(kjti_source *source, char *out, int64_t capacity, int64_t *size,
                               kjt_error *err)
{
    z_stream *stream = &source->inflater;
    *size = 0;
    if (stream->avail_in == 0 && !source->inflater_is_full) {
        int64_t fetched = 0;
        KJTI_TRY(kjti_stored_read(source->stored, source->compressed, STAGE_SIZE, &fetched, err));
        if (fetched == 0 && source->inside_member)
            return kjti_fail(err, KJT_ERR_FORMAT, "the gzip data is cut short");
        source->decompressed_all = fetched == 0;
        stream->next_in = (Bytef *)source->compressed;
        stream->avail_in = (uInt)fetched;
    }
    /* Files that were joined with cat have several members, and tapes pad them with zeros. */
    for (; !source->inside_member && stream->avail_in > 0 && *stream->next_in == 0; stream->avail_in--)
        stream->next_in++;
    if (!source->inside_member && stream->avail_in == 0)
        return KJT_OK;

    stream->next_out = (Bytef *)out;
    stream->avail_out = (uInt)kjti_min(capacity, INT32_MAX);
    const int result = inflate(stream, Z_NO_FLUSH);
    if (result == Z_MEM_ERROR)
        return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory while decompressing");
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
        return kjti_fail(err, KJT_ERR_FORMAT, "the gzip data is damaged: %s",
                         stream->msg ? stream->msg : zError(result));
    *size = (char *)stream->next_out - out;
    source->inside_member = result != Z_STREAM_END;
    source->inflater_is_full = source->inside_member && stream->avail_out == 0;
    if (result == Z_STREAM_END)
        (void)inflateReset(stream);
    return KJT_OK;
}

static kjt_status decompress(kjti_source *source, char *out, int64_t capacity, int64_t *size, kjt_error *err)
{
    KJTI_TRY((source->gzip ? inflate_some : pass_on)(source, out, capacity, size, err));
    const bool is_start = !source->decompressed_some && *size > 0;
    source->decompressed_some |= is_start;
    return is_start ? kjti_refuse_other_files(out, *size, err) : KJT_OK;
}

/* ---- Converting ---- */

static kjt_status refuse_text(const kjti_source *source, kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_FORMAT, "the text is not %s; name its encoding with --encoding",
                     source->encoding);
}

static kjt_status convert(kjti_source *source, char *out, int64_t capacity, int64_t *size, kjt_error *err)
{
    *size = 0;
    if (source->converter_is_stuck && !source->decompressed_all) {
        const int64_t kept = (int64_t)source->num_unconverted;
        int64_t fetched = 0;
        source->unconverted = memmove(source->encoded, source->unconverted, (size_t)kept);
        KJTI_TRY(decompress(source, source->encoded + kept, STAGE_SIZE - kept, &fetched, err));
        source->num_unconverted += (size_t)fetched;
    }
    /* Some converters hold a letter back in case an accent follows, until a call with no input. */
    source->converted_all = source->decompressed_all && source->num_unconverted == 0;
    char *next = out;
    size_t room = (size_t)capacity;
    const bool stopped = iconv(source->converter, source->converted_all ? NULL : &source->unconverted,
                               &source->num_unconverted, &next, &room) == (size_t)-1;
    source->converter_is_stuck = !stopped || errno == EINVAL;
    /* The text before a fault goes out first, so that the caller can say where the fault is. */
    *size = next - out;
    if (stopped && *size == 0 && (errno != EINVAL || source->decompressed_all))
        return refuse_text(source, err);
    return KJT_OK;
}

/* ---- Reading ---- */

kjt_status kjti_source_step(kjti_source *source, char *out, int64_t capacity, int64_t *size, kjt_error *err)
{
    return (source->converts ? convert : decompress)(source, out, capacity, size, err);
}

bool kjti_source_has_ended(const kjti_source *source)
{
    return source->converts ? source->converted_all : source->decompressed_all;
}

bool kjti_source_is_ready(const kjti_source *source, int milliseconds)
{
    return (source->converts && !source->converter_is_stuck) || source->decompressed_all ||
           source->inflater.avail_in > 0 || source->inflater_is_full ||
           kjti_stored_is_ready(source->stored, milliseconds);
}

kjt_status kjti_source_read(kjti_source *source, char *out, int64_t capacity, int64_t *size, kjt_error *err)
{
    for (*size = 0; *size == 0 && !kjti_source_has_ended(source);)
        KJTI_TRY(kjti_source_step(source, out, capacity, size, err));
    return KJT_OK;
}

/* ---- Opening ---- */

static kjt_status open_inflater(kjti_source *source, kjt_error *err)
{
    int64_t count = 0;
    for (int64_t size = 1; size > 0 && (count == 0 || (count == 1 && *source->compressed == *GZIP_MAGIC));
         count += size)
        KJTI_TRY(
            kjti_stored_read(source->stored, source->compressed + count, STAGE_SIZE - count, &size, err));
    source->inflater.next_in = (Bytef *)source->compressed;
    source->inflater.avail_in = (uInt)count;
    if (memcmp(source->compressed, GZIP_MAGIC, sizeof GZIP_MAGIC) != 0)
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
    source->converts = source->converter_is_stuck = true;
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
