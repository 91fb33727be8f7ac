/* How an optimizer is stored in a model file. docs/formats.md describes it. */
#ifndef KJTI_CHECKPOINT_H
#define KJTI_CHECKPOINT_H

#include <kjt/checkpoint.h>

#include "model/model.h"

enum {
    KJTI_STATE_SLOTS = 2
};

/* How a file spells each algorithm, by value. NULL ends the list. */
extern const char *const kjti_algorithm_names[];

/* An optimizer's settings, with its tables by name. */
typedef struct kjti_settings {
    kjt_optimizer_desc desc; /* desc.tables is not used */
    const char *const *table_names;
} kjti_settings;

/* The text under KJTI_OPTIMIZER_KEY, in the arena. Every default must be filled in. */
kjt_status kjti_settings_to_json(const kjti_settings *settings, kjti_arena *arena, const char **json,
                                 kjt_error *err);

/* The names are in the arena. kjt_optimizer_create checks the ranges of the numbers. */
kjt_status kjti_settings_parse(const char *json, kjti_arena *arena, kjti_settings *settings, kjt_error *err);

/* The tensor that holds a slot which the algorithm uses, or NULL. Its shape is rows x cols of the slot. */
const char *kjti_state_name(kjti_arena *arena, const char *table, kjt_algorithm algorithm, int64_t slot,
                            kjt_error *err);

/* That tensor for these values, with its name and shape in the arena. */
kjt_status kjti_state_tensor(kjti_arena *arena, const char *table, kjt_algorithm algorithm, int64_t slot,
                             kjt_matrix values, kjt_extra *tensor, kjt_error *err);

/* Fails if there is a pending gradient. */
kjt_status kjti_require_stepped(const kjt_optimizer *optimizer, kjt_error *err);

/* A checkpoint of which no row has been read. Zero it to start, and unmap it even after a failure. */
typedef struct kjti_mapped_checkpoint {
    kjt_model *model;
    kjti_settings settings;
    kjt_extra *state; /* in the model's mapping, at any alignment */
    int64_t num_state;
    kjti_arena arena;
} kjti_mapped_checkpoint;

kjt_status kjti_checkpoint_map(const char *path, kjti_mapped_checkpoint *mapped, kjt_error *err);
void kjti_checkpoint_unmap(kjti_mapped_checkpoint *mapped);

/* Sets the data of a tensor of state, which must be there in that form. */
kjt_status kjti_checkpoint_find(const kjti_mapped_checkpoint *mapped, kjt_extra *wanted, kjt_error *err);

#endif
