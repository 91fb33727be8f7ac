#include "model/delta/lineage.h"

#include <stdlib.h>

#include "core/parallel.h"
#include "embedding/changes.h"

enum {
    SUMMED_BYTES = 16 << 20,
    SPELLED_SIZE = sizeof(kjti_checksum_text), /* with a space */
};

uint64_t kjti_share_of(const kjt_extra *tensor, uint64_t checksum)
{
    checksum = kjti_hash(tensor->name, (int64_t)strlen(tensor->name), checksum);
    checksum = kjti_hash(tensor->dtype, (int64_t)strlen(tensor->dtype), checksum);
    return kjti_hash(tensor->shape, tensor->rank * (int64_t)sizeof *tensor->shape, checksum);
}

uint64_t kjti_checksum_of_item(const kjti_item *item, const kjti_mapping *mapping)
{
    if (item->kind > KJTI_VOCABULARY_ITEM)
        return kjti_checksum(&item->tensor);
    kjti_running_checksum running;
    kjti_checksum_begin(&running, &item->tensor, kjti_default_threads());
    uint64_t of_padded_rows = 0;
    for (const kjti_section *section = item->sections; section < item->sections + item->num_sections;
         section++) {
        const kjti_rows *rows = &section->rows;
        const int64_t step = kjti_ceil_div(SUMMED_BYTES, rows->stride);
        for (int64_t first = 0; first < rows->num_rows; first += step) {
            const int64_t count = kjti_min(step, rows->num_rows - first);
            kjti_begin_rows(mapping, rows, first, count);
            if (rows->size == rows->stride && rows->size == section->size)
                kjti_checksum_add(&running, rows->data + first * rows->stride, count * rows->stride);
            else
                of_padded_rows += kjti_sum_rows(rows, section->size, first, count);
            kjti_end_rows(mapping, rows, first, count);
        }
    }
    return of_padded_rows + kjti_checksum_end(&running);
}

static uint64_t checksum_of_model(const kjti_edition *edition, bool is_as_loaded)
{
    const kjt_model *model = edition->first;
    uint64_t sum = 0;
    int64_t num_stated = 0;
    for (int64_t i = 0; is_as_loaded && model->has_own_spec && i < model->num_checksummed; i++) {
        const kjti_stored *stored = &model->checksummed[i];
        const kjti_item *item = kjti_find_item(edition, stored->tensor.name);
        sum += item ? kjti_share_of(&item->tensor, stored->checksum) : 0;
        num_stated += item != NULL;
    }
    if (num_stated == edition->num_items)
        return sum;
    sum = 0;
    for (const kjti_item *item = edition->items; item < edition->items + edition->num_items; item++)
        sum += kjti_share_of(&item->tensor, kjti_checksum_of_item(item, model->mapping));
    return sum;
}

void kjti_extend_lineage(kjti_lineage *lineage, uint64_t checksum)
{
    if (lineage->count == KJTI_REMEMBERED_MODELS)
        memmove(lineage->of + 1, lineage->of + 2, (size_t)(--lineage->count - 1) * sizeof *lineage->of);
    lineage->of[lineage->count++] = checksum;
}

void kjti_find_lineage(const kjti_edition *edition, bool is_as_loaded, kjti_lineage *lineage)
{
    const uint64_t own = checksum_of_model(edition, is_as_loaded);
    lineage->count = 0;
    const char *text = edition->first->lineage;
    for (size_t at = 0, size = text ? strlen(text) : 0; at < size; at += SPELLED_SIZE)
        kjti_extend_lineage(lineage, strtoull(text + at, NULL, 16));
    /* Another program may have changed the tensors, and kept the metadata. */
    if (lineage->count == 0 || kjti_latest(lineage) != own)
        *lineage = (kjti_lineage){{own}, 1};
}

json_t *kjti_lineage_to_json(const kjti_lineage *lineage)
{
    char text[KJTI_REMEMBERED_MODELS * SPELLED_SIZE];
    for (int64_t i = 0; i < lineage->count; i++) {
        memcpy(text + i * SPELLED_SIZE, kjti_checksum_to_text(lineage->of[i]).digits, SPELLED_SIZE);
        text[(i + 1) * SPELLED_SIZE - 1] = ' ';
    }
    return json_stringn(text, (size_t)(lineage->count * SPELLED_SIZE - 1));
}

static bool has_been(const kjti_lineage *lineage, uint64_t checksum)
{
    for (int64_t i = 0; i < lineage->count; i++)
        if (lineage->of[i] == checksum)
            return true;
    return false;
}

kjt_status kjti_check_link(const kjti_lineage *lineage, kjti_link link, kjt_error *err)
{
    const uint64_t own = kjti_latest(lineage);
    if (link.base == own)
        return KJT_OK;
    if (has_been(lineage, link.result))
        return kjti_fail(err, KJT_ERR_ALREADY_APPLIED, "the delta was already applied");
    if (has_been(lineage, link.base))
        return kjti_fail(err, KJT_ERR_OUT_OF_ORDER,
                         "the delta is out of order: it is for this model as it was before later deltas");
    if (has_been(lineage, link.root))
        return kjti_fail(
            err, KJT_ERR_OUT_OF_ORDER,
            "the delta is out of order: it is of this model's chain, but the next is the one whose base is %s",
            kjti_checksum_to_text(own).digits);
    return kjti_fail(err, KJT_ERR_MISMATCH,
                     "the delta is for another base: it applies to the model %s, and this is %s%s",
                     kjti_checksum_to_text(link.base).digits, kjti_checksum_to_text(own).digits,
                     link.root == link.base ? "; or is there a delta that comes before it?" : "");
}
