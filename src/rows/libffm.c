/* libffm: "LABEL FIELD:ID:VALUE ...". Column 0 is the label, and column N + 1 the weighted bag of field N. */
#include "rows/sparse.h"

static kjt_status open_file(void *state, kjti_opening *opening, kjt_error *err)
{
    return kjti_sparse_open(state, opening, true, err);
}

const kjti_format kjti_libffm_format = {sizeof(kjti_sparse), open_file, kjti_sparse_next, kjti_sparse_copy,
                                        kjti_sparse_close};
