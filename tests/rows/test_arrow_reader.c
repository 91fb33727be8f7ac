#include <errno.h>
#include <math.h>

#include "support/arrow.h"
#include "support/reading.h"

/* Gives its batches, and then ends, or fails if failure is set. */
typedef struct producer {
    struct ArrowArrayStream stream;
    arrow **batches;
    int64_t count;
    int64_t next;
    int failure;
    int releases;
} producer;

static int give_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    *out = ((producer *)stream->private_data)->batches[0]->schema;
    return 0;
}

static int give_batch(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    producer *p = stream->private_data;
    *out = p->next < p->count ? p->batches[p->next++]->array : (struct ArrowArray){0};
    return out->release ? 0 : p->failure;
}

static const char *give_cause(struct ArrowArrayStream *stream)
{
    (void)stream;
    return "the row group is corrupt";
}

static void count_release(struct ArrowArrayStream *stream)
{
    ((producer *)stream->private_data)->releases++;
    stream->release = NULL;
}

#define STREAM(...) stream_of(ELEMENTS(arrow *, __VA_ARGS__))

static producer *stream_of(arrow *const *batches, int64_t count)
{
    producer *p = test_alloc(1, sizeof *p);
    p->stream = (struct ArrowArrayStream){give_schema, give_batch, give_cause, count_release, p};
    p->batches = memcpy(test_alloc(count, sizeof *batches), batches, (size_t)count * sizeof *batches);
    p->count = count;
    return p;
}

static void free_reader(void *reader)
{
    kjt_reader_free(reader);
}

static kjt_reader *opened(const kjt_spec *spec, producer *p, uint64_t flags)
{
    kjt_reader *reader = NULL;
    OK(kjt_reader_open_arrow(spec, &p->stream, flags, &reader, &err));
    at_end_of_test(free_reader, reader);
    return reader;
}

static kjt_tensor *next(kjt_reader *reader, int64_t batch_size)
{
    kjt_tensor *tensor = NULL;
    OK(kjt_reader_next(reader, batch_size, &tensor, &err));
    return keep(tensor);
}

static void expect_like_file(const kjt_spec *spec, arrow *batch, const char *text)
{
    const uint64_t flags = KJT_READ_DENSE | KJT_READ_LABELS;
    const whole_file wanted = read_whole(spec, TEXT(text, .flags = flags));
    kjt_reader *reader = opened(spec, STREAM(batch), flags);
    EQUAL(next(reader, 100), wanted.tensor);
    SAME(elements(kjt_reader_dense(reader)), wanted.dense);
    SAME(elements(kjt_reader_labels(reader)), wanted.labels);
}

static kjt_status try_stream(const kjt_spec *spec, producer *p)
{
    kjt_reader *reader = NULL;
    kjt_tensor *tensor = NULL;
    kjt_status status = kjt_reader_open_arrow(spec, &p->stream, KJT_READ_DENSE, &reader, &err);
    ck_assert((status == KJT_OK) == !p->stream.release);
    if (status == KJT_OK)
        status = kjt_reader_next(reader, 100, &tensor, &err);
    kjt_tensor_free(tensor);
    kjt_reader_free(reader);
    ck_assert_int_eq(p->releases, !p->stream.release);
    ck_assert_int_le(p->batches[0]->array_releases, 1);
    return status;
}

TEST_EACH(strings_are_read_as_cells_and_lists_of_them_as_tokens, 3)
{
    const char *format = (const char *[]){"u", "U", "vu"}[_i];
    const kjt_spec *spec = SPEC({"features": [
        {"name": "tags", "ids": "hash", "buckets": 1000003, "split": "|", "missing": ["NA"]},
        {"name": "list", "ids": "hash", "buckets": 1000003, "split": "|"},
        {"name": "city", "ids": "hash", "buckets": 1000003, "default": 5},
        {"name": "both", "cross": ["tags", "city"], "buckets": 97}]});
    arrow *tags =
        with_nulls("1110", STRINGS(format, "cut", " a|NA|longer than twelve bytes", "12.0", "null"));
    arrow *list = lists(I32(0, 2, 2, 3), STRINGS(format, "e\xcc\x81", "twelve bytes", "z"));
    arrow *city =
        dictionary(with_nulls("101", NUMBERS("I", uint32_t, 1, 7, 0)), STRINGS(format, "Oslo", "Rome"));
    expect_like_file(
        spec, RECORD(named(" TAGS", sliced(1, 3, tags)), named("list", list), named("city", city)),
        "tags,list,city\na|longer than twelve bytes,\xc3\xa9|twelve bytes,Rome\n12,,\n,z,Oslo\n");
}

TEST_EACH(a_number_gets_the_id_of_its_text, 3)
{
    const char *specs[] = {
        JSON({"features": [{"name": "a", "ids": "int", "buckets": 1000003, "split": "|", "missing": ["-1"]}]}),
              JSON({"features": [{"name": "a", "ids": "hash", "buckets": 1000003, "split": "|", "missing": ["-1"]}]}),
                    JSON({"features": [{"name": "a", "ids": "number", "boundaries": [0, 12, 1e19], "split": "|", "missing": ["-1"]}]}),
                    };
    const kjt_spec *spec = spec_of(specs[_i]);
    const struct {
        arrow *values;
        const char *text;
    } cases[] = {
        {NUMBERS("c", int8_t, -5, -1, 12), "a\n-5|12\n"},
        {NUMBERS("i", int32_t, -5, -1, 12), "a\n-5|12\n"},
        {with_nulls("101", INT64S(INT64_MIN, 3, 12)), "a\n-9223372036854775808|12\n"},
        {NUMBERS("L", uint64_t, UINT64_MAX, 0, 12), "a\n18446744073709551615|0|12\n"},
        {FLOATS(NAN, -1, 12), "a\n12.0\n"},
        {DOUBLES(NAN, -1, 9007199254740991), "a\n9007199254740991\n"},
    };
    for (int i = 0; i < COUNT(cases); i++)
        expect_like_file(spec, named("a", fixed_lists(3, cases[i].values)), cases[i].text);
}

TEST(weights_dense_values_and_labels_match_a_file)
{
    const kjt_spec *spec = SPEC({"features": [
        {"name": "ids", "ids": "int", "split": "|", "weight_column": "w", "missing": ["0"]},
        {"name": "text", "ids": "int", "split": "|", "weight_column": "text_w"},
        {"name": "one", "ids": "int", "weight_column": "price"},
        {"name": "pairs", "ids": "int", "split": "|", "weight_separator": ":"}],
        "dense": [{"name": "price", "transform": "log"}, {"name": "age", "default": 30}],
        "labels": [{"name": "click"}]});
    arrow *batch =
        RECORD(named("ids", lists(I32(0, 2, 3), INT64S(0, 2, 3))),
               named("w", lists(I64(0, 2, 3), DOUBLES(NAN, 0.1, 4))), named("text", STRINGS("u", "4|5", "")),
               named("text_w", STRINGS("u", "2|3", "")), named("one", with_nulls("01", INT64S(0, 6))),
               named("pairs", lists(I32(0, 0, 2), STRINGS("u", "7:0.5", "8"))),
               named("price", DOUBLES(0.7, 9)), named("age", with_nulls("10", STRINGS("u", " 41", "x"))),
               named("click", sliced(0, 2, NUMBERS("b", uint8_t, 2))),
               named("unused", NUMBERS("tdD", int32_t, 0, 0)));
    expect_like_file(spec, batch,
                     "ids,w,text,text_w,one,pairs,price,age,click\n"
                     "2,0.1,4|5,2|3,,,0.7,41,false\n3,4,,,6,7:0.5|8,9,,true\n");
}

TEST(times_decimals_and_fixed_binary_match_their_text)
{
    const kjt_spec *spec = SPEC({"features": [
        {"name": "ms", "ids": "time", "part": "hour"}, {"name": "date", "ids": "time", "part": "weekday"},
        {"name": "code", "ids": "int"}, {"name": "tag", "ids": "hash", "buckets": 1000003}],
        "dense": [{"name": "price"}]});
    arrow *batch = RECORD(named("ms", NUMBERS("tsm:Asia/Tokyo", int64_t, -1, 7200000)),
                          named("date", NUMBERS("tdD", int32_t, -1, 19782)),
                          named("code", NUMBERS("d:19,0", __int128, (1LL << 62) + 1, 7)),
                          named("tag", arrow_numbers("w:2", 2, "abcd", 2)),
                          named("price", NUMBERS("d:9,2,32", int32_t, -1999, 300)));
    expect_like_file(spec, batch,
                     "ms,date,code,tag,price\n1969-12-31T23:59:59,1969-12-31,4611686018427387905,ab,-19.99\n"
                     "1970-01-01T02:00:00,2024-02-29,7,cd,3\n");
}

static arrow *with_structs(void)
{
    arrow *home = named("home", with_nulls("11101", RECORD(named("zip", INT64S(0, 0, 10, 11, 12)))));
    arrow *user = RECORD(named("id", INT64S(0, 1, 2, 3)), sliced(1, 4, home));
    return RECORD(named("user", sliced(1, 3, with_nulls("1110", user))), named("n", INT64S(4, 5, 6)));
}

TEST(a_field_of_a_struct_goes_by_its_path)
{
    expect_like_file(SPEC({"features": [{"name": "user.id"}, {"name": "user.home.zip"}, {"name": "n"}]}),
                                        with_structs(), "user.id,user.home.zip,n\n1,10,4\n2,,5\n,,6\n");
    expect_like_file(SPEC({"features": [{"name": "a.b"}]}),
                          RECORD(named("a", RECORD(named("b", INT64S(1)))), named("a.b", INT64S(2))),
                          "a.b\n2\n");
    FAILS(try_stream(SPEC({"features": [{"name": "user"}]}), STREAM(with_structs())), KJT_ERR_UNSUPPORTED,
                     "'user.FIELD'");
    FAILS(try_stream(SPEC({"header": true, "features": [{"name": "user.id"}, {"name": "x", "column": 2}]}),
                           STREAM(with_structs())),
                          KJT_ERR_FORMAT, "column 2");
}

TEST(a_weighted_spec_takes_a_columns_own_weights)
{
    arrow *pairs =
        named("a", lists(I32(0, 2), RECORD(named("weight", FLOATS(2, 3)), STRINGS("u", "5", "6"))));
    FAILS(try_stream(SPEC({"features": [{"name": "a", "ids": "int"}]}), STREAM(pairs)), KJT_ERR_FORMAT,
                     "not \"weighted\"");
    EQUAL(next(opened(SPEC({"features": [{"name": "a", "ids": "int"}], "weighted": true}), STREAM(pairs), 0),
                           9),
               TENSOR(.keys = NAMES("a"), .values = I64(5, 6), .weights = F32(2, 3), .lengths = I32(2)));
}

TEST(batches_do_not_depend_on_how_the_stream_is_cut)
{
    const kjt_spec *spec = SPEC({"header": false, "features": [{"name": "a", "column": 1, "ids": "int"}],
                                 "labels": [{"name": "click", "column": 0}]});
    producer *p = STREAM(RECORD(DOUBLES(1, 2.5)), sliced(0, 0, RECORD(DOUBLES(9))),
                         sliced(1, 3, RECORD(DOUBLES(9, 3, 4, 5))));
    kjt_reader *reader = NULL;
    OK(kjt_reader_open_arrow(spec, &p->stream, KJT_READ_SKIP_BAD_ROWS | KJT_READ_UNLABELED, &reader, &err));
    SAME(kjt_tensor_values(next(reader, 3)), I64(1, 3, 4));
    SAME(kjt_reader_lines(reader), I64(0, 2, 3));
    ck_assert_int_eq(p->batches[0]->array_releases + p->batches[1]->array_releases, 2);
    SAME(kjt_tensor_values(next(reader, 3)), I64(5));
    ck_assert(!next(reader, 3) && !next(reader, 3));
    ck_assert_int_eq(kjt_reader_count(reader, KJT_BAD_ROWS), 1);
    ck_assert_int_eq(kjt_reader_count(reader, KJT_BYTES_TOTAL), -1);
    ck_assert_ptr_nonnull(strstr(kjt_reader_first_bad_row(reader), "row 1, column '': 2.5 is no id"));
    kjt_reader_free(reader);
    ck_assert(p->releases == 1 && p->batches[0]->schema_releases == 1);
    for (int i = 0; i < p->count; i++)
        ck_assert_int_eq(p->batches[i]->array_releases, 1);
}

TEST(a_stream_that_does_not_fit_the_spec_says_why)
{
    const kjt_spec *spec = SPEC({"features": [{"name": "a", "ids": "int"}], "dense": [{"name": "x"}]});
    arrow *x = named("x", FLOATS(1));
    FAILS(try_stream(spec, STREAM(RECORD(x))), KJT_ERR_FORMAT,
          "no column is named 'a': the Arrow schema has 'x'");
    FAILS(try_stream(spec, STREAM(RECORD(named("a", fixed_lists(1, fixed_lists(1, INT64S(1)))), x))),
          KJT_ERR_FORMAT, "lists of lists");
    FAILS(try_stream(spec, STREAM(RECORD(named("a", INT64S(1)), named("x", fixed_lists(1, FLOATS(1)))))),
          KJT_ERR_FORMAT, "one number a row");
    FAILS(try_stream(spec, STREAM(RECORD(named("a", STRINGS("u", "seven")), x))), KJT_ERR_FORMAT,
          "row 0, column 'a': ");
    FAILS(try_stream(SPEC({"header": false, "features": [{"name": "a", "column": 1, "ids": "int"}]}),
                           STREAM(RECORD(x))),
                          KJT_ERR_FORMAT, "reads column 1");
}

TEST(a_broken_stream_is_never_skipped_as_a_bad_row)
{
    const kjt_spec *spec = SPEC({"features": [{"name": "a", "ids": "int"}]});
    kjt_tensor *tensor = NULL;
    producer *failing = STREAM(named("a", INT64S(1)));
    failing->failure = EINVAL;
    FAILS(kjt_reader_next(opened(spec, failing, KJT_READ_SKIP_BAD_ROWS), 9, &tensor, &err), KJT_ERR_IO,
          "the row group is corrupt");

    arrow *view = named("a", STRINGS("vu", "000000000000001"));
    ((int32_t *)view->array.buffers[1])[3] = 1;
    FAILS(kjt_reader_next(opened(spec, STREAM(view), KJT_READ_SKIP_BAD_ROWS), 9, &tensor, &err),
          KJT_ERR_INVALID, "outside its buffers");
    arrow *text = named("a", STRINGS("u", "1", "2"));
    ((int32_t *)text->array.buffers[1])[1] = 3;
    FAILS(try_stream(spec, STREAM(text)), KJT_ERR_INVALID, "the offsets 0 and 3");
    FAILS(kjt_reader_open_arrow(spec, &failing->stream, 0, &(kjt_reader *){0}, &err), KJT_ERR_INVALID,
          "released");
}

static kjt_status read_a_stream(void *spec)
{
    return try_stream(spec, STREAM(RECORD(named("a", STRINGS("u", "\xc3\xa9")), named("x", FLOATS(1)))));
}

TEST(reading_arrow_survives_a_lack_of_memory)
{
    kjt_spec *spec =
        SPEC({"features": [{"name": "a", "ids": "hash", "buckets": 9}], "dense": [{"name": "x"}]});
    ck_assert_int_gt(refuse_each_allocation(read_a_stream, spec), 10);
}

/* ---- The manual's fragments, word for word ---- */

static void use(const kjt_tensor *batch)
{
    SAME(kjt_tensor_values(batch), I64(7, 8));
}

TEST(the_manuals_stream)
{
    const kjt_spec *spec = SPEC({"features": [{"name": "id"}]});
    struct ArrowArrayStream stream = STREAM(RECORD(named("id", INT64S(7, 8))))->stream;

    kjt_reader *reader = NULL;
    kjt_tensor *batch = NULL;
    kjt_status status = kjt_reader_open_arrow(spec, &stream, KJT_READ_DENSE | KJT_READ_LABELS, &reader, &err);
    while (status == KJT_OK && (status = kjt_reader_next(reader, 4096, &batch, &err)) == KJT_OK && batch) {
        use(batch);
        kjt_tensor_free(batch);
    }
    kjt_reader_free(reader);

    OK(status);
    ck_assert(!stream.release);
}

TEST(the_manuals_record_batch)
{
    const arrow *record = RECORD(named("user", INT64S(7)), named("items", lists(I32(0, 2), INT64S(1, 2))),
                                 named("scores", lists(I32(0, 2), FLOATS(0.5F, 2))));
    const struct ArrowSchema schema = record->schema;
    struct ArrowArray array = record->array;

    const kjt_arrow_desc desc = {
        .struct_size = sizeof desc,
        .schema = &schema,
        .array = &array,
        .keys = (const char *[]){"user", "items"},
        .num_keys = 2, /* default: every column */
        .weight_columns = (const char *[]){NULL, "scores"},
    };
    kjt_tensor *batch = NULL;
    const kjt_status status = kjt_tensor_from_arrow(&desc, &batch, &err);

    OK(status);
    SAME(kjt_tensor_weights(keep(batch)), F32(1, 0.5F, 2));
}
