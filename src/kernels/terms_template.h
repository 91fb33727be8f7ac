/* One sum of gradient rows, by the steps of a pooled bag. A call for each sum lets its caller update a row in
 * between, so that this arithmetic overlaps the wait for that row. Part of template.h. */

SPECIALISED void sum_terms(shape s, const kjti_terms *shared_terms, int64_t first, int64_t end, float *out)
{
    const kjti_terms terms = *shared_terms;
    const int64_t width = s.vectors < 3 ? terms.dim : kjti_min((int64_t)s.vectors * LANES, terms.dim);
    const size_t last_column = (size_t)width - LANES;
    for (int64_t start = 0;; start = kjti_min(start + width, terms.dim - width)) {
        block sums;
        clear(s, &sums);
        for (int64_t i = first; i < end; i++) {
            const float *later =
                terms.rows + terms.indices[kjti_min(i + terms.lookahead, terms.count - 1)] * terms.stride;
            prefetch(s, (kjti_row_address)(later + start), 0, width * (int64_t)sizeof(float) - 1);
            const float *row = terms.rows + terms.indices[i] * terms.stride + start;
            UNROLLED
            for (int v = 0; v < s.vectors; v++) {
                const vec x = vec_load_fp32((const uint8_t *)row, column_of(s, v, last_column));
                sums.acc[v] = is_weighted(s) ? vec_fma(vec_splat(terms.factors[i]), x, sums.acc[v])
                                             : vec_add(x, sums.acc[v]);
            }
        }
        UNROLLED
        for (int v = 0; v < s.vectors; v++)
            vec_store(out + start + column_of(s, v, last_column), sums.acc[v]);
        if (start + width == terms.dim)
            break;
    }
}
