/* Encoded samples, dealt again and again in a new order, in bounded memory.
 *
 * When its memory is full, a deck shuffles it and writes it to a temporary file in small piles. A round then
 * takes piles from all over that file until the memory is full, and shuffles their samples.
 */
#ifndef KJTI_DECK_H
#define KJTI_DECK_H

#include <kjt/tensor.h>

#include "rank/fit/random.h"
#include "rank/support.h"

/* What every sample has. The keys are borrowed. */
typedef struct kjti_sample_form {
    const char *const *keys;
    int64_t num_keys;
    int64_t num_dense;
    bool weighted;
} kjti_sample_form;

/* A batch. It lasts until the deck deals again. */
typedef struct kjti_hand {
    kjt_tensor *batch; /* NULL at the end of the round */
    kjt_matrix dense;
    const float *labels;
} kjti_hand;

/* Zero it to start, and set its form and memory. The form may be settled as late as the first sample. */
typedef struct kjti_deck {
    const kjti_sample_form *form;
    int64_t memory;
    int64_t count;
    kjti_random random;
    bool keeps_order; /* every round is then in the order of adding */

    kjti_buffer samples;
    kjti_buffer starts; /* of those in memory */
    int64_t dealt;

    bool has_file;
    int file;
    kjti_buffer pile_ends;
    kjti_buffer pile_order;
    int64_t piles_taken;
    kjti_buffer pile;

    kjti_hand hand;
    kjti_buffer hand_numbers;
    kjti_buffer hand_entries;
} kjti_deck;

void kjti_deck_free(kjti_deck *deck);

/* features has a view of each key. */
kjt_status kjti_deck_add(kjti_deck *deck, const kjt_jagged *features, int64_t sample, const float *dense,
                         float label, kjt_error *err);

/* Begins a round, whose order depends only on the samples, the memory and the seed. */
kjt_status kjti_deck_shuffle(kjti_deck *deck, uint64_t seed, kjt_error *err);

/* Puts up to count samples into the deck's hand. Without a workspace, one thread does it. */
kjt_status kjti_deck_deal(kjti_deck *deck, int64_t count, kjt_workspace *workspace, kjt_error *err);

#endif
