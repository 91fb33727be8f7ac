/* The decoders of compressed data, behind one interface. */
#ifndef KJTI_CODECS_H
#define KJTI_CODECS_H

#include "core/error.h"

/* A decoder moves each pointer past what it takes or writes. */
typedef struct kjti_flow {
    const char *in;
    const char *in_end;
    char *out;
    char *out_end; /* at most INT32_MAX further */
    bool ended;    /* the decoder has come to the end of a member, and has written all of it */
} kjti_flow;

typedef struct kjti_codec {
    const char *name;
    size_t state_size; /* the state starts as zeros */

    /* Comes before each member. */
    kjt_status (*start)(void *state, kjt_error *err);

    /* Makes some progress, if there is input and room. */
    kjt_status (*run)(void *state, kjti_flow *flow, kjt_error *err);

    /* Frees what the state holds, whether or not it has started. */
    void (*stop)(void *state);
} kjti_codec;

extern const kjti_codec kjti_gzip_codec, kjti_deflate_codec, kjti_zstd_codec, kjti_xz_codec, kjti_bzip2_codec;

/* Stops the codec and frees its state, which may be NULL. */
void kjti_codec_free(const kjti_codec *codec, void *state);

#define kjti_refuse_damage(name, cause, err)                                                                 \
    kjti_fail((err), KJT_ERR_FORMAT, "the %s data is damaged: %s", (name), (cause))

#endif
