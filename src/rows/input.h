/* One file or stream that is open in its format, with a spec's columns found in it. */
#ifndef KJTI_INPUT_H
#define KJTI_INPUT_H

#include "rows/format.h"

/* Zero it to start. It must not move while it is open. */
typedef struct kjti_input {
    const kjti_format *format;
    void *state;        /* the format's */
    kjti_window window; /* without a source, if the format reads no text */
    kjti_layout layout; /* its reads_all and is_part may be set before opening */
    bool rows_stand_alone;
} kjti_input;

/* The file is one part, and has been through kjti_read_file_desc. Messages do not name it. The input borrows
 * the spec and the path. Close it even if this fails. */
kjt_status kjti_input_open(kjti_input *input, const kjt_spec *spec, const kjt_file_desc *file,
                           kjt_error *err);
kjt_status kjti_input_open_arrow(kjti_input *input, const kjt_spec *spec, struct ArrowArrayStream *stream,
                                 uint64_t flags, kjt_error *err);

/* It is all zero again afterwards. */
void kjti_input_close(kjti_input *input);

/* For when the format has no row: reads more text, or finds that there is none. */
kjt_status kjti_input_refill(kjti_input *input, bool *ended, kjt_error *err);

/* In stored bytes. The total is -1 if unknown. */
void kjti_input_progress(const kjti_input *input, int64_t *position, int64_t *total);

#endif
