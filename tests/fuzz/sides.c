/* A side table as a model stores it, after a byte that chooses the spec. */
#include "rows/side_files.h"
#include "fuzz.h"

#define JOIN "{\"joins\": [{\"name\": \"s\", \"file\": \"unread\", \"on\": \"k\"}], "

void store_empty_sides(const kjt_spec *spec)
{
    for (int64_t j = 0; j < spec->num_joins; j++) {
        kjti_side_table *table = &spec->sides->tables[j];
        *table = kjti_side_table_of(spec, &spec->joins[j], NULL, 0);
        table->num_words = kjti_side_head(table);
        table->words = scratch(table->num_words, sizeof *table->words);
    }
}

static void find_every_row(const kjti_side_table *table)
{
    for (int64_t row = 0; row < table->missing_row; row = kjti_next_side_row(table, row)) {
        HOLDS(kjti_side_row(table, table->words[row]) == row);
        if (table->words[row] == UINT64_MAX)
            continue; /* no key follows it */
        const int64_t next = kjti_side_row(table, table->words[row] + 1);
        HOLDS(next == table->missing_row || next == kjti_next_side_row(table, row));
    }
}

void fuzz_sides(input *in)
{
    static const char *const texts[] = {
        JOIN "\"features\": [{\"name\": \"a\", \"from\": \"s\"}]}",
        JOIN "\"dense\": [{\"name\": \"a\", \"from\": \"s\"}]}",
        JOIN "\"features\": [{\"name\": \"a\", \"from\": \"s\", \"weight_column\": \"w\"}, {\"name\": \"b\","
             " \"from\": \"s\"}, {\"name\": \"x\", \"cross\": [\"a\", \"b\"], \"buckets\": 9}],"
             " \"dense\": [{\"name\": \"c\", \"from\": \"s\"}]}",
    };
    static const char rows[] = "k,other\n1,1\n2,1\n,1\n1,1\n";
    const char *text = texts[draw(in, COUNT(texts))];
    kjt_spec *spec = NULL;
    OK(kjt_spec_parse(text, (int64_t)strlen(text), &spec, &err));
    const int64_t num_words = in->size / 8 + 1;
    spec->sides->tables[0] = kjti_side_table_of(spec, spec->joins, draw_bytes(in, 8 * num_words), num_words);
    cap_memory((1 << 16) + 64 * num_words);
    if (accepted(kjti_prepare_sides(spec, 1, &err))) {
        lift_memory_cap();
        find_every_row(spec->sides->tables);
        compare_readings(spec, (kjt_file_desc){.struct_size = sizeof(kjt_file_desc),
                                               .data = rows,
                                               .size = sizeof rows - 1,
                                               .flags = KJT_READ_DENSE});
    }
    kjt_spec_free(spec);
}
