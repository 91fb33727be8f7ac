/* Lists that are written in one cell. */
#ifndef KJTI_LISTS_H
#define KJTI_LISTS_H

#include "core/error.h"
#include "text/span.h"

typedef struct kjti_list_syntax {
    kjti_span split; /* empty: a cell is one item */
    bool brackets;   /* lists are as Python, NumPy or R print them, like ['a', 'b'] */
} kjti_list_syntax;

/* What is left of a list. rest.data is NULL after its last item. */
typedef struct kjti_list {
    const kjti_list_syntax *syntax;
    kjti_span rest;
    bool printed;  /* it was in brackets */
    bool unclosed; /* they open, and the cell ends first */
} kjti_list;

kjti_list kjti_open_list(const kjti_list_syntax *syntax, kjti_span cell);
kjt_status kjti_take_item(kjti_list *list, kjti_span *item, kjt_error *err);

/* Cuts "id:weight" at its last separator, since a token may contain one too. False if it has none. */
bool kjti_cut_weight(kjti_span *item, kjti_span separator, kjti_span *weight);

#endif
