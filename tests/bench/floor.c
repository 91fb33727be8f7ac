/* The floor: it reads a lookup's ids and a byte of each of its rows' cache lines, and writes as much output.
 * It has no arithmetic, no checks and no bags. The caller tries each way of doing so, and keeps the fastest.
 */
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "core/parallel.h"
#include "embedding/table.h"
#include "native.h"

enum {
    MOST_TASKS = 32,
    LISTED = 2048,
    MOST_AHEAD = 128,
    PIECE = 16, /* ids between two writes */
};

typedef struct floor_job {
    const kjt_ebc *ebc;
    const kjt_tensor *tensor;
    char *out;
    int64_t out_size;
    int64_t bags_in_turn; /* of one feature, before the next has its turn; 0 for a feature at a time */
    int64_t bytes_ahead;
    bool stream;
} floor_job;

typedef struct writer {
    char *next;
    char *end;
    double owed;
    double bytes_an_id;
    bool stream;
} writer;

static inline void write_share(writer *out, int64_t num_ids)
{
    out->owed += out->bytes_an_id * (double)num_ids;
    const int64_t size =
        kjti_min((int64_t)out->owed, out->end - out->next) / KJTI_CACHE_LINE * KJTI_CACHE_LINE;
    out->owed -= (double)size;
    typedef float line __attribute__((vector_size(KJTI_CACHE_LINE)));
    line *lines = (line *)out->next;
    out->next += size;
#ifdef __SSE2__
    for (int64_t i = 0; out->stream && i < size / 16; i++)
        _mm_stream_ps((float *)lines + 4 * i, _mm_set1_ps(1));
    if (out->stream)
        return;
#endif
    for (int64_t i = 0; i < size / KJTI_CACHE_LINE; i++)
        lines[i] = (line){1};
}

/* Rows that are still to be read. They are listed first, so that prefetch runs on from one table to the next.
 */
typedef struct reader {
    writer out;
    int64_t size; /* of every row */
    int64_t ahead;
    bool straddles;
    int64_t count;
    const uint8_t *rows[LISTED + MOST_AHEAD];
} reader;

KJTI_ALWAYS_INLINE void read_lines(reader *in, int64_t lines, bool straddles)
{
    const int64_t last = in->size - 1, ahead = in->ahead;
    for (int64_t first = 0; first < in->count; first += PIECE) {
        const int64_t stop = kjti_min(first + PIECE, in->count);
        for (int64_t i = first; i < stop; i++) {
            const uint8_t *later = in->rows[i + ahead];
            const volatile uint8_t *row = in->rows[i];
#pragma GCC unroll 8
            for (int64_t line = 0; line < lines; line++) {
                __builtin_prefetch(later + line * KJTI_CACHE_LINE);
                (void)row[line * KJTI_CACHE_LINE];
            }
            if (straddles) {
                __builtin_prefetch(later + last);
                (void)row[last];
            }
        }
        write_share(&in->out, stop - first);
    }
}

static void read_listed(reader *in)
{
    for (int64_t i = 0; i < in->ahead && in->count > 0; i++) {
        in->rows[in->count + i] = in->rows[in->count - 1];
        kjti_prefetch_bytes(in->rows[i], in->size);
    }
    const int64_t lines = kjti_ceil_div(in->size, KJTI_CACHE_LINE);
    switch (lines) {
    case 1: read_lines(in, 1, in->straddles); break;
    case 2: read_lines(in, 2, in->straddles); break;
    case 3: read_lines(in, 3, in->straddles); break;
    case 4: read_lines(in, 4, in->straddles); break;
    case 8: read_lines(in, 8, in->straddles); break;
    default: read_lines(in, lines, in->straddles);
    }
    in->count = 0;
}

static void list_rows(reader *in, const kjti_rows *rows, const int32_t *restrict ids, int64_t count)
{
    const uint8_t *data = rows->data;
    const uint32_t stride = (uint32_t)rows->stride;
    for (int64_t done = 0, more = 0; done < count; done += more) {
        more = kjti_min(count - done, LISTED - in->count);
        const uint8_t **restrict listed = in->rows + in->count;
        for (int64_t i = 0; i < more; i++)
            listed[i] = data + (uint64_t)(uint32_t)ids[done + i] * stride;
        if ((in->count += more) == LISTED)
            read_listed(in);
    }
}

/* It is to write the output from first / whole to end / whole. */
static void start_reading(reader *in, const floor_job *job, int64_t first, int64_t end, int64_t whole)
{
    const kjti_rows *rows = &kjt_ebc_output(job->ebc, 0)->table->rows;
    const int64_t lines = job->out_size / KJTI_CACHE_LINE;
    in->out = (writer){job->out + lines * first / whole * KJTI_CACHE_LINE,
                       job->out + lines * end / whole * KJTI_CACHE_LINE, 0,
                       (double)job->out_size / (double)kjt_tensor_values(job->tensor).count, job->stream};
    in->size = rows->size;
    in->ahead = kjti_min(kjti_max(job->bytes_ahead / rows->size, 2), MOST_AHEAD);
    in->straddles =
        ((uintptr_t)rows->data | (uintptr_t)rows->stride) % (uintptr_t)kjti_min(rows->size, 64) != 0 ||
        (rows->size % 64 != 0 && 64 % rows->size != 0);
    in->count = 0;
}

static void finish_reading(reader *in)
{
    read_listed(in);
    write_share(&in->out, INT32_MAX);
}

static int64_t count_tasks(const floor_job *job)
{
    return kjti_min(kjti_ceil_div(kjt_tensor_batch_size(job->tensor), job->bags_in_turn), MOST_TASKS);
}

static void floor_task(void *context, int64_t task, int64_t worker)
{
    (void)worker;
    const floor_job *job = context;
    const int64_t num_keys = kjt_tensor_num_keys(job->tensor), tasks = count_tasks(job);
    const int64_t turns = kjti_max(kjt_tensor_batch_size(job->tensor) / tasks / job->bags_in_turn, 1);
    reader in;
    start_reading(&in, job, task, task + 1, tasks);
    for (int64_t turn = task * turns; turn < (task + 1) * turns; turn++) {
        for (int64_t key = 0; key < num_keys; key++) {
            const kjt_array ids = kjt_tensor_at(job->tensor, key).values;
            const int64_t first = ids.count * turn / (tasks * turns);
            list_rows(&in, &kjt_ebc_output(job->ebc, key)->table->rows, (const int32_t *)ids.data + first,
                      ids.count * (turn + 1) / (tasks * turns) - first);
        }
    }
    finish_reading(&in);
}

/* The same, with the tasks of one feature after those of another. */
static void feature_task(void *context, int64_t task, int64_t worker)
{
    (void)worker;
    const floor_job *job = context;
    const kjt_array all = kjt_tensor_values(job->tensor);
    const kjt_array ids = kjt_tensor_at(job->tensor, task / 2).values;
    const int32_t *first = (const int32_t *)ids.data + (task % 2 ? ids.count / 2 : 0);
    const int64_t count = (ids.count + task % 2) / 2, before = first - (const int32_t *)all.data;
    reader in;
    start_reading(&in, job, before, before + count, all.count);
    list_rows(&in, &kjt_ebc_output(job->ebc, task / 2)->table->rows, first, count);
    finish_reading(&in);
}

kjt_status bench_floor(bench_job *job, const kjt_tensor_desc *batch)
{
    const kjt_matrix out = *job->outs;
    floor_job context = {
        .ebc = job->collection,
        .tensor = job->inputs[batch - job->batches],
        .out = out.data,
        .out_size = out.rows * out.cols * (out.type == KJT_F32 ? 4 : 2),
        .bags_in_turn = kjt_int_at(job->indices, 0),
        .bytes_ahead = kjt_int_at(job->indices, 1),
        .stream = kjt_int_at(job->indices, 2),
    };
    if (context.bags_in_turn > 0)
        kjti_parallel_for(job->num_threads, count_tasks(&context), floor_task, &context);
    else
        kjti_parallel_for(job->num_threads, 2 * batch->num_keys, feature_task, &context);
    return KJT_OK;
}
