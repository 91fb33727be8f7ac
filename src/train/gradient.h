/* Inside a gradient. A backward call sums into scratch, which is kept only once nothing can fail. */
#ifndef KJTI_GRADIENT_H
#define KJTI_GRADIENT_H

#include <math.h>
#include <pthread.h>

#include <kjt/gradient.h>

#include "core/names.h"
#include "embedding/growth.h"
#include "embedding/lookup.h"
#include "train/kept.h"
#include "train/long_sums.h"
#include "train/row_pass.h"

/* Optimizers square a gradient and add up a row's squares, which stays finite below this. */
#define KJTI_LARGEST_GRADIENT 0x1p48F

/* A table's scratch for a backward call. */
typedef enum kjti_call_buffer {
    KJTI_CALL_STAGED,      /* gradient rows */
    KJTI_CALL_USES,        /* for each staged row, how many samples it stands for */
    KJTI_CALL_OCCURRENCES, /* twice num_occurrences, for sorting */
    KJTI_CALL_OFFSETS,
    /* A first call needs none of these: it sums straight into the buffers of what is kept. */
    KJTI_CALL_ROWS,
    KJTI_CALL_VALUES,
    KJTI_CALL_ADDITIONS,
    KJTI_NUM_CALL_BUFFERS,
} kjti_call_buffer;

typedef struct kjti_table_gradient {
    kjti_follower follower;
    const kjt_table *table;
    kjti_kept kept;

    /* For a backward call. */
    bool reached;
    atomic_int_fast64_t num_unlisted; /* of its lookups */
    int64_t num_staged;
    int64_t num_occurrences;
    float *staged;
    int64_t *uses;
    kjti_sums bags;           /* of staged rows: one for each summed row */
    kjti_row_sums summed;     /* in rising order */
    kjti_addition *additions; /* for each of those; NULL if nothing was kept */
    kjti_buffer scratch[KJTI_NUM_CALL_BUFFERS];
} kjti_table_gradient;

/* That of one feature's position weights. */
typedef struct kjti_position_gradient {
    int64_t count;      /* 0 until a call has reached them */
    kjti_buffer kept;   /* floats */
    kjti_buffer totals; /* the same as doubles, which take over after a block of calls */
    int64_t num_calls;

    /* Scratch for a backward call. */
    const kjt_jagged *bags; /* NULL if the call does not reach this feature */
    int64_t num_weights;
    kjti_buffer by_id;       /* doubles: the gradient of each stored id's weight, over all outputs */
    kjti_buffer by_position; /* doubles */
} kjti_position_gradient;

struct kjt_gradient {
    kjt_gradient_desc desc; /* owns its arrays, and a reference to each table */
    kjti_table_gradient *tables;
    const char **names;
    kjti_name_index name_index;
    kjti_position_gradient *positions;
    kjti_name_index position_index;

    /* Scratch for a backward call. */
    kjti_row_run *runs;   /* for each table */
    kjti_buffer stagings; /* for each lookup, like the next */
    kjti_buffer shares;
    kjti_buffer dots; /* a float for each id of one lookup */

    kjti_trimmer call_trimmer;
    kjti_trimmer kept_trimmer;
    pthread_mutex_t ordering; /* readers may be many, and the first puts the sums in order */
};

/* What is kept for the table at this index, in rising order. */
kjti_row_sums kjti_ordered_sums(const kjt_gradient *gradient, int64_t table);

/* Counts a backward call, before it stages anything. */
void kjti_trim_call_scratch(kjt_gradient *gradient);

/* The table's index, or -1 if the gradient is not for it. */
static inline int64_t kjti_gradient_index(const kjt_gradient *gradient, const kjt_table *table)
{
    const int64_t t = kjti_name_index_find(&gradient->name_index, table->desc.name);
    return t >= 0 && gradient->tables[t].table == table ? t : -1;
}

/* The clamp on an output's gradient. */
static inline float kjti_gradient_limit(const kjt_gradient *gradient)
{
    return gradient->desc.max_gradient > 0 ? (float)gradient->desc.max_gradient : INFINITY;
}

/* A setting must lie in [0, end). */
kjt_status kjti_check_setting(double value, double end, const char *name, kjt_error *err);

#endif
