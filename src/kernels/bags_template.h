/* The pooling loops. Part of template.h.
 *
 * A bag is pooled with a block of its columns in registers, in id order:
 *
 *   float rows     acc = fma(w, x, acc)
 *   integer rows   acc = fma(w * scale, q, acc) and biases = fma(w, bias, biases), added at the end
 *   max            acc = x > acc ? x : acc, from the first row
 *
 * w is 1 without weights, and a mean is the sum divided by the number of rows.
 */

typedef struct block {
    int64_t first_byte; /* among a row's codes */
    size_t last_column; /* of the last vector, which may overlap */
    vec acc[MOST_VECTORS];
    vec biases;
} block;

SPECIALISED void clear(shape s, block *sums)
{
    UNROLLED
    for (int v = 0; v < s.vectors; v++)
        sums->acc[v] = vec_splat(0);
    sums->biases = vec_splat(0);
}

SPECIALISED void add_row(shape s, block *sums, const kjti_tile *tile, const kjti_rows *like, int64_t index)
{
    const bool quantised = kjti_is_quantised(s.format);
    const uint8_t *codes = codes_of(s, like, tile->rows[index]) + sums->first_byte;
    const row_params params = load_params(s, like, tile->rows[index]);
    const vec weight = vec_splat(is_weighted(s) ? tile->weights[index] : 1);
    const vec factor = !quantised ? weight : is_weighted(s) ? (vec)(weight * params.scale) : params.scale;
    UNROLLED
    for (int v = 0; v < s.vectors; v++) {
        const vec x = load_elements(s, codes, column_of(s, v, sums->last_column));
        sums->acc[v] =
            quantised || is_weighted(s) ? vec_fma(factor, x, sums->acc[v]) : vec_add(x, sums->acc[v]);
    }
    if (quantised)
        sums->biases =
            is_weighted(s) ? vec_fma(weight, params.bias, sums->biases) : vec_add(params.bias, sums->biases);
}

SPECIALISED void keep_largest(shape s, block *largest, const kjti_rows *like, kjti_row_address row,
                              bool first)
{
    const uint8_t *codes = codes_of(s, like, row) + largest->first_byte;
    const row_params params = load_params(s, like, row);
    UNROLLED
    for (int v = 0; v < s.vectors; v++) {
        const vec x = decode(s, load_elements(s, codes, column_of(s, v, largest->last_column)), params);
        largest->acc[v] = first ? x : vec_max(x, largest->acc[v]);
    }
}

SPECIALISED vec total_of(shape s, const block *sums, int v)
{
    const bool has_biases = kjti_is_quantised(s.format) && s.loop != KJTI_POOL_MAX_OF_BAGS;
    return has_biases ? vec_add(sums->acc[v], sums->biases) : sums->acc[v];
}

/* ---- Bag by bag ---- */

SPECIALISED void store_block(shape s, const block *sums, const kjti_tile *tile, int64_t width, int64_t at)
{
    float floats[MOST_VECTORS * LANES];
    float *out = tile->halves ? floats : (float *)tile->out + at;
    UNROLLED
    for (int v = 0; v < s.vectors; v++)
        store_elements(s, out + column_of(s, v, sums->last_column), sums->acc[v],
                       tile->stream && !tile->halves);
    if (tile->halves)
        stream_block(tile->halves, floats, width, (uint16_t *)tile->out + at);
}

/* Pools some columns of the tile's rows [first, end). Prefetch runs ahead across bags, for the same columns.
 */
SPECIALISED void pool_block(shape s, const kjti_tile *tile, const kjti_rows *like, int64_t first, int64_t end,
                            int64_t start, int64_t width, int64_t out)
{
    const int64_t bits = kjti_element_bits(s.format);
    const int64_t last_byte = like->size - 1 - ((like->dim - start - width) * bits >> 3);
    block sums = {start * bits >> 3, (size_t)width - LANES};
    clear(s, &sums);
    for (int64_t i = first; i < end; i++) {
        if (tile->lookahead) {
            const kjti_row_address later = tile->rows[i + tile->lookahead];
            prefetch(s, later, sums.first_byte, last_byte);
            if (kjti_is_quantised(s.format) && s.vectors > 4) /* every block of a wide row needs its scale */
                kjti_prefetch(later, like->params_offset);
        }
        if (s.loop == KJTI_POOL_MAX_OF_BAGS)
            keep_largest(s, &sums, like, tile->rows[i], i == first);
        else
            add_row(s, &sums, tile, like, i);
    }
    UNROLLED
    for (int v = 0; v < s.vectors; v++)
        sums.acc[v] = total_of(s, &sums, v);
    if (tile->mean && end - first > 1) {
        UNROLLED
        for (int v = 0; v < s.vectors; v++)
            sums.acc[v] = vec_div(sums.acc[v], vec_splat((float)(end - first)));
    }
    store_block(s, &sums, tile, width, out + start);
}

SPECIALISED void pool_bags(shape s, const kjti_tile *tile, const kjti_rows *like)
{
    /* Only a row that needs at least three vectors is ever cut into blocks. */
    const int64_t width = s.vectors < 3 ? like->dim : kjti_min((int64_t)s.vectors * LANES, like->dim);
    const int64_t last_start = like->dim - width;
    for (int64_t feature = 0, first = 0; feature < tile->num_features; feature++) {
        const int64_t *offsets = tile->offsets[feature];
        const int64_t shift = first - offsets[0];
        const int64_t out = feature * like->dim;
        for (int64_t sample = 0; sample < tile->num_samples; sample++) {
            const int64_t end = offsets[sample + 1] + shift;
            for (int64_t start = 0;; start = kjti_min(start + width, last_start)) {
                pool_block(s, tile, like, first, end, start, width, out + sample * tile->stride);
                if (start == last_start)
                    break;
            }
            first = end;
        }
    }
}

/* ---- Short bags. Where lengths vary, the end of each bag would be a mispredicted branch. Instead one loop
 * runs over all the tile's rows, starts afresh where a row is marked, and stores the sum so far after every
 * row. ---- */

/* Marks the first row of each bag with its output, and fills the outputs with zeros for the empty bags' sake.
 */
static void mark_bags(const kjti_tile *tile, int64_t dim)
{
    float **marks = memset(tile->scratch, 0, (size_t)tile->num_rows * sizeof *marks);
    const int64_t num_samples = tile->num_samples;
    const int64_t stride = tile->stride;
    const int64_t last_column = tile->num_features * dim - LANES;
    for (int64_t sample = 0; sample < num_samples; sample++) {
        float *out = (float *)tile->out + sample * stride;
        for (int64_t column = 0; column < last_column; column += LANES)
            vec_store(out + column, vec_splat(0));
        vec_store(out + last_column, vec_splat(0));
    }
    for (int64_t feature = 0, first = 0; feature < tile->num_features; feature++) {
        const int64_t *offsets = tile->offsets[feature];
        const int64_t shift = first - offsets[0];
        float *out = (float *)tile->out + feature * dim;
        /* An empty bag's mark is overwritten by the next one's. */
        _Pragma("GCC unroll 4") for (int64_t sample = 0; sample < num_samples; sample++)
            marks[offsets[sample] + shift] = out + sample * stride;
        first = offsets[num_samples] + shift;
    }
}

SPECIALISED void divide_by_lengths(shape s, const kjti_tile *tile, int64_t dim)
{
    for (int64_t feature = 0; feature < tile->num_features; feature++) {
        const int64_t *offsets = tile->offsets[feature];
        for (int64_t sample = 0; sample < tile->num_samples; sample++) {
            float *out = (float *)tile->out + feature * dim + sample * tile->stride;
            const vec length = vec_splat((float)kjti_max(offsets[sample + 1] - offsets[sample], 1));
            vec sums[KJTI_SHORT_VECTORS];
            UNROLLED
            for (int v = 0; v < s.vectors; v++)
                sums[v] = vec_load_fp32((const uint8_t *)out, column_of(s, v, (size_t)dim - LANES));
            UNROLLED
            for (int v = 0; v < s.vectors; v++)
                vec_store(out + column_of(s, v, (size_t)dim - LANES), vec_div(sums[v], length));
        }
    }
}

SPECIALISED void pool_short_bags(shape s, const kjti_tile *tile, const kjti_rows *like)
{
    mark_bags(tile, like->dim);
    block sums = {0, (size_t)like->dim - LANES};
    clear(s, &sums);
    uintptr_t out = 0;
    for (int64_t i = 0; i < tile->num_rows; i++) {
        prefetch(s, tile->rows[i + tile->lookahead], 0, like->size - 1);
        const uintptr_t mark = (uintptr_t)tile->scratch[i];
        const uintptr_t goes_on = -(uintptr_t)(mark == 0);
        out = (out & goes_on) | mark;
        sums.biases = vec_keep(sums.biases, (uint32_t)goes_on);
        UNROLLED
        for (int v = 0; v < s.vectors; v++)
            sums.acc[v] = vec_keep(sums.acc[v], (uint32_t)goes_on);
        add_row(s, &sums, tile, like, i);
        UNROLLED
        for (int v = 0; v < s.vectors; v++)
            /* NOLINTNEXTLINE(performance-no-int-to-ptr): a choice between pointers would become a branch */
            store_elements(s, (float *)out + column_of(s, v, sums.last_column), total_of(s, &sums, v), false);
    }
    if (tile->mean)
        divide_by_lengths(s, tile, like->dim);
}
