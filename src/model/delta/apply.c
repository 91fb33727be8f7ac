/* Folding a chain of deltas into a model's file, in one pass over the base. */
#include <kjt/delta.h>

#include "embedding/table.h"
#include "model/damage.h"
#include "model/delta/advance.h"
#include "model/delta/lineage.h"
#include "model/delta/output.h"
#include "model/listing.h"
#include "spec/json.h"

enum {
    CHUNK_BYTES = 4 << 20
};

typedef struct chain {
    const char *const *paths;
    kjti_delta *deltas;
    bool *skipped;
    int64_t count;
    kjti_edition first;
    kjti_edition latest; /* zero, until a delta is applied */
    kjti_lineage lineage;
    kjti_output out;
    kjti_arena arena;
} chain;

static const kjti_edition *result_of(const chain *job)
{
    return job->latest.first ? &job->latest : &job->first;
}

/* ---- Following the chain ---- */

static kjt_status take_delta(chain *job, int64_t index, kjt_error *err)
{
    const kjti_delta *delta = &job->deltas[index];
    kjt_error fault;
    const kjt_status status = kjti_check_link(&job->lineage, delta->link, &fault);
    if ((job->skipped[index] = status == KJT_ERR_ALREADY_APPLIED))
        return KJT_OK;
    for (int64_t later = index + 1; status != KJT_OK && later < job->count; later++)
        if (job->deltas[later].link.result == delta->link.base)
            return kjti_fail(err, KJT_ERR_OUT_OF_ORDER, "the delta is out of order: it must come after %s",
                             job->paths[later]);
    if (status != KJT_OK)
        return kjti_fail(err, status, "%s", fault.message);
    kjti_edition next = {0};
    const kjt_status advanced = kjti_advance_edition(result_of(job), delta, &next, err);
    kjti_edition_free(&job->latest);
    job->latest = next;
    kjti_extend_lineage(&job->lineage, delta->link.result);
    if (delta->mapping)
        kjti_mapping_done_with(delta->mapping, delta->mapping->data, delta->mapping->size);
    return advanced;
}

/* ---- Writing ---- */

/* What is left of one delta's patch. */
typedef struct cursor {
    const kjti_mapping *mapping;
    kjti_row_patch patch;
    int64_t next;
} cursor;

static void patch_chunk(cursor *at, int64_t first, int64_t count, uint8_t *chunk)
{
    const kjti_row_patch *patch = &at->patch;
    const int64_t start = at->next;
    for (; at->next < patch->count && kjti_patched_row(patch, at->next) < first + count; at->next++)
        kjti_copy(chunk + (kjti_patched_row(patch, at->next) - first) * patch->size,
                  patch->rows + at->next * patch->size, patch->size);
    if (at->next * patch->size / CHUNK_BYTES != start * patch->size / CHUNK_BYTES ||
        (at->next > start && at->next == patch->count))
        kjti_mapping_done_with(at->mapping, at->mapping->data, at->mapping->size);
}

/* Rows that the base lacks come from a delta. */
static kjt_status write_section(chain *job, const kjti_section *base, int64_t num_rows, cursor *cursors,
                                kjt_error *err)
{
    int64_t num_cursors = 0;
    for (int64_t d = 0; d < job->count; d++) {
        cursors[num_cursors] = (cursor){job->deltas[d].mapping};
        num_cursors +=
            !job->skipped[d] && kjti_delta_patch(&job->deltas[d], base->name, &cursors[num_cursors].patch);
    }
    const kjti_rows *rows = &base->rows;
    const int64_t step = kjti_ceil_div(CHUNK_BYTES, base->size);
    uint8_t *chunk = kjti_buffer_reuse(&job->out.chunk, kjti_min(step, num_rows), (size_t)base->size, err);
    if (!chunk)
        return KJT_ERR_NO_MEMORY;
    for (int64_t first = 0; first < num_rows; first += step) {
        const int64_t count = kjti_min(step, num_rows - first);
        kjti_begin_rows(job->first.first->mapping, rows, first, count);
        kjti_read_section(base, first, kjti_min(count, rows->num_rows - first), chunk);
        kjti_end_rows(job->first.first->mapping, rows, first, count);
        for (cursor *at = cursors; at < cursors + num_cursors; at++)
            patch_chunk(at, first, count, chunk);
        KJTI_TRY(kjti_output_write(&job->out, chunk, count * base->size, err));
    }
    return KJT_OK;
}

static kjt_status write_tensor(void *context, int64_t index, kjti_output *out, kjt_error *err)
{
    chain *job = context;
    const kjti_edition *result = result_of(job);
    const kjti_item *item = index < result->num_items ? &result->items[index] : NULL;
    if (!item || item->kind > KJTI_VOCABULARY_ITEM) {
        const kjt_extra *tensor = item ? &item->tensor : result->record[index - result->num_items];
        return kjti_output_write(out, tensor->data, tensor->size, err);
    }
    const kjti_item *base = kjti_find_item(&job->first, item->tensor.name);
    cursor *cursors = kjti_alloc(job->count, sizeof *cursors, err);
    kjt_status status = cursors ? KJT_OK : KJT_ERR_NO_MEMORY;
    for (int64_t s = 0; status == KJT_OK && s < item->num_sections; s++)
        status = write_section(job, &base->sections[s], item->sections[s].rows.num_rows, cursors, err);
    kjt_free(cursors);
    return status;
}

static kjt_status describe(chain *job, kjt_error *err)
{
    const kjti_edition *result = result_of(job);
    job->out.metadata =
        json_pack("{s:o, s:o}", KJTI_VERSION_KEY, json_sprintf("%d", kjti_version_for(result->spec)),
                  KJTI_LINEAGE_KEY, kjti_lineage_to_json(&job->lineage));
    if (!job->out.metadata)
        return kjti_json_failure(err);
    KJTI_TRY(kjti_output_metadata(&job->out, result, true, err));
    for (int64_t i = 0; i < result->num_items; i++)
        KJTI_TRY(kjti_output_tensor(&job->out, &result->items[i].tensor, err));
    for (int64_t i = 0; i < result->record_size; i++)
        KJTI_TRY(kjti_output_tensor(&job->out, result->record[i], err));
    return KJT_OK;
}

/* This also finds damage in the base, whose own checksums were only taken at their word. */
static kjt_status check_result(const chain *job, kjt_error *err)
{
    const kjti_stored *written = (const kjti_stored *)job->out.tensors.data;
    uint64_t sum = 0;
    for (int64_t i = 0; i < job->out.tensors.size / (int64_t)sizeof *written; i++)
        sum += written[i].index < result_of(job)->num_items
                   ? kjti_share_of(&written[i].tensor, written[i].checksum)
                   : 0;
    if (sum != kjti_latest(&job->lineage))
        return kjti_fail(
            err, KJT_ERR_FORMAT,
            "the result does not match the deltas' checksum, so the base is damaged; `kjt verify` says where");
    return KJT_OK;
}

static kjt_status apply(chain *job, const kjt_model *base, const char *path, const kjt_save_options *options,
                        kjt_error *err)
{
    KJTI_TRY(kjti_require_not_live(base->tables[0], err));
    KJTI_TRY(kjti_check_header(base, err));
    for (int64_t d = 0; d < job->count; d++)
        KJTI_TRY(kjti_delta_open(&job->deltas[d], job->paths[d], NULL, err));
    KJTI_TRY(kjti_edition_of(&job->first, base, true, err));
    kjti_find_lineage(&job->first, base->mapping != NULL, &job->lineage);
    for (int64_t d = 0; d < job->count; d++) {
        const kjt_status status = take_delta(job, d, err);
        if (status != KJT_OK) {
            kjti_prefix_error(err, "%s", job->paths[d]);
            return status;
        }
    }
    KJTI_TRY(describe(job, err));
    KJTI_TRY(kjti_output_save(&job->out, path, options, err));
    return check_result(job, err);
}

kjt_status kjt_model_apply(const kjt_model *base, const char *const *deltas, int64_t num_deltas,
                           const char *path, const kjt_save_options *options, bool *skipped, kjt_error *err)
{
    KJTI_REQUIRE(base, err);
    KJTI_TRY(kjti_check_count(num_deltas, KJT_MAX_DELTAS, "the number of deltas", err));
    if (num_deltas > 0)
        KJTI_REQUIRE(deltas, err);
    chain job = {deltas, .out = {write_tensor, &job}};
    job.deltas = kjti_arena_zeroed(&job.arena, num_deltas, sizeof *job.deltas, err);
    job.skipped = kjti_arena_zeroed(&job.arena, num_deltas, sizeof *job.skipped, err);
    job.count = job.deltas && job.skipped ? num_deltas : 0;
    kjt_status status = job.deltas && job.skipped ? apply(&job, base, path, options, err) : KJT_ERR_NO_MEMORY;
    status = kjti_output_finish(&job.out, status, err);
    if (status == KJT_OK && skipped)
        kjti_copy(skipped, job.skipped, num_deltas * (int64_t)sizeof *skipped);
    kjti_edition_free(&job.latest);
    kjti_edition_free(&job.first);
    for (int64_t d = 0; d < job.count; d++)
        kjti_delta_close(&job.deltas[d]);
    kjti_arena_free(&job.arena);
    return status;
}
