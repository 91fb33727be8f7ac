#include "rows/side_files.h"

#include <stdlib.h>

#include "jagged/tensor.h"
#include "rows/batcher.h"

enum {
    BATCH_SIZE = 16384,
    AHEAD = 16,
    FEW_ENTRIES = 16,
};

/* A row of the file that has a key. */
typedef struct entry {
    uint64_t key;
    int64_t row;
} entry;

/* The file's rows in its own order, laid out as in a side table. */
typedef struct side_file {
    const kjt_spec *spec;
    const kjti_join_spec *join;
    kjt_file_desc desc;
    int64_t num_rows;
    kjti_buffer entries;
    kjti_buffer lines;
    kjti_buffer offsets;
    kjti_buffer ids;
    kjti_buffer weights;
    kjti_buffer dense;
    kjti_buffer sorted;
} side_file;

static int64_t num_entries(const side_file *file)
{
    return file->entries.size / (int64_t)sizeof(entry);
}

/* ---- Reading ---- */

static kjt_status keep_batch(side_file *file, const kjt_tensor *batch, const kjti_samples *samples,
                             kjt_error *err)
{
    const int64_t size = batch->batch_size;
    const int64_t num_features = file->join->num_features;
    KJTI_TRY(kjti_check_count(file->num_rows + size, KJT_MAX_SIDE_ROWS, "the number of rows", err));
    KJTI_TRY(kjti_buffer_append(&file->lines, samples->lines.data, samples->lines.size, err));
    KJTI_TRY(kjti_buffer_append(&file->dense, samples->encoder.dense.data,
                                size * file->join->num_dense * (int64_t)sizeof(float), err));
    KJTI_TRY(kjti_buffer_reserve(&file->entries, size * (int64_t)sizeof(entry), err));
    KJTI_TRY(kjti_buffer_reserve(&file->offsets, size * num_features * (int64_t)sizeof(int64_t), err));
    KJTI_TRY(kjti_buffer_reserve(&file->ids, batch->values.count * (int64_t)sizeof(int64_t), err));
    KJTI_TRY(kjti_buffer_reserve(&file->weights, batch->weights.count * (int64_t)sizeof(float), err));
    const kjti_feature *keys = &batch->features[num_features];
    for (int64_t sample = 0; sample < size; sample++, file->num_rows++) {
        if (kjti_bag_length(keys, sample) > 1)
            return kjti_fail(err, KJT_ERR_FORMAT, "%s %" PRId64 ": the key is a list",
                             samples->layout->row_noun, ((const int64_t *)samples->lines.data)[sample]);
        if (kjti_bag_length(keys, sample) == 1)
            kjti_buffer_put(&file->entries,
                            &(entry){((const uint64_t *)keys->values)[keys->offsets[sample]], file->num_rows},
                            sizeof(entry));
        for (const kjti_feature *feature = batch->features; feature < keys; feature++) {
            for (int64_t i = feature->offsets[sample]; i < feature->offsets[sample + 1]; i++) {
                kjti_buffer_put(&file->ids, (const int64_t *)feature->values + i, sizeof(int64_t));
                if (feature->weights)
                    kjti_buffer_put(&file->weights, feature->weights + i, sizeof(float));
            }
            kjti_buffer_put(&file->offsets, &(int64_t){file->ids.size / (int64_t)sizeof(int64_t)},
                            sizeof(int64_t));
        }
    }
    return KJT_OK;
}

static kjt_status read_rows(side_file *file, kjti_batcher *batcher, kjt_error *err)
{
    KJTI_TRY(kjti_buffer_append(&file->offsets, &(int64_t){0}, sizeof(int64_t), err));
    KJTI_TRY(kjti_batcher_open(batcher, file->join->side, &file->desc, err));
    for (;;) {
        kjt_tensor *batch = NULL;
        KJTI_TRY(kjti_batcher_next(batcher, BATCH_SIZE, &batch, err));
        if (!batch)
            return KJT_OK;
        const kjt_status status = keep_batch(file, batch, &batcher->samples, err);
        kjt_tensor_free(batch);
        KJTI_TRY(status);
    }
}

/* ---- Sorting. Keys are hashes, so their top bits nearly do it. ---- */

static int compare_entries(const void *left, const void *right)
{
    const entry *a = left;
    const entry *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : (a->row > b->row) - (a->row < b->row);
}

static void sort_few(entry *entries, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        const entry moving = entries[i];
        int64_t place = i;
        for (; place > 0 && entries[place - 1].key > moving.key; place--)
            entries[place] = entries[place - 1];
        entries[place] = moving;
    }
}

static kjt_status sort_entries(side_file *file, kjt_error *err)
{
    const entry *entries = (const entry *)file->entries.data;
    const int64_t count = num_entries(file);
    const int shift = __builtin_clzll((uint64_t)count / 4 | 2) + 1;
    const int64_t num_runs = (int64_t)(UINT64_MAX >> shift) + 1;
    entry *sorted = kjti_buffer_reuse(&file->sorted, count, sizeof *sorted, err);
    uint32_t *next = sorted ? kjti_alloc_zeroed(num_runs + 1, sizeof *next, err) : NULL;
    if (!next)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < count; i++)
        next[(entries[i].key >> shift) + 1]++;
    for (int64_t run = 0; run < num_runs; run++)
        next[run + 1] += next[run];
    for (int64_t i = 0; i < count; i++)
        sorted[next[entries[i].key >> shift]++] = entries[i];
    for (int64_t run = 0, start = 0; run < num_runs; start = next[run++]) {
        if (next[run] - start <= FEW_ENTRIES)
            sort_few(sorted + start, next[run] - start);
        else
            qsort(sorted + start, (size_t)(next[run] - start), sizeof *sorted, compare_entries);
    }
    kjt_free(next);
    return KJT_OK;
}

/* Only hashes are kept, so the file is read again for the key itself. */
static kjti_span text_of_key(const side_file *file, int64_t row, kjti_batcher *batcher,
                             char room[KJTI_INTEGER_TEXT])
{
    kjt_file_desc desc = file->desc;
    desc.num_threads = 1;
    kjt_status status = kjti_batcher_open(batcher, file->join->side, &desc, NULL);
    for (int64_t left = row + 1; status == KJT_OK && left > 0; left -= BATCH_SIZE) {
        kjt_tensor *batch = NULL;
        status = kjti_batcher_next(batcher, kjti_min(left, BATCH_SIZE), &batch, NULL);
        kjt_tensor_free(batch);
    }
    kjti_value key = {KJTI_NO_VALUE};
    if (status == KJT_OK && batcher->num_samples == row + 1) {
        const kjti_cell cell =
            kjti_cell_at(&batcher->row, batcher->input.layout.positions[file->join->num_features]);
        (void)kjti_read_item(&cell, 0, &key, NULL);
    }
    return key.kind == KJTI_TEXT      ? key.text
           : key.kind == KJTI_INTEGER ? kjti_integer_text(key.integer, room)
                                      : kjti_span_of("?");
}

static kjt_status count_keys(const side_file *file, int64_t *num_keys, kjt_error *err)
{
    const entry *sorted = (const entry *)file->sorted.data;
    const entry *first_repeat = NULL;
    *num_keys = num_entries(file);
    for (const entry *at = sorted + 1; at < sorted + num_entries(file); at++) {
        *num_keys -= at->key == at[-1].key;
        if (at->key == at[-1].key && (!first_repeat || at->row < first_repeat->row))
            first_repeat = at;
    }
    if (!first_repeat || file->join->many)
        return KJT_OK;
    const int64_t *lines = (const int64_t *)file->lines.data;
    char room[KJTI_INTEGER_TEXT];
    kjti_batcher again = {0};
    const kjti_span key = text_of_key(file, first_repeat->row, &again, room);
    (void)kjti_fail(err, KJT_ERR_FORMAT,
                    "%s: line %" PRId64 " repeats the key '%.*s' of line %" PRId64
                    "; to gather a key's rows into one bag, set \"many\": true",
                    file->desc.path, lines[first_repeat->row], KJTI_QUOTED(key), lines[first_repeat[-1].row]);
    kjti_batcher_free(&again);
    return KJT_ERR_FORMAT;
}

/* ---- The table ---- */

typedef struct draft {
    uint64_t *keys;
    int64_t *offsets;
    int64_t *ids;
    float *weights;
    float *dense;
    int64_t num_rows;
    int64_t num_ids;
} draft;

static void add_bag(const side_file *file, const entry *first, const entry *end, int64_t index, draft *table)
{
    const int64_t start = table->num_ids;
    for (const entry *at = first; at < end; at++) {
        const int64_t *offsets =
            (const int64_t *)file->offsets.data + at->row * file->join->num_features + index;
        for (int64_t i = offsets[0]; i < offsets[1]; i++, table->num_ids++) {
            table->ids[table->num_ids] = ((const int64_t *)file->ids.data)[i];
            if (table->weights)
                table->weights[table->num_ids] = ((const float *)file->weights.data)[i];
        }
    }
    const kjti_feature_spec *feature = &file->spec->features[file->join->features[index]];
    float *weights = table->weights ? table->weights + start : NULL;
    const kjti_bag bag = {kjt_i64(table->ids + start, table->num_ids - start), sizeof(int64_t), weights};
    if (feature->selects)
        table->num_ids = start + kjti_select(&feature->selection, bag, table->ids + start, weights);
    if (feature->has_default && table->num_ids == start) {
        table->ids[table->num_ids++] = feature->default_id;
        if (weights)
            *weights = 1;
    }
    table->offsets[table->num_rows * file->join->num_features + index + 1] = table->num_ids;
}

/* With no entries, it is the row of a missing key. */
static kjt_status add_row(const side_file *file, const entry *first, const entry *end, draft *table,
                          kjt_error *err)
{
    const kjti_join_spec *join = file->join;
    for (int64_t f = 0; f < join->num_features; f++)
        add_bag(file, first, end, f, table);
    float *dense = table->dense + table->num_rows++ * join->num_dense;
    for (int64_t n = 0; n < join->num_dense; n++) {
        const kjti_number_spec *number = &join->side->dense[n];
        if (first < end)
            dense[n] = ((const float *)file->dense.data)[first->row * join->num_dense + n];
        else
            KJTI_TRY(kjti_transform_number(number, number->default_value, &dense[n], err));
    }
    return KJT_OK;
}

static kjt_status fill_rows(const side_file *file, draft *table, kjt_error *err)
{
    const int64_t *offsets = (const int64_t *)file->offsets.data;
    const entry *first = (const entry *)file->sorted.data;
    const entry *const last = first + num_entries(file);
    table->offsets[0] = 0;
    for (const entry *end = first; first < last; first = end) {
        if (last - first > AHEAD + AHEAD) {
            __builtin_prefetch(&offsets[first[AHEAD + AHEAD].row * file->join->num_features]);
            __builtin_prefetch((const float *)file->dense.data + first[AHEAD].row * file->join->num_dense);
            __builtin_prefetch((const int64_t *)file->ids.data +
                               offsets[first[AHEAD].row * file->join->num_features]);
        }
        while (end < last && end->key == first->key)
            end++;
        table->keys[table->num_rows] = first->key;
        KJTI_TRY(add_row(file, first, end, table, err));
    }
    return add_row(file, last, last, table, err);
}

static kjt_status make_table(side_file *file, kjti_arena *arena, kjti_side_table *table, kjt_error *err)
{
    const kjti_join_spec *join = file->join;
    int64_t num_keys = 0;
    KJTI_TRY(sort_entries(file, err));
    KJTI_TRY(count_keys(file, &num_keys, err));
    int64_t most_ids = file->ids.size / (int64_t)sizeof(int64_t);
    for (int64_t f = 0; f < join->num_features; f++)
        most_ids += file->spec->features[join->features[f]].has_default ? num_keys + 1 : 0;
    draft made = {
        kjti_arena_alloc(arena, num_keys, sizeof *made.keys, err),
        kjti_arena_alloc(arena, (num_keys + 1) * join->num_features + 1, sizeof *made.offsets, err),
        kjti_arena_alloc(arena, most_ids, sizeof *made.ids, err),
        file->spec->has_weights ? kjti_arena_alloc(arena, most_ids, sizeof *made.weights, err) : NULL,
        kjti_arena_alloc(arena, (num_keys + 1) * join->num_dense, sizeof *made.dense, err),
    };
    if (!made.keys || !made.offsets || !made.ids || (file->spec->has_weights && !made.weights) || !made.dense)
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(fill_rows(file, &made, err));
    *table = (kjti_side_table){num_keys,     join->num_features, join->num_dense, made.num_ids, made.keys,
                               made.offsets, made.ids,           made.weights,    made.dense};
    return KJT_OK;
}

static kjt_status read_table(const kjt_spec *spec, int64_t index, int64_t num_threads, kjt_error *err)
{
    kjti_sides *sides = spec->sides;
    const kjti_join_spec *join = &spec->joins[index];
    side_file file = {spec, join, {.struct_size = sizeof file.desc, .num_threads = num_threads}};
    file.desc.flags = KJT_READ_DENSE | (join->pad_short_rows ? KJT_READ_PAD_SHORT_ROWS : 0);
    file.desc.path =
        kjti_arena_join(&sides->arena, *join->file == '/' ? "" : sides->folder, join->file, "", err);
    kjti_batcher batcher = {0};
    kjt_status status = file.desc.path ? read_rows(&file, &batcher, err) : KJT_ERR_NO_MEMORY;
    kjti_batcher_free(&batcher);
    if (status == KJT_OK)
        status = make_table(&file, &sides->arena, &sides->tables[index], err);
    kjti_buffer *const buffers[] = {&file.entries, &file.lines, &file.offsets, &file.ids,
                                    &file.weights, &file.dense, &file.sorted};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
        kjti_buffer_free(buffers[i]);
    return status;
}

static kjt_status prepare_tables(const kjt_spec *spec, int64_t num_threads, kjt_error *err)
{
    for (int64_t j = 0; j < spec->num_joins; j++) {
        kjti_side_table *table = &spec->sides->tables[j];
        kjt_status status = table->offsets ? KJT_OK : read_table(spec, j, num_threads, err);
        if (status == KJT_OK && !table->directory)
            status = kjti_index_side_table(table, &spec->sides->arena, err);
        if (status != KJT_OK) {
            kjti_prefix_error(err, "join '%s'", spec->joins[j].name);
            return status;
        }
    }
    return KJT_OK;
}

kjt_status kjti_prepare_sides(const kjt_spec *spec, int64_t num_threads, kjt_error *err)
{
    kjti_sides *sides = spec->sides;
    if (!sides || atomic_load(&sides->ready))
        return KJT_OK;
    (void)pthread_mutex_lock(&sides->lock);
    const kjt_status status = prepare_tables(spec, num_threads, err);
    atomic_store(&sides->ready, status == KJT_OK);
    (void)pthread_mutex_unlock(&sides->lock);
    return status;
}
