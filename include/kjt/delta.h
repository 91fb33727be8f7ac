/* A delta is a file with what changed in a model: rows, vocabularies, side rows and other tensors. It names
 * the model that it applies to, and the one that results, by their checksums. docs/serving.md is the guide.
 *
 * Every call that writes does so as kjt_model_save does, and its options may be NULL. No delta holds an
 * optimizer's state.
 */
#ifndef KJT_DELTA_H
#define KJT_DELTA_H

#include <kjt/model.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KJT_MAX_DELTAS 32768 /* in one call of kjt_model_apply */

/* ---- From a model that trains. A tracker belongs to one thread at a time, and no call may overlap a change
 * to its tables. ---- */

typedef struct kjt_tracker kjt_tracker;

enum {
    /* The caller also writes rows directly, so each delta rereads the tables to find those. Tables on
     * borrowed memory are reread even without it. */
    KJT_TRACK_DIRECT_WRITES = 1,
};

/* Follows a model from its present state, which is the first delta's base: call it just after saving or
 * loading. It reads the model once, and keeps it alive. A table has one tracker, the latest. */
kjt_status kjt_tracker_create(const kjt_model *model, uint64_t flags, kjt_tracker **tracker, kjt_error *err);
void kjt_tracker_free(kjt_tracker *tracker);

/* Writes what has changed since the last delta. model is the tracker's, or one with the same layout, such as
 * a copy of its description with other extras. After a failure, the next delta holds these changes too.
 *
 * Training marks the rows that it changes. A row that you write directly brings the 64 around it along.
 */
kjt_status kjt_tracker_save_delta(kjt_tracker *tracker, const kjt_model *model, const char *path,
                                  const kjt_save_options *options, kjt_error *err);

/* ---- From files ---- */

/* Writes the delta between two models whose tables have the same names, shapes and formats. Mapped ones are
 * streamed. */
kjt_status kjt_model_diff(const kjt_model *base, const kjt_model *result, const char *path,
                          const kjt_save_options *options, kjt_error *err);

/* Writes the model that the deltas at these paths, in turn, make of the base. It passes over those that are
 * applied already. skipped is NULL, or receives a flag for each. One for another model fails with
 * KJT_ERR_MISMATCH, one that comes too early or too late with KJT_ERR_OUT_OF_ORDER, and one that is cut short
 * or damaged with KJT_ERR_FORMAT. */
kjt_status kjt_model_apply(const kjt_model *base, const char *const *deltas, int64_t num_deltas,
                           const char *path, const kjt_save_options *options, bool *skipped, kjt_error *err);

/* Checks a delta and lists its contents for people, as kjt_model_to_string does. Free the text with kjt_free.
 */
kjt_status kjt_delta_to_string(const char *path, char **text, kjt_error *err);

#ifdef __cplusplus
}
#endif

#endif
