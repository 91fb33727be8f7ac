#include "rows/propose/reasons.h"

#include <stdio.h>

#include "core/printable.h"
#include "core/printout.h"
#include "rows/window.h"

enum {
    WIDEST_NAME = 32,
    ROLE_WIDTH = 19,
    NAME_ROOM = 2 * KJTI_HEADING_ROOM + 8,
};

static const char *role_of(const kjti_survey *survey, const kjti_choice *c)
{
    if (c == survey->key)
        return "key";
    switch (c->role) {
    case KJTI_AS_LABEL: return "label";
    case KJTI_AS_IMPRESSION: return "samples and label";
    case KJTI_AS_DENSE:
        if (c->num_boundaries > 0)
            return kjti_takes_log(c) ? "dense, log, bins" : "dense, bins";
        return kjti_takes_log(c)             ? "dense, log"
               : kjti_takes_standardizing(c) ? "dense, standardized"
                                             : "dense";
    case KJTI_AS_FEATURE:
        if (c->is_also_dense)
            return "category, dense";
        return kjti_is_list(c) || survey->many ? "bag" : "category";
    case KJTI_AS_RANGE: return "bag";
    case KJTI_AS_TIME: return !c->time.has_hour ? "weekday" : c->time.has_weekday ? "hour, weekday" : "hour";
    default: return "nothing";
    }
}

/* Returns its width, counting each character as one. */
static int name_of(const kjti_survey *survey, const kjti_choice *c, char name[NAME_ROOM])
{
    const bool is_range = c->role == KJTI_AS_RANGE;
    (void)snprintf(name, NAME_ROOM, "%s%s%s", c->heading->name, is_range || c->heading->is_rest ? " .. " : "",
                   is_range ? survey->columns[c->last].heading->name : "");
    kjti_make_printable(name);
    int width = 0;
    for (const char *at = name; *at; at++)
        width += (*at & 0xc0) != 0x80;
    return width;
}

static void print_columns(kjti_printout *out, const kjti_survey *survey)
{
    char name[NAME_ROOM];
    int widest = (int)strlen("column");
    KJTI_EACH_COLUMN(c, survey)
    widest = (int)kjti_max(widest, kjti_min(name_of(survey, c, name), WIDEST_NAME));
    kjti_printout_append(out, "  %-*s  %-*s  why\n", widest, "column", ROLE_WIDTH, "becomes");
    KJTI_EACH_COLUMN(c, survey)
    {
        if (c->role == KJTI_IN_RANGE)
            continue;
        const int padding = (int)kjti_max(widest - name_of(survey, c, name), 0);
        kjti_printout_append(out, "%c %s%*s  %-*s  ", c->unsure ? '?' : ' ', name, padding, "", ROLE_WIDTH,
                             role_of(survey, c));
        kjti_printout_append_name(out, c->why);
        if (c->colliding > 0)
            kjti_printout_append(out, "; %" PRId64 " collide", c->colliding);
        kjti_printout_append(out, "\n");
    }
}

static void print_file(kjti_printout *out, const kjti_excerpt *excerpt)
{
    static const char *const reaches[] = {"all", "the first and some later rows,", "the first"};
    const kjt_file_desc *file = &excerpt->file;
    kjti_printout_append_name(out, kjti_file_name(file->path));
    kjti_printout_append(out, ": %s",
                         file->format         ? file->format
                         : excerpt->separator ? "separated by "
                                              : "one column");
    if (excerpt->separator) {
        const bool is_tab = strcmp(excerpt->separator, "\t") == 0 || strcmp(excerpt->separator, "tab") == 0;
        kjti_printout_append(out, "%s", is_tab ? "tabs" : "'");
        kjti_printout_append_name(out, is_tab ? "" : *excerpt->separator == 1 ? "\\x01" : excerpt->separator);
        kjti_printout_append(out, "%s", is_tab ? "" : "'");
    }
    if (excerpt->is_delimited)
        kjti_printout_append(out, ", %s header%s", excerpt->has_header ? "with a" : "without a",
                             file->quote && strcmp(file->quote, "none") == 0 ? ", quotes as plain text" : "");
    kjti_printout_append(out, "; from %s %" PRId64 "%s\n", reaches[excerpt->reach], excerpt->num_rows,
                         excerpt->reach == KJTI_ACROSS_FILE ? " in all"
                         : excerpt->num_rows == 1           ? " row"
                                                            : " rows");
}

static void print_doubts(kjti_printout *out, const kjti_survey *survey)
{
    const kjti_excerpt *excerpt = &survey->excerpt;
    const uint64_t flags = excerpt->file.flags;
    if (excerpt->unsure_of_header)
        kjti_printout_append(out, "? The first row may be %s; %s settles it.\n",
                             excerpt->has_header ? "data" : "a header",
                             survey->on            ? "the join's \"header\""
                             : excerpt->has_header ? "--no-header or --header"
                                                   : "--header or --no-header");
    if (survey->on)
        return;
    if (!survey->label)
        kjti_printout_append(out, "? No column looks like a label; --label names one.\n");
    if (excerpt->num_short_rows > 0 && !(flags & KJT_READ_PAD_SHORT_ROWS))
        kjti_printout_append(
            out, "? Rows that lack their last fields: %" PRId64 ". Read the file with --pad-short-rows.\n",
            excerpt->num_short_rows);
    if (excerpt->num_bad_rows > 0)
        kjti_printout_append(out, "? Rows that take --skip-bad-rows: %" PRId64 ". The first is %s\n",
                             excerpt->num_bad_rows, excerpt->first_bad_row.message);
}

static void print_worst_collisions(kjti_printout *out, const kjti_survey *survey)
{
    const kjti_choice *worst = survey->columns;
    KJTI_EACH_COLUMN(c, survey)
    worst = c->colliding > worst->colliding ? c : worst;
    if (worst->colliding == 0)
        return;
    kjti_printout_append(out, "  '");
    kjti_printout_append_name(out, worst->heading->name);
    kjti_printout_append(
        out,
        "': %" PRId64 " of its %" PRId64 " ids would collide with another in %" PRId64
        " buckets.\n  That is in %s %" PRId64 " rows; with --vocabulary, each id gets a row of its own.\n",
        worst->colliding, worst->tokens.distinct, worst->ids.buckets,
        survey->excerpt.reach == KJTI_WHOLE_FILE ? "all" : "these", survey->excerpt.num_rows);
}

kjt_status kjti_write_reasons(const kjti_survey *surveys, int64_t count, char **text, kjt_error *err)
{
    kjti_printout out = {0};
    for (const kjti_survey *survey = surveys; survey < surveys + count; survey++) {
        kjti_printout_append(&out, "%s", survey->on ? "\n" : "");
        print_file(&out, &survey->excerpt);
        print_columns(&out, survey);
        print_doubts(&out, survey);
        print_worst_collisions(&out, survey);
    }
    return kjti_printout_finish(&out, text, err);
}
