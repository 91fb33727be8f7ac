/* Delimited text, after three bytes that choose a spec and options. */
#include "core/hash.h"
#include "fuzz.h"

enum {
    ENOUGH_FOR_THREADS = 17000, /* bytes; the reader keeps less to itself */
};

/* All that a reading gave, in a form that does not depend on where batches end. */
typedef struct outcome {
    uint64_t digest;
    int64_t counts[KJT_EMPTY_SAMPLES + 1];
    kjt_error failure;
} outcome;

static void add_row(uint64_t *digest, kjt_matrix matrix, int64_t row)
{
    if (matrix.cols > 0)
        *digest = kjti_hash((const float *)matrix.data + row * matrix.stride, 4 * matrix.cols, *digest);
}

static void add_batch(uint64_t *digest, const kjt_reader *reader, const kjt_tensor *batch)
{
    for (int64_t sample = 0; sample < kjt_tensor_batch_size(batch); sample++) {
        const int64_t line = kjt_int_at(kjt_reader_lines(reader), sample);
        *digest = kjti_hash(&line, sizeof line, *digest);
        add_row(digest, kjt_reader_dense(reader), sample);
        add_row(digest, kjt_reader_labels(reader), sample);
        for (int64_t k = 0; k < kjt_tensor_num_keys(batch); k++) {
            const kjt_jagged key = kjt_tensor_at(batch, k);
            const kjt_array ids = kjt_jagged_values(&key, sample);
            *digest = kjti_hash(ids.data, 8 * ids.count, *digest);
            if (key.weights)
                *digest = kjti_hash(key.weights + key.offsets[kjt_jagged_bag(&key, sample)], 4 * ids.count,
                                    *digest);
        }
    }
}

static outcome read_all(const kjt_spec *spec, const kjt_file_desc *file, int64_t batch_size)
{
    outcome result = {0};
    kjt_reader *reader = NULL;
    kjt_tensor *batch = NULL;
    kjt_status status = kjt_reader_open(spec, file, &reader, &err);
    while (status == KJT_OK && (status = kjt_reader_next(reader, batch_size, &batch, &err)) == KJT_OK &&
           batch) {
        add_batch(&result.digest, reader, batch);
        kjt_tensor_free(batch);
    }
    for (int i = 0; status == KJT_OK && i < COUNT(result.counts); i++)
        result.counts[i] = kjt_reader_count(reader, (kjt_reader_counter)i);
    if (!accepted(status))
        result = (outcome){.failure = err};
    else if (kjt_reader_first_bad_row(reader))
        result.digest = kjti_hash(kjt_reader_first_bad_row(reader),
                                  (int64_t)strlen(kjt_reader_first_bad_row(reader)), result.digest);
    kjt_reader_free(reader);
    return result;
}

void compare_readings(const kjt_spec *spec, kjt_file_desc file)
{
    file.num_threads = 1;
    const outcome one = read_all(spec, &file, 3 + file.size / 64);
    file.num_threads = 2;
    const outcome two = read_all(spec, &file, INT64_MAX);
    HOLDS(strcmp(one.failure.message, two.failure.message) == 0);
    HOLDS(memcmp(one.counts, two.counts, sizeof one.counts) == 0);
    HOLDS(one.digest == two.digest);
}

static const kjt_spec *fixed_spec(int64_t choice)
{
    static const char *const texts[] = {
        "{\"features\": [{\"name\": \"a\", \"missing\": [\"NA\", -1]}, {\"name\": \"b\", \"ids\": \"hash\","
        " \"buckets\": 99, \"fold_case\": true, \"split\": \"|\"}], \"dense\": [{\"name\": \"c\"}]}",
        "{\"header\": false, \"labels\": [{\"name\": \"y\", \"column\": 0}], \"features\": [{\"name\": \"a\","
        " \"column\": 1, \"ids\": \"hex\", \"buckets\": 99, \"default\": 0}]}",
        "{\"features\": [{\"name\": \"a\", \"ids\": \"hash\", \"buckets\": 99}]}",
        "{\"features\": [{\"name\": \"a\", \"split\": \" \", \"weight_separator\": \":\", \"keep_last\": 2},"
        " {\"name\": \"b\", \"ids\": \"number\", \"boundaries\": [0, 1.5], \"split\": \",\", \"brackets\": true,"
        " \"weight_column\": \"c\"}]}",
        "{\"header\": false, \"features\": [{\"name\": \"a\", \"column\": 0}, {\"name\": \"b\", \"columns\": {\"first\": 1}}]}",
        "{\"features\": [{\"name\": \"b\", \"columns\": {\"first\": \"b\"}, \"ids\": \"hash\", \"buckets\": 99}]}",
    };
    static kjt_spec *specs[COUNT(texts)];
    choice %= COUNT(texts);
    if (!specs[choice])
        OK(kjt_spec_parse(texts[choice], (int64_t)strlen(texts[choice]), &specs[choice], &err));
    return specs[choice];
}

/* Whatever is proposed must be a valid spec. */
static void read_as_proposed(kjt_file_desc file)
{
    char *json = NULL;
    if (!accepted(kjt_spec_propose(&file, &json, &err)))
        return;
    kjt_spec *spec = NULL;
    OK(kjt_spec_parse(json, (int64_t)strlen(json), &spec, &err));
    check_printable(json);
    compare_readings(spec, file);
    kjt_spec_free(spec);
}

void lengthen(kjt_file_desc *file)
{
    const char *text = file->data;
    const int64_t half = file->size / 2;
    char *longer = scratch(ENOUGH_FOR_THREADS, 1);
    for (int64_t i = 0; i < ENOUGH_FOR_THREADS; i++)
        longer[i] = text[i < half ? i : half + (i - half) % (file->size - half)];
    file->data = longer;
    file->size = ENOUGH_FOR_THREADS;
}

void fuzz_rows(input *in)
{
    static const char *const encodings[16] = {[14] = "UTF-16", [15] = "windows-1252"};
    static const char *const separators[] = {",", " ", "::", " | "};
    const int64_t choice = draw(in, 8);
    const int64_t options = draw(in, 256);
    kjt_file_desc file = {
        .struct_size = sizeof file,
        .flags = KJT_READ_DENSE | (options & 1 ? KJT_READ_UNLABELED : KJT_READ_LABELS) |
                 (options & 2 ? KJT_READ_PAD_SHORT_ROWS : 0) | (options & 4 ? KJT_READ_SKIP_BAD_ROWS : 0),
        .quote = options & 8 ? "none" : NULL,
        .separator = options & 16 ? separators[options >> 5 & 3] : NULL,
        .encoding = encodings[draw(in, COUNT(encodings))],
    };
    file.data = in->data;
    file.size = in->size;
    if (options >= 0xe0 && file.size > 0)
        lengthen(&file);

    /* gzip may expand a thousand times. The others may expand far more, and have a target of their own. */
    const bool compressed = file.size > 0 && in->data[0] == '\x1f';
    if (in->size >= 4 && (memcmp(in->data, "\x28\xb5", 2) == 0 || memcmp(in->data, "\3757z", 3) == 0 ||
                          memcmp(in->data, "BZh", 3) == 0 || memcmp(in->data, "PK\3", 3) == 0 ||
                          memcmp(in->data, "P*M", 3) == 0))
        return;
    cap_memory((8 << 20) + file.size * (compressed ? 1 << 20 : 1 << 12));
    if (choice == 7)
        read_as_proposed(file);
    else
        compare_readings(fixed_spec(choice), file);
}
