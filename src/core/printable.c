#include "core/printable.h"

#include <string.h>

#include <utf8proc.h>

void kjti_make_printable(char *string)
{
    const char *end = string + strlen(string);
    while (string < end) {
        utf8proc_int32_t code = 0;
        const utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)string, end - string, &code);
        if (size < 0 || utf8proc_category(code) == UTF8PROC_CATEGORY_CC)
            *string++ = '?';
        else
            string += size;
    }
}
