/* Specs and files for tests, written inline. All that these helpers make is freed when the test ends. */
#ifndef KJT_TEST_READING_H
#define KJT_TEST_READING_H

#include <kjt/io.h>

#include "support/batches.h"

/* JSON without the backslashes: SPEC({"features": [{"name": "a"}]}). */
#define JSON(...) #__VA_ARGS__
#define SPEC(...) spec_of(#__VA_ARGS__)

kjt_spec *spec_of(const char *json);

/* A file in memory, from a string and any designated fields: TEXT("a\n1\n", .separator = ";"). */
#define TEXT(...) text_file((kjt_file_desc){.data = __VA_ARGS__})
const kjt_file_desc *text_file(kjt_file_desc file);

typedef struct whole_file {
    kjt_reader *reader;
    kjt_tensor *tensor; /* NULL if there are no samples */
    kjt_array dense;
    kjt_array labels;
    kjt_array lines;
} whole_file;

/* Reads a file as one batch. */
whole_file read_whole(const kjt_spec *spec, const kjt_file_desc *file);

/* Reads a file to its end, in small batches, for the status alone. */
kjt_status try_reading(const kjt_spec *spec, const kjt_file_desc *file);

kjt_array elements(kjt_matrix matrix);

#endif
