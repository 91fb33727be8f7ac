#include "support/reading.h"

static void free_spec(void *spec)
{
    kjt_spec_free(spec);
}

static void free_reader(void *reader)
{
    kjt_reader_free(reader);
}

kjt_spec *spec_of(const char *json)
{
    kjt_spec *spec = NULL;
    OK(kjt_spec_parse(json, (int64_t)strlen(json), &spec, &err));
    at_end_of_test(free_spec, spec);
    return spec;
}

const kjt_file_desc *text_file(kjt_file_desc file)
{
    kjt_file_desc *kept = test_alloc(1, sizeof *kept);
    *kept = file;
    kept->struct_size = sizeof *kept;
    if (file.data && file.size == 0)
        kept->size = (int64_t)strlen(file.data);
    return kept;
}

kjt_array elements(kjt_matrix matrix)
{
    ck_assert_int_eq(matrix.stride, matrix.cols);
    return kjt_f32(matrix.data, matrix.rows * matrix.cols);
}

whole_file read_whole(const kjt_spec *spec, const kjt_file_desc *file)
{
    whole_file whole = {0};
    OK(kjt_reader_open(spec, file, &whole.reader, &err));
    at_end_of_test(free_reader, whole.reader);
    OK(kjt_reader_next(whole.reader, INT64_MAX, &whole.tensor, &err));
    keep(whole.tensor);
    whole.dense = elements(kjt_reader_dense(whole.reader));
    whole.labels = elements(kjt_reader_labels(whole.reader));
    whole.lines = kjt_reader_lines(whole.reader);
    return whole;
}

kjt_status try_reading(const kjt_spec *spec, const kjt_file_desc *file)
{
    kjt_reader *reader = NULL;
    kjt_status status = kjt_reader_open(spec, file, &reader, &err);
    for (bool more = status == KJT_OK; more;) {
        kjt_tensor *tensor = NULL;
        status = kjt_reader_next(reader, 3, &tensor, &err);
        more = tensor != NULL;
        kjt_tensor_free(tensor);
    }
    kjt_reader_free(reader);
    return status;
}
