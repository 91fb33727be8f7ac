#include "cli/npy.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/error.h"

enum {
    HEADER_SIZE = 128, /* a multiple of 64, as the format asks, with room for any shape */
    PREFIX_SIZE = 10,  /* the magic, the version, and the little-endian size of the rest */
};

static kjt_status put_header(kjti_sink *sink, int64_t rows, int64_t cols, bool again, kjt_error *err)
{
    char fields[HEADER_SIZE - PREFIX_SIZE];
    snprintf(fields, sizeof fields,
             "{'descr': '<f4', 'fortran_order': False, 'shape': (%" PRId64 ", %" PRId64 "), }", rows, cols);
    char header[HEADER_SIZE + 1] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, sizeof fields, 0};
    snprintf(header + PREFIX_SIZE, sizeof fields + 1, "%-*s\n", (int)sizeof fields - 1, fields);
    return again ? kjti_sink_rewrite(sink, 0, header, HEADER_SIZE, err)
                 : kjti_sink_write(sink, header, HEADER_SIZE, err);
}

kjt_status cli_begin_npy(kjti_sink *sink, kjt_error *err)
{
    KJTI_TRY(put_header(sink, 0, 0, false, err));
    /* An output that cannot take the real header should fail before the work, not after. */
    return cli_finish_npy(sink, 0, 0, err);
}

kjt_status cli_finish_npy(kjti_sink *sink, int64_t rows, int64_t cols, kjt_error *err)
{
    return put_header(sink, rows, cols, true, err);
}
