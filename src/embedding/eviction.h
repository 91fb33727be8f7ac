/* What a vocabulary that evicts knows of each of its rows, and the order in which they would go.
 * Slots count the rows of ids, from 1; 0 is none. */
#ifndef KJTI_EVICTION_H
#define KJTI_EVICTION_H

#include "core/region.h"

/* Slots in use are listed from the one seen longest ago to the latest. A free one is zero but for newer. */
typedef struct kjti_tenant {
    int64_t id;
    int64_t seen; /* the last admission that had the id, counting from 1 */
    int64_t count;
    uint32_t older;
    uint32_t newer; /* in a free slot, the next free one */
} kjti_tenant;

typedef struct kjti_slot_lists {
    int64_t oldest;
    int64_t newest;
    int64_t first_free;
} kjti_slot_lists;

typedef struct kjti_tenants {
    kjti_slot_lists lists;
    kjti_region tenants;

    /* Only for eviction by frequency, and never stored: a heap of all slots, and where each is in it. */
    kjti_region heap;
    kjti_region places;
    int64_t heap_size;
    int64_t num_set_aside; /* after the heap, until the admission ends */
} kjti_tenants;

static inline kjti_tenant *kjti_tenant_at(const kjti_tenants *tenants, int64_t slot)
{
    return (kjti_tenant *)tenants->tenants.data + (slot - 1);
}

/* Free them even after a failure. */
kjt_status kjti_tenants_init(kjti_tenants *tenants, int64_t most_slots, bool by_frequency, kjt_error *err);
void kjti_tenants_free(kjti_tenants *tenants);
kjt_status kjti_tenants_reserve(kjti_tenants *tenants, int64_t num_slots, kjt_error *err);
void kjti_tenants_copy(kjti_tenants *tenants, const kjti_tenants *from, int64_t num_slots);

/* What is wrong with those of a file, or NULL. count of the slots must be in use. */
const char *kjti_tenants_fault(const kjti_tenants *tenants, int64_t num_slots, int64_t count, int64_t now);

/* In all that follows, now is the number of the admission. */

/* The slot is the first free one, or if there is none, a new one. */
void kjti_move_in(kjti_tenants *tenants, int64_t slot, int64_t id, int64_t count, int64_t now);
void kjti_note_visit(kjti_tenants *tenants, int64_t slot, int64_t count, int64_t now);
void kjti_move_out(kjti_tenants *tenants, int64_t slot);

/* The slot that should make room in a full table, or 0 if this admission has seen them all. */
int64_t kjti_choose_victim(kjti_tenants *tenants, int64_t now);
void kjti_end_evicting(kjti_tenants *tenants);

#endif
