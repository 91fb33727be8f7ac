/* Advice to the kernel on the pages of a mapped file. The bytes need no alignment. */
#ifndef KJTI_PAGES_H
#define KJTI_PAGES_H

#include <stdint.h>

/* From now on, a page fault among these bytes reads no page but its own. */
void kjti_read_no_neighbours(const void *bytes, int64_t size);

/* Starts to read them. Lookups give the advice above, so a pass over a table needs this. */
void kjti_read_ahead(const void *bytes, int64_t size);

#endif
