#include <stdlib.h>

#include "rank/fit/deck.h"
#include "support/folder.h"
#include "support/tables.h"

enum {
    SAMPLES = 20000,
    HAND = 1100, /* enough for several tasks */
};

static const char *const KEYS[] = {"ids"};
static const kjti_sample_form FORM = {KEYS, 1, 1, true};
static const int64_t MEMORIES[] = {1 << 26, 1 << 16};

static void free_deck(void *deck)
{
    kjti_deck_free(deck);
}

/* Every part of sample n follows from n. */
static kjt_status add_samples(kjti_deck *deck)
{
    for (int64_t n = 0; n < SAMPLES; n++) {
        const int64_t ids[] = {n, INT64_MIN + n, -n};
        const kjt_jagged bag = {.values = kjt_i64(ids, n % 4),
                                .weights = (const float[]){1, 2, (float)n},
                                .offsets = (const int64_t[]){0, n % 4},
                                .num_bags = 1,
                                .num_samples = 1};
        KJTI_TRY(kjti_deck_add(deck, &bag, 0, &(float){(float)-n}, (float)n, &err));
    }
    return KJT_OK;
}

static kjti_deck *sorted_deck(int64_t memory)
{
    kjti_deck *deck = test_alloc(1, sizeof *deck);
    *deck = (kjti_deck){&FORM, memory};
    at_end_of_test(free_deck, deck);
    OK(add_samples(deck));
    return deck;
}

static bool is_whole(const kjti_hand *hand, int64_t sample)
{
    const kjt_jagged bags = kjt_tensor_at(hand->batch, 0);
    const int64_t n = (int64_t)hand->labels[sample];
    const int64_t first = bags.offsets[sample];
    const int64_t ids[] = {n, INT64_MIN + n, -n};
    bool whole = bags.offsets[sample + 1] - first == n % 4 &&
                 ((const float *)hand->dense.data)[sample * hand->dense.stride] == (float)-n;
    for (int64_t i = 0; whole && i < n % 4; i++)
        whole = kjt_int_at(bags.values, first + i) == ids[i] &&
                bags.weights[first + i] == (float)(i < 2 ? i + 1 : n);
    return whole;
}

static kjt_array deal_round(kjti_deck *deck, uint64_t seed)
{
    kjt_workspace *workspace = make_workspace(2);
    int64_t *order = test_alloc(SAMPLES + HAND, sizeof *order);
    int64_t count = 0;
    bool whole = true;
    OK(kjti_deck_shuffle(deck, seed, &err));
    do {
        OK(kjti_deck_deal(deck, HAND, workspace, &err));
        for (int64_t i = 0; deck->hand.batch && i < deck->hand.dense.rows; i++) {
            whole &= is_whole(&deck->hand, i);
            order[count++] = (int64_t)deck->hand.labels[i];
        }
    } while (deck->hand.batch && count <= SAMPLES);
    ck_assert(whole);
    ck_assert_int_eq(count, SAMPLES);
    return kjt_i64(order, count);
}

TEST_EACH(a_round_deals_each_sample_once_and_the_first_hand_comes_from_all_over, COUNT(MEMORIES))
{
    kjti_deck *deck = sorted_deck(MEMORIES[_i]);
    const kjt_array order = deal_round(deck, 1);
    ck_assert_int_eq(deck->has_file, _i);
    bool *seen = test_alloc(SAMPLES, sizeof *seen);
    int64_t distinct = 0;
    int64_t in_quarter[4] = {0};
    for (int64_t i = 0; i < SAMPLES; i++) {
        const int64_t n = kjt_int_at(order, i);
        distinct += !seen[n];
        seen[n] = true;
        in_quarter[4 * n / SAMPLES] += i < HAND;
    }
    ck_assert_int_eq(distinct, SAMPLES);
    for (int quarter = 0; quarter < 4; quarter++)
        ck_assert_int_gt(in_quarter[quarter], HAND / 10);
}

TEST_EACH(the_order_follows_from_the_seed, COUNT(MEMORIES))
{
    kjti_deck *deck = sorted_deck(MEMORIES[_i]);
    const kjt_array first = deal_round(deck, 1);
    ck_assert(memcmp(first.data, deal_round(deck, 2).data, HAND * sizeof(int64_t)) != 0);
    SAME(deal_round(deck, 1), first);
}

TEST(memory_is_bounded_and_the_file_has_no_name)
{
    enter_test_folder();
    ck_assert_int_eq(setenv("TMPDIR", ".", 1), 0);
    const int64_t before = bytes_live();
    kjti_deck *deck = sorted_deck(MEMORIES[1]);
    OK(kjti_deck_shuffle(deck, 1, &err));
    OK(kjti_deck_deal(deck, HAND / 2, NULL, &err));
    ck_assert_int_lt(bytes_live() - before, 4 * MEMORIES[1]);
    ck_assert_int_eq(files_in_folder(), 0);
}

TEST(a_folder_that_cannot_be_written_is_named)
{
    ck_assert_int_eq(setenv("TMPDIR", "/no/such/folder", 1), 0);
    kjti_deck deck = {&FORM, MEMORIES[1]};
    FAILS(add_samples(&deck), KJT_ERR_IO, "TMPDIR");
    kjti_deck_free(&deck);
}
