#include "train/long_sums.h"

enum {
    COLUMNS_AT_ONCE = 256,
    ROWS_AHEAD = 8,
    SHORT_LENGTH = 6,
};

/* Sums count bags, which have at most a block of terms between them. */
static void pool(kjti_isa isa, const kjti_rows *rows, const kjt_jagged *bags, const int64_t *offsets,
                 int64_t count, float *out)
{
    kjti_row_address addresses[KJTI_SUM_BLOCK + ROWS_AHEAD];
    float *marks[KJTI_SUM_BLOCK + 1];
    kjti_tile tile = {
        .like = rows,
        .num_samples = count,
        .num_features = 1,
        .rows = addresses,
        .num_rows = offsets[count] - offsets[0],
        .lookahead = ROWS_AHEAD,
        .weights = bags->weights ? bags->weights + offsets[0] : NULL,
        .offsets = &offsets,
        .scratch = marks,
        .stride = rows->dim,
    };
    tile.out = out;
    const int64_t upcoming = kjti_min(bags->values.count - offsets[count], ROWS_AHEAD);
    memset(addresses + tile.num_rows, 0, ROWS_AHEAD * sizeof *addresses);
    const kjti_kernels *kernels = kjti_kernels_for(isa, rows->dim);
    (void)kernels->locate(rows,
                          kjt_i32((const int32_t *)bags->values.data + offsets[0], tile.num_rows + upcoming),
                          addresses, 1);
    const bool is_short = tile.num_rows <= SHORT_LENGTH * count &&
                          rows->dim <= KJTI_MOST_SHORT(kernels->lanes) * kernels->lanes;
    kernels->loop_for(kjti_sum_loop(is_short, bags->weights), rows)(&tile);
}

static void sum_long_bag(kjti_isa isa, const kjti_rows *rows, const kjt_jagged *bags, int64_t bag, float *out)
{
    const int64_t end = bags->offsets[bag + 1];
    for (int64_t column = 0; column < rows->dim; column += COLUMNS_AT_ONCE) {
        kjti_rows strip = *rows;
        strip.data += column * (int64_t)sizeof(float);
        strip.dim = kjti_min(COLUMNS_AT_ONCE, rows->dim - column);
        strip.size = strip.dim * (int64_t)sizeof(float);
        double totals[COLUMNS_AT_ONCE] = {0};
        for (int64_t start = bags->offsets[bag]; start < end; start += KJTI_SUM_BLOCK) {
            const int64_t block[] = {start, kjti_min(start + KJTI_SUM_BLOCK, end)};
            pool(isa, &strip, bags, block, 1, out + column);
            for (int64_t i = 0; i < strip.dim; i++)
                totals[i] += out[column + i];
        }
        for (int64_t i = 0; i < strip.dim; i++)
            out[column + i] = (float)totals[i];
    }
}

void kjti_sum_in_blocks(kjti_isa isa, const kjti_rows *rows, const kjt_jagged *bags, int64_t first,
                        int64_t count, float *out)
{
    const int64_t *offsets = bags->offsets + first;
    for (int64_t done = 0, end = count; done < count; done = end, end = count) {
        if (offsets[end] - offsets[done] > KJTI_SUM_BLOCK)
            for (end = done + 1; end < count && offsets[end + 1] - offsets[done] <= KJTI_SUM_BLOCK;)
                end++;
        if (offsets[end] - offsets[done] > KJTI_SUM_BLOCK)
            sum_long_bag(isa, rows, bags, first + done, out + done * rows->dim);
        else
            pool(isa, rows, bags, offsets + done, end - done, out + done * rows->dim);
    }
}
