#include "model/delta/side_rows.h"

typedef struct cursor {
    const kjti_side_table *table;
    int64_t row;
} cursor;

static bool has_key(cursor at)
{
    return at.row < at.table->missing_row;
}

static const uint64_t *words_at(cursor at)
{
    return at.table->words + at.row;
}

static int64_t bytes_at(cursor at)
{
    return (kjti_next_side_row(at.table, at.row) - at.row) * (int64_t)sizeof(uint64_t);
}

/* Below 0 if a's key comes first. Rows for missing keys come last. */
static int order_of(cursor a, cursor b)
{
    if (!has_key(a) || !has_key(b))
        return has_key(b) - has_key(a);
    return (*words_at(a) > *words_at(b)) - (*words_at(a) < *words_at(b));
}

static void move_on(cursor *a, cursor *b, int order)
{
    a->row = order <= 0 ? kjti_next_side_row(a->table, a->row) : a->row;
    b->row = order >= 0 ? kjti_next_side_row(b->table, b->row) : b->row;
}

kjt_status kjti_compare_side_rows(const kjti_side_table *before, const kjti_side_table *after,
                                  kjti_buffer *rows, kjti_buffer *gone, kjt_error *err)
{
    cursor old = {before}, new = {after};
    for (int order = 0; has_key(old) || has_key(new); move_on(&old, &new, order)) {
        order = order_of(old, new);
        if (order < 0)
            KJTI_TRY(kjti_buffer_append(gone, words_at(old), sizeof(uint64_t), err));
        else if (order > 0 || bytes_at(old) != bytes_at(new) ||
                 !kjti_same_bytes(words_at(old), words_at(new), bytes_at(new)))
            KJTI_TRY(kjti_buffer_append(rows, words_at(new), bytes_at(new), err));
    }
    return kjti_buffer_append(rows, words_at(new), bytes_at(new), err);
}

int64_t kjti_merge_side_rows(const kjti_side_table *before, const kjti_side_table *rows, kjt_array gone,
                             uint64_t *words)
{
    const uint64_t *keys = gone.data;
    cursor old = {before}, new = {rows};
    int64_t count = 0;
    for (int64_t next_gone = 0; new.row < rows->num_words;) {
        const int order = order_of(old, new);
        const cursor kept = order < 0 ? old : new;
        if (order < 0 && next_gone < gone.count && keys[next_gone] == *words_at(old)) {
            next_gone++;
        } else {
            kjti_copy(words + count, words_at(kept), bytes_at(kept));
            count += bytes_at(kept) / (int64_t)sizeof *words;
        }
        move_on(&old, &new, order);
    }
    return count;
}
