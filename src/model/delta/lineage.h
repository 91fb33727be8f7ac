/* A model is known by a checksum of its tensors. Its lineage is those that it has had, which tells why a
 * delta does not fit. */
#ifndef KJTI_DELTA_LINEAGE_H
#define KJTI_DELTA_LINEAGE_H

#include "model/delta/edition.h"
#include "model/delta/file.h"

enum {
    KJTI_REMEMBERED_MODELS = 256
};

/* The first of the chain, and then the latest, which end with the model's own. */
typedef struct kjti_lineage {
    uint64_t of[KJTI_REMEMBERED_MODELS];
    int64_t count;
} kjti_lineage;

/* What a tensor adds to its model's checksum. */
uint64_t kjti_share_of(const kjt_extra *tensor, uint64_t checksum);

/* Of an item of a first edition. */
uint64_t kjti_checksum_of_item(const kjti_item *item, const kjti_mapping *mapping);

/* Of a first edition. If its model is as it was loaded, the file's checksums spare reading it. */
void kjti_find_lineage(const kjti_edition *edition, bool is_as_loaded, kjti_lineage *lineage);

static inline uint64_t kjti_latest(const kjti_lineage *lineage)
{
    return lineage->of[lineage->count - 1];
}

void kjti_extend_lineage(kjti_lineage *lineage, uint64_t checksum);

/* Fails unless the delta is the next. */
kjt_status kjti_check_link(const kjti_lineage *lineage, kjti_link link, kjt_error *err);

/* For a file's metadata; or NULL. */
json_t *kjti_lineage_to_json(const kjti_lineage *lineage);

#endif
