/* The loops with one row for each output: sequences, and bags of one id. Part of template.h. */

SPECIALISED vec single_elements(shape s, const uint8_t *codes, size_t column, row_params params)
{
    const vec x = load_elements(s, codes, column);
    const vec zero = vec_splat(0);
    if (s.loop == KJTI_DECODE_ROWS)
        return decode(s, x, params);
    /* Exactly the steps of a longer bag's sum. */
    return kjti_is_quantised(s.format) ? vec_add(vec_fma(params.scale, x, zero), vec_add(params.bias, zero))
                                       : vec_add(x, zero);
}

SPECIALISED void write_single(shape s, const kjti_rows *like, kjti_row_address row, float *out, bool stream)
{
    const row_params params = load_params(s, like, row);
    const uint8_t *codes = codes_of(s, like, row);
    const size_t last = (size_t)like->dim - LANES;
    UNROLLED
    for (size_t column = 0; (int64_t)column < (int64_t)(s.vectors - 1) * LANES; column += LANES)
        store_elements(s, out + column, single_elements(s, codes, column, params), stream);
    for (size_t column = 0; s.vectors == 0 && column < last; column += LANES)
        store_elements(s, out + column, single_elements(s, codes, column, params), stream);
    store_elements(s, out + last, single_elements(s, codes, last, params), stream);
}

SPECIALISED void run_singles(shape s, const kjti_tile *tile, const kjti_rows *like)
{
    /* Outputs that are evenly spaced make one long run, and others a run for each sample. */
    const bool even = tile->num_features == 1 || tile->num_features * like->dim == tile->stride;
    const int64_t num_runs = even ? 1 : tile->num_samples;
    const int64_t length = even ? tile->num_rows : tile->num_features;
    const int64_t step = tile->num_features == 1 ? tile->stride : like->dim;
    for (int64_t run = 0; run < num_runs; run++) {
        const kjti_row_address *rows = tile->rows + run * length;
        float *out = tile->out + run * tile->stride;
        for (int64_t i = 0; i < length; i++) {
            prefetch(s, rows[i + tile->lookahead], 0, like->size - 1);
            write_single(s, like, rows[i], out + i * step, tile->stream);
        }
    }
}
