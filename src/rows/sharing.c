#include "rows/sharing.h"

#include "jagged/numbering.h"

enum {
    AHEAD = 16 /* rows, for each step of a side table's chain of loads */
};

typedef struct batch {
    const kjt_spec *spec;
    const uint64_t *marks;
    kjt_builder *builder;
    int64_t size;
    int64_t *free_scratch;
    uint64_t *slots;
} batch;

/* There is one array for each feature, and three for each kind of mark. */
static int64_t *take_array(batch *b)
{
    int64_t *array = b->free_scratch;
    b->free_scratch += b->size + 1;
    return array;
}

static uint64_t mark_at(const batch *b, int64_t sample, int64_t mark)
{
    return b->marks[sample * kjti_num_marks(b->spec) + mark];
}

/* ---- Exploded rows. Only a row's first sample has entries. ---- */

static void share_rows(batch *b)
{
    int64_t *inverse = take_array(b);
    int64_t num_bags = 0;
    for (int64_t sample = 0; sample < b->size; sample++)
        inverse[sample] = (num_bags += (int64_t)mark_at(b, sample, b->spec->num_joins)) - 1;
    const int64_t *ends = (const int64_t *)b->builder->ends.data;
    for (int64_t k = 0; k < b->spec->num_features; k++) {
        if (!b->spec->features[k].per_row)
            continue;
        int64_t *offsets = take_array(b);
        offsets[0] = 0;
        for (int64_t sample = 0; sample < b->size; sample++)
            offsets[inverse[sample] + 1] = ends[sample * b->spec->num_features + k];
        b->builder->columns[k].stored = (kjti_stored_bags){num_bags, offsets, inverse};
    }
}

/* ---- Joins ---- */

/* Turns keys into rows. */
static void find_rows(const kjti_side_table *table, int64_t *keys, int64_t count)
{
    for (int64_t i = -2 * (int64_t)AHEAD; i < count; i++) {
        const int64_t far = kjti_min(i + AHEAD + AHEAD, count - 1);
        const int64_t near = kjti_min(kjti_max(i + AHEAD, 0), count - 1);
        __builtin_prefetch(&table->directory[(uint64_t)keys[far] >> table->shift]);
        kjti_prefetch_side_row(table, table->directory[(uint64_t)keys[near] >> table->shift]);
        if (i >= 0)
            keys[i] = kjti_side_row(table, (uint64_t)keys[i]);
    }
}

static kjt_status gather_bags(batch *b, const kjti_join_spec *join, const kjti_side_table *table,
                              const int64_t *rows, kjti_stored_bags bags, kjt_error *err)
{
    int64_t *const first_offsets = b->free_scratch;
    for (int64_t f = 0; f < join->num_features; f++) {
        int64_t *offsets = take_array(b);
        offsets[0] = 0;
        bags.offsets = offsets;
        kjti_builder_store_apart(b->builder, join->features[f], bags);
    }
    for (int64_t i = 0; i < bags.count; i++) {
        kjti_prefetch_side_row(table, rows[kjti_min(i + AHEAD, bags.count - 1)]);
        for (int64_t f = 0; f < join->num_features; f++) {
            kjti_key_column *column = &b->builder->columns[join->features[f]];
            KJTI_TRY(kjti_add_side_bag(b->builder, join->features[f], table, rows[i], f, err));
            first_offsets[f * (b->size + 1) + i + 1] = column->num_ended = column->num_entries;
        }
    }
    return KJT_OK;
}

static void gather_dense(const batch *b, const kjti_join_spec *join, const kjti_side_table *table,
                         const int64_t *rows, float *dense)
{
    for (int64_t sample = 0; sample < b->size; sample++, dense += b->spec->num_dense) {
        __builtin_prefetch(kjti_side_dense(table, rows[kjti_min(sample + AHEAD, b->size - 1)]));
        for (int64_t n = 0; n < join->num_dense; n++)
            dense[join->dense[n]] = kjti_side_dense(table, rows[sample])[n];
    }
}

static kjt_status share_side_rows(batch *b, int64_t index, float *dense, int64_t *missing_keys,
                                  kjt_error *err)
{
    const kjti_join_spec *join = &b->spec->joins[index];
    const kjti_side_table *table = &b->spec->sides->tables[index];
    int64_t *rows = take_array(b);
    for (int64_t sample = 0; sample < b->size; sample++)
        rows[sample] = (int64_t)mark_at(b, sample, index);
    find_rows(table, rows, b->size);
    for (int64_t sample = 0; sample < b->size; sample++)
        *missing_keys += rows[sample] == table->missing_row;
    if (dense && join->num_dense > 0)
        gather_dense(b, join, table, rows, dense);
    if (join->num_features == 0)
        return KJT_OK;

    int64_t *inverse = take_array(b);
    int64_t *distinct = take_array(b);
    const int64_t count = kjti_number_pairs(rows, rows, b->size, b->slots, inverse);
    for (int64_t sample = 0; sample < b->size; sample++)
        distinct[inverse[sample]] = rows[sample];
    return gather_bags(b, join, table, distinct, (kjti_stored_bags){count, NULL, inverse}, err);
}

kjt_status kjti_share_bags(kjti_sharing *sharing, const kjt_spec *spec, const uint64_t *marks,
                           kjt_builder *builder, float *dense, int64_t *missing_keys, kjt_error *err)
{
    batch b = {spec, marks, builder, builder->num_samples};
    const int64_t num_arrays = spec->num_features + 3 * kjti_num_marks(spec);
    b.free_scratch =
        kjti_buffer_reuse(&sharing->scratch, kjti_mul(num_arrays, b.size + 1), sizeof(int64_t), err);
    b.slots = kjti_buffer_reuse(&sharing->slots, kjti_num_slots(b.size), sizeof *b.slots, err);
    if (!b.free_scratch || !b.slots)
        return KJT_ERR_NO_MEMORY;
    if (kjti_has_column(spec->explode.column))
        share_rows(&b);
    for (int64_t j = 0; j < spec->num_joins; j++)
        KJTI_TRY(share_side_rows(&b, j, dense, &missing_keys[j], err));
    return KJT_OK;
}

void kjti_sharing_free(kjti_sharing *sharing)
{
    kjti_buffer_free(&sharing->scratch);
    kjti_buffer_free(&sharing->slots);
}
