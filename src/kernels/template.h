/* The kernels, written once. An instruction set's file defines the following, then includes this one.
 *
 *   KERNELS, NARROWER     the name of its table, and the table for dims below LANES
 *   vec, LANES            a vector of floats
 *   MOST_VECTORS          optional, if not 8: the widest block, in registers, of an unweighted sum
 *   SPARE_VECTORS         optional: how many fewer float rows get, where registers are scarce
 *   vec_splat, vec_add, vec_div, vec_fma, vec_store, vec_stream, finish_streaming
 *   STREAMS_HALVES        optional: it has vec_stream_fp16 and vec_stream_bf16
 *   vec_max(x, acc)       x > acc ? x : acc in each lane
 *   vec_keep(x, mask)     x if mask is all ones, and zeros if it is 0
 *   vec_load_FORMAT(codes, column)   LANES elements from any address, as floats
 *   vec_order_int4        vec_load_int4 may shuffle its lanes; this puts a result back in order
 *
 * There are no masks. Where a row is not a whole number of vectors, its last vector ends at the row's end
 * and overlaps the one before. The shared columns are computed twice, to the same bits.
 */
#include <math.h>

#include "core/half.h"
#include "core/memory.h"
#include "kernels/kernels.h"

#ifndef MOST_VECTORS
#define MOST_VECTORS 8
#endif
#ifndef SPARE_VECTORS
#define SPARE_VECTORS 0
#endif

/* A shape is a constant after inlining. Without an optimiser, inlining would only make the build slow. */
#ifdef __OPTIMIZE__
#define SPECIALISED __attribute__((always_inline)) static inline
#else
#define SPECIALISED static inline
#endif
#define UNROLLED _Pragma("GCC unroll 16")

typedef struct shape {
    kjt_row_format format;
    kjti_loop loop;
    int vectors; /* in a row, or in one block of a wide row. 0: any number */
} shape;

SPECIALISED bool is_weighted(shape s)
{
    return s.loop == KJTI_POOL_WEIGHTED_BAGS || s.loop == KJTI_POOL_SHORT_WEIGHTED_BAGS;
}

SPECIALISED size_t column_of(shape s, int vector, size_t last_column)
{
    return vector < s.vectors - 1 || LANES == 1 ? (size_t)vector * LANES : last_column;
}

SPECIALISED vec load_elements(shape s, const uint8_t *codes, size_t column)
{
    switch (s.format) {
    case KJT_ROW_FP16: return vec_load_fp16(codes, column);
    case KJT_ROW_BF16: return vec_load_bf16(codes, column);
    case KJT_ROW_INT8: return vec_load_int8(codes, column);
    case KJT_ROW_INT4: return vec_load_int4(codes, column);
    case KJT_ROW_INT2: return vec_load_int2(codes, column);
    default: return vec_load_fp32(codes, column);
    }
}

SPECIALISED vec in_order(shape s, vec x)
{
    return s.format == KJT_ROW_INT4 ? vec_order_int4(x) : x;
}

SPECIALISED void store_elements(shape s, float *out, vec x, bool stream)
{
    if (stream)
        vec_stream(out, in_order(s, x));
    else
        vec_store(out, in_order(s, x));
}

typedef struct row_params {
    vec scale;
    vec bias;
} row_params;

SPECIALISED row_params load_params(shape s, const kjti_rows *like, kjti_row_address row)
{
    const uint8_t *params = row + like->params_offset;
    if (!kjti_is_quantised(s.format))
        return (row_params){vec_splat(1), vec_splat(0)};
    if (s.format == KJT_ROW_INT8 && like->fp32_params)
        return (row_params){vec_splat(kjti_load_f32(params)), vec_splat(kjti_load_f32(params + 4))};
#ifdef __F16C__
    const __m128 both = _mm_cvtph_ps(_mm_cvtsi32_si128((int)kjti_load_u32(params)));
    return (row_params){vec_splat(both[0]), vec_splat(both[1])};
#else
    return (row_params){vec_splat(kjti_from_fp16(kjti_load_u16(params))),
                        vec_splat(kjti_from_fp16(kjti_load_u16(params + 2)))};
#endif
}

SPECIALISED const uint8_t *codes_of(shape s, const kjti_rows *like, kjti_row_address row)
{
    return kjti_is_quantised(s.format) ? row + like->codes_offset : row;
}

SPECIALISED vec decode(shape s, vec x, row_params params)
{
    return kjti_is_quantised(s.format) ? vec_fma(params.scale, x, params.bias) : x;
}

/* Starts loading a row or a block, from its first byte to its last. */
SPECIALISED void prefetch(shape s, kjti_row_address row, int64_t first, int64_t last)
{
    const int64_t size =
        kjti_element_bits(s.format) * s.vectors * LANES / 8 + kjti_is_quantised(s.format) * 4;
    UNROLLED
    for (int64_t byte = 0; byte < size + (size == 0); byte += KJTI_CACHE_LINE)
        kjti_prefetch(row, first + byte);
    for (int64_t byte = KJTI_CACHE_LINE; s.vectors == 0 && byte < last; byte += KJTI_CACHE_LINE)
        kjti_prefetch(row, byte);
    if (s.format != KJT_ROW_FP32 || s.vectors == 0 || size > 8) /* one or two floats lie in one line */
        kjti_prefetch(row, last);
}

#include "kernels/output_template.h"

#include "kernels/bags_template.h"
#include "kernels/locate_template.h"
#include "kernels/singles_template.h"
#include "kernels/terms_template.h"

/* ---- A function for each shape, which compiles much faster than one function with them all ---- */

SPECIALISED void run(shape s, const kjti_tile *shared_tile)
{
    /* Copies, which the compiler knows that no store changes. */
    const kjti_tile tile = *shared_tile;
    const kjti_rows like = *tile.like;
    if (s.loop <= KJTI_POOL_SINGLES)
        run_singles(s, &tile, &like);
    else if (s.loop > KJTI_POOL_SHORT_WEIGHTED_BAGS)
        pool_bags(s, &tile, &like);
    else if (s.vectors <= KJTI_MOST_SHORT(LANES))
        pool_short_bags(s, &tile, &like);
}

/* clang-format off */
#define UP_TO_2(X, ...)  X(__VA_ARGS__, 1) X(__VA_ARGS__, 2)
#define UP_TO_3(X, ...)  UP_TO_2(X, __VA_ARGS__) X(__VA_ARGS__, 3)
#define UP_TO_4(X, ...)  UP_TO_3(X, __VA_ARGS__) X(__VA_ARGS__, 4)
#define UP_TO_8(X, ...)  UP_TO_4(X, __VA_ARGS__) X(__VA_ARGS__, 5) X(__VA_ARGS__, 6) X(__VA_ARGS__, 7) X(__VA_ARGS__, 8)
#define UP_TO_12(X, ...) UP_TO_8(X, __VA_ARGS__) X(__VA_ARGS__, 9) X(__VA_ARGS__, 10) X(__VA_ARGS__, 11) X(__VA_ARGS__, 12)
#define UP_TO_16(X, ...) UP_TO_12(X, __VA_ARGS__) X(__VA_ARGS__, 13) X(__VA_ARGS__, 14) X(__VA_ARGS__, 15) X(__VA_ARGS__, 16)

#define FOR_EACH_LOOP(X, FORMAT) \
    X(FORMAT, DECODE_ROWS, 0) UP_TO_4(X, FORMAT, DECODE_ROWS) \
    X(FORMAT, POOL_SINGLES, 0) UP_TO_4(X, FORMAT, POOL_SINGLES) \
    UP_TO_3(X, FORMAT, POOL_SHORT_BAGS) \
    UP_TO_3(X, FORMAT, POOL_SHORT_WEIGHTED_BAGS) \
    UP_TO_16(X, FORMAT, POOL_BAGS) \
    UP_TO_8(X, FORMAT, POOL_WEIGHTED_BAGS) \
    UP_TO_4(X, FORMAT, POOL_MAX_OF_BAGS)

#define FOR_EACH_SHAPE(X) \
    FOR_EACH_LOOP(X, FP32) FOR_EACH_LOOP(X, FP16) FOR_EACH_LOOP(X, BF16) \
    FOR_EACH_LOOP(X, INT8) FOR_EACH_LOOP(X, INT4) FOR_EACH_LOOP(X, INT2)
/* clang-format on */

#define DEFINE_LOOP(FORMAT, LOOP, VECTORS)                                                                   \
    __attribute__((unused)) static void FORMAT##_##LOOP##_##VECTORS(const kjti_tile *tile)                   \
    {                                                                                                        \
        if ((VECTORS) <= MOST_VECTORS)                                                                       \
            run((shape){KJT_ROW_##FORMAT, KJTI_##LOOP, VECTORS}, tile);                                      \
    }
FOR_EACH_SHAPE(DEFINE_LOOP)

/* The fewest blocks, all of one size, so that they overlap little. */
static inline uint32_t vectors_in_block(uint32_t vectors, uint32_t most)
{
    if (vectors <= most)
        return vectors;
    if (LANES == 1)
        return most; /* a block must begin on a whole byte of packed codes */
    const uint32_t blocks = (vectors + most - 1) / most;
    return (vectors + blocks - 1) / blocks;
}

static kjti_tile_fn *loop_for(kjti_loop loop, const kjti_rows *rows)
{
#define LIST_LOOP(FORMAT, LOOP, VECTORS)                                                                     \
    [KJT_ROW_##FORMAT][KJTI_##LOOP][VECTORS] = (VECTORS) <= MOST_VECTORS ? FORMAT##_##LOOP##_##VECTORS : NULL,
    static kjti_tile_fn *const loops[KJTI_NUM_FORMATS][KJTI_NUM_LOOPS][17] = {FOR_EACH_SHAPE(LIST_LOOP)};

    const uint32_t vectors = ((uint32_t)rows->dim + LANES - 1) / LANES;
    if (loop <= KJTI_POOL_SHORT_WEIGHTED_BAGS)
        return loops[rows->format][loop][vectors <= 4 ? vectors : 0];
    /* A block of more than 8 pays only if it holds the whole row. One that leaves too few registers spare
     * pays only if it saves reading the scales again. */
    const uint32_t widest = MOST_VECTORS - SPARE_VECTORS * !kjti_is_quantised(rows->format);
    if (loop == KJTI_POOL_BAGS && vectors <= widest)
        return loops[rows->format][loop][vectors];
    return loops[rows->format][loop][vectors_in_block(vectors, loop == KJTI_POOL_MAX_OF_BAGS ? 4 : 8)];
}

#define DEFINE_SUM(LOOP, VECTORS)                                                                            \
    __attribute__((unused)) static void sum_##LOOP##_##VECTORS(const kjti_terms *terms, int64_t first,       \
                                                               int64_t end, float *out)                      \
    {                                                                                                        \
        if ((VECTORS) <= MOST_VECTORS)                                                                       \
            sum_terms((shape){KJT_ROW_FP32, KJTI_##LOOP, VECTORS}, terms, first, end, out);                  \
    }
UP_TO_8(DEFINE_SUM, POOL_BAGS)
UP_TO_8(DEFINE_SUM, POOL_WEIGHTED_BAGS)

static kjti_sum_fn *sum_for(const kjti_terms *terms)
{
#define LIST_SUM(LOOP, VECTORS) (VECTORS) <= MOST_VECTORS ? sum_##LOOP##_##VECTORS : NULL,
    static kjti_sum_fn *const sums[2][8] = {{UP_TO_8(LIST_SUM, POOL_BAGS)},
                                            {UP_TO_8(LIST_SUM, POOL_WEIGHTED_BAGS)}};
    return sums[terms->factors != NULL][vectors_in_block(((uint32_t)terms->dim + LANES - 1) / LANES, 8) - 1];
}

const kjti_kernels KERNELS = {LANES,   NARROWER, locate,     loop_for,
                              sum_for, narrow,   stream_out, finish_streaming};
