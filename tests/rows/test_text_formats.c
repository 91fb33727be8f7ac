/* What the program cannot show of JSON lines, libsvm and libffm. tests/cli/test_formats.py has the rest. */
#include "support/reading.h"

static const char *const FILES[][2] = {
    {JSON({"format": "jsonl", "features": [{"name": "a"}, {"name": "b.c"}]}),
           "{\"a\": [1, 2], \"b\": [{\"c\": 3}, {}]}\n{\"a\": 4}\n"},
          {JSON({"format": "libsvm", "features": [{"name": "a", "column": 1}]}), "1 2:0.5 3:1\n"},
                {JSON({"format": "libffm", "features": [{"name": "a", "column": 1}, {"name": "b", "column": 2}]}),
                       "1 1:2:0.5 0:3:1\n0 0:4:1\n"},
};

typedef struct attempt {
    const kjt_spec *spec;
    const kjt_file_desc *file;
} attempt;

static kjt_status read_file(void *context)
{
    const attempt *what = context;
    return try_reading(what->spec, what->file);
}

TEST_EACH(text_formats_survive_refused_allocations, COUNT(FILES))
{
    attempt what = {spec_of(FILES[_i][0]), TEXT(FILES[_i][1])};
    ck_assert_int_gt(refuse_each_allocation(read_file, &what), 10);
}
