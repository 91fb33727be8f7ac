#include "files/decompressor.h"

#include "core/memory.h"
#include "files/codecs.h"
#include "files/zip.h"

enum {
    STAGE_SIZE = 1 << 16
};

#define BYTES(literal) literal, sizeof(literal) - 1

/* '?' stands for any byte. */
static const struct magic {
    const char *bytes;
    int64_t size;
    const kjti_codec *codec;
} MAGICS[] = {
    {BYTES("\x1f\x8b"), &kjti_gzip_codec},
    {BYTES("\x28\xb5\x2f\xfd"), &kjti_zstd_codec},
    {BYTES("\3757zXZ\0"), &kjti_xz_codec},
    {BYTES("BZh?1AY&SY"), &kjti_bzip2_codec},
    {BYTES("BZh?\x17rE8P\x90"), &kjti_bzip2_codec}, /* an empty member */
    {BYTES("PK\3\4"), &kjti_zip_codec},
    {BYTES("PK\5\6"), &kjti_zip_codec}, /* an empty archive */
    {BYTES("?*M\x18"),
     &kjti_zstd_codec}, /* a frame to skip, as pzstd starts with. Last, as it fits any first byte */
};

struct kjti_decompressor {
    kjti_stored *stored;
    const kjti_codec *codec; /* NULL if the bytes are not compressed */
    void *state;
    kjti_flow flow; /* its input is the bytes that were read and not yet used, even without a codec */
    bool inside_member;
    bool was_full; /* the codec may have more to give without more input */
    bool ended;
    char stage[STAGE_SIZE];
};

/* ---- Opening ---- */

/* The magic that the bytes so far agree with, of which they may be only a part. A codec, if given, is the
 * only one tried. */
static const struct magic *find_magic(const char *start, int64_t size, const kjti_codec *codec)
{
    for (const struct magic *magic = MAGICS; magic < MAGICS + sizeof MAGICS / sizeof *MAGICS; magic++) {
        const int64_t shared = kjti_min(size, magic->size);
        int64_t same = 0;
        while (same < shared && (magic->bytes[same] == start[same] || magic->bytes[same] == '?'))
            same++;
        if (same == shared && (!codec || magic->codec == codec))
            return magic;
    }
    return NULL;
}

/* It waits for no more bytes than it takes to tell, since a pipe's first row may be short. */
static kjt_status find_codec(kjti_decompressor *made, kjt_error *err)
{
    int64_t count = 0;
    const struct magic *magic = MAGICS;
    while (magic && count < magic->size) {
        int64_t size = 0;
        KJTI_TRY(kjti_stored_read(made->stored, made->stage + count, STAGE_SIZE - count, &size, err));
        count += size;
        magic = size > 0 ? find_magic(made->stage, count, NULL) : NULL;
    }
    made->flow = (kjti_flow){made->stage, made->stage + count};
    if (!magic)
        return KJT_OK;
    made->codec = magic->codec;
    made->state = kjti_alloc_zeroed(1, made->codec->state_size, err);
    if (!made->state)
        return KJT_ERR_NO_MEMORY;
    return made->codec == &kjti_zip_codec ? kjti_zip_look_ahead(made->state, made->stored, err) : KJT_OK;
}

kjt_status kjti_decompressor_open(kjti_stored *stored, kjti_decompressor **decompressor, kjt_error *err)
{
    kjti_decompressor *made = kjti_alloc_zeroed(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    made->stored = stored;
    const kjt_status status = find_codec(made, err);
    if (status == KJT_OK)
        *decompressor = made;
    else
        kjti_decompressor_free(made);
    return status;
}

void kjti_decompressor_free(kjti_decompressor *decompressor)
{
    if (decompressor)
        kjti_codec_free(decompressor->codec, decompressor->state);
    kjt_free(decompressor);
}

/* ---- Reading ---- */

static kjt_status pass_on(kjti_decompressor *from, char *out, int64_t capacity, int64_t *size, kjt_error *err)
{
    kjti_flow *flow = &from->flow;
    *size = kjti_min(flow->in_end - flow->in, capacity);
    kjti_copy(out, flow->in, *size);
    flow->in += *size;
    if (*size == 0)
        KJTI_TRY(kjti_stored_read(from->stored, out, capacity, size, err));
    from->ended = *size == 0;
    return KJT_OK;
}

static kjt_status fetch(kjti_decompressor *from, kjt_error *err)
{
    int64_t size = 0;
    KJTI_TRY(kjti_stored_read(from->stored, from->stage, STAGE_SIZE, &size, err));
    if (size == 0 && from->inside_member)
        return kjti_fail(err, KJT_ERR_FORMAT, "the %s data is cut short", from->codec->name);
    from->ended = size == 0;
    from->flow = (kjti_flow){from->stage, from->stage + size};
    return KJT_OK;
}

static kjt_status decode(kjti_decompressor *from, char *out, int64_t capacity, int64_t *size, kjt_error *err)
{
    kjti_flow *flow = &from->flow;
    *size = 0;
    if (flow->in == flow->in_end && !from->was_full)
        KJTI_TRY(fetch(from, err));
    if (!from->inside_member) {
        /* Files that were joined with cat have several members, and tapes pad them with zeros. */
        while (flow->in < flow->in_end && *flow->in == 0)
            flow->in++;
        if (flow->in == flow->in_end)
            return KJT_OK;
        if (!find_magic(flow->in, flow->in_end - flow->in, from->codec))
            return kjti_refuse_damage(from->codec->name, "other bytes follow it", err);
        KJTI_TRY(from->codec->start(from->state, err));
    }
    *flow = (kjti_flow){flow->in, flow->in_end, out, out + kjti_min(capacity, INT32_MAX)};
    KJTI_TRY(from->codec->run(from->state, flow, err));
    *size = flow->out - out;
    from->inside_member = !flow->ended;
    from->was_full = from->inside_member && flow->out == flow->out_end;
    return KJT_OK;
}

kjt_status kjti_decompressor_step(kjti_decompressor *decompressor, char *out, int64_t capacity, int64_t *size,
                                  kjt_error *err)
{
    return (decompressor->codec ? decode : pass_on)(decompressor, out, capacity, size, err);
}

bool kjti_decompressor_has_ended(const kjti_decompressor *decompressor)
{
    return decompressor->ended;
}

bool kjti_decompressor_is_ready(const kjti_decompressor *decompressor, int milliseconds)
{
    return decompressor->ended || decompressor->flow.in < decompressor->flow.in_end ||
           decompressor->was_full || kjti_stored_is_ready(decompressor->stored, milliseconds);
}
