#include "rows/propose/examine.h"

#include "files/signatures.h"
#include "rows/propose/delimited.h"
#include "rows/propose/lists.h"
#include "rows/propose/sniff.h"
#include "rows/propose/times.h"
#include "rows/propose/typed.h"

static bool is_format(const kjt_file_desc *file, const char *name)
{
    return file->format && strcmp(file->format, name) == 0;
}

static kjt_status load_text(const kjti_part_list *parts, uint64_t flags, kjti_passages *passages,
                            kjti_excerpt *excerpt, kjt_error *err)
{
    kjt_file_desc *file = &excerpt->file;
    KJTI_TRY(kjti_read_passages(file, parts, passages, err));
    if (!file->format && !file->separator)
        KJTI_TRY(
            kjti_sniff_format((kjti_span){passages->start.data, passages->start.size}, &file->format, err));
    if (is_format(file, "delimited"))
        file->format = NULL;
    return file->format ? kjti_load_typed_text(passages, excerpt, err)
                        : kjti_load_delimited(passages, flags, excerpt, err);
}

static kjt_status load(uint64_t flags, kjti_excerpt *excerpt, kjt_error *err)
{
    kjt_file_desc *file = &excerpt->file;
    kjti_part_list parts = {0};
    kjti_passages passages = {0};
    kjt_status status = kjti_list_parts(file->path, &parts, err);
    if (status == KJT_OK &&
        kjti_is_parquet(&(kjti_origin){kjti_part_path(&parts, 0), file->data, file->size}))
        file->format = "parquet";
    if (status == KJT_OK)
        status = is_format(file, "parquet") ? kjti_load_stored_parts(&parts, excerpt, err)
                                            : load_text(&parts, flags, &passages, excerpt, err);
    kjti_passages_free(&passages);
    kjti_part_list_free(&parts);
    return status;
}

static kjt_status check_rows(const kjti_excerpt *excerpt, kjt_error *err)
{
    const bool skips = excerpt->file.flags & KJT_READ_SKIP_BAD_ROWS && excerpt->num_rows > 0;
    if (4 * excerpt->num_bad_rows > excerpt->num_rows && !skips)
        return kjti_fail(err, KJT_ERR_FORMAT, "%s (%" PRId64 " of %" PRId64 " rows cannot be read)",
                         excerpt->first_bad_row.message, excerpt->num_bad_rows,
                         excerpt->num_bad_rows + excerpt->num_rows);
    if (excerpt->num_columns == 0 ||
        (excerpt->num_rows == 0 && !(excerpt->has_header && excerpt->headings->by_name)))
        return kjti_fail(err, KJT_ERR_FORMAT, "there are no rows with values");
    return KJT_OK;
}

static kjt_status examine_column(kjti_survey *survey, kjti_choice *c, kjt_error *err)
{
    if (c->heading->by_name)
        c->hints = kjti_hints_of(kjti_span_of(c->heading->name));
    if (!c->heading->holds_lists) {
        KJTI_TRY(kjti_profile_of(kjti_walk_of(survey, c), &survey->tally, &c->tokens, err));
        kjti_find_time(survey, c);
    }
    return c->time.rule.pattern ? KJT_OK : kjti_find_list(survey, c, err);
}

kjt_status kjti_examine_file(const kjt_file_desc *file, uint64_t flags, kjti_survey *survey, kjt_error *err)
{
    kjti_excerpt *excerpt = &survey->excerpt;
    excerpt->file = *file;
    KJTI_TRY(load(flags, excerpt, err));
    KJTI_TRY(check_rows(excerpt, err));
    if (!(survey->columns = kjti_alloc_zeroed(excerpt->num_columns, sizeof *survey->columns, err)))
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < excerpt->num_columns; i++) {
        survey->columns[i] = (kjti_choice){&excerpt->headings[i], i};
        KJTI_TRY(examine_column(survey, &survey->columns[i], err));
    }
    return KJT_OK;
}
