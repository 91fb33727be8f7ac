#include "embedding/tiles.h"

#include "core/array.h"
#include "core/memory.h"

enum {
    MOST_TILES = 32,
    MOST_FEATURES = 256,  /* in all listed tiles together */
    EDGES_AHEAD = 8,      /* samples */
    SHORT_LENGTH = 4,     /* the longest mean of bags that count as short */
    SHORT_FLOATS = 16384, /* of a tile whose outputs may be written twice */
};

typedef struct listed_tile {
    kjti_tile tile;
    kjti_tile_fn *run;
    kjti_out_rows out;
    bool staged;
    bool stream;
} listed_tile;

struct kjti_tiler {
    kjti_isa isa;
    const kjti_kernels *widest;
    kjti_tile_limits limits;
    int64_t longest_left_out;
    bool streamed;

    /* Tiles whose rows have been found and not yet read. */
    int64_t num_tiles;
    int64_t num_features;
    int64_t num_rows;
    int64_t num_offsets;
    kjti_row_address *rows;
    float *weights;
    float *staged;
    listed_tile tiles[MOST_TILES];
    const int64_t *features[MOST_FEATURES];
    int64_t offsets[KJTI_LISTED_ROWS + 1]; /* of bags that have lost some of their ids */
    float *marks[KJTI_LISTED_ROWS + 1];
};

/* What an id reads that its table's policy leaves out, where it must read something. It is never written. */
static uint8_t zero_row[KJT_MAX_DIM * sizeof(float)];

static int64_t whole_lines(int64_t bytes)
{
    return kjti_round_up(bytes, KJTI_CACHE_LINE);
}

int64_t kjti_tiler_size(kjti_tile_limits limits)
{
    return whole_lines(sizeof(kjti_tiler)) + whole_lines(limits.staged_floats * (int64_t)sizeof(float)) +
           whole_lines((limits.rows + KJTI_MOST_AHEAD) * (int64_t)(sizeof(kjti_row_address) + sizeof(float)));
}

kjti_tiler *kjti_tiler_start(void *memory, kjti_tile_limits limits, kjti_isa isa)
{
    kjti_tiler *tiler = memset(memory, 0, offsetof(kjti_tiler, tiles));
    tiler->isa = isa;
    tiler->widest = kjti_kernels_for(isa, KJT_MAX_DIM);
    tiler->limits = limits;
    tiler->staged = kjti_advance(memory, whole_lines(sizeof *tiler));
    tiler->rows = kjti_advance(tiler->staged, whole_lines(limits.staged_floats * (int64_t)sizeof(float)));
    tiler->weights = (float *)(tiler->rows + limits.rows + KJTI_MOST_AHEAD);
    return tiler;
}

void kjti_join_strips(kjti_strip *strips, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        const kjti_strip *a = &strips[i - (i > 0)];
        kjti_strip *b = &strips[i];
        b->joins_previous =
            a != b && a->count == b->count && a->pooling == b->pooling && !a->offsets == !b->offsets &&
            !a->weights == !b->weights && a->stream == b->stream && a->staged == b->staged &&
            a->out.type == b->out.type && a->out.stride == b->out.stride &&
            (uintptr_t)b->out.data - (uintptr_t)a->out.data ==
                (uintptr_t)kjti_out_bytes(a->out, a->rows->dim) &&
            a->rows->dim == b->rows->dim && a->rows->format == b->rows->format &&
            a->rows->size == b->rows->size && a->rows->codes_offset == b->rows->codes_offset &&
            a->rows->padding < 0 && b->rows->padding < 0;
    }
}

/* ---- Reading the listed rows ---- */

/* A kernel prefetches for the tile after it as if their rows were alike. This covers what that leaves. */
static void warm_up(const kjti_tile *tile, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        kjti_prefetch_bytes(tile->rows[i], tile->like->size);
}

static void write_staged(const kjti_tiler *tiler, const listed_tile *listed, int64_t width)
{
    const kjti_out_rows out = listed->out;
    const int64_t at_once = width == out.stride ? listed->tile.num_samples : 1;
    const int64_t size = kjti_out_bytes(out, at_once * width);
    for (int64_t sample = 0; sample < listed->tile.num_samples; sample += at_once) {
        const float *floats = tiler->staged + sample * width;
        char *row = kjti_out_row(out, sample);
        if (!listed->stream) {
            tiler->widest->narrow(out.type, floats, at_once * width, (uint16_t *)row);
            continue;
        }
        /* The lines at either end are shared with other tiles, and so must be read. */
        const int64_t later = kjti_out_bytes(out, EDGES_AHEAD * out.stride);
        if (((uintptr_t)row + (uintptr_t)later) % KJTI_CACHE_LINE != 0)
            kjti_prefetch(row, later);
        if (((uintptr_t)row + (uintptr_t)(later + size)) % KJTI_CACHE_LINE != 0)
            kjti_prefetch(row, later + size);
        tiler->widest->stream(out.type, floats, at_once * width, row);
    }
}

static void run_tile(kjti_tiler *tiler, listed_tile *listed)
{
    kjti_tile *tile = &listed->tile;
    const int64_t width = tile->num_features * tile->like->dim;
    tile->out = listed->staged ? tiler->staged : listed->out.data;
    tile->stride = listed->staged ? width : listed->out.stride;
    listed->run(tile);
    tiler->streamed |= listed->stream;
    if (listed->staged)
        write_staged(tiler, listed, width);
}

static void run_listed(kjti_tiler *tiler)
{
    if (tiler->num_tiles == 0)
        return;
    for (int64_t i = 0; i < KJTI_MOST_AHEAD; i++)
        tiler->rows[tiler->num_rows + i] = zero_row;
    warm_up(&tiler->tiles[0].tile, kjti_min(tiler->tiles[0].tile.lookahead, tiler->num_rows));
    for (listed_tile *listed = tiler->tiles; listed < tiler->tiles + tiler->num_tiles; listed++) {
        const kjti_tile *next = &listed[1].tile;
        if (listed + 1 < tiler->tiles + tiler->num_tiles &&
            (next->like->size > listed->tile.like->size || next->lookahead > listed->tile.lookahead))
            warm_up(next, kjti_min(next->lookahead, next->num_rows));
        run_tile(tiler, listed);
    }
    tiler->num_tiles = tiler->num_features = tiler->num_rows = tiler->num_offsets = 0;
}

int64_t kjti_tiler_finish(kjti_tiler *tiler)
{
    run_listed(tiler);
    if (tiler->streamed)
        tiler->widest->finish_streaming();
    return tiler->longest_left_out;
}

/* ---- Listing a tile ---- */

static int64_t count_ids(const kjti_strip *strip, kjti_patch patch)
{
    return kjti_ids_before(strip, patch.end) - kjti_ids_before(strip, patch.first);
}

static kjt_array ids_of(const kjti_strip *strip, kjti_patch patch)
{
    const int64_t first = kjti_ids_before(strip, patch.first);
    return (kjt_array){kjti_advance(strip->ids.data, first * kjti_type_size(strip->ids.type)),
                       count_ids(strip, patch), strip->ids.type, 0};
}

static int64_t choose_lookahead(kjti_patch patch)
{
    /* A table this small stays in cache, where prefetch only costs time. */
    const kjti_rows *rows = patch.strips->rows;
    if (patch.num_strips == 1 && patch.strips->count > 64 && rows->num_rows * rows->stride <= 256 << 10)
        return 0;
    return kjti_lookahead_for(rows->size);
}

/* Makes room for a tile, which the caller fills in and then lists. */
static listed_tile *begin_tile(kjti_tiler *tiler, kjti_patch patch, int64_t num_rows, int64_t num_offsets)
{
    if (tiler->num_tiles == MOST_TILES || tiler->num_features + patch.num_strips > MOST_FEATURES ||
        tiler->num_rows + num_rows > KJTI_LISTED_ROWS ||
        tiler->num_offsets + num_offsets > KJTI_LISTED_ROWS + 1)
        run_listed(tiler);
    const kjti_strip *strip = patch.strips;
    listed_tile *listed = &tiler->tiles[tiler->num_tiles];
    listed->tile = (kjti_tile){
        .like = strip->rows,
        .num_samples = patch.end - patch.first,
        .num_features = patch.num_strips,
        .rows = tiler->rows + tiler->num_rows,
        .num_rows = num_rows,
        .lookahead = choose_lookahead(patch),
        .weights = strip->weights ? tiler->weights + tiler->num_rows : NULL,
        .offsets = tiler->features + tiler->num_features,
        .mean = strip->pooling == KJT_POOL_MEAN,
        .scratch = tiler->marks,
        .stream = strip->stream && !strip->staged,
        .halves = kjti_is_narrow(strip->out) && !strip->staged ? strip->out.type : KJT_NONE,
    };
    listed->staged = strip->staged;
    listed->stream = strip->stream;
    listed->out = strip->out;
    listed->out.data = kjti_out_row(strip->out, patch.first);
    return listed;
}

static void list_tile(kjti_tiler *tiler, listed_tile *listed, kjti_loop loop)
{
    const kjti_tile *tile = &listed->tile;
    listed->run = kjti_kernels_for(tiler->isa, tile->like->dim)->loop_for(loop, tile->like);
    tiler->num_tiles++;
    tiler->num_features += tile->num_features;
    tiler->num_rows += tile->num_rows;
}

/* The loop for short bags avoids a mispredicted branch for each bag, but first clears its outputs. That pays
 * where lengths vary, unless the time goes to waiting for memory, which hides mispredictions anyway. */
static kjti_loop loop_for_bags(const kjti_tiler *tiler, const kjti_tile *tile, const kjti_strip *strip)
{
    if (strip->pooling == KJT_POOL_MAX)
        return KJTI_POOL_MAX_OF_BAGS;
    const int64_t dim = tile->like->dim;
    const int64_t samples = tile->num_samples;
    bool lengths_vary = samples == 1;
    for (int64_t i = 0; i < tile->num_features && !lengths_vary; i++)
        lengths_vary = tile->offsets[i][samples] - tile->offsets[i][0] !=
                       samples * (tile->offsets[i][1] - tile->offsets[i][0]);
    const int64_t mean_length = strip->output_is_cached ? SHORT_LENGTH : 1;
    const int64_t lanes = kjti_kernels_for(tiler->isa, dim)->lanes;
    const bool is_short = lengths_vary && !tile->stream && tile->num_rows <= KJTI_LISTED_ROWS &&
                          tile->num_rows <= mean_length * samples * tile->num_features &&
                          dim <= KJTI_MOST_SHORT(lanes) * lanes;
    if (is_short)
        return tile->weights ? KJTI_POOL_SHORT_WEIGHTED_BAGS : KJTI_POOL_SHORT_BAGS;
    return tile->weights ? KJTI_POOL_WEIGHTED_BAGS : KJTI_POOL_BAGS;
}

/* The row that an id reads, or -1 for none. */
static int64_t settle_id(const kjti_strip *strip, int64_t index)
{
    const int64_t id = kjt_int_at(strip->ids, index);
    if (__builtin_expect(!kjti_is_bad_id(strip->rows, id), 1))
        return id;
    if (!atomic_load_explicit(strip->saw_bad_id, memory_order_relaxed))
        atomic_store_explicit(strip->saw_bad_id, true, memory_order_relaxed);
    return kjti_row_for_bad_id(strip->rows, id);
}

/* The slow way for one strip, which deals with padding and with ids outside the table. */
static void list_with_care(kjti_tiler *tiler, kjti_patch patch)
{
    const kjti_strip *strip = patch.strips;
    const kjti_rows *table = strip->rows;
    listed_tile *listed = begin_tile(tiler, patch, count_ids(strip, patch), patch.end - patch.first + 1);
    kjti_row_address *rows = tiler->rows + tiler->num_rows;
    if (!strip->offsets) {
        for (int64_t i = patch.first; i < patch.end; i++) {
            const int64_t row = settle_id(strip, i);
            *rows++ = row < 0 ? zero_row : table->data + row * table->stride;
        }
        list_tile(tiler, listed, KJTI_DECODE_ROWS);
        return;
    }
    int64_t *offsets = tiler->offsets + tiler->num_offsets;
    int64_t kept = offsets[0] = 0;
    for (int64_t bag = patch.first; bag < patch.end; offsets[++bag - patch.first] = kept) {
        for (int64_t i = strip->offsets[bag]; i < strip->offsets[bag + 1]; i++) {
            const int64_t row = settle_id(strip, i);
            rows[kept] = table->data + kjti_max(row, 0) * table->stride;
            if (strip->weights)
                tiler->weights[tiler->num_rows + kept] = strip->weights[i];
            kept += row >= 0 && row != table->padding;
        }
    }
    tiler->features[tiler->num_features] = offsets;
    tiler->num_offsets += patch.end - patch.first + 1;
    listed->tile.num_rows = kept;
    list_tile(tiler, listed, loop_for_bags(tiler, &listed->tile, strip));
}

static bool has_single_ids(kjti_patch patch, int64_t num_rows)
{
    const kjti_strip *strips = patch.strips;
    if (num_rows != (patch.end - patch.first) * patch.num_strips || strips->weights ||
        strips->pooling == KJT_POOL_MAX)
        return false;
    int64_t differences = 0;
    for (int64_t s = 0; s < patch.num_strips && differences == 0; s++) {
        const int64_t *offsets = strips[s].offsets;
        if (s > 0 && offsets == strips[s - 1].offsets)
            continue;
        for (int64_t i = patch.first; i < patch.end; i++)
            differences |= offsets[i + 1] - offsets[i] - 1;
    }
    return differences == 0;
}

/* False, with nothing listed, if an id is outside its table. */
static bool list_quickly(kjti_tiler *tiler, kjti_patch patch, int64_t num_rows)
{
    listed_tile *listed = begin_tile(tiler, patch, num_rows, 0);
    const bool pools = patch.strips->offsets != NULL;
    const bool singles = !pools || has_single_ids(patch, num_rows);
    for (int64_t s = 0, at = tiler->num_rows; s < patch.num_strips; s++) {
        const kjti_strip *strip = &patch.strips[s];
        const kjt_array ids = ids_of(strip, patch);
        if (!tiler->widest->locate(strip->rows, ids, tiler->rows + at, singles ? patch.num_strips : 1))
            return false;
        if (!singles)
            tiler->features[tiler->num_features + s] = strip->offsets + patch.first;
        if (!singles && strip->weights)
            kjti_copy(tiler->weights + at, strip->weights + strip->offsets[patch.first],
                      ids.count * (int64_t)sizeof(float));
        at += singles ? 1 : ids.count;
    }
    list_tile(tiler, listed,
              !pools    ? KJTI_DECODE_ROWS
              : singles ? KJTI_POOL_SINGLES
                        : loop_for_bags(tiler, &listed->tile, patch.strips));
    return true;
}

static void list(kjti_tiler *tiler, kjti_patch patch, int64_t num_rows)
{
    const bool pads = patch.strips->offsets && patch.strips->rows->padding >= 0;
    if (!pads && list_quickly(tiler, patch, num_rows))
        return;
    for (int64_t s = 0; s < patch.num_strips; s++)
        list_with_care(tiler, (kjti_patch){patch.strips + s, 1, patch.first, patch.end});
}

/* ---- Cutting a patch into tiles ---- */

/* The most outputs in a tile. Those that are written twice must stay in cache between. */
static int64_t most_floats(const kjti_tiler *tiler, const kjti_strip *strip)
{
    if (strip->staged)
        return tiler->limits.staged_floats;
    return strip->offsets && strip->offsets[strip->count] - strip->offsets[0] != strip->count
               ? kjti_max(SHORT_FLOATS, strip->rows->dim)
               : INT64_MAX;
}

/* One strip, whose samples are too many for one tile. */
static void cut_by_samples(kjti_tiler *tiler, kjti_patch patch)
{
    const kjti_strip *strip = patch.strips;
    const int64_t most_samples = kjti_min(most_floats(tiler, strip) / strip->rows->dim, KJTI_LISTED_ROWS);
    for (kjti_patch part = patch; part.first < patch.end; part.first = part.end) {
        part.end = kjti_min(part.first + most_samples, patch.end);
        while (count_ids(strip, part) > KJTI_LISTED_ROWS && part.end - part.first > 1)
            part.end =
                part.first + kjti_max((part.end - part.first) * KJTI_LISTED_ROWS / count_ids(strip, part), 1);
        if (count_ids(strip, part) > tiler->limits.rows)
            tiler->longest_left_out = kjti_max(tiler->longest_left_out, count_ids(strip, part));
        else
            list(tiler, part, count_ids(strip, part));
    }
}

static void cut_by_strips(kjti_tiler *tiler, kjti_patch patch)
{
    const kjti_strip *const end = patch.strips + patch.num_strips;
    for (kjti_patch part = patch; part.strips < end; part.strips += part.num_strips) {
        const int64_t floats = (patch.end - patch.first) * part.strips->rows->dim;
        int64_t room = most_floats(tiler, part.strips) - floats;
        int64_t num_rows = count_ids(part.strips, part);
        part.num_strips = 1;
        if (room < 0 || num_rows > KJTI_LISTED_ROWS) {
            cut_by_samples(tiler, part);
            continue;
        }
        for (const kjti_strip *next = part.strips + 1; next < end && next->joins_previous; next++) {
            const int64_t more = count_ids(next, part);
            if ((room -= floats) < 0 || num_rows + more > KJTI_LISTED_ROWS ||
                part.num_strips == MOST_FEATURES)
                break;
            num_rows += more;
            part.num_strips++;
        }
        list(tiler, part, num_rows);
    }
}

void kjti_tile_patch(kjti_tiler *tiler, kjti_patch patch)
{
    if (patch.num_strips == 1) {
        cut_by_samples(tiler, patch);
        return;
    }
    int64_t samples = patch.end - patch.first;
    const int64_t least = kjti_least_samples(patch.strips);
    if (samples > least) {
        int64_t num_ids = 1;
        for (int64_t s = 0; s < patch.num_strips; s++)
            num_ids += count_ids(&patch.strips[s], patch);
        const int64_t fitting =
            kjti_min(kjti_max(samples * KJTI_LISTED_ROWS / num_ids, least), KJTI_LISTED_ROWS);
        samples = kjti_ceil_div(samples, kjti_ceil_div(samples, fitting));
    }
    for (kjti_patch part = patch; part.first < patch.end; part.first = part.end) {
        part.end = kjti_min(part.first + samples, patch.end);
        cut_by_strips(tiler, part);
    }
}

void kjti_tile_long_bags(kjti_tiler *tiler, kjti_patch patch, int64_t longer_than)
{
    for (const kjti_strip *strip = patch.strips; strip < patch.strips + patch.num_strips; strip++) {
        for (kjti_patch bag = {strip, 1, patch.first, patch.first + 1}; bag.first < patch.end;
             bag.first = bag.end++)
            if (count_ids(strip, bag) > longer_than)
                list(tiler, bag, count_ids(strip, bag));
    }
}
