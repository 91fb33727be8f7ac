/* Cells and bytes as particular tools write them. */
#include <stdio.h>
#include <unistd.h>

#include <zlib.h>

#include "rows/parquet/places.h"
#include "support/reading.h"

enum {
    WAR = 367904,
    NOIR = 760069,
};

#define FEATURE_A(...) spec_of("{\"features\": [{\"name\": \"a\", " #__VA_ARGS__ "}]}")
#define HASHED_A(...) FEATURE_A("ids" : "hash", "buckets" : 1000003, __VA_ARGS__)

static kjt_array ids_of(const kjt_spec *spec, const kjt_file_desc *file)
{
    return kjt_tensor_values(read_whole(spec, file).tensor);
}

/* A file of one cell, in quotes that no list has. */
static const kjt_file_desc *cell(const char *text)
{
    char *file = test_alloc((int64_t)strlen(text) + 10, 1);
    (void)sprintf(file, "a\n`%s`\n", text);
    return TEXT(file, .separator = "\x01", .quote = "`");
}

static const kjt_spec *list_spec(const char *ids, const char *split)
{
    char json[200];
    (void)snprintf(
        json, sizeof json,
        JSON({"features": [{"name": "a", "ids": "%s", "buckets": 1000003, "split": "%s", "brackets": true}]}),
             ids, split);
    return spec_of(json);
}

/* ---- Lists ---- */

static const char *const NUMBER_LISTS[][2] = {
    {" ", "[   5   17\n 1013]"},
    {" ", "[5 17\r\n1013]"},
    {",", "[\n  5,\n  17,\n  1013\n]"},
    {",", "[np.int64(5), np.uint8(17), np.float64(1013.0)]"},
    {" ", "[   5.   17. 1013.]"},
    {",", "(5, 17, 1013)"},
    {",", "{5,17,1013}"},
    {",", "c(5, 17, \n1013)"},
};

TEST_EACH(a_printed_list_gives_its_numbers, COUNT(NUMBER_LISTS))
{
    const kjt_file_desc *file = cell(NUMBER_LISTS[_i][1]);
    SAME(ids_of(list_spec("int", NUMBER_LISTS[_i][0]), file), I64(5, 17, 1013));
    SAME(ids_of(list_spec("hash", NUMBER_LISTS[_i][0]), file),
         ids_of(list_spec("hash", ","), cell("5,17,1013")));
}

static const char *const WORD_LISTS[][2] = {
    {" ", "['war'\n 'noir']"},     {",", "[np.str_('war'), np.bytes_(b'noir')]"},
    {",", "[b'war', u\"noir\"]"},  {",", "('war', 'noir')"},
    {",", "c(\"war\", \"noir\")"}, {",", "[war,\n noir]"},
};

TEST_EACH(a_printed_list_gives_its_words, COUNT(WORD_LISTS))
{
    SAME(ids_of(list_spec("hash", WORD_LISTS[_i][0]), cell(WORD_LISTS[_i][1])), I64(WAR, NOIR));
}

TEST(text_that_only_looks_printed_stays_text)
{
    static const char *const texts[] = {"(no genres listed)", "(1995)", "[REC] 2", "...", "np.int64(5)"};
    for (int64_t i = 0; i < COUNT(texts); i++)
        SAME(ids_of(list_spec("hash", ","), cell(texts[i])), ids_of(HASHED_A("seed" : 0), cell(texts[i])));
    SAME(ids_of(list_spec("hash", ","), cell("['...', b'day]")), ids_of(HASHED_A("split"
                                                                                 : ","),
                                                                        cell("...,b'day")));
}

static const char *const SHORTENED[][2] = {
    {" ", "['war' ... 'noir']"}, {" ", "[1 2 ...\n 9]"},     {",", "[1, 2, ..., 9]"},
    {",", "[1, 2, … 9]"},        {",", "[war, noir, we..."},
};

TEST_EACH(a_list_that_was_shortened_is_refused, COUNT(SHORTENED))
{
    FAILS(try_reading(list_spec("hash", SHORTENED[_i][0]), cell(SHORTENED[_i][1])), KJT_ERR_FORMAT,
          "cut short when it was saved");
}

/* ---- Numbers ---- */

TEST(whole_numbers_may_have_an_exponent_while_no_digit_can_be_lost)
{
    const kjt_spec *spec = FEATURE_A("ids" : "int");
    SAME(ids_of(spec, TEXT("a\n1e+05\n-1.2E7\n9.9999999999e10\n1500e-2\n0e0\n5.000000000000000000e+00\n")),
         I64(100000, -12000000, 99999999999, 15, 0, 5));
    FAILS(try_reading(spec, TEXT("a\n1.23457E+15\n")), KJT_ERR_FORMAT, "may have lost digits");
    FAILS(try_reading(spec, TEXT("a\n1e11\n")), KJT_ERR_FORMAT, "may have lost digits");
    FAILS(try_reading(spec, TEXT("a\n1.000000000000000000001e5\n")), KJT_ERR_FORMAT, "is not an integer");
    FAILS(try_reading(spec, TEXT("a\n1e-400\n")), KJT_ERR_FORMAT, "is not an integer");
}

TEST(a_point_may_group_thousands_where_commas_are_decimal)
{
    const kjt_spec *spec = SPEC({"dense": [{"name": "a"}]});
    const char *text = "a;b\n1.382;0,5\n980;1\n12.004;NA\n";
    FAILS(try_reading(spec, TEXT(text, .flags = KJT_READ_DENSE)), KJT_ERR_FORMAT,
          "point may group thousands");
    FAILS(try_reading(FEATURE_A("ids"
                                : "int"),
                      TEXT("a\tb\n12.000\t1.234,50\n")),
          KJT_ERR_FORMAT, "group thousands");
    FAILS(try_reading(spec, TEXT("a\tb\n1.382\t\n980\t\n4\t\n12.004\t\n25\t\n", .flags = KJT_READ_DENSE)),
          KJT_ERR_FORMAT, "group thousands");
    FAILS(try_reading(spec, TEXT("a;b\n1.382;x\n980;y\n12.004;z\n", .flags = KJT_READ_DENSE)), KJT_ERR_FORMAT,
          "group thousands");
    char *json = NULL;
    FAILS(kjt_spec_propose(TEXT(text), &json, &err), KJT_ERR_FORMAT, "point may group thousands");
    SAME(read_whole(spec, TEXT(text, .flags = KJT_READ_DENSE, .decimal = ".")).dense,
         F32(1.382F, 980, 12.004F));

    static const char *const sure[] = {"a;b\n1.382;0,5\n0.5;1\n", "a;b\n1.382;1,5\n1;1,2,3\n",
                                       "a;b\n1.382;1,500\n", "a;b\n1.125;\n2.375;\n1;\n2;\n3;\n1000;\n"};
    for (int64_t i = 0; i < COUNT(sure); i++)
        OK(try_reading(spec, TEXT(sure[i], .flags = KJT_READ_DENSE)));
    OK(try_reading(SPEC({"dense": [{"name": "a"}], "features": [{"name": "b", "split": ","}]}),
                         TEXT("a;b\n1.382;3,5\n", .flags = KJT_READ_DENSE)));
}

TEST(booleans_have_ids_of_their_own)
{
    const kjt_spec *spec = FEATURE_A("ids" : "bool", "split" : "|");
    SAME(ids_of(spec, TEXT("a\nTRUE|t|Yes|y|1|1.0\nfalse|F|NO|n|0\n", .separator = ",")),
         I64(1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0));
    FAILS(try_reading(spec, TEXT("a\n2\n")), KJT_ERR_FORMAT, "2 is not a boolean");
    FAILS(try_reading(spec, TEXT("a\nja\n")), KJT_ERR_FORMAT, "'ja' is not a boolean");

    char *json = NULL;
    OK(kjt_spec_propose(TEXT("a,b,c\nTrue,yes,F\nFalse,no,F\nNA,no,F\n"), &json, &err));
    const kjt_tensor *tensor = read_whole(spec_of(json), TEXT("a,b,c\nTrue,no,\nNA,yes,\n")).tensor;
    SAME(kjt_tensor_values(tensor), I64(1, 0, 1));
    OK(try_reading(spec_of(json), TEXT("a,b,c\n,,M\n")));
    kjt_free(json);
}

TEST(a_row_of_totals_is_counted)
{
    const kjt_spec *spec = SPEC({"dense": [{"name": "n"}], "features": [{"name": "a"}]});
    const whole_file whole =
        read_whole(spec, TEXT("id,n,a\nTotal,1,5\nx,2,\nTOTAL:,3,\n", .flags = KJT_READ_DENSE));
    ck_assert_int_eq(kjt_reader_count(whole.reader, KJT_EMPTY_SAMPLES), 1);
}

/* ---- Quotes ---- */

TEST(a_backslash_escapes_quotes_on_request)
{
    const char *text = "a,b\n\"say \\\"hi\\\", twice\",7\n\"c:\\\\\",8\n\"c:\\d\",9\n";
    const kjt_spec *spec = HASHED_A("seed" : 0);
    const kjt_array wanted = ids_of(spec, TEXT("a,b\n\"say \"\"hi\"\", twice\",7\nc:\\,8\nc:\\d,9\n"));
    FAILS(try_reading(spec, TEXT(text)), KJT_ERR_FORMAT, "--escape");
    FAILS(try_reading(spec, TEXT("a,b\n\"x\\\",y\",7\n")), KJT_ERR_FORMAT, "--escape");
    SAME(ids_of(spec, TEXT(text, .escape = "\\")), wanted);
    SAME(ids_of(spec_of(
        "{\"escape\": \"\\\\\", \"features\": [" JSON({"name": "a", "ids": "hash", "buckets": 1000003}) "]}"),
        TEXT(text)),
                wanted);
    char *json = NULL;
    OK(kjt_spec_to_json(spec, &json, &err));
    ck_assert_ptr_null(strstr(json, "escape"));
    kjt_free(json);
}

static const char *const STRAY_QUOTES[] = {
    "b\ta\nx\t\"Heroes\ny\twar\nz\t12\"\n",
    "a\tb\r\n\"Heroes\tx\r\nwar\ty\r\n\r\n12\"\tz\r\n",
    "a\tb\n\"Heroes\tx\nwar\ty\n12\tz\"\n",
    "b,a\nu1,\"Heroes\nu2,war\nu3,12\"\n",
};

TEST_EACH(stray_quotes_do_not_merge_rows, COUNT(STRAY_QUOTES))
{
    const kjt_spec *spec = HASHED_A("seed" : 0);
    FAILS(try_reading(spec, TEXT(STRAY_QUOTES[_i])), KJT_ERR_FORMAT, "--quote none");
    const kjt_array all = ids_of(spec, TEXT(STRAY_QUOTES[_i], .quote = "none"));
    ck_assert(all.count == 3 && kjt_int_at(all, 1) == WAR);
    const whole_file rest = read_whole(spec, TEXT(STRAY_QUOTES[_i], .flags = KJT_READ_SKIP_BAD_ROWS));
    SAME(kjt_tensor_values(rest.tensor), I64(WAR, kjt_int_at(all, 2)));
    ck_assert_int_eq(kjt_int_at(rest.lines, 0), 3);
}

TEST(a_field_may_still_span_lines)
{
    const kjt_spec *spec = HASHED_A("seed" : 0);
    SAME(read_whole(spec, TEXT("b,a\n1,\"1 Main St\nSpringfield, IL\"\n2,x\n")).lines, I64(2, 4));
    SAME(read_whole(spec, TEXT("b\ta\n1\t\"two\nlines\"\n")).lines, I64(2));
    SAME(read_whole(spec, TEXT(STRAY_QUOTES[0], .escape = "\"")).lines, I64(2));
    SAME(read_whole(spec, TEXT(STRAY_QUOTES[0], .quote = "\"")).lines, I64(2));
}

TEST(a_skipped_row_counts_its_lines)
{
    const whole_file whole =
        read_whole(FEATURE_A("ids"
                             : "int"),
                   TEXT("a,b\n1,x\nbad,\"one\ntwo\nthree\"\n2,y\nbad,z\n", .flags = KJT_READ_SKIP_BAD_ROWS));
    ck_assert_int_eq(kjt_reader_count(whole.reader, KJT_BAD_ROWS), 2);
    ck_assert_int_eq(kjt_reader_count(whole.reader, KJT_BAD_LINES), 4);
    ck_assert_ptr_nonnull(strstr(kjt_reader_first_bad_row(whole.reader), "one row of 3 lines"));
}

/* ---- Bytes ---- */

#define BOM "\xef\xbb\xbf"

TEST(files_with_byte_order_marks_may_be_joined)
{
    const kjt_spec *headless =
        SPEC({"header": false, "features": [{"name": "a", "column": 0, "ids": "hash", "buckets": 1000003}]});
    SAME(ids_of(headless, TEXT(BOM "war\n" BOM "noir\n" BOM BOM "\"war\"\n")), I64(WAR, NOIR, WAR));
    SAME(ids_of(headless, TEXT(BOM "war,1\n" BOM "\"noir\",2\n" BOM)), I64(WAR, NOIR));
    SAME(ids_of(HASHED_A("default" : 1), TEXT(BOM "a\nwar\n\n" BOM "a\nnoir\n")), I64(WAR, NOIR));
    static const uint16_t wide[] = u"\ufeffwar\n\ufeffnoir\n";
    SAME(ids_of(headless, TEXT(wide, .size = sizeof wide - 2, .encoding = "UTF-16")), I64(WAR, NOIR));
}

TEST(a_converter_gives_up_its_last_letter)
{
    SAME(ids_of(HASHED_A("seed" : 0), TEXT("a\nnoir\nwar", .encoding = "windows-1258")), I64(NOIR, WAR));
    SAME(ids_of(HASHED_A("seed" : 0), TEXT("a\n\xe0\xe1", .encoding = "windows-1255")),
         ids_of(HASHED_A("seed" : 0), TEXT("a\nאב")));
}

static int64_t deflate_into(char *out, z_stream *stream, const char *text, int flush)
{
    if (!stream->state)
        ck_assert_int_eq(deflateInit2(stream, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY), Z_OK);
    stream->next_in = (Bytef *)text;
    stream->avail_in = (uInt)strlen(text);
    stream->next_out = (Bytef *)out;
    stream->avail_out = 200;
    ck_assert_int_ge(deflate(stream, flush), Z_OK);
    if (flush == Z_FINISH)
        deflateEnd(stream);
    return (char *)stream->next_out - out;
}

TEST(gzip_may_be_padded_with_zeros)
{
    const int64_t size = 200000;
    char *packed = test_alloc(size, 1);
    (void)deflate_into(packed, &(z_stream){0}, "a\nwar\n", Z_FINISH);
    (void)deflate_into(packed + 512, &(z_stream){0}, "noir\n", Z_FINISH);
    SAME(ids_of(HASHED_A("seed" : 0), TEXT(packed, .size = size)), I64(WAR, NOIR));
    packed[size - 5] = 'x';
    FAILS(try_reading(HASHED_A("seed" : 0), TEXT(packed, .size = size)), KJT_ERR_FORMAT, "damaged");
}

static const char OTHER_FILES[][2][16] = {
    {"\3757zXZ", "xz"}, {"\x28\xb5\x2f\xfd", "zstd"}, {"BZh91AY&SY", "bzip2"}, {"PAR1\x15", "Parquet"},
    {"PK\3\4", "zip"},  {"ARROW1", "Arrow"},
};

TEST_EACH(other_files_are_named, COUNT(OTHER_FILES))
{
    const kjt_spec *spec = HASHED_A("seed" : 0);
    const bool is_left_out = !KJTI_HAVE_PARQUET && strcmp(OTHER_FILES[_i][1], "Parquet") == 0;
    const kjt_status status = is_left_out ? KJT_ERR_UNSUPPORTED : KJT_ERR_FORMAT;
    FAILS(try_reading(spec, TEXT(OTHER_FILES[_i][0], .size = 16)), status, OTHER_FILES[_i][1]);
    FAILS(try_reading(spec, TEXT(OTHER_FILES[_i][0], .size = 16, .encoding = "latin1")), status,
          OTHER_FILES[_i][1]);
    SAME(ids_of(spec, TEXT("PAR1,a\n1,war\n")), I64(WAR));
}

/* The test holds the pipe open and is its only writer, so a reader that waits for more never returns. */
TEST_EACH(a_pipe_gives_each_batch_once_its_rows_are_there, 8)
{
    static const char *const parts[] = {"a,b\n1,x\n2,x\n3,x\n4,x\n5,xxxxxxxxxxxxxxxxxxxxxxxxx", "\n6,x\n",
                                        "7,x\n8,x\n"};
    int ends[2];
    ck_assert(pipe(ends) == 0 && dup2(ends[0], STDIN_FILENO) == STDIN_FILENO);
    z_stream stream = {0};
    kjt_reader *reader = NULL;
    for (int64_t batch = 0; batch < 4; batch++) {
        char packed[200];
        const char *text = batch == 1 ? "" : parts[batch - (batch > 0)];
        const int64_t size =
            _i & 1 && *text ? deflate_into(packed, &stream, text, Z_SYNC_FLUSH) : (int64_t)strlen(text);
        ck_assert_int_eq(write(ends[1], _i & 1 && *text ? packed : text, (size_t)size), size);
        const kjt_file_desc *file =
            TEXT(NULL, .path = "-", .encoding = _i & 2 ? "latin1" : NULL, .num_threads = 1 + _i / 4);
        if (!reader)
            OK(kjt_reader_open(FEATURE_A("ids" : "int"), file, &reader, &err));
        kjt_tensor *tensor = NULL;
        OK(kjt_reader_next(reader, 2, &tensor, &err));
        SAME(kjt_tensor_values(keep(tensor)), I64(2 * batch + 1, 2 * batch + 2));
    }
    deflateEnd(&stream);
    kjt_reader_free(reader);
}
