/* Reading on several threads gives what one thread gives, wherever the cuts fall. */
#include <stdio.h>
#include <stdlib.h>

#include "support/reading.h"

static const kjt_spec *shop_spec(void)
{
    return SPEC({
        "features" : [ {"name" : "user"}, {"name" : "items", "split" : "|", "weight_separator" : ":"}, {"name" : "note", "ids" : "hash", "buckets" : 1000} ],
        "dense" : [ {"name" : "price"} ],
        "labels" : [ {"name" : "click", "default" : 0} ]
    });
}

#define HEADER "user,items,note,price,click,unread"

static const char *const ODD_ROWS[] = {
    "",
    ",,,,,",
    HEADER,
    "1,2,short",
    ",,,,,total",
    "1,2,\"two\nlines\",3,1,",
    "1,2,\"a note that looks like rows\n7,7,x,7,1,\n8,8,y,8,0,\n9,9,z,9,1,\n\",3,1,",
    "1,2,cr,3,1,\r4,5,alone,6,0,",
    "1,2,crlf,3,1,\r",
    /* Errors, from here on. */
    "1,x,bad id,3,1,",
    "1,2,\"closed\" early,3,1,",
    "1,2,\"never closed,3,1,",
    "1,2,long,3,1,,",
};

enum {
    NUM_HARMLESS = 9
};

static kjt_file_desc random_file(int64_t num_rows, int64_t num_odd_kinds, int64_t rarity)
{
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    (void)fputs(HEADER "\n", file);
    for (int64_t row = 0; row < num_rows; row++) {
        if (row > 300 && random_below(rarity) == 0)
            (void)fprintf(file, "%s\n", ODD_ROWS[random_below(num_odd_kinds)]);
        else
            (void)fprintf(file, "%d,%d:0.5|%d,n%d,%d.5,%d,\n", (int)row, (int)random_below(99),
                          (int)random_below(99), (int)random_below(99), (int)random_below(99),
                          (int)random_below(2));
    }
    ck_assert_int_eq(fclose(file), 0);
    at_end_of_test(free, text);
    const uint64_t flags = KJT_READ_DENSE | KJT_READ_LABELS | KJT_READ_PAD_SHORT_ROWS;
    return (kjt_file_desc){.data = text, .size = (int64_t)size, .flags = flags};
}

static void expect_same_batch(kjt_reader *const readers[2], kjt_tensor *const tensors[2])
{
    ck_assert(tensors[1] && kjt_tensor_equal(tensors[0], tensors[1]));
    SAME(elements(kjt_reader_dense(readers[1])), elements(kjt_reader_dense(readers[0])));
    SAME(elements(kjt_reader_labels(readers[1])), elements(kjt_reader_labels(readers[0])));
    SAME(kjt_reader_lines(readers[1]), kjt_reader_lines(readers[0]));
    for (kjt_reader_counter counter = KJT_SAMPLES_READ; counter <= KJT_EMPTY_SAMPLES; counter++)
        ck_assert_int_eq(kjt_reader_count(readers[1], counter), kjt_reader_count(readers[0], counter));
    ck_assert_pstr_eq(kjt_reader_first_bad_row(readers[1]), kjt_reader_first_bad_row(readers[0]));
}

/* Returns the status that both ended with. */
static kjt_status expect_same_reading(kjt_file_desc file, int64_t num_threads, int64_t batch_size)
{
    kjt_reader *readers[2];
    for (int i = 0; i < 2; i++) {
        file.num_threads = i ? num_threads : 1;
        OK(kjt_reader_open(shop_spec(), text_file(file), &readers[i], &err));
    }
    kjt_error errors[2] = {0};
    for (bool more = true; more;) {
        kjt_tensor *tensors[2] = {0};
        for (int i = 0; i < 2; i++)
            (void)kjt_reader_next(readers[i], batch_size, &tensors[i], &errors[i]);
        ck_assert_str_eq(errors[1].message, errors[0].message);
        more = tensors[0] || tensors[1];
        if (more)
            expect_same_batch(readers, tensors);
        kjt_tensor_free(tensors[0]);
        kjt_tensor_free(tensors[1]);
    }
    kjt_reader_free(readers[0]);
    kjt_reader_free(readers[1]);
    return errors[0].status;
}

TEST_EACH(threads_do_not_change_samples_lines_or_counts, 12)
{
    seed_random((uint64_t)_i);
    kjt_file_desc file = random_file(20000, _i % 2 ? COUNT(ODD_ROWS) : NUM_HARMLESS, _i % 3 ? 2000 : 3);
    file.flags |= _i % 2 ? KJT_READ_SKIP_BAD_ROWS : 0;
    OK(expect_same_reading(file, 2 + _i % 6, _i < 10 ? 1500 + 700 * _i : INT64_MAX));
}

TEST_EACH(threads_do_not_change_the_first_error, 4)
{
    seed_random((uint64_t)_i);
    ck_assert_int_eq(expect_same_reading(random_file(20000, COUNT(ODD_ROWS), 400), 3, 8000), KJT_ERR_FORMAT);
}

TEST_EACH(text_that_cannot_be_decoded_waits_for_the_rows_before_it, 2)
{
    kjt_file_desc file = random_file(30000, 1, INT64_MAX);
    char *text = (char *)file.data;
    text[file.size - 10] = '\xff';
    if (_i)
        *(strchr(text + file.size - 1000, '\n') + 1) = 'x';
    file.encoding = "ASCII";
    ck_assert_int_eq(expect_same_reading(file, 2, 20000), KJT_ERR_FORMAT);
    FAILS(try_reading(shop_spec(), text_file(file)), KJT_ERR_FORMAT,
          _i ? "is not an integer" : "is not ASCII");
}

TEST(a_thread_count_out_of_range_is_refused)
{
    FAILS(try_reading(shop_spec(), TEXT(HEADER, .num_threads = KJT_MAX_THREADS + 1)), KJT_ERR_LIMIT,
          "num_threads");
}

static kjt_status read_at_once(void *file)
{
    kjt_reader *reader = NULL;
    kjt_tensor *tensor = NULL;
    kjt_spec *spec = NULL;
    const char json[] = JSON({"features" : [ {"name" : "user"} ], "dense" : [ {"name" : "price"} ]});
    kjt_status status = kjt_spec_parse(json, sizeof json - 1, &spec, &err);
    if (status == KJT_OK)
        status = kjt_reader_open(spec, file, &reader, &err);
    if (status == KJT_OK)
        status = kjt_reader_next(reader, INT64_MAX, &tensor, &err);
    kjt_tensor_free(tensor);
    kjt_reader_free(reader);
    kjt_spec_free(spec);
    return status;
}

TEST(threads_report_a_lack_of_memory)
{
    kjt_file_desc file = random_file(1000, 1, INT64_MAX);
    file.struct_size = sizeof file;
    file.num_threads = 1;
    const int64_t alone = refuse_each_allocation(read_at_once, &file);
    file.num_threads = 2;
    ck_assert_int_gt(refuse_each_allocation(read_at_once, &file), alone);
}

/* The window grows to hold the first rows, and again while reading ahead. */
TEST(long_rows_report_a_lack_of_memory)
{
    enum {
        ROWS = 60,
        ROW_BYTES = 20000
    };
    char *text = test_alloc(ROWS + 1, ROW_BYTES);
    char *end = stpcpy(text, "user,price,unread\n");
    for (int row = 0; row < ROWS; row++, end += ROW_BYTES) {
        memset(stpcpy(end, "1,2,"), 'x', ROW_BYTES - 5);
        end[ROW_BYTES - 1] = '\n';
    }
    ck_assert_int_gt(refuse_each_allocation(read_at_once, (void *)TEXT(text, .num_threads = 2)), 10);
}
