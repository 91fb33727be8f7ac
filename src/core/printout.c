#include "core/printout.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/printable.h"

void kjti_printout_append(kjti_printout *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (text->failed || length < 0 || kjti_buffer_reserve(&text->buffer, (int64_t)length + 1, NULL)) {
        text->failed = true;
        return;
    }
    va_start(args, format);
    (void)vsnprintf(text->buffer.data + text->buffer.size, (size_t)length + 1, format, args);
    va_end(args);
    text->buffer.size += length;
}

void kjti_printout_append_name(kjti_printout *text, const char *name)
{
    const int64_t start = text->buffer.size;
    kjti_printout_append(text, "%s", name);
    if (!text->failed)
        kjti_make_printable(text->buffer.data + start);
}

kjt_status kjti_printout_finish(kjti_printout *text, char **string, kjt_error *err)
{
    kjti_printout_append(text, "%s", ""); /* so that empty text has its terminator too */
    if (text->failed) {
        kjti_buffer_free(&text->buffer);
        return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory while writing text");
    }
    *string = text->buffer.data;
    return KJT_OK;
}
