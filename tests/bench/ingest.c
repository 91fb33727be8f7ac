/* usage: ingest SPEC FILE THREADS. Reads the file into tensors, and prints the sums that show what it read,
 * then its peak memory in KiB. It is a process of its own so that the memory and the allocator are too. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <kjt/io.h>

static kjt_error err;

static void must(kjt_status status)
{
    if (status != KJT_OK) {
        (void)fprintf(stderr, "%s\n", err.message);
        exit(1);
    }
}

static double first_column_sum(kjt_matrix matrix)
{
    double sum = 0;
    for (int64_t row = 0; matrix.cols > 0 && row < matrix.rows; row++)
        sum += ((const float *)matrix.data)[row * matrix.stride];
    return sum;
}

static int64_t expanded_sum(kjt_jagged feature)
{
    const int64_t *ids = feature.values.data;
    int64_t sum = 0;
    for (int64_t i = 0; !feature.inverse && i < feature.values.count; i++)
        sum += ids[i];
    for (int64_t sample = 0; feature.inverse && sample < feature.num_samples; sample++)
        for (int64_t i = feature.offsets[feature.inverse[sample]];
             i < feature.offsets[feature.inverse[sample] + 1]; i++)
            sum += ids[i];
    return sum;
}

/* getrusage would count the memory that the parent had when it forked. */
static long peak_memory(void)
{
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, "VmHWM:", 6) == 0)
            kib = strtol(line + 6, NULL, 10);
    if (status)
        (void)fclose(status);
    return kib;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    const kjt_file_desc file = {
        .struct_size = sizeof file,
        .path = argv[2],
        .flags = KJT_READ_DENSE | KJT_READ_LABELS,
        .num_threads = strtol(argv[3], NULL, 10),
    };
    kjt_spec *spec = NULL;
    kjt_reader *reader = NULL;
    must(kjt_spec_load(argv[1], &spec, &err));
    must(kjt_reader_open(spec, &file, &reader, &err));

    int64_t ids = 0;
    double dense = 0;
    double labels = 0;
    for (kjt_tensor *batch = NULL; must(kjt_reader_next(reader, 4096, &batch, &err)), batch;) {
        for (int64_t k = 0; k < kjt_tensor_num_keys(batch); k++)
            ids += expanded_sum(kjt_tensor_at(batch, k));
        dense += first_column_sum(kjt_reader_dense(reader));
        labels += first_column_sum(kjt_reader_labels(reader));
        kjt_tensor_free(batch);
    }
    kjt_reader_free(reader);
    kjt_spec_free(spec);
    return printf("%" PRId64 " %.17g %.17g %ld\n", ids, dense, labels, peak_memory()) < 0;
}
