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

/* There is one array for each feature, and four for each kind of mark. */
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

/* One join's way through a batch. Each distinct key is looked up once, and its row read while that is at
 * hand. */
typedef struct joining {
    const kjti_join_spec *join;
    const kjti_side_table *table;
    int64_t *rows; /* for each distinct key: first the key, and then its row */
    int64_t *bags; /* and its bag, which all missing keys share */
    int64_t num_keys;
    int64_t num_bags;
    int64_t missing_bag;
    int64_t *offsets; /* an array for each feature */
} joining;

/* Inlined, since gcc drops calls of a function that only prefetches. */
KJTI_ALWAYS_INLINE void prefetch_after(const joining *job, int64_t index)
{
    const kjti_side_table *table = job->table;
    const uint64_t far = (uint64_t)job->rows[kjti_min(index + AHEAD + AHEAD, job->num_keys - 1)];
    const uint64_t near = (uint64_t)job->rows[kjti_min(index + AHEAD, job->num_keys - 1)];
    __builtin_prefetch(&table->directory[far >> table->shift]);
    kjti_prefetch_side_row(table, table->directory[near >> table->shift]);
}

static kjt_status take_key(const batch *b, joining *job, int64_t index, kjt_error *err)
{
    prefetch_after(job, index);
    const int64_t row = job->rows[index] = kjti_side_row(job->table, (uint64_t)job->rows[index]);
    const bool is_missing = row == job->table->missing_row;
    if (is_missing && job->missing_bag >= 0) {
        job->bags[index] = job->missing_bag;
        return KJT_OK;
    }
    if (is_missing)
        job->missing_bag = job->num_bags;
    job->bags[index] = job->num_bags++;
    for (int64_t f = 0; f < job->join->num_features; f++) {
        kjti_key_column *column = &b->builder->columns[job->join->features[f]];
        KJTI_TRY(kjti_add_side_bag(b->builder, job->join->features[f], job->table, row, f, err));
        job->offsets[f * (b->size + 1) + job->num_bags] = column->num_ended = column->num_entries;
    }
    return KJT_OK;
}

static kjt_status share_side_rows(batch *b, int64_t index, float *dense, int64_t *missing_keys,
                                  kjt_error *err)
{
    const kjti_join_spec *join = &b->spec->joins[index];
    int64_t *keys = take_array(b);
    int64_t *inverse = take_array(b);
    joining job = {join, &b->spec->sides->tables[index], .missing_bag = -1};
    job.rows = take_array(b);
    job.bags = take_array(b);
    job.offsets = b->free_scratch;
    for (int64_t sample = 0; sample < b->size; sample++)
        keys[sample] = (int64_t)mark_at(b, sample, index);
    job.num_keys = kjti_number_pairs(keys, keys, b->size, b->slots, inverse);
    for (int64_t sample = 0; sample < b->size; sample++)
        job.rows[inverse[sample]] = keys[sample];
    for (int64_t f = 0; f < join->num_features; f++) {
        int64_t *offsets = take_array(b);
        offsets[0] = 0;
        kjti_builder_store_apart(b->builder, join->features[f], (kjti_stored_bags){0, offsets, inverse});
    }

    for (int64_t sample = 0, taken = 0; sample < b->size; sample++) {
        if (inverse[sample] == taken)
            KJTI_TRY(take_key(b, &job, taken++, err));
        const int64_t row = job.rows[inverse[sample]];
        inverse[sample] = job.bags[inverse[sample]];
        *missing_keys += row == job.table->missing_row;
        for (int64_t n = 0; dense && n < join->num_dense; n++)
            dense[sample * b->spec->num_dense + join->dense[n]] = kjti_side_dense(job.table, row)[n];
    }
    for (int64_t f = 0; f < join->num_features; f++)
        b->builder->columns[join->features[f]].stored.count = job.num_bags;
    return KJT_OK;
}

kjt_status kjti_share_bags(kjti_sharing *sharing, const kjt_spec *spec, const uint64_t *marks,
                           kjt_builder *builder, float *dense, int64_t *missing_keys, kjt_error *err)
{
    batch b = {spec, marks, builder, builder->num_samples};
    const int64_t num_arrays = spec->num_features + 4 * kjti_num_marks(spec);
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
