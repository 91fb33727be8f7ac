#include "files/source.h"

#include <errno.h>
#include <iconv.h>
#include <strings.h>

#include "core/error.h"
#include "core/memory.h"
#include "files/decompressor.h"
#include "files/signatures.h"

enum {
    STAGE_SIZE = 1 << 16
};

/* Stored bytes are decompressed and then converted. A stage gives what it can after one read at most. */
struct kjti_source {
    kjti_stored *stored;
    kjti_decompressor *decompressor;
    bool decompressed_some;

    bool converts;
    bool converter_is_stuck; /* it needs more input */
    bool converted_all;
    iconv_t converter;
    char encoding[64];
    char *unconverted;
    size_t num_unconverted;
    char encoded[STAGE_SIZE];

    kjti_buffer ahead;
    int64_t ahead_taken;
    kjt_error failure_ahead;
};

/* ---- Decompressing ---- */

static bool decompressed_all(const kjti_source *source)
{
    return kjti_decompressor_has_ended(source->decompressor);
}

static kjt_status decompress(kjti_source *source, char *out, int64_t capacity, int64_t *size, kjt_error *err)
{
    KJTI_TRY(kjti_decompressor_step(source->decompressor, out, capacity, size, err));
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
    if (source->converter_is_stuck && !decompressed_all(source)) {
        const int64_t kept = (int64_t)source->num_unconverted;
        int64_t fetched = 0;
        source->unconverted = memmove(source->encoded, source->unconverted, (size_t)kept);
        KJTI_TRY(decompress(source, source->encoded + kept, STAGE_SIZE - kept, &fetched, err));
        source->num_unconverted += (size_t)fetched;
    }
    /* Some converters hold a letter back in case an accent follows, until a call with no input. */
    source->converted_all = decompressed_all(source) && source->num_unconverted == 0;
    char *next = out;
    size_t room = (size_t)capacity;
    const bool stopped = iconv(source->converter, source->converted_all ? NULL : &source->unconverted,
                               &source->num_unconverted, &next, &room) == (size_t)-1;
    source->converter_is_stuck = !stopped || errno == EINVAL;
    /* The text before a fault goes out first, so that the caller can say where the fault is. */
    *size = next - out;
    if (stopped && *size == 0 && (errno != EINVAL || decompressed_all(source)))
        return refuse_text(source, err);
    return KJT_OK;
}

/* ---- Reading ---- */

/* ---- Reading ---- */

static kjt_status make_text(kjti_source *source, char *out, int64_t capacity, int64_t *size, kjt_error *err)
{
    return (source->converts ? convert : decompress)(source, out, capacity, size, err);
}

static bool made_all(const kjti_source *source)
{
    return source->converts ? source->converted_all : decompressed_all(source);
}

void kjti_source_read_ahead(kjti_source *source, int64_t size)
{
    kjti_buffer *ahead = &source->ahead;
    kjt_error *failure = &source->failure_ahead;
    if (kjti_source_total(source) < 0 || ahead->size - source->ahead_taken >= size)
        return;
    ahead->size -= source->ahead_taken;
    if (ahead->size > 0)
        memmove(ahead->data, ahead->data + source->ahead_taken, (size_t)ahead->size);
    source->ahead_taken = 0;
    while (ahead->size < size && !made_all(source) && failure->status == KJT_OK) {
        int64_t made = 0;
        if ((failure->status = kjti_buffer_reserve(ahead, KJTI_STEP_BYTES, failure)) == KJT_OK)
            failure->status = make_text(source, ahead->data + ahead->size, KJTI_STEP_BYTES, &made, failure);
        ahead->size += failure->status == KJT_OK ? made : 0;
    }
}

kjt_status kjti_source_step(kjti_source *source, char *out, int64_t capacity, int64_t *size, kjt_error *err)
{
    const kjt_error *failure = &source->failure_ahead;
    if (source->ahead_taken == source->ahead.size)
        return failure->status != KJT_OK ? kjti_fail(err, failure->status, "%s", failure->message)
                                         : make_text(source, out, capacity, size, err);
    *size = kjti_min(capacity, source->ahead.size - source->ahead_taken);
    kjti_copy(out, source->ahead.data + source->ahead_taken, *size);
    source->ahead_taken += *size;
    return KJT_OK;
}

bool kjti_source_has_ended(const kjti_source *source)
{
    return source->ahead_taken == source->ahead.size && source->failure_ahead.status == KJT_OK &&
           made_all(source);
}

bool kjti_source_is_ready(const kjti_source *source, int milliseconds)
{
    return (source->converts && !source->converter_is_stuck) ||
           kjti_decompressor_is_ready(source->decompressor, milliseconds);
}

kjt_status kjti_source_read(kjti_source *source, char *out, int64_t capacity, int64_t *size, kjt_error *err)
{
    for (*size = 0; *size == 0 && !kjti_source_has_ended(source);)
        KJTI_TRY(kjti_source_step(source, out, capacity, size, err));
    return KJT_OK;
}

/* ---- Opening ---- */

static kjt_status open_converter(kjti_source *source, const char *encoding, kjt_error *err)
{
    if (strcasecmp(encoding, "UTF-8") == 0 || strcasecmp(encoding, "UTF8") == 0)
        return KJT_OK;
    source->converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)source->converter == -1 && errno != EINVAL)
        return kjti_fail(err, errno == ENOMEM ? KJT_ERR_NO_MEMORY : KJT_ERR_IO,
                         "cannot load the encoding '%s': %s", encoding, strerror(errno));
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
        status = kjti_decompressor_open(made->stored, &made->decompressor, err);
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
    kjti_decompressor_free(source->decompressor);
    kjti_stored_free(source->stored);
    if (source->converts)
        (void)iconv_close(source->converter);
    kjti_buffer_free(&source->ahead);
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
