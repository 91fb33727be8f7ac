/* Making any bytes safe to show. */
#ifndef KJTI_PRINTABLE_H
#define KJTI_PRINTABLE_H

/* Replaces control characters and bytes that are not UTF-8 with '?', so that a terminal obeys none of it. */
void kjti_make_printable(char *string);

#endif
