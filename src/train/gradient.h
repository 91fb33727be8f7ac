/* Inside a gradient. A backward call sums into scratch, which is kept only once nothing can fail. */
#ifndef KJTI_GRADIENT_H
#define KJTI_GRADIENT_H

#include <math.h>

#include <kjt/gradient.h>

#include "core/names.h"
#include "embedding/lookup.h"
#include "train/row_pass.h"

/* Distinct rows in rising order, and a sum for each. */
typedef struct kjti_row_sums {
    int64_t count;
    kjti_buffer rows;
    kjti_buffer values;
} kjti_row_sums;

typedef struct kjti_table_gradient {
    const kjt_table *table;
    kjti_row_sums kept;

    /* Scratch for a backward call. */
    kjti_row_sums summed; /* what was kept, and the call's gradient */
    int64_t num_staged;
    int64_t num_occurrences;
    kjti_buffer staged;      /* gradient rows */
    kjti_buffer uses;        /* for each staged row, how many samples it stands for */
    kjti_buffer occurrences; /* twice num_occurrences, for sorting */
    kjti_buffer offsets;
    kjti_rows staged_rows;
    kjti_lookup *sum; /* NULL if the call does not reach this table */
} kjti_table_gradient;

/* That of one feature's position weights. */
typedef struct kjti_position_gradient {
    int64_t count;    /* 0 until a call has reached them */
    kjti_buffer kept; /* floats */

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
    kjti_buffer sums; /* a lookup for each table that the call reaches */
    kjti_buffer dots; /* a float for each id of one lookup */
};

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
