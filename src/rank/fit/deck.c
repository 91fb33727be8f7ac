/* A sample is its size in 32 bits, its label and dense values, and then for each key a length, ids and any
 * weights. A length is a byte, or 255 and then 32 bits. Nothing is aligned. */
#include "rank/fit/deck.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    LONG_BAG = 255,
    PILES_IN_MEMORY = 512,
    SMALL_MEMORY = 4 << 20, /* past this a deck takes all of its memory at once, and so copies nothing */
    TILE = 16,              /* samples that are dealt together, and so how far ahead they are fetched */
    SAMPLES_IN_TASK = 512,
    MOST_TASKS = 8,
    WORD = sizeof(int64_t),
};

static int64_t *words(const kjti_buffer *buffer)
{
    return (int64_t *)buffer->data;
}

static kjt_status append_word(kjti_buffer *buffer, int64_t word, kjt_error *err)
{
    if (buffer->size + WORD > buffer->capacity && !kjti_room(buffer, buffer->size + WORD, err))
        return KJT_ERR_NO_MEMORY;
    kjti_buffer_put(buffer, &word, WORD);
    return KJT_OK;
}

static void shuffle(kjti_deck *deck, const kjti_buffer *order)
{
    if (!deck->keeps_order)
        kjti_shuffle(&deck->random, words(order), order->size / WORD);
}

static int64_t size_at(const char *sample)
{
    uint32_t size = 0;
    memcpy(&size, sample, sizeof size);
    return size;
}

static kjt_status make_room(kjti_deck *deck, int64_t more, kjt_error *err)
{
    const int64_t size = deck->samples.size + more;
    return kjti_room(&deck->samples, size > SMALL_MEMORY ? kjti_max(size, deck->memory) : size, err)
               ? KJT_OK
               : KJT_ERR_NO_MEMORY;
}

static bool has_room(const kjti_deck *deck, int64_t more)
{
    return deck->samples.size == 0 || deck->samples.size + deck->starts.size + more <= deck->memory;
}

/* The sample that will be wanted soon. */
KJTI_ALWAYS_INLINE void prefetch_after(const kjti_deck *deck, int64_t index)
{
    const int64_t start = words(&deck->starts)[kjti_min(index + TILE, deck->starts.size / WORD - 1)];
    for (int64_t at = start;
         at < kjti_min(start + 8 * (deck->form->num_keys + deck->form->num_dense + 8), deck->samples.size);
         at += KJTI_CACHE_LINE)
        __builtin_prefetch(deck->samples.data + at);
}

/* ---- The file ---- */

static const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/var/tmp"; /* /tmp is often memory */
}

static kjt_status refuse_file(kjt_error *err)
{
    return kjti_fail(
        err, KJT_ERR_IO,
        "cannot keep the rows that do not fit in memory in '%s': %s; set TMPDIR, or raise --memory",
        temporary_folder(), strerror(errno));
}

static kjt_status open_file(kjti_deck *deck, kjt_error *err)
{
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/kjt-rows-XXXXXX", temporary_folder());
    if ((deck->file = mkostemp(path, O_CLOEXEC)) < 0)
        return refuse_file(err);
    (void)unlink(path);
    deck->has_file = true;
    return append_word(&deck->pile_ends, 0, err);
}

static kjt_status transfer(const kjti_deck *deck, bool writes, char *bytes, int64_t size, int64_t offset,
                           kjt_error *err)
{
    for (int64_t done = 0; done < size;) {
        errno = EIO;
        const ssize_t moved = writes ? pwrite(deck->file, bytes + done, (size_t)(size - done), offset + done)
                                     : pread(deck->file, bytes + done, (size_t)(size - done), offset + done);
        if (moved <= 0 && errno != EINTR)
            return refuse_file(err);
        done += kjti_max(moved, 0);
    }
    return KJT_OK;
}

static kjt_status spill(kjti_deck *deck, kjt_error *err)
{
    if (!deck->has_file)
        KJTI_TRY(open_file(deck, err));
    const int64_t count = deck->starts.size / WORD;
    shuffle(deck, &deck->starts);
    for (int64_t i = 0; i < count; i++) {
        const char *sample = deck->samples.data + words(&deck->starts)[i];
        prefetch_after(deck, i);
        if (!kjti_room(&deck->pile, deck->pile.size + size_at(sample), err))
            return KJT_ERR_NO_MEMORY;
        kjti_buffer_put(&deck->pile, sample, size_at(sample));
        if (deck->pile.size < deck->memory / PILES_IN_MEMORY && i + 1 < count)
            continue;
        const int64_t offset = words(&deck->pile_ends)[deck->pile_ends.size / WORD - 1];
        KJTI_TRY(transfer(deck, true, deck->pile.data, deck->pile.size, offset, err));
        KJTI_TRY(append_word(&deck->pile_ends, offset + deck->pile.size, err));
        deck->pile.size = 0;
    }
    deck->samples.size = deck->starts.size = 0;
    return KJT_OK;
}

/* Lists the samples in memory from that byte on. */
static kjt_status find_starts(kjti_deck *deck, int64_t start, kjt_error *err)
{
    for (; start < deck->samples.size; start += size_at(deck->samples.data + start))
        KJTI_TRY(append_word(&deck->starts, start, err));
    return KJT_OK;
}

static kjt_status take_piles(kjti_deck *deck, kjt_error *err)
{
    deck->samples.size = deck->starts.size = deck->dealt = 0;
    /* Equal shares, or the last might be a few piles from one part of the log. */
    const int64_t left = deck->pile_order.size / WORD - deck->piles_taken;
    const int64_t end =
        deck->piles_taken + kjti_ceil_div(left, kjti_max(kjti_ceil_div(left, PILES_IN_MEMORY * 7 / 8), 1));
    for (; deck->piles_taken < end; deck->piles_taken++) {
        const int64_t *ends = words(&deck->pile_ends) + words(&deck->pile_order)[deck->piles_taken];
        const int64_t size = ends[1] - ends[0];
        if (!has_room(deck, size))
            break;
        KJTI_TRY(make_room(deck, size, err));
        KJTI_TRY(transfer(deck, false, deck->samples.data + deck->samples.size, size, ends[0], err));
        deck->samples.size += size;
        KJTI_TRY(find_starts(deck, deck->samples.size - size, err));
    }
    shuffle(deck, &deck->starts);
    return KJT_OK;
}

/* ---- Adding ---- */

static inline char *put(char *to, const void *bytes, int64_t size)
{
    memcpy(to, bytes, (size_t)size);
    return to + size;
}

kjt_status kjti_deck_add(kjti_deck *deck, const kjt_jagged *features, int64_t sample, const float *dense,
                         float label, kjt_error *err)
{
    const kjti_sample_form *form = deck->form;
    int64_t most = (2 + form->num_dense) * 4;
    for (int64_t k = 0; k < form->num_keys; k++)
        most += 5 + kjt_jagged_length(&features[k], sample) * (WORD + 4);
    if (most > UINT32_MAX)
        return kjti_fail(err, KJT_ERR_LIMIT,
                         "a sample to train on may take 4 GiB; shorten its bags with \"keep_last\"");
    if (!has_room(deck, most))
        KJTI_TRY(spill(deck, err));
    KJTI_TRY(make_room(deck, most, err));
    KJTI_TRY(append_word(&deck->starts, deck->samples.size, err));

    char *const start = deck->samples.data + deck->samples.size;
    char *at = put(start + 4, &label, 4);
    if (form->num_dense > 0)
        at = put(at, dense, form->num_dense * 4);
    for (const kjt_jagged *feature = features; feature < features + form->num_keys; feature++) {
        const int64_t first = feature->offsets[kjt_jagged_bag(feature, sample)];
        const int64_t length = kjt_jagged_length(feature, sample);
        *at++ = (char)kjti_min(length, LONG_BAG);
        if (length >= LONG_BAG)
            at = put(at, &(uint32_t){(uint32_t)length}, 4);
        for (int64_t i = first; i < first + length; i++) {
            at = put(at, (const int64_t *)feature->values.data + i, WORD);
            if (form->weighted)
                at = put(at, feature->weights + i, 4);
        }
    }
    (void)put(start, &(uint32_t){(uint32_t)(at - start)}, 4);
    deck->samples.size += at - start;
    deck->count++;
    return KJT_OK;
}

/* ---- Dealing ---- */

kjt_status kjti_deck_shuffle(kjti_deck *deck, uint64_t seed, kjt_error *err)
{
    if (deck->has_file && deck->pile_order.size == 0)
        KJTI_TRY(spill(deck, err));
    deck->random = (kjti_random){seed};
    deck->starts.size = deck->pile_order.size = deck->piles_taken = deck->dealt = 0;
    for (int64_t pile = 0; pile + 1 < deck->pile_ends.size / WORD; pile++)
        KJTI_TRY(append_word(&deck->pile_order, pile, err));
    if (!deck->has_file)
        KJTI_TRY(find_starts(deck, 0, err));
    shuffle(deck, deck->has_file ? &deck->pile_order : &deck->starts);
    return KJT_OK;
}

static inline const char *take_length(const char *at, int64_t *length)
{
    *length = (unsigned char)*at++;
    if (*length < LONG_BAG)
        return at;
    *length = size_at(at);
    return at + 4;
}

/* A hand as it is dealt. Each task has a share of its samples. */
typedef struct dealing {
    const kjti_deck *deck;
    int64_t count;
    int64_t num_tasks;
    int64_t *places; /* for each task and key: the number of its entries, and then where the next one goes */
    int32_t *lengths;
    float *labels;
    float *dense;
    int64_t *ids; /* NULL while they are being counted */
    float *weights;
} dealing;

/* Returns the number of entries. */
static int64_t deal_lengths(const char **bags, int64_t count, int64_t entry_size, int32_t *restrict lengths)
{
    int64_t total = 0;
    for (int64_t i = 0, length = 0; i < count; i++, total += length) {
        bags[i] = take_length(bags[i], &length);
        bags[i] += length * entry_size;
        lengths[i] = (int32_t)length;
    }
    return total;
}

/* Returns the place after the last entry. */
static int64_t deal_entries(const char **bags, int64_t count, int64_t *restrict ids, float *restrict weights,
                            int64_t place)
{
    for (int64_t i = 0, length = 0; i < count; i++) {
        const char *at = take_length(bags[i], &length);
        for (const int64_t end = place + length; place < end; place++, at += WORD + (weights ? 4 : 0)) {
            memcpy(&ids[place], at, WORD);
            if (weights)
                memcpy(&weights[place], at + WORD, 4);
        }
        bags[i] = at;
    }
    return place;
}

/* Key by key. Sample by sample, it would write to many places that compete for one set of the cache. */
static void deal_tile(const dealing *hand, int64_t *places, int64_t first, int64_t count)
{
    const kjti_deck *deck = hand->deck;
    const kjti_sample_form form = *deck->form;
    const char *bags[TILE];
    for (int64_t n = 0, i = first; n < count; n++, i++) {
        const char *sample = deck->samples.data + words(&deck->starts)[deck->dealt + i];
        bags[n] = sample + 8 + form.num_dense * 4;
        if (hand->ids)
            continue;
        prefetch_after(deck, deck->dealt + i);
        memcpy(&hand->labels[i], sample + 4, 4);
        kjti_copy(hand->dense + i * form.num_dense, sample + 8, form.num_dense * 4);
    }
    for (int64_t k = 0; k < form.num_keys; k++) {
        if (hand->ids)
            places[k] = deal_entries(bags, count, hand->ids, hand->weights, places[k]);
        else
            places[k] +=
                deal_lengths(bags, count, WORD + 4 * form.weighted, hand->lengths + k * hand->count + first);
    }
}

static void deal_share(void *context, int64_t task, int64_t worker)
{
    (void)worker;
    const dealing *hand = context;
    const int64_t end = hand->count * (task + 1) / hand->num_tasks;
    for (int64_t first = hand->count * task / hand->num_tasks; first < end; first += TILE)
        deal_tile(hand, hand->places + task * hand->deck->form->num_keys, first, kjti_min(TILE, end - first));
}

/* Turns counts into places, and returns the number of entries. */
static int64_t find_places(const dealing *hand, int64_t num_keys)
{
    int64_t total = 0;
    for (int64_t k = 0; k < num_keys; k++) {
        for (int64_t task = 0; task < hand->num_tasks; task++) {
            const int64_t count = hand->places[task * num_keys + k];
            hand->places[task * num_keys + k] = total;
            total += count;
        }
    }
    return total;
}

kjt_status kjti_deck_deal(kjti_deck *deck, int64_t count, kjt_workspace *workspace, kjt_error *err)
{
    const kjti_sample_form *form = deck->form;
    kjt_tensor_free(deck->hand.batch);
    deck->hand.batch = NULL;
    if (deck->has_file && deck->dealt == deck->starts.size / WORD)
        KJTI_TRY(take_piles(deck, err));
    dealing hand = {deck, kjti_min(count, deck->starts.size / WORD - deck->dealt)};
    if (hand.count == 0)
        return KJT_OK;

    hand.num_tasks = workspace ? kjti_min(kjti_ceil_div(hand.count, SAMPLES_IN_TASK), MOST_TASKS) : 1;
    const int64_t num_places = hand.num_tasks * form->num_keys;
    hand.places = kjti_room(&deck->hand_numbers,
                            num_places * WORD + hand.count * (form->num_keys + 1 + form->num_dense) * 4, err);
    if (!hand.places)
        return KJT_ERR_NO_MEMORY;
    memset(hand.places, 0, (size_t)num_places * WORD);
    hand.lengths = (int32_t *)(hand.places + num_places);
    hand.labels = (float *)(hand.lengths + hand.count * form->num_keys);
    hand.dense = hand.labels + hand.count;
    kjt_workspace_run(workspace, hand.num_tasks, deal_share, &hand);
    const int64_t num_entries = find_places(&hand, form->num_keys);
    if (!(hand.ids = kjti_room(&deck->hand_entries, num_entries * (WORD + 4), err)))
        return KJT_ERR_NO_MEMORY;
    hand.weights = form->weighted ? (float *)(hand.ids + num_entries) : NULL;
    kjt_workspace_run(workspace, hand.num_tasks, deal_share, &hand);
    deck->dealt += hand.count;

    const kjt_tensor_desc desc = {
        .struct_size = sizeof desc,
        .keys = form->keys,
        .num_keys = form->num_keys,
        .values = kjt_i64(hand.ids, num_entries),
        .weights = form->weighted ? kjt_f32(hand.weights, num_entries) : (kjt_array){0},
        .lengths = kjt_i32(hand.lengths, hand.count * form->num_keys),
        .batch_size = hand.count,
    };
    deck->hand = (kjti_hand){NULL, kjt_matrix_f32(hand.dense, hand.count, form->num_dense), hand.labels};
    return kjt_tensor_create(&desc, &deck->hand.batch, err);
}

void kjti_deck_free(kjti_deck *deck)
{
    kjt_tensor_free(deck->hand.batch);
    const kjti_buffer buffers[] = {deck->samples, deck->starts,       deck->pile_ends,   deck->pile_order,
                                   deck->pile,    deck->hand_numbers, deck->hand_entries};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
        kjt_free(buffers[i].data);
    if (deck->has_file)
        (void)close(deck->file);
}
