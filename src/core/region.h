/* Memory that grows in place. Its addresses are reserved at the start, so growing copies nothing and moves
 * nothing, and a page costs memory only once it is written. */
#ifndef KJTI_REGION_H
#define KJTI_REGION_H

#include <kjt/core.h>

/* With data and nothing else set, it borrows that. */
typedef struct kjti_region {
    char *data;
    int64_t usable;
    int64_t reserved;
    bool is_plot; /* only its usable bytes are mapped */
} kjti_region;

/* most_bytes may be far more than the machine has. */
kjt_status kjti_region_init(kjti_region *region, int64_t most_bytes, kjt_error *err);
void kjti_region_free(kjti_region *region);

/* Makes at least so many bytes usable. New ones are zero. */
kjt_status kjti_region_grow(kjti_region *region, int64_t bytes, kjt_error *err);

#endif
