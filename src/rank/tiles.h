/* The machine code for small matrix products, which LIBXSMM writes when a shape is first used. */
#ifndef KJTI_RANK_TILES_H
#define KJTI_RANK_TILES_H

#include <kjt/core.h>

enum {
    KJTI_TILE_LANES = 8, /* a tile's columns are a multiple of this */
    KJTI_TILE_MOST_COLS = 64,
    KJTI_TILE_MOST_ROWS = 24,
    KJTI_TILE_HEIGHTS = 4,
};

/* Any number of rows is a sum of these, so a new number needs no new code. */
static const int kjti_tile_heights[KJTI_TILE_HEIGHTS] = {KJTI_TILE_MOST_ROWS, 6, 3, 1};

typedef struct kjti_tile_shape {
    int64_t cols;
    int64_t depth;
    int64_t a_stride;
    int64_t b_stride;
    int64_t c_stride;
    int64_t a_is_transposed;
} kjti_tile_shape;

/* Adds a b to c, one term after the other. */
typedef void kjti_tile_fn(const float *b, const float *a, float *c);

/* The columns that fill this CPU's registers. */
int64_t kjti_tile_cols(void);

/* A function for each height that a's stride allows, which lasts as long as the process. NULL without LIBXSMM
 * or AVX2, and where a process may not make code. */
kjti_tile_fn *const *kjti_tiles_for(const kjti_tile_shape *shape);

/* Call those only through this. */
void kjti_run_tile(kjti_tile_fn *tile, const float *b, const float *a, float *c);

#endif
