#include "embedding/writer.h"

#include "core/hash.h"
#include "embedding/row_format.h"
#include "kernels/kernels.h"

/* Every change passes through here, before it is made. */
static inline uint8_t *rows_to_change(kjt_table *table, int64_t first_row, int64_t count)
{
    if (first_row < table->changes.num_rows)
        kjti_changes_note(&table->changes, &table->rows, first_row, count);
    return table->writable_rows + first_row * table->rows.stride;
}

void kjti_write_floats(kjt_table *table, int64_t row, const float *values)
{
    kjti_format_row(&table->rows, values, rows_to_change(table, row, 1));
}

void kjti_write_zeros(kjt_table *table, int64_t row)
{
    memset(rows_to_change(table, row, 1), 0, (size_t)table->rows.size);
}

void kjti_write_bytes(kjt_table *table, int64_t first_row, int64_t count, const kjti_rows *from,
                      const uint8_t *bytes, int64_t first_column)
{
    kjti_copy_columns(from, bytes, &table->rows, rows_to_change(table, first_row, count), first_column,
                      count);
}

static float *state_of(const kjt_matrix *state, int64_t row)
{
    return state->data ? (float *)state->data + row * state->cols : NULL;
}

void kjti_expect_step(const kjt_table *table, const kjti_row_steps *steps, int64_t row)
{
    const kjt_matrix *state = steps->state;
    kjti_prefetch_row(&table->rows, row);
    if (row < table->changes.num_rows)
        __builtin_prefetch(kjti_marks_of(&table->changes, row));
    for (int slot = 0; slot < 2; slot++)
        for (int64_t i = 0; i < state[slot].cols; i += KJTI_CACHE_LINE / sizeof(float))
            __builtin_prefetch(state_of(&state[slot], row) + i);
}

void kjti_write_step(kjt_table *table, const kjti_row_steps *steps, int64_t row, float *gradient,
                     const float *mean_square)
{
    const kjti_train_kernels *kernels = kjti_train_kernels_for(steps->isa);
    const kjti_rows *rows = &table->rows;
    uint8_t *stored = rows_to_change(table, row, 1);
    /* Aligned fp32 rows are updated where they are; any others go through a decoded copy. */
    const bool in_place = rows->format == KJT_ROW_FP32 && (uintptr_t)stored % sizeof(float) == 0;
    kjti_row_update update = {
        .weights = in_place ? (float *)stored : steps->scratch,
        .state = {state_of(&steps->state[0], row), state_of(&steps->state[1], row)},
        .dim = rows->dim,
        .mean_square = mean_square,
    };
    update.gradient = gradient;
    if (!in_place)
        kjti_decode_row(steps->isa, rows, row, update.weights);
    kernels->update(steps->rule, &update);
    if (!in_place)
        kernels->store(
            rows->format, update.weights, rows->dim,
            kjti_random_at(steps->noise_stream, (uint64_t)(steps->first_row + row * steps->row_step)),
            steps->first_column, stored);
}
