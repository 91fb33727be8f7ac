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
    TASKS = 32,
    PIECE = 64, /* ids between two writes */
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

static inline void read_rows(const kjti_rows rows, const kjt_array ids, int64_t first, int64_t end,
                             int64_t ahead, writer *out)
{
    const int32_t *id = ids.data;
    const bool whole_lines =
        ((uintptr_t)rows.data | (uintptr_t)rows.stride) % (uintptr_t)kjti_min(rows.size, 64) == 0 &&
        (rows.size % 64 == 0 || 64 % rows.size == 0);
    for (; first < end; first += PIECE) {
        const int64_t stop = kjti_min(first + PIECE, end);
        for (int64_t i = first; i < stop; i++) {
            const uint8_t *later = rows.data + id[kjti_min(i + ahead, ids.count - 1)] * rows.stride;
            const volatile uint8_t *row = rows.data + id[i] * rows.stride;
            for (int64_t byte = 0; byte < rows.size; byte += KJTI_CACHE_LINE) {
                __builtin_prefetch(later + byte);
                (void)row[byte];
            }
            if (!whole_lines) {
                __builtin_prefetch(later + rows.size - 1);
                (void)row[rows.size - 1];
            }
        }
        write_share(out, stop - first);
    }
}

static void floor_task(void *context, int64_t task, int64_t worker)
{
    (void)worker;
    const floor_job *job = context;
    const int64_t num_keys = kjt_tensor_num_keys(job->tensor);
    const int64_t lines = job->out_size / KJTI_CACHE_LINE;
    const double bytes_an_id = (double)job->out_size / (double)kjt_tensor_values(job->tensor).count;
    writer out = {job->out + lines * task / TASKS * KJTI_CACHE_LINE,
                  job->out + lines * (task + 1) / TASKS * KJTI_CACHE_LINE, 0, bytes_an_id, job->stream};
    const int64_t samples = kjt_tensor_batch_size(job->tensor);
    const int64_t turns = job->bags_in_turn ? kjti_max(samples / TASKS / job->bags_in_turn, 1) : 1;
    for (int64_t turn = task * turns; turn < (task + 1) * turns; turn++) {
        for (int64_t key = 0; key < num_keys; key++) {
            const kjti_rows *rows = &kjt_ebc_output(job->ebc, key)->table->rows;
            const kjt_array ids = kjt_tensor_at(job->tensor, key).values;
            const int64_t first = ids.count * turn / (TASKS * turns);
            const int64_t end = ids.count * (turn + 1) / (TASKS * turns);
            read_rows(*rows, ids, first, end, kjti_max(job->bytes_ahead / kjti_max(rows->size, 64), 2), &out);
        }
    }
    write_share(&out, INT32_MAX);
}

/* The same, with the tasks of one feature after those of another. */
static void feature_task(void *context, int64_t task, int64_t worker)
{
    (void)worker;
    const floor_job *job = context;
    const kjti_rows *rows = &kjt_ebc_output(job->ebc, task / 2)->table->rows;
    const kjt_array all = kjt_tensor_values(job->tensor);
    const kjt_array ids = kjt_tensor_at(job->tensor, task / 2).values;
    const int64_t first = task % 2 ? ids.count / 2 : 0;
    const int64_t end = task % 2 ? ids.count : ids.count / 2;
    const int64_t before = (const int32_t *)ids.data - (const int32_t *)all.data;
    const int64_t lines = job->out_size / KJTI_CACHE_LINE;
    writer out = {job->out + lines * (before + first) / all.count * KJTI_CACHE_LINE,
                  job->out + lines * (before + end) / all.count * KJTI_CACHE_LINE, 0,
                  (double)job->out_size / (double)all.count, job->stream};
    read_rows(*rows, ids, first, end, kjti_max(job->bytes_ahead / kjti_max(rows->size, 64), 2), &out);
    write_share(&out, INT32_MAX);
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
        kjti_parallel_for(job->num_threads, TASKS, floor_task, &context);
    else
        kjti_parallel_for(job->num_threads, 2 * batch->num_keys, feature_task, &context);
    return KJT_OK;
}
