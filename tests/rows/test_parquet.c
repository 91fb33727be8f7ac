/* tests/parity/test_parquet.py compares the values of every type with pyarrow's. */
#include <sys/wait.h>
#include <unistd.h>

#include "rows/format.h"
#include "rows/parquet/places.h"
#include "support/folder.h"
#include "support/reading.h"

/* From pyarrow, in three row groups: "deep" has lists of lists, "user" a "name" and an "id" from 10, and "n"
 * counts from 0. */
static const char ROWS[] = STORED "rows.parquet";

static const kjt_spec *ids(void)
{
    return SPEC({"features": [{"name": "n"}, {"name": "user.id"}]});
}

TEST_EACH(parquet_in_a_pipe_is_refused, 2)
{
    const file_bytes file = read_bytes(ROWS);
    int ends[2];
    ck_assert(pipe(ends) == 0 && dup2(ends[0], STDIN_FILENO) == STDIN_FILENO);
    ck_assert(write(ends[1], file.data, (size_t)file.size) == file.size && close(ends[1]) == 0);
    const kjt_file_desc piped = {sizeof piped, .path = "-", .format = _i ? "parquet" : NULL};
    FAILS(try_reading(ids(), &piped), KJT_ERR_FORMAT, "through a pipe");
}

TEST(text_is_not_taken_for_parquet)
{
    FAILS(try_reading(ids(), TEXT("n\n1\n2\n", .format = "parquet")), KJT_ERR_FORMAT,
          "does not begin as Parquet");
}

#if KJTI_HAVE_PARQUET

TEST(a_proposal_for_parquet_names_no_format)
{
    char *json = NULL;
    OK(kjt_spec_propose(&(kjt_file_desc){sizeof(kjt_file_desc), .path = ROWS}, &json, &err));
    ck_assert(!strstr(json, "parquet"));
    OK(try_reading(spec_of(json), &(kjt_file_desc){sizeof(kjt_file_desc), .path = ROWS}));
    kjt_free(json);
}

TEST_EACH(parquet_is_read_from_a_path_or_from_memory, 4)
{
    const file_bytes bytes = read_bytes(ROWS);
    kjt_file_desc file = {sizeof file, .path = ROWS};
    if (_i % 2)
        file = (kjt_file_desc){sizeof file, .data = bytes.data, .size = bytes.size};
    file.num_threads = 1 + _i / 2;
    const whole_file read = read_whole(ids(), &file);
    SAME(kjt_tensor_values(read.tensor), I64(0, 1, 2, 3, 4, 5, 10, 11, 12, 13, 14, 15));
    SAME(read.lines, I64(0, 1, 2, 3, 4, 5));
    ck_assert_int_eq(kjt_reader_count(read.reader, KJT_BYTES_READ), bytes.size);
    FAILS(try_reading(SPEC({"features": [{"name": "deep"}]}), &file), KJT_ERR_UNSUPPORTED, "column 'deep'");
}

TEST(a_layout_that_reads_all_gets_every_field_that_can_be_read)
{
    kjti_layout layout;
    OK(kjti_layout_init(&layout, SPEC({"features": [{"name": "n"}]}), 0, &err));
    layout.reads_all = true;
    void *state = test_alloc(1, kjti_parquet_format.state_size);
    OK(kjti_parquet_format.open(state, &(kjti_opening){.file = &(kjti_origin){ROWS}, .layout = &layout},
                                &err));
    kjti_row row = {0};
    OK(kjti_parquet_format.next(state, NULL, &row, &err));
    ck_assert(row.count == 5 && layout.num_names == 5);
    ck_assert_str_eq(layout.names[4], "user.id");
    const kjti_value_kind kinds[] = {KJTI_NO_VALUE, KJTI_NO_VALUE, KJTI_INTEGER, KJTI_TEXT, KJTI_INTEGER};
    for (int i = 0; i < 5; i++)
        ck_assert(row.cells[i].kind == KJTI_CELL_VALUE && row.cells[i].value.kind == kinds[i]);
    ck_assert_int_eq(row.cells[4].value.integer, 10);
    kjti_parquet_format.close(state);
    kjti_layout_free(&layout);
}

static bool counts_on(kjt_reader *reader, int64_t next)
{
    kjt_tensor *batch = NULL;
    for (; kjt_reader_next(reader, 1, &batch, &err) == KJT_OK && batch; next++) {
        const bool is_next = kjt_int_at(kjt_tensor_values(batch), 0) == next;
        kjt_tensor_free(batch);
        if (!is_next)
            return false;
    }
    kjt_reader_free(reader);
    return next == 6;
}

TEST(a_forked_child_reads_on_without_the_thread_that_read_ahead)
{
    kjt_reader *reader = NULL;
    kjt_tensor *batch = NULL;
    OK(kjt_reader_open(ids(), &(kjt_file_desc){sizeof(kjt_file_desc), .path = ROWS, .num_threads = 2},
                       &reader, &err));
    OK(kjt_reader_next(reader, 3, &batch, &err));
    kjt_tensor_free(batch);
    const pid_t child = fork();
    if (child == 0)
        _exit(!counts_on(reader, 3));
    int status = -1;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    ck_assert(counts_on(reader, 3));
}

static kjt_status read_rows(void *spec)
{
    return try_reading(spec, &(kjt_file_desc){sizeof(kjt_file_desc), .path = ROWS, .format = "parquet"});
}

TEST(reading_parquet_survives_a_lack_of_memory)
{
    ck_assert_int_gt(refuse_each_allocation(read_rows, (void *)ids()), 20);
}

#else

TEST(a_build_without_parquet_says_how_to_get_it)
{
    FAILS(try_reading(ids(), &(kjt_file_desc){sizeof(kjt_file_desc), .path = ROWS}), KJT_ERR_UNSUPPORTED,
          "./run setup");
}

#endif
