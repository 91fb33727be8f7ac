#include "rows/delimited/grid.h"

#include "core/error.h"

static kjt_status refuse_quotes(const kjti_record *row, kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_FORMAT,
                     "line %" PRId64 ", column %" PRId64
                     " (from 0): %s; if quotes are plain text, use --quote none",
                     row->line, row->count - 1, row->fault);
}

static kjt_status refuse_width(const kjti_grid *grid, const kjti_record *row, kjt_error *err)
{
    const char *advice = "a field that contains the separator must be in quotes";
    if (row->count < grid->width)
        advice = "if empty fields were cut from its end, use --pad-short-rows";
    const bool lacks_labels = !grid->header_line && row->count + grid->num_labels == grid->width;
    return kjti_fail(err, KJT_ERR_FORMAT,
                     "line %" PRId64 ", column %" PRId64 " (from 0): the row has %" PRId64
                     " field%s, but %s %" PRId64 "; %s%s",
                     row->line, kjti_min(row->count, grid->width), row->count, row->count == 1 ? "" : "s",
                     grid->header_line ? "the header has" : "rows must have", grid->width, advice,
                     lacks_labels ? ", and if the file has no labels, --unlabeled" : "");
}

kjt_status kjti_refuse_record(const kjti_grid *grid, const kjti_record *record, kjt_error *err)
{
    return record->fault ? refuse_quotes(record, err) : refuse_width(grid, record, err);
}
