/* How cells become ids, weights and numbers. The hashes come from Python's xxhash package. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "rows/samples.h"
#include "support/reading.h"

/* A spec of one feature, x, with these fields; and a file of that column, which nothing separates or quotes.
 */
#define FEATURE_X(...) spec_of("{\"features\": [{\"name\": \"x\", " #__VA_ARGS__ "}]}")
#define CELLS(lines) TEXT("x\n" lines, .separator = "\x01", .quote = "none", .flags = KJT_READ_DENSE)

static kjt_array ids_of(const kjt_spec *spec, const kjt_file_desc *file)
{
    return kjt_tensor_values(read_whole(spec, file).tensor);
}

TEST(integers_are_exact)
{
    SAME(ids_of(FEATURE_X("ids": "int"),
                          CELLS(" 12\t\n12.00\n+7\n007\n9007199254740993\n-9223372036854775808")),
                I64(12, 12, 7, 7, 9007199254740993, INT64_MIN));
    SAME(ids_of(FEATURE_X("buckets": 1000), CELLS("-1\n18446744073709551615\n-9223372036854775808\n-0")),
                I64(999, 615, 192, 0));
    FAILS(try_reading(FEATURE_X("ids": "int"), CELLS("9223372036854775808")), KJT_ERR_FORMAT,
                      "needs \"buckets\"");
    FAILS(try_reading(FEATURE_X("buckets": 9), CELLS("18446744073709551616")), KJT_ERR_FORMAT,
                      "does not fit in 64 bits");
    FAILS(try_reading(FEATURE_X("buckets": 9), CELLS("-9223372036854775809")), KJT_ERR_FORMAT,
                      "does not fit in 64 bits");
}

static const char *const NOT_INTEGERS[] = {"x\n12.5", "x\n12.",   "x\n1e-3",  "x\n-",
                                           "x\n.0",   "x\n1 000", "x\n1,000", "x\nNA"};

TEST_EACH(only_whole_decimal_numbers_are_integers, COUNT(NOT_INTEGERS))
{
    FAILS(try_reading(FEATURE_X("ids": "int"), TEXT(NOT_INTEGERS[_i], .separator = ";")), KJT_ERR_FORMAT,
                      "is not an integer");
}

TEST(hex_ids_that_look_like_floats_stay_hex)
{
    SAME(ids_of(FEATURE_X("ids": "hex"), CELLS("1e5\n0xFf\n00000000000000000010\n80e26c9b")),
                I64(0x1e5, 255, 16, 0x80e26c9b));
    FAILS(try_reading(FEATURE_X("ids": "hex"), CELLS("12g4")), KJT_ERR_FORMAT, "not a hexadecimal");
    FAILS(try_reading(FEATURE_X("ids": "hex"), CELLS("10000000000000000")), KJT_ERR_FORMAT, "does not fit");
}

TEST(ids_may_pass_through_int32)
{
    SAME(ids_of(FEATURE_X("ids": "hex", "wrap_int32": true, "buckets": 1000, "default": 0),
                          CELLS("\n80e26c9b")),
                I64(0, 291));
}

/* A bare cell takes a short cut, and one after a space does not. */
TEST(short_cuts_give_what_the_long_way_gives)
{
    const kjt_spec *spec = SPEC({
        "features": [{"name": "a", "column": "x"}, {"name": "b", "column": "x", "buckets": 7, "default": 3},
                     {"name": "c", "column": "x", "ids": "hex", "wrap_int32": true, "default": 2},
                     {"name": "d", "column": "x", "missing": ["7"], "default": 1},
                     {"name": "e", "column": "x", "ids": "hash", "buckets": 99, "default": 5},
                     {"name": "f", "cross": ["a", "b"], "buckets": 99}],
        "dense": [{"name": "g", "column": "x"}, {"name": "h", "column": "x", "default": 4.5},
                  {"name": "i", "column": "x", "transform": "log"}, {"name": "j", "column": "x", "missing": [7]},
                  {"name": "k", "column": "x", "transform": "log", "shift": -2},
                  {"name": "l", "column": "x", "transform": "log", "shift": 0.5}]
    });
    static const char *const cells[] = {"",
                                        "0",
                                        "1",
                                        "7",
                                        "007",
                                        "1022",
                                        "1023",
                                        "1024",
                                        "16777217",
                                        "90000001",
                                        "999999999999999",
                                        "9999999999999999"};
    whole_file read[2];
    for (int spaces = 0; spaces < 2; spaces++) {
        char *text = test_alloc(COUNT(cells), 32);
        int size = sprintf(text, "n,x\n");
        for (int64_t i = 0; i < COUNT(cells); i++)
            size += sprintf(text + size, "1,%*s%s\n", spaces, "", cells[i]);
        read[spaces] = read_whole(spec, TEXT(text, .flags = KJT_READ_DENSE));
    }
    ck_assert_int_eq(kjt_tensor_batch_size(read[0].tensor), COUNT(cells));
    ck_assert(kjt_tensor_equal(read[0].tensor, read[1].tensor));
    SAME(read[0].dense, read[1].dense);
}

TEST(hashes_match_the_published_vectors)
{
    const kjt_spec *spec = FEATURE_X("ids": "hash", "buckets": 1000003);
    SAME(
        ids_of(spec, CELLS("Comedy\ncomedy\n12\n12.00\n-7.0\n05201\n12.50\ncaf\xc3\xa9\ncafe\xcc\x81\n東京")),
        I64(483380, 472411, 294513, 294513, 145722, 437722, 985704, 904392, 904392, 968632));
    SAME(ids_of(FEATURE_X("ids": "hash", "buckets": 1000003, "seed": 42), CELLS("Comedy\n12")),
                I64(776519, 776288));
    SAME(ids_of(FEATURE_X("ids": "hash", "buckets": 1000003, "fold_case": true),
                          CELLS("COMEDY\nCAFE\xcc\x81\nStraße")),
                I64(472411, 904392, 107075));
    SAME(ids_of(FEATURE_X("ids": "hash", "buckets": 1000003, "raw": true), CELLS("12.0\ncafe\xcc\x81")),
                I64(235505, 228946));
}

TEST(only_plain_integers_lose_their_fraction)
{
    const kjt_file_desc *file = CELLS("012.0\n.0\n-.0\n1.\n1.01\n+1.0\nv1.0\n100");
    SAME(ids_of(FEATURE_X("ids": "hash", "buckets": 1000003), file),
                ids_of(FEATURE_X("ids": "hash", "buckets": 1000003, "raw": true), file));
}

TEST(endless_combining_marks_are_refused)
{
    char *text = test_alloc(5000, 1);
    char *end = stpcpy(text, "x\ne");
    for (int i = 0; i < 1001; i++)
        end = stpcpy(end, "\xcc\x81");
    FAILS(try_reading(FEATURE_X("ids": "hash", "buckets": 9), TEXT(text)), KJT_ERR_LIMIT, "combining marks");
}

TEST(missing_tokens_are_no_ids_however_they_are_written)
{
    const kjt_tensor *tensor =
        read_whole(FEATURE_X("missing": ["NA", -1], "split": "|"), CELLS("NA\n3|-1.0||4\n-01")).tensor;
    SAME(structure(tensor, KJT_LENGTHS), I64(0, 2, 0));
    SAME(ids_of(FEATURE_X("missing": ["NA"], "default": 9), CELLS("NA\n\n3")), I64(9, 9, 3));
    SAME(ids_of(FEATURE_X("ids": "hash", "buckets": 1000003, "fold_case": true, "missing": ["Café"]),
                          CELLS("CAFE\xcc\x81\n12")),
                I64(294513));
}

TEST(numbers_fall_between_boundaries)
{
    SAME(ids_of(
        FEATURE_X("ids": "number", "boundaries": [0.7, 10, 1600000001], "missing": ["-1"]),
                                                  CELLS("0.69\n0.7\n1e1\n-1.00\n1600000000\n1600000001")),
                  I64(0, 1, 2, 2, 3));
}

TEST(lists_as_python_writes_them)
{
    const kjt_tensor *tensor =
        read_whole(FEATURE_X("split": ",", "brackets": true), CELLS("[1, 2]\n[]\n3")).tensor;
    SAME(structure(tensor, KJT_LENGTHS), I64(2, 0, 1));
    const kjt_spec *words = FEATURE_X("ids": "hash", "buckets": 1000003, "split": ",", "brackets": true);
    SAME(ids_of(words, CELLS("['Comedy', \"a, b\"]")),
         ids_of(FEATURE_X("ids": "hash", "buckets": 1000003), CELLS("Comedy\na, b")));
    FAILS(try_reading(words, CELLS("['caf\\xe9']")), KJT_ERR_FORMAT, "backslash");
    SAME(ids_of(FEATURE_X("split": " ", "brackets": true), CELLS("[  1  20 300]")), I64(1, 20, 300));
    SAME(ids_of(FEATURE_X("split": "::"), CELLS("1::2")), I64(1, 2));
}

TEST(weights_come_from_the_cell_or_from_a_column)
{
    const kjt_tensor *tensor =
        read_whole(FEATURE_X("split": "|", "weight_separator": ":"), CELLS("4:0.5|5|6: -2")).tensor;
    SAME(kjt_tensor_values(tensor), I64(4, 5, 6));
    SAME(kjt_tensor_weights(tensor), F32(0.5F, 1, -2));

    const kjt_spec *spec = FEATURE_X("split": "|", "weight_column": "w", "missing": ["NA"]);
    SAME(kjt_tensor_weights(read_whole(spec, TEXT("x,w\n1|NA|2,0.5|NA|3\n")).tensor), F32(0.5F, 3));
    FAILS(try_reading(spec, TEXT("x,w\n1|2,0.5\n")), KJT_ERR_FORMAT,
          "line 2, column 'x': an id has no weight");
    FAILS(try_reading(spec, TEXT("x,w\n1,2|3\n")), KJT_ERR_FORMAT, "more weights than ids");
    FAILS(try_reading(spec, TEXT("x,w\n1,1e39\n")), KJT_ERR_FORMAT, "range of fp32");
}

TEST(bags_are_filtered_then_cut_then_filled)
{
    const kjt_file_desc *file = CELLS("1:1|2:2|3:3|4:4|2:5\n2:6");
    const kjt_tensor *tensor = read_whole(
        FEATURE_X("split": "|", "weight_separator": ":", "drop_ids": [2], "keep_last": 2, "default": 0), file)
                      .tensor;
    SAME(kjt_tensor_values(tensor), I64(3, 4, 0));
    SAME(kjt_tensor_weights(tensor), F32(3, 4, 1));
    SAME(ids_of(FEATURE_X("split": "|", "weight_separator": ":", "keep_ids": [4, 2], "keep_first": 2), file),
                I64(2, 4, 2));
}

TEST(a_spec_and_the_transforms_agree)
{
    const kjt_file_desc *file = TEXT("a,b\n1|2|3,-7|12\n,5\n4,6\n");
    const kjt_tensor *plain = read_whole(
        SPEC({"features": [{"name": "a", "split": "|"}, {"name": "b", "split": "|"}]}), file).tensor;
    kjt_tensor *cut = NULL;
    kjt_tensor *hashed = NULL;
    kjt_tensor *crossed = NULL;
    OK(kjt_tensor_keep_last(plain, NAMES("a"), I64(2), &cut, &err));
    OK(kjt_tensor_hash(keep(cut), NAMES("b"), I64(100), 3, &hashed, &err));
    OK(kjt_tensor_cross(keep(hashed), "a", "b", "ab", 1000, 4, &crossed, &err));
    const kjt_spec *spec =
        SPEC({"features": [{"name": "a", "split": "|", "keep_last": 2},
                           {"name": "b", "split": "|", "ids": "hash", "buckets": 100, "seed": 3},
                           {"name": "ab", "cross": ["a", "b"], "buckets": 1000, "seed": 4}]});
    EQUAL(read_whole(spec, file).tensor, keep(crossed));
}

TEST(a_negative_count_has_a_finite_log)
{
    const kjt_file_desc *file = CELLS("-3\n\n5");
    SAME(read_whole(SPEC({"dense": [{"name": "x", "transform": "log"}]}), file).dense, F32(0, 0, 1.7917595F));
    /* TorchRec shifts by 2 less the file's minimum. */
    SAME(read_whole(SPEC({"dense": [{"name": "x", "transform": "log", "shift": 5}]}), file).dense,
                    F32(0.6931472F, 1.609438F, 2.3025851F));
}

TEST(dense_values_are_finite_numbers)
{
    const kjt_spec *spec = SPEC({"dense": [{"name": "x", "missing": ["nan", -999], "default": 7}]});
    SAME(read_whole(spec, CELLS(".5\n5.\n-1E+2\nTrue\nfalse\nnan\n-999.0")).dense,
         F32(0.5F, 5, -100, 1, 0, 7, 7));
    FAILS(try_reading(spec, CELLS("inf")), KJT_ERR_FORMAT, "'inf' is not a number");
    FAILS(try_reading(spec, CELLS("1e")), KJT_ERR_FORMAT, "'1e' is not a number");
    FAILS(try_reading(spec, CELLS("1e999")), KJT_ERR_FORMAT, "too large");
}

TEST(numbers_round_as_strtod_does)
{
    enum {
        ROWS = 20000
    };
    char *text = test_alloc(ROWS, 50);
    float *wanted = test_alloc(ROWS, sizeof *wanted);
    char *end = stpcpy(text, "x\n");
    for (int i = 0; i < ROWS; i++) {
        const double value = random_float() * pow(10, (double)random_below(50) - 30) / 3;
        const int size = sprintf(end, "%.*g\n", (int)random_below(20), value);
        wanted[i] = (float)strtod(end, NULL);
        end += size;
    }
    SAME(read_whole(SPEC({"dense": [{"name": "x"}]}), TEXT(text, .flags = KJT_READ_DENSE)).dense,
                    kjt_f32(wanted, ROWS));
}

static kjt_status next_three_ids(void *state, kjti_cursor *text, kjti_row *row, kjt_error *error)
{
    (void)state, (void)text, (void)error;
    static const kjti_span ids = {"1|2|3", 5};
    *row = (kjti_row){KJTI_SAMPLE_ROW, &ids, .count = 1};
    return KJT_OK;
}

TEST(the_crosses_of_a_batch_have_a_limit_that_skipping_does_not_hide)
{
    const kjt_spec *spec =
        SPEC({"features": [{"name": "a", "split": "|"}, {"name": "x", "cross": ["a", "a"], "buckets": 9}]});
    kjti_layout layout;
    kjti_samples samples;
    OK(kjti_layout_init(&layout, spec, 0, &err));
    OK(kjti_samples_init(&samples, &layout, &err));
    layout.positions[0] = 0;
    ck_assert_int_eq(samples.encoder.most_pairs, KJT_MAX_CROSS_IDS);
    samples.encoder.most_pairs = 18;
    for (int batch = 0; batch < 2; batch++) {
        kjti_row row;
        OK(kjti_take_row(&samples, &(kjti_format){.next = next_three_ids}, NULL, NULL, INT64_MAX, &row,
                         &err));
        OK(kjti_take_row(&samples, &(kjti_format){.next = next_three_ids}, NULL, NULL, INT64_MAX, &row,
                         &err));
        FAILS(kjti_take_row(&samples, &(kjti_format){.next = next_three_ids}, NULL, NULL, INT64_MAX, &row,
                            &err),
              KJT_ERR_LIMIT, "which 3 samples reach");
        ck_assert_int_ne(row.kind, KJTI_BAD_ROW);
        kjti_samples_reset(&samples);
    }
    kjti_samples_free(&samples);
    kjti_layout_free(&layout);
}
