/* The loops with one row for each output: sequences, and bags of one id. Part of template.h. */

SPECIALISED vec single_elements(shape s, const uint8_t *codes, int64_t column, row_params params)
{
    const vec x = load_elements(s, codes, (size_t)column);
    const vec zero = vec_splat(0);
    if (s.loop == KJTI_DECODE_ROWS)
        return decode(s, x, params);
    /* Exactly the steps of a longer bag's sum. */
    return kjti_is_quantised(s.format) ? vec_add(vec_fma(params.scale, x, zero), vec_add(params.bias, zero))
                                       : vec_add(x, zero);
}

SPECIALISED void store_single(shape s, const kjti_tile *tile, kjt_type halves, int64_t at, vec x)
{
    if (halves)
        stream_halves(halves, (uint16_t *)tile->out + at, in_order(s, x));
    else
        store_elements(s, (float *)tile->out + at, x, tile->stream);
}

SPECIALISED void write_single(shape s, const kjti_tile *tile, kjt_type halves, const kjti_rows *like,
                              kjti_row_address row, int64_t at)
{
    const row_params params = load_params(s, like, row);
    const uint8_t *codes = codes_of(s, like, row);
    const int64_t last = like->dim - LANES;
    UNROLLED
    for (int64_t column = 0; column < (int64_t)(s.vectors - 1) * LANES; column += LANES)
        store_single(s, tile, halves, at + column, single_elements(s, codes, column, params));
    for (int64_t column = 0; s.vectors == 0 && column < last; column += LANES)
        store_single(s, tile, halves, at + column, single_elements(s, codes, column, params));
    store_single(s, tile, halves, at + last, single_elements(s, codes, last, params));
}

SPECIALISED void write_singles(shape s, const kjti_tile *tile, kjt_type halves, const kjti_rows *like)
{
    /* Outputs that are evenly spaced make one long run, and others a run for each sample. */
    const bool even = tile->num_features == 1 || tile->num_features * like->dim == tile->stride;
    const int64_t num_runs = even ? 1 : tile->num_samples;
    const int64_t length = even ? tile->num_rows : tile->num_features;
    const int64_t step = tile->num_features == 1 ? tile->stride : like->dim;
    for (int64_t run = 0; run < num_runs; run++) {
        const kjti_row_address *rows = tile->rows + run * length;
        for (int64_t i = 0; i < length; i++) {
            prefetch(s, rows[i + tile->lookahead], 0, like->size - 1);
            write_single(s, tile, halves, like, rows[i], run * tile->stride + i * step);
        }
    }
}

SPECIALISED void run_singles(shape s, const kjti_tile *tile, const kjti_rows *like)
{
    const bool can_fill_lines = (int64_t)s.vectors * LANES * sizeof(uint16_t) % KJTI_CACHE_LINE == 0;
    if (can_fill_lines && tile->halves)
        write_singles(s, tile, tile->halves, like);
    else
        write_singles(s, tile, KJT_NONE, like);
}
