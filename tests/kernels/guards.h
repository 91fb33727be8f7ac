/* Memory between two unreadable pages, so that a kernel which strays by a byte is stopped. */
#ifndef KJT_TEST_GUARDS_H
#define KJT_TEST_GUARDS_H

#include <kjt/kjt.h>

char *make_arena(void);

/* Room that touches the arena's first or last guard, with a copy of bytes unless that is NULL. */
void *place_in(char *arena, bool at_end, const void *bytes, int64_t size);

#endif
