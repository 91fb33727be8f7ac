/* Errors and memory. This library uses only public calls, so it takes from core/ only what is inline. */
#ifndef KJTI_RANK_SUPPORT_H
#define KJTI_RANK_SUPPORT_H

#include <kjt/extend.h>

#include "core/error.h"
#include "core/memory.h"

void kjti_rank_error(kjt_error *err, kjt_status status, const char *format, ...) KJTI_PRINTF(3);

#undef kjti_fail
#define kjti_fail(err, status, ...) (kjti_rank_error((err), (status), __VA_ARGS__), (status))

/* Zeros, for kjt_free; or NULL. */
void *kjti_zeros(int64_t count, size_t element_size, kjt_error *err);

/* Makes room for size bytes in all, keeping what the buffer has. Returns its data, or NULL. Free that with
 * kjt_free. */
void *kjti_room(kjti_buffer *buffer, int64_t size, kjt_error *err);

#endif
