/* libsvm: "LABEL ID:VALUE ...". Column 0 is the label, and column 1 the weighted bag of the rest. */
#include "rows/sparse.h"

static kjt_status open_file(void *state, kjti_opening *opening, kjt_error *err)
{
    return kjti_sparse_open(state, opening, false, err);
}

const kjti_format kjti_libsvm_format = {sizeof(kjti_sparse), open_file, kjti_sparse_next, kjti_sparse_copy,
                                        kjti_sparse_close};
