/* A model that takes deltas while threads read it. docs/serving.md is the guide.
 *
 * Any thread may make any call, but the last kjt_live_free must follow them all. Readers take no lock and
 * never wait. The base's file is never changed.
 */
#ifndef KJT_LIVE_H
#define KJT_LIVE_H

#include <kjt/model.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kjt_live kjt_live;

/* Loads the base as kjt_model_load does. Under KJT_LOAD_COPY, new rows take the place of the old. A mapped
 * base keeps them beside it, so memory grows with the distinct rows that have changed. Either keeps the
 * scratch of a small delta for the next: up to a quarter of the tables' size, in blocks of at most 256 MiB.
 */
kjt_status kjt_live_open(const char *path, const kjt_load_options *options, kjt_live **live, kjt_error *err);

/* Each reference needs a kjt_live_free. */
kjt_live *kjt_live_retain(kjt_live *live);
void kjt_live_free(kjt_live *live);

/* delta is a path. Returns once every reader of the earlier model has left, so the caller must hold no
 * snapshot itself. It fails as kjt_model_apply does, or with KJT_ERR_ALREADY_APPLIED, and then changes
 * nothing.
 *
 * Its time and memory follow the delta, except that the first also reads the vocabularies and all of a base
 * without checksums, and that a changed extra is copied whole, as are the side tables if one of them or the
 * spec changes. A forked child applies deltas for itself, but if it was forked during this call, it can only
 * read.
 */
kjt_status kjt_live_apply(kjt_live *live, const char *delta, kjt_error *err);

/* ---- Reading ---- */

/* The whole model between two deltas. It may gain fields at its end. */
typedef struct kjt_snapshot {
    /* For lookups, and for its spec, extras and metadata. Keep none of it after leaving, unless through a
     * request or reader, which keeps its spec alive. Saving it, or taking its gradients, is refused. */
    const kjt_model *model;
    void *derived;      /* see kjt_live_derive */
    int64_t num_deltas; /* that have been applied */
} kjt_snapshot;

/* Enter once for each request, and leave soon: a snapshot holds up kjt_live_apply, though no reader. */
const kjt_snapshot *kjt_live_enter(kjt_live *live);
void kjt_live_leave(const kjt_snapshot *snapshot);

/* Makes something from a model's spec, extras and metadata, such as a network, and may point into those. It
 * must not keep the model or its tables. A failure refuses the delta. */
typedef kjt_status kjt_derive_fn(void *context, const kjt_model *model, void **derived, kjt_error *err);

/* Gives every snapshot from now on what derive makes of its model. derive runs now, and then in
 * kjt_live_apply whenever more than rows and vocabularies have changed, so readers never wait for it. release
 * frees what it made. context is borrowed until the last kjt_live_free. A live model has one such function;
 * to give it again does nothing. */
kjt_status kjt_live_derive(kjt_live *live, kjt_derive_fn *derive, void *context, kjt_release_fn *release,
                           kjt_error *err);

#ifdef __cplusplus
}
#endif

#endif
