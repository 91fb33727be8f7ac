#include "embedding/changes.h"

#include "core/error.h"
#include "core/hash.h"
#include "core/parallel.h"

enum {
    BYTES_IN_TASK = 1 << 20
};

static uint64_t sum_padded_row(const kjti_rows *rows, int64_t stored_size, int64_t row)
{
    static const char zeros[256];
    XXH3_state_t state;
    (void)XXH3_64bits_reset(&state);
    (void)XXH3_64bits_update(&state, rows->data + row * rows->stride, (size_t)rows->size);
    for (int64_t left = stored_size - rows->size; left > 0; left -= (int64_t)sizeof zeros)
        (void)XXH3_64bits_update(&state, zeros, (size_t)kjti_min(left, sizeof zeros));
    return kjti_random_at(XXH3_64bits_digest(&state), (uint64_t)row);
}

uint64_t kjti_sum_rows(const kjti_rows *rows, int64_t stored_size, int64_t first, int64_t count)
{
    uint64_t sum = 0;
    for (int64_t row = first; row < first + count; row++)
        sum += stored_size == rows->size
                   ? kjti_row_checksum(rows->data + row * rows->stride, stored_size, row)
                   : sum_padded_row(rows, stored_size, row);
    return sum;
}

kjt_status kjti_changes_reserve(kjti_changes *changes, const kjti_rows *rows, int64_t most_rows,
                                kjt_error *err)
{
    if (!changes->blocks.data)
        KJTI_TRY(kjti_region_init(&changes->blocks, kjti_size_of_marks(most_rows), err));
    return kjti_region_grow(&changes->blocks, kjti_size_of_marks(rows->num_rows), err);
}

void kjti_changes_begin(kjti_changes *changes, const void *owner, int64_t stored_size)
{
    *changes = (kjti_changes){owner, 0, stored_size, changes->blocks};
}

void kjti_changes_end(kjti_changes *changes)
{
    kjti_changes_begin(changes, NULL, 0);
}

void kjti_changes_move(kjti_changes *from, kjti_changes *to)
{
    kjti_copy(to->blocks.data, from->blocks.data, kjti_size_of_marks(from->num_rows));
    *to = (kjti_changes){from->owner, from->num_rows, from->stored_size, to->blocks};
    kjti_changes_end(from);
}

void kjti_changes_note(kjti_changes *changes, const kjti_rows *rows, int64_t first, int64_t count)
{
    for (int64_t row = first; row < kjti_min(first + count, changes->num_rows); row++) {
        kjti_row_marks *block = kjti_marks_of(changes, row);
        const uint64_t bit = UINT64_C(1) << row % 64;
        if (atomic_load_explicit(&block->changed, memory_order_relaxed) & bit)
            continue;
        atomic_fetch_or_explicit(&block->changed, bit, memory_order_relaxed);
        atomic_fetch_sub_explicit(&block->sum, kjti_sum_rows(rows, changes->stored_size, row, 1),
                                  memory_order_relaxed);
    }
}

/* ---- Going through the blocks ---- */

typedef struct block_pass {
    kjti_changes *changes;
    const kjti_rows *rows;
    bool rereads;
    bool settles;
    uint64_t *marks; /* or NULL */
    int64_t blocks_in_task;
    _Atomic uint64_t checksum;
} block_pass;

/* The bits of a block's rows below the end. */
static uint64_t bits_below(int64_t end, int64_t first)
{
    return end - first >= 64 ? UINT64_MAX : (UINT64_C(1) << kjti_max(end - first, 0)) - 1;
}

static uint64_t sum_of_bits(const block_pass *pass, int64_t first, uint64_t bits)
{
    uint64_t sum = 0;
    for (; bits; bits &= bits - 1)
        sum += kjti_sum_rows(pass->rows, pass->changes->stored_size, first + __builtin_ctzll(bits), 1);
    return sum;
}

static uint64_t visit_block(const block_pass *pass, int64_t first)
{
    kjti_row_marks *block = kjti_marks_of(pass->changes, first);
    const uint64_t before = bits_below(pass->changes->num_rows, first);
    const uint64_t present = bits_below(pass->rows->num_rows, first);
    uint64_t changed = block->changed | ~before;
    uint64_t sum = block->sum;
    const bool is_new_or_cut = !before || before > present;
    if (is_new_or_cut || (pass->rereads && sum_of_bits(pass, first, ~changed) != sum)) {
        changed = UINT64_MAX;
        sum = 0;
    }
    const uint64_t whole = sum + sum_of_bits(pass, first, changed & present);
    if (pass->marks)
        pass->marks[first / 64] = changed & present;
    atomic_store_explicit(&block->changed, pass->settles ? 0 : changed, memory_order_relaxed);
    atomic_store_explicit(&block->sum, pass->settles ? whole : sum, memory_order_relaxed);
    return whole;
}

static void visit_blocks(void *context, int64_t task, int64_t worker)
{
    (void)worker;
    block_pass *pass = context;
    const int64_t end = kjti_min((task + 1) * pass->blocks_in_task * 64, pass->rows->num_rows);
    uint64_t sum = 0;
    for (int64_t first = task * pass->blocks_in_task * 64; first < end; first += 64)
        sum += visit_block(pass, first);
    pass->checksum += sum;
}

static uint64_t run_pass(block_pass *pass)
{
    const kjti_rows *rows = pass->rows;
    pass->blocks_in_task = kjti_ceil_div(BYTES_IN_TASK, 64 * rows->stride);
    const int64_t num_tasks = kjti_ceil_div(rows->num_rows, 64 * pass->blocks_in_task);
    kjti_parallel_for(kjti_threads_to_move(rows->num_rows * rows->stride, num_tasks), num_tasks, visit_blocks,
                      pass);
    return pass->checksum;
}

uint64_t kjti_changes_find(kjti_changes *changes, const kjti_rows *rows, bool rereads, uint64_t *marks)
{
    block_pass pass = {changes, rows, rereads};
    pass.marks = marks;
    return run_pass(&pass);
}

uint64_t kjti_changes_settle(kjti_changes *changes, const kjti_rows *rows)
{
    const uint64_t checksum = run_pass(&(block_pass){changes, rows, .settles = true});
    changes->num_rows = rows->num_rows;
    return checksum;
}
