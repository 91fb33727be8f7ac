/* A product is cut into panels of b that stay in the first cache, and each panel meets all rows of a. */
#include "rank/matrix.h"

#include <math.h>

#include "core/memory.h"
#include "rank/tiles.h"

enum {
    PANEL_DEPTH = 128,
    /* Rows of b this far apart compete for the same lines of the cache, so enough rows of a repay a copy. */
    FAR_STRIDE = 128,
    ROWS_WORTH_A_COPY = 48,
};

typedef struct operand {
    kjti_rows_of of;
    bool is_transposed;
} operand;

static operand from_element(operand matrix, int64_t row, int64_t col)
{
    matrix.of.data += matrix.is_transposed ? col * matrix.of.stride + row : row * matrix.of.stride + col;
    return matrix;
}

/* ---- Panels ---- */

typedef float four __attribute__((vector_size(16), aligned(4), may_alias));

static void transpose_square(kjti_rows_of from, kjti_rows_of to)
{
    const four a = *(four *)kjti_row_at(from, 0), b = *(four *)kjti_row_at(from, 1);
    const four c = *(four *)kjti_row_at(from, 2), d = *(four *)kjti_row_at(from, 3);
    for (int i = 0; i < 4; i++)
        *(four *)kjti_row_at(to, i) = (four){a[i], b[i], c[i], d[i]};
}

static void transpose(kjti_rows_of from, int64_t rows, int64_t cols, kjti_rows_of to)
{
    const int64_t whole_rows = rows & ~3, whole_cols = cols & ~3;
    for (int64_t row = 0; row < whole_rows; row += 4)
        for (int64_t col = 0; col < whole_cols; col += 4)
            transpose_square((kjti_rows_of){kjti_row_at(from, row) + col, from.stride},
                             (kjti_rows_of){kjti_row_at(to, col) + row, to.stride});
    for (int64_t row = 0; row < rows; row++)
        for (int64_t col = row < whole_rows ? whole_cols : 0; col < cols; col++)
            kjti_row_at(to, col)[row] = kjti_row_at(from, row)[col];
}

static void copy_rows(kjti_rows_of from, int64_t rows, int64_t cols, kjti_rows_of to)
{
    for (int64_t row = 0; row < rows; row++)
        memcpy(kjti_row_at(to, row), kjti_row_at(from, row), (size_t)cols * sizeof(float));
}

/* Copies a matrix into whole vectors, whose spare lanes are zero. */
static kjti_rows_of pack(operand matrix, int64_t rows, int64_t cols, kjti_rows_of to)
{
    for (int64_t row = 0; cols < to.stride && row < rows; row++)
        memset(kjti_row_at(to, row + 1) - KJTI_TILE_LANES, 0, KJTI_TILE_LANES * sizeof(float));
    if (matrix.is_transposed)
        transpose(matrix.of, cols, rows, to);
    else
        copy_rows(matrix.of, rows, cols, to);
    return to;
}

/* ---- Tiles ---- */

KJTI_ALWAYS_INLINE float multiply_add(float a, float b, float c)
{
#ifdef FP_FAST_FMAF
    return fmaf(a, b, c);
#else
    return a * b + c;
#endif
}

KJTI_ALWAYS_INLINE void add_plain_strip(const kjti_tile_shape *shape, const float *b, const float *a,
                                        float *c, int cols)
{
    const int64_t step = shape->a_is_transposed ? shape->a_stride : 1;
    float sums[KJTI_TILE_MOST_COLS / 2];
    memcpy(sums, c, (size_t)cols * sizeof *c);
    for (int64_t k = 0; k < shape->depth; k++, a += step, b += shape->b_stride)
#pragma GCC unroll 32
        for (int i = 0; i < cols; i++)
            sums[i] = multiply_add(*a, b[i], sums[i]);
    memcpy(c, sums, (size_t)cols * sizeof *c);
}

/* For where there are no tiles of LIBXSMM's. */
static void add_plain_tile(const kjti_tile_shape *shape, const float *b, operand a, float *c, int64_t rows)
{
    enum {
        WIDE = KJTI_TILE_MOST_COLS / 2
    };
    for (int64_t row = 0; row < rows; row++, c += shape->c_stride) {
        int64_t col = 0;
        for (; col + WIDE <= shape->cols; col += WIDE)
            add_plain_strip(shape, b + col, from_element(a, row, 0).of.data, c + col, WIDE);
        for (; col < shape->cols; col += KJTI_TILE_LANES)
            add_plain_strip(shape, b + col, from_element(a, row, 0).of.data, c + col, KJTI_TILE_LANES);
    }
}

static void add_panel(operand a, operand b, kjti_rows_of c, int64_t rows, int64_t cols, int64_t depth)
{
    _Alignas(64) float panel[PANEL_DEPTH * KJTI_TILE_MOST_COLS];
    _Alignas(64) float padded[KJTI_TILE_MOST_ROWS * KJTI_TILE_MOST_COLS];
    const int64_t width = kjti_round_up(cols, KJTI_TILE_LANES);
    const bool is_ragged = cols < width;
    if (b.is_transposed || is_ragged || (b.of.stride >= FAR_STRIDE && rows >= ROWS_WORTH_A_COPY))
        b.of = pack(b, depth, cols, (kjti_rows_of){panel, width});
    const kjti_tile_shape shape = {
        width, depth, a.of.stride, b.of.stride, is_ragged ? width : c.stride, a.is_transposed};
    kjti_tile_fn *const *tiles = kjti_tiles_for(&shape);
    for (int64_t row = 0, i = 0; row < rows; row += kjti_tile_heights[i]) {
        while (kjti_tile_heights[i] > rows - row)
            i++;
        const int64_t height = kjti_tile_heights[i];
        const kjti_rows_of target = {kjti_row_at(c, row), c.stride};
        const kjti_rows_of sums =
            is_ragged ? pack((operand){target}, height, cols, (kjti_rows_of){padded, width}) : target;
        if (tiles && tiles[i])
            kjti_run_tile(tiles[i], b.of.data, from_element(a, row, 0).of.data, sums.data);
        else
            add_plain_tile(&shape, b.of.data, from_element(a, row, 0), sums.data, height);
        if (is_ragged)
            copy_rows(sums, height, cols, target);
    }
}

static void add(operand a, operand b, kjti_rows_of c, int64_t rows, int64_t cols, int64_t depth)
{
    const int64_t step = kjti_tile_cols();
    for (int64_t k = 0; k < depth; k += PANEL_DEPTH)
        for (int64_t col = 0; col < cols; col += step)
            add_panel(from_element(a, 0, k), from_element(b, k, col), kjti_from_column(c, col), rows,
                      kjti_min(step, cols - col), kjti_min(PANEL_DEPTH, depth - k));
}

void kjti_add_ab(kjti_rows_of a, kjti_rows_of b, kjti_rows_of c, int64_t rows, int64_t cols, int64_t depth)
{
    add((operand){a}, (operand){b}, c, rows, cols, depth);
}

void kjti_add_abt(kjti_rows_of a, kjti_rows_of b, kjti_rows_of c, int64_t rows, int64_t cols, int64_t depth)
{
    add((operand){a}, (operand){b, true}, c, rows, cols, depth);
}

void kjti_add_atb(kjti_rows_of a, kjti_rows_of b, kjti_rows_of c, int64_t rows, int64_t cols, int64_t depth)
{
    add((operand){a, true}, (operand){b}, c, rows, cols, depth);
}
