/* The splitter against libcsv, which reads the same text on its own. */
#include <stdio.h>
#include <stdlib.h>

#include "rows/splitter.h"
#include "support/reading.h"

/* Both write what they read in one form: each cell in brackets, and a line for each row. */
static void write_cell(void *cell, size_t size, void *out)
{
    (void)fprintf(out, "[%.*s]", (int)size, size ? (const char *)cell : "");
}

static void write_row(int terminator, void *out)
{
    (void)terminator;
    (void)fputc('\n', out);
}

static void write_random_cell(FILE *out, bool quoted)
{
    static const char *const parts[] = {"a", "17", "0123456789", "é", "\"\"", ";", "\n", "\r\n"};
    (void)fputs(quoted ? "\"" : "", out);
    for (int64_t count = random_below(4); count > 0; count--)
        (void)fputs(parts[random_below(quoted ? COUNT(parts) : 4)], out);
    (void)fputs(quoted ? "\"" : "", out);
}

TEST_EACH(rows_and_cells_are_those_of_libcsv, 6)
{
    seed_random((uint64_t)_i);
    char *texts[3];
    size_t sizes[3];
    FILE *files[3];
    for (int i = 0; i < 3; i++)
        files[i] = open_memstream(&texts[i], &sizes[i]);
    for (int row = 0; row < 2000; row++) {
        for (int64_t cells = 2 + random_below(_i % 2 ? 150 : 10); cells > 0; cells--) {
            write_random_cell(files[0], random_below(100) == 0);
            (void)fputs(cells > 1 ? ";" : (const char *[]){"\n", "\r\n", "\r"}[_i % 3], files[0]);
        }
    }
    ck_assert_int_eq(fclose(files[0]), 0);

    struct csv_parser parser;
    ck_assert_int_eq(csv_init(&parser, CSV_STRICT), 0);
    csv_set_delim(&parser, ';');
    ck_assert_uint_eq(csv_parse(&parser, texts[0], sizes[0], write_cell, write_row, files[1]), sizes[0]);
    csv_free(&parser);

    kjti_splitter splitter = {.separator = ';', .quote = '"'};
    for (kjti_cursor cursor = {texts[0], texts[0] + sizes[0], true, 1}; cursor.next < cursor.end;) {
        kjti_row row;
        OK(kjti_split_row(&splitter, &cursor, &row, &err));
        for (int64_t i = 0; i < row.count; i++)
            write_cell((void *)row.cells[i].data, (size_t)row.cells[i].size, files[2]);
        write_row(0, files[2]);
    }
    kjti_splitter_free(&splitter);
    ck_assert(fclose(files[1]) == 0 && fclose(files[2]) == 0 && strcmp(texts[1], texts[2]) == 0);
    for (int i = 0; i < 3; i++)
        free(texts[i]);
}
