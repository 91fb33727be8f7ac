#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/printable.h"

/* Far above any struct of ours; catches a struct_size that was never set. */
enum {
    MAX_STRUCT_SIZE = 4096
};

void kjti_set_error(kjt_error *err, kjt_status status, const char *format, ...)
{
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    kjti_make_printable(err->message);
    err->status = status;
}

void kjti_prefix_error(kjt_error *err, const char *format, ...)
{
    if (!err)
        return;
    const kjt_error cause = *err;
    char context[sizeof err->message / 2];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(context, sizeof context, format, args);
    va_end(args);
    kjti_set_error(err, cause.status, "%s: %s", context, cause.message);
}

kjt_status kjti_read_desc(const void *given, void *copy, size_t size, kjt_error *err)
{
    memset(copy, 0, size);
    if (!given)
        return kjti_fail(err, KJT_ERR_INVALID, "the description is NULL");
    const size_t given_size = *(const size_t *)given;
    if (given_size == 0 || given_size % sizeof(size_t) != 0 || given_size > MAX_STRUCT_SIZE)
        return kjti_fail(err, KJT_ERR_INVALID, "struct_size is %zu; set it to the sizeof the struct, %zu",
                         given_size, size);
    for (size_t i = size; i < given_size; i++)
        if (((const unsigned char *)given)[i] != 0)
            return kjti_fail(err, KJT_ERR_UNSUPPORTED, "the struct sets a field that kjt %s does not have",
                             kjt_version());
    memcpy(copy, given, given_size < size ? given_size : size);
    memcpy(copy, &size, sizeof size);
    return KJT_OK;
}

kjt_status kjti_check_flags(uint64_t flags, uint64_t known, kjt_error *err)
{
    if (flags & ~known)
        return kjti_fail(err, KJT_ERR_UNSUPPORTED, "unknown flags 0x%" PRIx64, flags & ~known);
    return KJT_OK;
}

kjt_status kjti_check_choice(int value, int last, const char *what, kjt_error *err)
{
    if (value < 0 || value > last)
        return kjti_fail(err, KJT_ERR_INVALID, "%s is %d, outside [0, %d]", what, value, last);
    return KJT_OK;
}

kjt_status kjti_check_count(int64_t count, int64_t limit, const char *what, kjt_error *err)
{
    if (count < 0)
        return kjti_fail(err, KJT_ERR_INVALID, "%s is %" PRId64 ", but cannot be negative", what, count);
    if (count > limit)
        return kjti_fail(err, KJT_ERR_LIMIT, "%s is %" PRId64 "; the limit is %" PRId64, what, count, limit);
    return KJT_OK;
}

const char *kjt_version(void)
{
    return KJT_VERSION;
}
