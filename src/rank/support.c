#include "rank/support.h"

#include <stdarg.h>
#include <stdio.h>

void kjti_rank_error(kjt_error *err, kjt_status status, const char *format, ...)
{
    char message[sizeof err->message];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    kjt_error_set(err, status, message);
}

void *kjti_zeros(int64_t count, size_t element_size, kjt_error *err)
{
    void *memory = kjt_allocate(count, element_size, err);
    return memory ? memset(memory, 0, (size_t)count * element_size) : NULL;
}

void *kjti_room(kjti_buffer *buffer, int64_t size, kjt_error *err)
{
    if (buffer->data && size <= buffer->capacity)
        return buffer->data;
    const int64_t capacity = kjti_max(size, 2 * buffer->capacity);
    char *data = kjt_allocate(capacity, 1, err);
    if (!data)
        return NULL;
    if (buffer->data)
        kjti_copy(data, buffer->data, buffer->size);
    kjt_free(buffer->data);
    buffer->capacity = capacity;
    return buffer->data = data;
}
