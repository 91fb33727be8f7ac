/* Where a field is in a schema. C++ reads this too. */
#ifndef KJTI_ARROW_PATH_H
#define KJTI_ARROW_PATH_H

#include <stdint.h>

typedef struct kjti_arrow_path {
    int64_t parent; /* the field that is its struct, or -1 for a column of the batch */
    int64_t at;     /* among the parent's children */
} kjti_arrow_path;

#endif
