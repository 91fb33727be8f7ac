#include "train/long_sums.h"

enum {
    COLUMNS_AT_ONCE = 256
};

static void pool(kjti_isa isa, const kjti_rows *rows, const kjt_jagged *bags, const int64_t *offsets,
                 int64_t count, float *out)
{
    const kjti_pool_job job = {
        .rows = rows,
        .ids = bags->values,
        .weights = bags->weights,
        .offsets = offsets,
        .num_bags = count,
        .out = {.data = out, .stride = rows->dim},
    };
    if (count > 0)
        (void)kjti_kernels_for(isa, rows->dim)->pool[KJT_ROW_FP32](&job);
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
    int64_t done = 0;
    for (int64_t i = 0; i < count && offsets[count] - offsets[i] > KJTI_SUM_BLOCK; i++) {
        if (offsets[i + 1] - offsets[i] <= KJTI_SUM_BLOCK)
            continue;
        pool(isa, rows, bags, offsets + done, i - done, out + done * rows->dim);
        sum_long_bag(isa, rows, bags, first + i, out + i * rows->dim);
        done = i + 1;
    }
    pool(isa, rows, bags, offsets + done, count - done, out + done * rows->dim);
}
