/* How an optimizer is stored in a model file. docs/formats.md describes it. */
#ifndef KJTI_CHECKPOINT_FORMAT_H
#define KJTI_CHECKPOINT_FORMAT_H

#include "model/model.h"
#include "model/safetensors.h"
#include "train/optimizer.h"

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

/* The tensor that holds these values of a slot, with its name and shape in the arena. */
kjt_status kjti_state_tensor(kjti_arena *arena, const char *table, kjt_algorithm algorithm, int64_t slot,
                             kjt_matrix values, kjt_extra *tensor, kjt_error *err);

/* Fails unless a stored tensor of state has the dtype and shape that its table needs. */
kjt_status kjti_check_state_tensor(const kjt_extra *stored, const kjt_extra *wanted, kjt_error *err);

/* Reads a file's header, which the caller closes even after a failure. *json is the settings in it. */
kjt_status kjti_checkpoint_open(kjti_safetensors *header, int file, const char **json, kjt_error *err);

/* Fails if there is a pending gradient. */
kjt_status kjti_require_stepped(const kjt_optimizer *optimizer, kjt_error *err);

#endif
