#include "files/codecs.h"

#include <bzlib.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "core/memory.h"

enum {
    /* 128 MiB of history, which is enough for xz -9, zstd --ultra -22 and zstd --long. */
    MAX_WINDOW_BITS = 27,
    XZ_OVERHEAD = 1 << 20,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    RAW_WINDOW_BITS = -MAX_WBITS,
};

static kjt_status out_of_memory(kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory while decompressing");
}

static kjt_status refuse_window(const char *name, const char *command, kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_LIMIT,
                     "the %s data needs a window of more than the limit of %d MiB; pipe it through `%s`, and "
                     "read standard input as -",
                     name, 1 << (MAX_WINDOW_BITS - 20), command);
}

void kjti_codec_free(const kjti_codec *codec, void *state)
{
    if (state)
        codec->stop(state);
    kjt_free(state);
}

/* ---- gzip, and the bare deflate of zip ---- */

static kjt_status start_zlib(z_stream *stream, int window_bits, kjt_error *err)
{
    const int result = stream->state ? inflateReset(stream) : inflateInit2(stream, window_bits);
    return result == Z_OK ? KJT_OK : out_of_memory(err);
}

static kjt_status run_zlib(z_stream *stream, const char *name, kjti_flow *flow, kjt_error *err)
{
    stream->next_in = (Bytef *)flow->in;
    stream->avail_in = (uInt)(flow->in_end - flow->in);
    stream->next_out = (Bytef *)flow->out;
    stream->avail_out = (uInt)(flow->out_end - flow->out);
    const int result = inflate(stream, Z_NO_FLUSH);
    if (result == Z_MEM_ERROR)
        return out_of_memory(err);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
        return kjti_refuse_damage(name, stream->msg ? stream->msg : zError(result), err);
    flow->in = (const char *)stream->next_in;
    flow->out = (char *)stream->next_out;
    flow->ended = result == Z_STREAM_END;
    return KJT_OK;
}

static void stop_zlib(void *state)
{
    (void)inflateEnd(state);
}

static kjt_status start_gzip(void *state, kjt_error *err)
{
    return start_zlib(state, GZIP_WINDOW_BITS, err);
}

static kjt_status run_gzip(void *state, kjti_flow *flow, kjt_error *err)
{
    return run_zlib(state, "gzip", flow, err);
}

static kjt_status start_deflate(void *state, kjt_error *err)
{
    return start_zlib(state, RAW_WINDOW_BITS, err);
}

static kjt_status run_deflate(void *state, kjti_flow *flow, kjt_error *err)
{
    return run_zlib(state, "zip", flow, err);
}

const kjti_codec kjti_gzip_codec = {"gzip", sizeof(z_stream), start_gzip, run_gzip, stop_zlib};
const kjti_codec kjti_deflate_codec = {"zip", sizeof(z_stream), start_deflate, run_deflate, stop_zlib};

/* ---- zstd ---- */

static kjt_status start_zstd(void *state, kjt_error *err)
{
    ZSTD_DCtx **context = state;
    if (!*context && !(*context = ZSTD_createDCtx()))
        return out_of_memory(err);
    (void)ZSTD_DCtx_setParameter(*context, ZSTD_d_windowLogMax, MAX_WINDOW_BITS);
    return KJT_OK;
}

static kjt_status run_zstd(void *state, kjti_flow *flow, kjt_error *err)
{
    ZSTD_inBuffer in = {flow->in, (size_t)(flow->in_end - flow->in), 0};
    ZSTD_outBuffer out = {flow->out, (size_t)(flow->out_end - flow->out), 0};
    const size_t result = ZSTD_decompressStream(*(ZSTD_DCtx **)state, &out, &in);
    switch (ZSTD_getErrorCode(result)) {
    case ZSTD_error_no_error: break;
    case ZSTD_error_memory_allocation: return out_of_memory(err);
    case ZSTD_error_frameParameter_windowTooLarge: return refuse_window("zstd", "zstd -dc --long=31", err);
    case ZSTD_error_dictionary_wrong:
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the zstd data needs a dictionary; pipe it through `zstd -dc -D DICTIONARY`");
    default: return kjti_refuse_damage("zstd", ZSTD_getErrorName(result), err);
    }
    flow->in += in.pos;
    flow->out += out.pos;
    flow->ended = result == 0;
    return KJT_OK;
}

static void stop_zstd(void *state)
{
    (void)ZSTD_freeDCtx(*(ZSTD_DCtx **)state);
}

const kjti_codec kjti_zstd_codec = {"zstd", sizeof(ZSTD_DCtx *), start_zstd, run_zstd, stop_zstd};

/* ---- xz ---- */

static kjt_status start_xz(void *state, kjt_error *err)
{
    const lzma_ret result = lzma_stream_decoder(state, (1 << MAX_WINDOW_BITS) + XZ_OVERHEAD, 0);
    return result == LZMA_OK ? KJT_OK : out_of_memory(err);
}

static kjt_status run_xz(void *state, kjti_flow *flow, kjt_error *err)
{
    lzma_stream *stream = state;
    stream->next_in = (const uint8_t *)flow->in;
    stream->avail_in = (size_t)(flow->in_end - flow->in);
    stream->next_out = (uint8_t *)flow->out;
    stream->avail_out = (size_t)(flow->out_end - flow->out);
    const lzma_ret result = lzma_code(stream, LZMA_RUN);
    switch (result) {
    case LZMA_OK:
    case LZMA_STREAM_END:
    case LZMA_BUF_ERROR: break;
    case LZMA_MEM_ERROR: return out_of_memory(err);
    case LZMA_MEMLIMIT_ERROR: return refuse_window("xz", "xz -dc", err);
    case LZMA_FORMAT_ERROR: return kjti_refuse_damage("xz", "other bytes follow it", err);
    case LZMA_OPTIONS_ERROR:
        return kjti_refuse_damage("xz", "it has options that liblzma does not know", err);
    default: return kjti_refuse_damage("xz", "it fails its checks", err);
    }
    flow->in = (const char *)stream->next_in;
    flow->out = (char *)stream->next_out;
    flow->ended = result == LZMA_STREAM_END;
    return KJT_OK;
}

static void stop_xz(void *state)
{
    lzma_end(state);
}

const kjti_codec kjti_xz_codec = {"xz", sizeof(lzma_stream), start_xz, run_xz, stop_xz};

/* ---- bzip2 ---- */

static void stop_bzip2(void *state)
{
    (void)BZ2_bzDecompressEnd(state);
}

static kjt_status start_bzip2(void *state, kjt_error *err)
{
    stop_bzip2(state);
    return BZ2_bzDecompressInit(state, 0, 0) == BZ_OK ? KJT_OK : out_of_memory(err);
}

static kjt_status run_bzip2(void *state, kjti_flow *flow, kjt_error *err)
{
    bz_stream *stream = state;
    stream->next_in = (char *)flow->in;
    stream->avail_in = (unsigned)(flow->in_end - flow->in);
    stream->next_out = flow->out;
    stream->avail_out = (unsigned)(flow->out_end - flow->out);
    const int result = BZ2_bzDecompress(stream);
    switch (result) {
    case BZ_OK:
    case BZ_STREAM_END: break;
    case BZ_MEM_ERROR: return out_of_memory(err);
    case BZ_DATA_ERROR_MAGIC: return kjti_refuse_damage("bzip2", "other bytes follow it", err);
    default: return kjti_refuse_damage("bzip2", "it fails its checks", err);
    }
    flow->in = stream->next_in;
    flow->out = stream->next_out;
    flow->ended = result == BZ_STREAM_END;
    return KJT_OK;
}

const kjti_codec kjti_bzip2_codec = {"bzip2", sizeof(bz_stream), start_bzip2, run_bzip2, stop_bzip2};
