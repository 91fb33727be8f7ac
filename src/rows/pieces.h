/* Reading rows on several threads. The text ahead is cut at line ends, on the guess that no row spans
 * the cuts. A piece counts only if every piece before it ended with a whole row, and a thread stops before
 * any row that is an error. The reader takes what is left one row at a time, so nothing depends on the thread
 * count.
 */
#ifndef KJTI_PIECES_H
#define KJTI_PIECES_H

#include "rows/input.h"
#include "rows/samples.h"

/* Zero it to start, and set all but pieces. */
typedef struct kjti_pieces {
    kjti_input *input;
    int64_t num_threads;
    kjti_buffer pieces;
} kjti_pieces;

void kjti_pieces_free(kjti_pieces *pieces);

/* Adds to samples from at most max_lines lines of the window. Before the next call, the caller should go on
 * alone until the window is at *resume_line, so that no text is guessed at twice. */
kjt_status kjti_read_pieces(kjti_pieces *pieces, int64_t max_lines, kjti_samples *samples,
                            int64_t *resume_line, kjt_error *err);

#endif
