#include "train/kept.h"

#include "core/error.h"
#include "core/hash.h"
#include "train/long_sums.h"
#include "train/sort.h"

/* ---- The index. An entry is an occurrence of a row, with its slot for staged, so sorting can use it. ----
 */

static kjti_occurrence *find_entry(const kjti_kept *kept, int64_t row)
{
    kjti_occurrence *entries = (kjti_occurrence *)kept->buffers[KJTI_KEPT_INDEX].data;
    const uint64_t mask = (uint64_t)kept->index_size - 1;
    uint64_t at = kjti_random_at(0, (uint64_t)row) & mask;
    while (entries[at].row >= 0 && entries[at].row != row)
        at = (at + 1) & mask;
    return &entries[at];
}

static int32_t *tallies_of(const kjti_kept *kept)
{
    return (int32_t *)kept->buffers[KJTI_KEPT_TALLIES].data;
}

kjt_status kjti_kept_reserve_index(kjti_kept *kept, int64_t most_new_rows, kjt_error *err)
{
    const int64_t most = kept->sums.count + most_new_rows;
    KJTI_TRY(kjti_check_count(most, INT32_MAX, "the number of gradient rows for one table", err));
    kjti_buffer *tallies = &kept->buffers[KJTI_KEPT_TALLIES];
    KJTI_TRY(kjti_buffer_reserve(tallies, most * (int64_t)sizeof(int32_t) - tallies->size, err));
    const int64_t counted = kept->sums.count * (int64_t)sizeof(int32_t);
    memset(tallies->data + tallies->size, 0, (size_t)(counted - tallies->size));
    tallies->size = counted;
    if (kept->index_size >= 2 * most)
        return KJT_OK;

    const int64_t size = kjti_hash_table_size(most);
    kjti_occurrence *entries = kjti_buffer_reuse(&kept->buffers[KJTI_KEPT_INDEX], size, sizeof *entries, err);
    if (!entries)
        return KJT_ERR_NO_MEMORY;
    memset(entries, -1, (size_t)size * sizeof *entries);
    kept->index_size = size;
    kept->num_indexed = 0;
    return KJT_OK;
}

static void update_index(kjti_kept *kept)
{
    for (; kept->num_indexed < kept->sums.count; kept->num_indexed++) {
        const int64_t row = kept->sums.rows[kept->num_indexed];
        *find_entry(kept, row) = (kjti_occurrence){row, (int32_t)kept->num_indexed};
    }
}

void kjti_kept_match(kjti_kept *kept, kjti_row_sums call, const int64_t *offsets, kjti_addition *additions)
{
    update_index(kept);
    for (int64_t i = 0; i < call.count; i++) {
        const int32_t slot = find_entry(kept, call.rows[i])->staged;
        additions[i] = (kjti_addition){slot};
        if (slot < 0)
            continue;
        const int32_t tally = tallies_of(kept)[slot];
        const int64_t next = tally + offsets[i + 1] - offsets[i];
        additions[i].tally = tally >= 0 && next < KJTI_SUM_BLOCK ? (int32_t)next : -1;
    }
}

/* ---- Adding ---- */

static int64_t row_size(const kjti_kept *kept)
{
    return kept->dim * (int64_t)sizeof(float);
}

/* A reader may still hold the current buffer, should the call fail. */
static kjt_status reserve_next(const kjti_buffer *current, kjti_buffer *next, int64_t size, kjt_error *err)
{
    if (size <= current->capacity)
        return KJT_OK;
    return kjti_buffer_reserve(next, kjti_max(size, 2 * current->capacity), err);
}

static void *move_to_next(kjti_buffer *current, kjti_buffer *next, int64_t used)
{
    if (next->capacity > current->capacity) {
        kjti_copy(next->data, current->data, used);
        kjti_buffer_free(current);
        *current = *next;
        *next = (kjti_buffer){0};
    }
    return current->data;
}

kjt_status kjti_kept_reserve(kjti_kept *kept, const kjti_addition *additions, int64_t count, kjt_error *err)
{
    int64_t total = kept->sums.count;
    int64_t newly_long = 0;
    for (int64_t i = 0; i < count; i++) {
        total += additions[i].slot < 0;
        newly_long += additions[i].tally < 0 && tallies_of(kept)[additions[i].slot] >= 0;
    }
    kjti_buffer *buffers = kept->buffers;
    KJTI_TRY(reserve_next(&buffers[KJTI_KEPT_ROWS], &buffers[KJTI_KEPT_NEXT_ROWS],
                          total * (int64_t)sizeof(int64_t), err));
    KJTI_TRY(reserve_next(&buffers[KJTI_KEPT_VALUES], &buffers[KJTI_KEPT_NEXT_VALUES], total * row_size(kept),
                          err));
    return kjti_buffer_reserve(&buffers[KJTI_KEPT_RESIDUES], newly_long * row_size(kept), err);
}

static void add_to_long_sum(kjti_kept *kept, int64_t slot, const float *terms)
{
    kjti_buffer *residues = &kept->buffers[KJTI_KEPT_RESIDUES];
    int32_t *tally = &tallies_of(kept)[slot];
    if (*tally >= 0) {
        *tally = ~(int32_t)(residues->size / row_size(kept));
        memset(residues->data + residues->size, 0, (size_t)row_size(kept));
        residues->size += row_size(kept);
    }
    float *residue = (float *)residues->data + ~*tally * kept->dim;
    float *sum = kept->sums.values + slot * kept->dim;
    for (int64_t column = 0; column < kept->dim; column++) {
        const double total = (double)sum[column] + residue[column] + terms[column];
        sum[column] = (float)total;
        residue[column] = (float)(total - sum[column]);
    }
}

void kjti_kept_add(kjti_kept *kept, kjti_row_sums call, const kjti_addition *additions)
{
    kjti_buffer *buffers = kept->buffers;
    kjti_row_sums *sums = &kept->sums;
    sums->rows = move_to_next(&buffers[KJTI_KEPT_ROWS], &buffers[KJTI_KEPT_NEXT_ROWS],
                              sums->count * (int64_t)sizeof(int64_t));
    sums->values = move_to_next(&buffers[KJTI_KEPT_VALUES], &buffers[KJTI_KEPT_NEXT_VALUES],
                                sums->count * row_size(kept));
    for (int64_t i = 0; i < call.count; i++) {
        const float *values = call.values + i * kept->dim;
        int64_t slot = additions[i].slot;
        if (additions[i].tally < 0) {
            add_to_long_sum(kept, slot, values);
            continue;
        }
        if (slot < 0) {
            slot = sums->count++;
            sums->rows[slot] = call.rows[i];
            kept->out_of_order |= call.rows[i] < sums->rows[slot - 1];
        }
        tallies_of(kept)[slot] = additions[i].tally;
        kjti_copy(sums->values + slot * kept->dim, values, row_size(kept));
    }
    buffers[KJTI_KEPT_ROWS].size = sums->count * (int64_t)sizeof(int64_t);
    buffers[KJTI_KEPT_VALUES].size = sums->count * row_size(kept);
    buffers[KJTI_KEPT_TALLIES].size = sums->count * (int64_t)sizeof(int32_t);
}

/* ---- Ordering ---- */

static void swap_slots(kjti_kept *kept, int64_t a, int64_t b)
{
    const int32_t tally = tallies_of(kept)[a];
    tallies_of(kept)[a] = tallies_of(kept)[b];
    tallies_of(kept)[b] = tally;
    float *restrict first = kept->sums.values + a * kept->dim;
    float *restrict second = kept->sums.values + b * kept->dim;
    for (int64_t column = 0; column < kept->dim; column++) {
        const float value = first[column];
        first[column] = second[column];
        second[column] = value;
    }
}

void kjti_kept_order(kjti_kept *kept, int64_t last_row)
{
    if (!kept->out_of_order)
        return;
    kjti_occurrence *order = (kjti_occurrence *)kept->buffers[KJTI_KEPT_INDEX].data;
    for (int64_t slot = 0; slot < kept->sums.count; slot++)
        order[slot] = (kjti_occurrence){kept->sums.rows[slot], (int32_t)slot};
    order = kjti_sort_occurrences(order, kept->sums.count, last_row);

    /* Follows each cycle of the permutation once. A slot that is done points at itself. */
    for (int32_t start = 0; start < kept->sums.count; start++) {
        kept->sums.rows[start] = order[start].row;
        for (int32_t slot = start; order[slot].staged != slot;) {
            const int32_t source = order[slot].staged;
            order[slot].staged = slot;
            if (source != start)
                swap_slots(kept, slot, source);
            slot = source;
        }
    }
    kept->index_size = 0;
    kept->out_of_order = false;
}

/* ---- Dropping ---- */

/* Among ordered rows, of which some are marked by their complement. Returns whether the row was there. */
static bool mark_row(kjti_row_sums sums, int64_t row)
{
    int64_t low = 0;
    for (int64_t high = sums.count - 1; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        if (kjti_max(sums.rows[middle], ~sums.rows[middle]) < row)
            low = middle + 1;
        else
            high = middle;
    }
    if (sums.rows[low] != row)
        return false;
    sums.rows[low] = ~row;
    return true;
}

static bool index_has_any(kjti_kept *kept, const kjti_row_change *changes, int64_t count)
{
    update_index(kept);
    for (int64_t i = 0; i < count; i++)
        if (find_entry(kept, changes[i].row)->row >= 0)
            return true;
    return false;
}

void kjti_kept_drop(kjti_kept *kept, const kjti_row_change *changes, int64_t count, int64_t last_row)
{
    kjti_row_sums *sums = &kept->sums;
    /* Most admissions only add rows, and must not cost as much as all that is kept. */
    if (kept->index_size > 0 && !index_has_any(kept, changes, count))
        return;
    kjti_kept_order(kept, last_row);
    bool any = false;
    for (int64_t i = 0; i < count; i++)
        any |= mark_row(*sums, changes[i].row);
    if (!any)
        return;
    kjti_buffer *tallies = &kept->buffers[KJTI_KEPT_TALLIES];
    int64_t left = 0;
    for (int64_t slot = 0; slot < sums->count; slot++) {
        if (sums->rows[slot] < 0)
            continue;
        sums->rows[left] = sums->rows[slot];
        if (tallies->size > 0)
            tallies_of(kept)[left] = tallies_of(kept)[slot];
        memmove(sums->values + left++ * kept->dim, sums->values + slot * kept->dim, (size_t)row_size(kept));
    }
    sums->count = left;
    tallies->size = tallies->size > 0 ? left * (int64_t)sizeof(int32_t) : 0;
    kept->index_size = 0;
    if (left == 0)
        kjti_kept_clear(kept);
}

void kjti_kept_clear(kjti_kept *kept)
{
    kept->sums = (kjti_row_sums){0};
    kept->index_size = 0;
    kept->out_of_order = false;
    for (int use = 0; use < KJTI_NUM_KEPT_BUFFERS; use++)
        kjti_buffer_empty(&kept->buffers[use]);
}
