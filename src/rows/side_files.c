#include "rows/side_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "jagged/tensor.h"
#include "rows/batcher.h"
#include "text/spelling.h"

enum {
    BATCH_SIZE = 8192,
    AHEAD = 16,
    FEW_ENTRIES = 16,
};

typedef struct entry {
    uint64_t key;
    int64_t row;
} entry;

typedef struct side_file {
    const kjt_spec *spec;
    const kjti_join_spec *join;
    kjt_file_desc desc;
    kjti_side_table rows; /* those that have a key, in the file's order */
    kjti_buffer words;
    int64_t num_rows;
    entry *sorted;
    kjti_buffer weights; /* of the row that is being made */
} side_file;

/* ---- Writing a row. Its ids come first, since its weights lie after the last. ---- */

typedef struct draft {
    uint64_t *head;
    int64_t *ids;
    float *weights; /* or NULL */
    int64_t num_ids;
} draft;

static inline kjt_status begin_row(side_file *file, uint64_t *head, uint64_t key, int64_t most_ids,
                                   draft *row, kjt_error *err)
{
    const int64_t head_size = kjti_side_head(&file->rows);
    *row = (draft){head, (int64_t *)head + head_size};
    memset(&head[head_size - 1], 0, sizeof *head);
    head[0] = key;
    if (file->rows.weighted &&
        !(row->weights = kjti_buffer_reuse(&file->weights, most_ids + 1, sizeof(float), err)))
        return KJT_ERR_NO_MEMORY;
    return KJT_OK;
}

static inline void add_ids(draft *row, kjti_bag bag)
{
    for (int64_t i = 0; i < bag.ids.count; i++)
        row->ids[row->num_ids + i] = ((const int64_t *)bag.ids.data)[i];
    for (int64_t i = 0; row->weights && i < bag.ids.count; i++)
        row->weights[row->num_ids + i] = bag.weights ? bag.weights[i] : 1;
    row->num_ids += bag.ids.count;
}

static inline void end_bag(draft *row, int64_t feature)
{
    ((uint32_t *)(row->head + 1))[feature] = (uint32_t)row->num_ids;
}

static inline float *dense_of(const side_file *file, const draft *row)
{
    return (float *)(row->head + 1) + file->join->num_features;
}

/* Returns its words. */
static inline int64_t end_row(const side_file *file, draft *row)
{
    if (row->weights) {
        row->weights[row->num_ids] = 0;
        memcpy(row->ids + row->num_ids, row->weights, (size_t)(row->num_ids + 1) / 2 * sizeof(uint64_t));
    }
    return kjti_side_row_size(&file->rows, row->num_ids);
}

/* ---- Reading ---- */

static kjt_status keep_row(side_file *file, const kjt_tensor *batch, int64_t sample, const float *dense,
                           kjt_error *err)
{
    const kjti_feature *keys = &batch->features[file->join->num_features];
    draft row;
    KJTI_TRY(begin_row(file, (uint64_t *)(file->words.data + file->words.size),
                       ((const uint64_t *)keys->values)[keys->offsets[sample]], batch->values.count, &row,
                       err));
    for (const kjti_feature *feature = batch->features; feature < keys; feature++) {
        const int64_t first = feature->offsets[sample];
        add_ids(&row, (kjti_bag){
                          kjt_i64((const int64_t *)feature->values + first, kjti_bag_length(feature, sample)),
                          .weights = feature->weights ? feature->weights + first : NULL});
        end_bag(&row, feature - batch->features);
    }
    for (int64_t n = 0; n < file->join->num_dense; n++)
        dense_of(file, &row)[n] = dense[sample * file->join->num_dense + n];
    file->words.size += end_row(file, &row) * (int64_t)sizeof(uint64_t);
    file->num_rows++;
    return KJT_OK;
}

static kjt_status keep_batch(side_file *file, const kjt_tensor *batch, const kjti_samples *samples,
                             kjt_error *err)
{
    const int64_t most_words =
        batch->batch_size * (kjti_side_head(&file->rows) + 1) + 2 * batch->values.count;
    KJTI_TRY(kjti_buffer_reserve(&file->words, most_words * (int64_t)sizeof(uint64_t), err));
    for (int64_t sample = 0; sample < batch->batch_size; sample++) {
        const int64_t num_keys = kjti_bag_length(&batch->features[file->join->num_features], sample);
        if (num_keys > 1)
            return kjti_fail(err, KJT_ERR_FORMAT, "%s %" PRId64 ": the key is a list",
                             samples->layout->row_noun, ((const int64_t *)samples->lines.data)[sample]);
        if (num_keys == 1)
            KJTI_TRY(keep_row(file, batch, sample, (const float *)samples->encoder.dense.data, err));
    }
    return kjti_check_count(file->words.size, KJT_MAX_SIDE_BYTES, "the size of the side table", err);
}

static kjt_status read_rows(side_file *file, kjti_batcher *batcher, kjt_error *err)
{
    KJTI_TRY(kjti_batcher_open(batcher, file->join->side, &file->desc, err));
    for (;;) {
        kjt_tensor *batch = NULL;
        KJTI_TRY(kjti_batcher_next(batcher, BATCH_SIZE, &batch, err));
        if (!batch)
            break;
        const kjt_status status = keep_batch(file, batch, &batcher->samples, err);
        kjt_tensor_free(batch);
        KJTI_TRY(status);
    }
    file->rows.words = (const uint64_t *)file->words.data;
    file->rows.num_words = file->words.size / (int64_t)sizeof(uint64_t);
    return KJT_OK;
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
    const kjti_side_table *rows = &file->rows;
    const int shift = __builtin_clzll((uint64_t)file->num_rows / 4 | 2) + 1;
    const int64_t num_runs = (int64_t)(UINT64_MAX >> shift) + 1;
    entry *sorted = file->sorted = kjti_alloc(file->num_rows, sizeof *sorted, err);
    uint32_t *next = sorted ? kjti_alloc_zeroed(num_runs + 1, sizeof *next, err) : NULL;
    if (!next)
        return KJT_ERR_NO_MEMORY;
    for (int64_t row = 0; row < rows->num_words; row = kjti_next_side_row(rows, row))
        next[(rows->words[row] >> shift) + 1]++;
    for (int64_t run = 0; run < num_runs; run++)
        next[run + 1] += next[run];
    for (int64_t row = 0; row < rows->num_words; row = kjti_next_side_row(rows, row))
        sorted[next[rows->words[row] >> shift]++] = (entry){rows->words[row], row};
    for (int64_t run = 0, start = 0; run < num_runs; start = next[run++]) {
        if (next[run] - start <= FEW_ENTRIES)
            sort_few(sorted + start, next[run] - start);
        else
            qsort(sorted + start, (size_t)(next[run] - start), sizeof *sorted, compare_entries);
    }
    kjt_free(next);
    return KJT_OK;
}

/* ---- Repeated keys ---- */

static kjti_span key_text(const kjti_cell *cell, char room[KJTI_VALUE_TEXT])
{
    kjti_value value = {KJTI_TEXT, .text = {"", 0}};
    (void)kjti_read_item(cell, 0, &value, NULL);
    return kjti_trim(kjti_value_text(&value, room));
}

/* Only hashes are kept, so the file is read again, a row at a time, for the key and its lines. */
static void name_repeat(const side_file *file, uint64_t key, kjti_batcher *batcher, kjt_error *err)
{
    const int64_t column = file->join->num_features;
    int64_t first_line = -1;
    kjt_tensor *batch = NULL;
    for (kjt_status status = kjti_batcher_open(batcher, file->join->side, &file->desc, NULL);
         status == KJT_OK && kjti_batcher_next(batcher, 1, &batch, NULL) == KJT_OK && batch;) {
        const kjti_feature *keys = &batch->features[column];
        const bool found = keys->num_entries == 1 && *(const uint64_t *)keys->values == key;
        kjt_tensor_free(batch);
        if (found && first_line < 0) {
            first_line = batcher->row.line;
        } else if (found) {
            const kjti_cell cell = kjti_cell_at(&batcher->row, batcher->input.layout.positions[column]);
            const char *noun = batcher->input.layout.row_noun;
            char room[KJTI_VALUE_TEXT];
            const kjti_span text = key_text(&cell, room);
            kjti_prefix_error(err, "%s: %s %" PRId64 " repeats the key '%.*s' of %s %" PRId64,
                              batcher->file.path, noun, batcher->row.line, KJTI_QUOTED(text), noun,
                              first_line);
            return;
        }
    }
}

static kjt_status refuse_repeats(side_file *file, kjt_error *err)
{
    const entry *first_repeat = NULL;
    for (const entry *at = file->sorted + 1; at < file->sorted + file->num_rows; at++)
        if (at->key == at[-1].key && (!first_repeat || at->row < first_repeat->row))
            first_repeat = at;
    if (!first_repeat)
        return KJT_OK;
    const kjt_status status = kjti_fail(
        err, KJT_ERR_FORMAT, "a key may have one row, unless \"many\": true gathers its rows into one bag");
    kjti_batcher again = {0};
    struct stat about;
    file->desc.num_threads = 1;
    if (stat(file->desc.path, &about) == 0 && !S_ISFIFO(about.st_mode))
        name_repeat(file, first_repeat->key, &again, err);
    kjti_batcher_free(&again);
    return status;
}

/* ---- The table ---- */

static void close_bag(const kjti_feature_spec *feature, int64_t start, draft *row)
{
    float *weights = row->weights ? row->weights + start : NULL;
    const kjti_bag bag = {kjt_i64(row->ids + start, row->num_ids - start), sizeof(int64_t), weights};
    if (feature->selects)
        row->num_ids = start + kjti_select(&feature->selection, bag, row->ids + start, weights);
    if (feature->has_default && row->num_ids == start)
        add_ids(row, (kjti_bag){kjt_i64(&feature->default_id, 1)});
}

/* Makes one row of a key's, and moves *next past it. With none, it is the row of a missing key. */
static kjt_status merge_rows(side_file *file, const entry *first, const entry *end, uint64_t **next,
                             kjt_error *err)
{
    const kjti_join_spec *join = file->join;
    int64_t most_ids = join->num_features;
    for (const entry *at = first; at < end; at++)
        most_ids += kjti_side_offset(&file->rows, at->row, join->num_features);
    draft row;
    KJTI_TRY(begin_row(file, *next, first < end ? first->key : KJTI_NO_KEY, most_ids, &row, err));
    for (int64_t f = 0; f < join->num_features; f++) {
        const int64_t start = row.num_ids;
        for (const entry *at = first; at < end; at++)
            add_ids(&row, kjti_side_bag(&file->rows, at->row, f));
        close_bag(&file->spec->features[join->features[f]], start, &row);
        end_bag(&row, f);
    }
    for (int64_t n = 0; n < join->num_dense; n++) {
        const kjti_number_spec *number = &join->side->dense[n];
        if (first < end)
            dense_of(file, &row)[n] = kjti_side_dense(&file->rows, first->row)[n];
        else
            KJTI_TRY(kjti_transform_number(number, number->default_value, &dense_of(file, &row)[n], err));
    }
    *next += end_row(file, &row);
    return KJT_OK;
}

static kjt_status make_table(side_file *file, kjti_arena *arena, kjti_side_table *table, kjt_error *err)
{
    KJTI_TRY(sort_entries(file, err));
    if (!file->join->many)
        KJTI_TRY(refuse_repeats(file, err));
    int64_t num_defaults = 0;
    for (int64_t f = 0; f < file->join->num_features; f++)
        num_defaults += file->spec->features[file->join->features[f]].has_default;
    const int64_t most_words =
        file->rows.num_words + kjti_side_head(&file->rows) + (file->num_rows + 1) * 2 * num_defaults;
    uint64_t *const words = kjti_arena_alloc(arena, most_words, sizeof *words, err);
    if (!words)
        return KJT_ERR_NO_MEMORY;
    uint64_t *next = words;
    const entry *const last = file->sorted + file->num_rows;
    for (const entry *first = file->sorted, *end = first; first < last; first = end) {
        kjti_prefetch_side_row(&file->rows, first[kjti_min(AHEAD, last - first - 1)].row);
        while (end < last && end->key == first->key)
            end++;
        KJTI_TRY(merge_rows(file, first, end, &next, err));
    }
    KJTI_TRY(merge_rows(file, last, last, &next, err));
    *table = kjti_side_table_of(file->spec, file->join, words, next - words);
    return KJT_OK;
}

static kjt_status read_table(const kjt_spec *spec, int64_t index, int64_t num_threads, kjt_error *err)
{
    kjti_sides *sides = spec->sides;
    const kjti_join_spec *join = &spec->joins[index];
    side_file file = {spec,
                      join,
                      {.struct_size = sizeof file.desc, .num_threads = num_threads},
                      kjti_side_table_of(spec, join, NULL, 0)};
    file.desc.flags = KJT_READ_DENSE | (join->pad_short_rows ? KJT_READ_PAD_SHORT_ROWS : 0);
    file.desc.path = kjti_arena_join(&sides->arena, kjti_side_folder(sides, join->file), join->file, "", err);
    kjti_batcher batcher = {0};
    kjt_status status = file.desc.path ? read_rows(&file, &batcher, err) : KJT_ERR_NO_MEMORY;
    kjti_batcher_free(&batcher);
    if (status == KJT_OK)
        status = make_table(&file, &sides->arena, &sides->tables[index], err);
    kjti_buffer_free(&file.weights);
    kjti_buffer_free(&file.words);
    kjt_free(file.sorted);
    return status;
}

static kjt_status prepare_tables(const kjt_spec *spec, int64_t num_threads, kjt_error *err)
{
    for (int64_t j = 0; j < spec->num_joins; j++) {
        kjti_side_table *table = &spec->sides->tables[j];
        kjt_status status = table->words ? KJT_OK : read_table(spec, j, num_threads, err);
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
