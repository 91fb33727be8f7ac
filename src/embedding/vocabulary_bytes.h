/* A vocabulary's stored form, which lookups can use where it lies. docs/formats.md describes it. */
#ifndef KJTI_VOCABULARY_BYTES_H
#define KJTI_VOCABULARY_BYTES_H

#include "embedding/vocabulary.h"

typedef struct kjti_vocabulary_head {
    uint64_t checksum;
    uint64_t seed;
    int64_t admissions;
    int64_t num_slots;
    int64_t unused;
    kjti_slot_lists lists;
    kjti_map_shape maps[KJTI_NUM_MAPS];
    int64_t more_unused[4];
} kjti_vocabulary_head;

typedef struct kjti_byte_run {
    const void *data;
    int64_t size;
} kjti_byte_run;

enum {
    KJTI_VOCABULARY_RUNS = 2 * KJTI_NUM_MAPS + 3
};

/* The stored form is these runs end to end: a whole number of cache lines. It points into itself and into the
 * vocabulary. */
typedef struct kjti_vocabulary_bytes {
    kjti_vocabulary_head head;
    kjti_byte_run runs[KJTI_VOCABULARY_RUNS];
    int64_t size;
} kjti_vocabulary_bytes;

void kjti_vocabulary_to_bytes(const kjti_vocabulary *vocabulary, kjti_vocabulary_bytes *bytes);

/* Writes the runs end to end: bytes->size bytes. */
static inline void kjti_join_runs(const kjti_vocabulary_bytes *bytes, char *out)
{
    for (int i = 0; i < KJTI_VOCABULARY_RUNS; out += bytes->runs[i++].size)
        kjti_copy(out, bytes->runs[i].data, bytes->runs[i].size);
}

/* As far as a head alone can tell. */
bool kjti_has_possible_counts(const kjti_vocabulary_head *head);

/* Points a vocabulary that has only settings at the bytes, which are aligned to 8. It reads only their head.
 */
kjt_status kjti_vocabulary_view(kjti_vocabulary *vocabulary, kjti_byte_run stored, kjt_error *err);

/* Checks every byte of such a view. Any other vocabulary passes. */
kjt_status kjti_vocabulary_check(const kjti_vocabulary *vocabulary, kjt_error *err);

#endif
