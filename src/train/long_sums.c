#include "train/long_sums.h"

enum {
    COLUMNS_AT_ONCE = 256
};

kjti_sums kjti_sums_of(kjti_isa isa, kjti_terms terms, const int64_t *offsets)
{
    terms.lookahead = kjti_lookahead_for(terms.dim * (int64_t)sizeof(float));
    return (kjti_sums){terms, offsets, isa, kjti_kernels_for(isa, terms.dim)->sum_for(&terms)};
}

void kjti_sum_in_blocks(const kjti_sums *sums, int64_t first, int64_t end, float *out)
{
    for (int64_t column = 0; column < sums->terms.dim; column += COLUMNS_AT_ONCE) {
        kjti_terms columns = sums->terms;
        columns.rows += column;
        columns.dim = kjti_min(COLUMNS_AT_ONCE, columns.dim - column);
        const kjti_sums strip = kjti_sums_of(sums->isa, columns, NULL);
        double totals[COLUMNS_AT_ONCE] = {0};
        for (int64_t start = first; start < end; start += KJTI_SUM_BLOCK) {
            strip.sum(&strip.terms, start, kjti_min(start + KJTI_SUM_BLOCK, end), out + column);
            for (int64_t i = 0; i < columns.dim; i++)
                totals[i] += out[column + i];
        }
        for (int64_t i = 0; i < columns.dim; i++)
            out[column + i] = (float)totals[i];
    }
}
