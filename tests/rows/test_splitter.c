/* The splitter must give back the very cells that were written, wherever the text at hand is cut. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "rows/delimited/splitter.h"
#include "support/reading.h"

/* A file, and beside it what it holds: for each row its line, and then each cell in brackets. */
typedef struct writing {
    FILE *file;
    FILE *meaning;
    int64_t line;
} writing;

static void write_random_cell(writing *out, bool quoted)
{
    static const char *const parts[] = {"a", "17", "0123456789", "é",   "5\"", ";",
                                        " ", "\n", "\r\n",       "\r.", "\""};
    (void)fputs(quoted ? random_below(2) ? "\"" : " \"" : "", out->file);
    (void)fputc('[', out->meaning);
    for (int64_t count = random_below(4); count > 0; count--) {
        const char *part = parts[random_below(quoted ? COUNT(parts) : 5)];
        (void)fprintf(out->file, "%s%s", part, quoted && strchr(part, '"') ? "\"" : "");
        (void)fputs(part, out->meaning);
        out->line += strpbrk(part, "\r\n") != NULL;
    }
    (void)fputc(']', out->meaning);
    (void)fputs(quoted ? random_below(2) ? "\"" : "\"\t" : "", out->file);
}

static void write_record(const kjti_record *record, FILE *out)
{
    (void)fprintf(out, "\n%" PRId64, record->line);
    for (int64_t i = 0; i < record->count; i++)
        (void)fprintf(out, "[%.*s]", (int)record->cells[i].size, record->cells[i].data);
    if (record->fault)
        (void)fprintf(out, " %s", record->fault);
}

/* The splitter gets step more bytes each time that it has no whole row. */
static const char *split(const char *text, const char *separator, int64_t step)
{
    char *found = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&found, &size);
    const char *end = text + strlen(text);
    kjti_splitter splitter = {.separator = kjti_separator_of(separator), .quote = '"'};
    for (kjti_cursor cursor = {text, text, false, 1}; cursor.next < end;) {
        kjti_record record;
        OK(kjti_split_record(&splitter, &cursor, &record, &err));
        if (record.count > 0) {
            write_record(&record, out);
        } else {
            ck_assert(!cursor.final);
            cursor.final = cursor.end == end;
            cursor.end += kjti_min(step, end - cursor.end);
        }
    }
    kjti_splitter_free(&splitter);
    ck_assert_int_eq(fclose(out), 0);
    at_end_of_test(free, found);
    return found;
}

TEST_EACH(rows_and_cells_are_those_that_were_written, 48)
{
    /* The longer ones begin like parts of cells. */
    const char *separator = (const char *[]){";", "17;", " ;; ", "è"}[_i / 12];
    seed_random((uint64_t)_i);
    char *text = NULL;
    char *meaning = NULL;
    size_t sizes[2];
    writing out = {open_memstream(&text, &sizes[0]), open_memstream(&meaning, &sizes[1]), 1};
    for (int row = 0; row < 500; row++, out.line++) {
        (void)fprintf(out.meaning, "\n%" PRId64, out.line);
        for (int64_t cells = 2 + random_below(_i % 2 ? 150 : 10); cells > 0; cells--) {
            write_random_cell(&out, random_below(_i % 12 < 6 ? 100 : 3) == 0);
            (void)fputs(cells > 1 ? separator : (const char *[]){"\n", "\r\n", "\r"}[_i % 3], out.file);
        }
    }
    ck_assert(fclose(out.file) == 0 && fclose(out.meaning) == 0);
    for (int64_t step = _i % 2 ? 37 : 1; step < 1 << 24; step *= 100)
        ck_assert_msg(strcmp(split(text, separator, step), meaning) == 0, "in steps of %" PRId64, step);
    free(meaning);
    free(text);
}

static const char *const FAULTS[][2] = {
    {"a;\"b\"c;d\ne", "\n1[a][] text follows the closing quote\n2[e]"},
    {"\"a\" \"b\"\ne", "\n1[] text follows the closing quote\n2[e]"},
    {"a;\"b\"\";c\nd;e", "\n1[a][] a quote opens here and is not closed\n2[d][e]"},
    {"\"a\nb\"c",
     "\n1[] a quote opens here, and the next one, on a later line, does not end the field\n2[b\"c]"},
};

TEST_EACH(a_broken_quote_costs_the_rest_of_its_line, COUNT(FAULTS))
{
    ck_assert_str_eq(split(FAULTS[_i][0], ";", 1), FAULTS[_i][1]);
    ck_assert_str_eq(split(FAULTS[_i][0], ";", 100), FAULTS[_i][1]);
}
