/* Files as people save them. */
#include <stdio.h>
#include <unistd.h>

#include <zlib.h>

#include "support/reading.h"

static const uint64_t ALL = KJT_READ_DENSE | KJT_READ_LABELS;

static const kjt_spec *movies(void)
{
    return SPEC({"labels": [{"name": "liked"}], "dense": [{"name": "durée"}],
                 "features": [{"name": "movie"}, {"name": "tags", "split": ","}]});
}

static const kjt_spec *two_positions(void)
{
    return SPEC({"header": false, "labels": [{"name": "y", "column": 0}],
                 "features": [{"name": "a", "column": 1}, {"name": "b", "column": 2}]});
}

static const char CLEAN[] = "movie,tags,durée,liked\n1,\"5,6\",1.5,1\n2,,90,0\n";

static void expect_the_movies(const kjt_file_desc *file)
{
    const whole_file whole = read_whole(movies(), file);
    EQUAL(whole.tensor,
          TENSOR(.keys = NAMES("movie", "tags"), .values = I64(1, 2, 5, 6), .lengths = I32(1, 1, 2, 0)));
    SAME(whole.dense, F32(1.5F, 90));
    SAME(whole.labels, F32(1, 0));
}

static const char ALL_QUOTED[] = "\xef\xbb\xbf\"movie\",\"tags\",\"durée\",\"liked\"\n"
                                 "\"1\",\"5,6\",\"1.5\",\"1\"\n\"2\",\"\",\"90\",\"0\"";

static const char UNTIDY[] = " LIKED , DURE\u0301E,note,Tags,Movie\n"
                             "TRUE, 1.5 ,5\" reel, \"5, 6\" ,1.0\n"
                             "FALSE,9e1,\"a \"\"b\"\"\nc\",,2.0\n";

static const char *const SAME_TABLE[] = {
    CLEAN,
    "movie,tags,durée,liked\r\n1,\"5,6\",1.5,1\r\n2,,90,0",
    "movie,tags,durée,liked\r1,\"5,6\",1.5,1\r2,,90,0\r",
    ALL_QUOTED,
    "movie\ttags\tdurée\tliked\n1\t5,6\t1.5\t1\n2\t\t90\t0\n",
    "movie|tags|durée|liked\n1|5,6|1.5|1\n2||90|0\n",
    "sep=;\nmovie;tags;durée;liked\n1,0;5,6;1,5;1\n2,0;;90;0\n",
    "movie,tags,durée,liked\n1,\"5,6\",\"1,5\",1\n2,,90,0\n",
    UNTIDY,
    "Movies, 2024\n\nmovie,,,\nmovie,tags,durée,liked\n,,,\n1,\"5,6\",1.5,1\n \n2,,90,0\n\n\n",
    "movie,tags,durée,liked,\n1,\"5,6\",1.5,1,\n2,,90,0,\n",
    ",movie,tags,durée,liked,Movie\n0,1,\"5,6\",1.5,1,\xe9\n1,2,,90,0,x\n",
    "movie,tags,durée,liked\n1,\"5,6\",1.5,1\n\xef\xbb\xbfmovie,tags,durée,liked\n2,,90,0\n",
};

TEST_EACH(a_table_reads_the_same_however_it_was_saved, COUNT(SAME_TABLE))
{
    expect_the_movies(TEXT(SAME_TABLE[_i], .flags = ALL));
}

TEST(options_name_what_cannot_be_found_out)
{
    const char *latin = "movie,tags,dur\xe9"
                        "e,liked\n1,\"5,6\",1.5,1\n2,,90,0\n";
    FAILS(try_reading(movies(), TEXT(latin, .flags = ALL)), KJT_ERR_FORMAT, "--encoding");
    expect_the_movies(TEXT(latin, .flags = ALL, .encoding = "windows-1252"));
    expect_the_movies(TEXT("movie tags durée liked\n1 '5, 6' 1.5 1\n2  90 0\n", .flags = ALL,
                           .separator = " ", .quote = "'"));

    static const uint16_t wide[] = u"\ufeffmovie,tags,durée,liked\n1,\"5,6\",1.5,1\n2,,90,0\n";
    FAILS(try_reading(movies(), TEXT(wide, .size = sizeof wide - 2)), KJT_ERR_FORMAT, "--encoding UTF-16");
    expect_the_movies(TEXT(wide, .size = sizeof wide - 2, .flags = ALL, .encoding = "UTF-16"));
    FAILS(try_reading(movies(), TEXT(wide, .size = sizeof wide - 3, .encoding = "UTF-16")), KJT_ERR_FORMAT,
          "line 3: the text is not UTF-16");
    FAILS(try_reading(movies(), TEXT(CLEAN, .encoding = "klingon")), KJT_ERR_UNSUPPORTED, "unknown encoding");
}

TEST(a_comma_that_may_group_thousands_needs_the_option)
{
    const kjt_spec *spec = SPEC({"dense": [{"name": "x"}]});
    FAILS(try_reading(spec, TEXT("x;y\n1,250;a\n", .flags = ALL)), KJT_ERR_FORMAT, "--decimal");
    SAME(read_whole(spec, TEXT("x;y\n1,250;a\n", .flags = ALL, .decimal = ",")).dense, F32(1.25F));
    SAME(read_whole(spec, TEXT("x;y\n1,250;a\n0,5;b\n", .flags = ALL)).dense, F32(1.25F, 0.5F));
    FAILS(try_reading(spec, TEXT("x;y\n0,5;a\n1,5;b\n1.250;c\n", .flags = ALL)), KJT_ERR_FORMAT, "line 4");
}

static const struct {
    const char *text;
    const char *message;
} FAULTS[] = {
    {"", "the data: there is no header"},
    {"Title\nfilm,labels\n1,2\n3,4\n", "no column is named 'movie': line 2 has 'film', 'labels'"},
    {"movie;labels\n1;2\n", "no column is named 'tags': line 1 has 'movie', 'labels'"},
    {"movie^tags\n1^2\n", "give --separator"},
    {"movie,tags,movie\n1,2,3\n", "more than one column is named 'movie'"},
    {"movie,tags\n1,2\n\nx,3\n", "the data: line 4, column 'movie': 'x' is not an integer"},
    {"movie,tags\n1,2\n1,2,3\n", "line 3, column 2 (from 0): the row has 3 fields, but the header has 2"},
    {"movie,tags\n9.1557E+11,2\n", "may have lost digits"},
    {"movie,tags\n1,2\n1\n", "--pad-short-rows"},
    {"movie,tags\n1,\"2\n3,4\n", "line 2, column 1 (from 0): a quote opens here and is not closed"},
    {"movie,tags\n1,\"2\n3,\"4\"\n", "line 2, column 1 (from 0): a quote opens here, and the next one"},
    {"movie,tags\n\"1\"2,3\n", "line 2, column 0 (from 0): text follows the closing quote"},
    {"movie,tags\n1\xa0,3\n", "line 2, column 'movie': '1?' is not UTF-8"},
};

TEST_EACH(a_bad_file_is_explained, COUNT(FAULTS))
{
    FAILS(try_reading(movies(), TEXT(FAULTS[_i].text)), KJT_ERR_FORMAT, FAULTS[_i].message);
}

TEST(lookups_need_neither_labels_nor_dense_columns)
{
    const whole_file whole = read_whole(movies(), TEXT("tags,movie\n5,1\n"));
    SAME(kjt_tensor_values(whole.tensor), I64(1, 5));
    ck_assert_int_eq(whole.labels.count + whole.dense.count, 0);
    FAILS(try_reading(movies(), TEXT("tags,movie,liked\n5,1,\n", .flags = KJT_READ_LABELS)), KJT_ERR_FORMAT,
          "has no value");

    FAILS(try_reading(two_positions(), TEXT("4,5\n")), KJT_ERR_FORMAT, "--unlabeled");
    SAME(kjt_tensor_values(read_whole(two_positions(), TEXT("4,5\n", .flags = KJT_READ_UNLABELED)).tensor),
         I64(4, 5));
}

TEST(bad_rows_are_skipped_and_short_ones_padded_on_request)
{
    const char *text = "movie,tags\n1,2\n\n3,x\n4,\"5\n6\n7,\"8\"\n,\n";
    const whole_file whole =
        read_whole(movies(), TEXT(text, .flags = KJT_READ_SKIP_BAD_ROWS | KJT_READ_PAD_SHORT_ROWS));
    SAME(kjt_tensor_values(whole.tensor), I64(1, 6, 7, 2, 8));
    SAME(whole.lines, I64(2, 6, 7));
    const int64_t size = (int64_t)strlen(text);
    const int64_t counts[] = {3, 2, 2, 1, 0, size, size};
    for (int counter = KJT_SAMPLES_READ; counter <= KJT_BYTES_TOTAL; counter++)
        ck_assert_int_eq(kjt_reader_count(whole.reader, counter), counts[counter]);
    ck_assert_ptr_nonnull(strstr(kjt_reader_first_bad_row(whole.reader), "line 4, column 'tags'"));
}

TEST(rows_with_nothing_to_read_are_samples_but_are_counted)
{
    const whole_file whole = read_whole(movies(), TEXT("note,movie,tags\na,1,\nTotal,,\n"));
    SAME(whole.lines, I64(2, 3));
    ck_assert_int_eq(kjt_reader_count(whole.reader, KJT_EMPTY_SAMPLES), 1);
}

TEST(a_stray_zero_byte_is_not_taken_for_utf16)
{
    static const char text[] = "note,movie,tags\na\0b,1,2\n";
    SAME(kjt_tensor_values(read_whole(movies(), TEXT(text, .size = sizeof text - 1)).tensor), I64(1, 2));
}

TEST(blank_lines_inside_one_column_are_samples)
{
    const whole_file whole =
        read_whole(SPEC({"features": [{"name": "x", "split": ","}]}), TEXT("x\n\n1,2\n\n\n3\n\"\"\n\n"));
    SAME(structure(whole.tensor, KJT_LENGTHS), I64(0, 2, 0, 0, 1, 0));
    SAME(whole.lines, I64(2, 3, 4, 5, 6, 7));
    ck_assert_int_eq(kjt_reader_count(whole.reader, KJT_BLANK_ROWS), 1);
}

TEST(without_names_the_rows_decide_the_separator)
{
    SAME(kjt_tensor_values(read_whole(two_positions(), TEXT("0;1;2;a,b,c\n1;3;4;d,e,f\n")).tensor),
         I64(1, 3, 2, 4));
    const kjt_spec *text =
        SPEC({"header": false, "features": [{"name": "x", "column": 1, "ids": "hash", "buckets": 9}]});
    FAILS(try_reading(text, TEXT("a,b;c\nd,e;f\n")), KJT_ERR_FORMAT, "a semicolon or a comma separates");
    OK(try_reading(text, TEXT("a,b;c\nd,e;f\n", .separator = ";")));
}

TEST(positions_skip_the_title_and_the_header)
{
    const kjt_spec *spec = SPEC({"header": true, "features": [{"name": "x", "column": 1}]});
    SAME(read_whole(spec, TEXT("Report,,\n,b,c\n1,2,3\n")).lines, I64(3));
    FAILS(try_reading(spec, TEXT("a\n1\n")), KJT_ERR_FORMAT, "the spec reads column 1");
}

TEST(no_rows_are_no_batches)
{
    ck_assert_ptr_null(read_whole(movies(), TEXT("movie,tags")).tensor);
    ck_assert_ptr_null(read_whole(two_positions(), TEXT("")).tensor);
    FAILS(try_reading(SPEC({}), TEXT(CLEAN)), KJT_ERR_INVALID, "no \"features\"");
}

TEST(a_failure_is_final)
{
    kjt_reader *reader = NULL;
    kjt_tensor *tensor = NULL;
    OK(kjt_reader_open(movies(), TEXT("movie,tags\nx,1\n2,3\n"), &reader, &err));
    FAILS(kjt_reader_next(reader, 0, &tensor, &err), KJT_ERR_INVALID, "batch_size is 0");
    FAILS(kjt_reader_next(reader, 1, &tensor, &err), KJT_ERR_FORMAT, "line 2");
    FAILS(kjt_reader_next(reader, 1, &tensor, &err), KJT_ERR_FORMAT, "line 2");
    kjt_reader_free(reader);
}

/* ---- Sources, and files larger than the window ---- */

static int64_t gzip_into(char *out, const char *text, int64_t size)
{
    z_stream stream = {
        .next_in = (Bytef *)text, .avail_in = (uInt)size, .next_out = (Bytef *)out, .avail_out = 200};
    ck_assert_int_eq(deflateInit2(&stream, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY), Z_OK);
    ck_assert_int_eq(deflate(&stream, Z_FINISH), Z_STREAM_END);
    deflateEnd(&stream);
    return (int64_t)stream.total_out;
}

TEST(gzip_may_have_several_members_but_not_be_cut_short)
{
    char packed[400];
    int64_t size = gzip_into(packed, CLEAN, 30);
    size += gzip_into(packed + size, CLEAN + 30, sizeof CLEAN - 31);
    expect_the_movies(TEXT(packed, .size = size, .flags = ALL));
    FAILS(try_reading(movies(), TEXT(packed, .size = size - 3)), KJT_ERR_FORMAT, "cut short");
    packed[size - 6] ^= 1;
    FAILS(try_reading(movies(), TEXT(packed, .size = size)), KJT_ERR_FORMAT, "damaged");
}

TEST(standard_input_and_paths)
{
    int ends[2];
    ck_assert(pipe(ends) == 0 && write(ends[1], CLEAN, sizeof CLEAN - 1) == sizeof CLEAN - 1);
    ck_assert(close(ends[1]) == 0 && dup2(ends[0], STDIN_FILENO) == STDIN_FILENO);
    expect_the_movies(TEXT(NULL, .path = "-", .flags = ALL));
    FAILS(try_reading(movies(), TEXT(NULL, .path = "no-such.csv")), KJT_ERR_IO, "no-such.csv: cannot open");
}

/* Rows of random length put the window's edge inside quotes, inside CRLF and inside characters. */
TEST_EACH(a_long_file_streams_without_allocating, 8)
{
    enum {
        ROWS = 100000,
        BATCH = 1000,
    };
    seed_random((uint64_t)_i);
    char *text = test_alloc(ROWS, 40);
    char *end = stpcpy(text, "movie,note,tags\r\n");
    for (int row = 0; row < ROWS; row++)
        end += sprintf(end, "%d,\"é\"\"\r\n%.*s\",\"%d,7\"\r\n", row, (int)random_below(5), "x,y,z", row);

    kjt_reader *reader = NULL;
    OK(kjt_reader_open(movies(), TEXT(text, .encoding = _i % 2 ? "GB18030" : NULL), &reader, &err));
    int64_t warm = 0;
    for (int64_t first = 0; first < ROWS; first += BATCH) {
        kjt_tensor *batch = NULL;
        OK(kjt_reader_next(reader, BATCH, &batch, &err));
        const int64_t *ids = kjt_tensor_values(batch).data;
        bool right = kjt_tensor_values(batch).count == 3 * BATCH;
        for (int64_t i = 0; right && i < BATCH; i++)
            right = ids[i] == first + i && ids[BATCH + 2 * i] == first + i &&
                    kjt_int_at(kjt_reader_lines(reader), i) == 2 + 2 * (first + i);
        ck_assert(right);
        kjt_tensor_free(batch);
        warm = first == ROWS / 4 ? allocations_so_far() : warm;
    }
    ck_assert_int_eq(allocations_so_far(), warm);
    kjt_reader_free(reader);
}

TEST(rows_have_a_limit)
{
    char *text = test_alloc(KJT_MAX_ROW_BYTES + 100, 1);
    char *cell = stpcpy(text, "movie,tags,note\n1,2,");
    memset(cell, 'x', KJT_MAX_ROW_BYTES - 4);
    OK(try_reading(movies(), TEXT(text)));
    cell[KJT_MAX_ROW_BYTES - 4] = 'x';
    FAILS(try_reading(movies(), TEXT(text)), KJT_ERR_LIMIT, "line 2: the row is longer");
    memset(cell, ',', KJT_MAX_KEYS);
    FAILS(try_reading(movies(), TEXT(text)), KJT_ERR_LIMIT, "more than 1048576 fields");
}

static kjt_status read_with(void *spec)
{
    return try_reading(spec, TEXT(UNTIDY, .flags = ALL | KJT_READ_SKIP_BAD_ROWS));
}

TEST(reading_survives_refused_allocations)
{
    ck_assert_int_gt(refuse_each_allocation(read_with, (void *)movies()), 10);
}
