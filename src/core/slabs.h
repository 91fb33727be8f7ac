/* Lasting blocks that are too small for huge pages of their own, and so share some. A hundred small tables
 * on small pages would miss the TLB at nearly every row. */
#ifndef KJTI_SLABS_H
#define KJTI_SLABS_H

#include <kjt/core.h>

typedef struct kjti_slab kjti_slab;

typedef struct kjti_lasting {
    void *data;
    kjti_slab *slab; /* NULL if the block stands alone */
    int64_t size;    /* within that */
} kjti_lasting;

/* As kjti_alloc, on any thread. A slab is given back with its last block. */
kjti_lasting kjti_alloc_lasting(int64_t count, size_t element_size, kjt_error *err);
void kjti_free_lasting(kjti_lasting block);

#endif
