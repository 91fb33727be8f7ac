#include "model/checksum.h"

#include "core/parallel.h"

enum {
    LONGEST_ROW = 1 << 20,
    OTHER_PIECE = 1 << 16,
    BYTES_IN_TASK = 1 << 20,
};

int64_t kjti_piece_size(const kjt_extra *tensor)
{
    const int64_t num_rows = tensor->rank == 2 && tensor->size > 0 ? tensor->shape[0] : 0;
    /* Rows of 4-bit or 6-bit values may end inside a byte. */
    const bool by_rows =
        num_rows > 0 && tensor->size % num_rows == 0 && tensor->size / num_rows <= LONGEST_ROW;
    return by_rows ? tensor->size / num_rows : OTHER_PIECE;
}

uint64_t kjti_sum_pieces(const void *bytes, int64_t size, int64_t piece_size, int64_t first)
{
    uint64_t sum = 0;
    for (int64_t at = 0, piece = first; at < size; at += piece_size, piece++)
        sum += kjti_row_checksum((const char *)bytes + at, kjti_min(piece_size, size - at), piece);
    return sum;
}

uint64_t kjti_checksum(const kjt_extra *tensor)
{
    kjti_running_checksum running;
    kjti_checksum_begin(&running, tensor, kjti_default_threads());
    kjti_checksum_add(&running, tensor->data, tensor->size);
    return kjti_checksum_end(&running);
}

/* ---- In runs ---- */

typedef struct sum_job {
    const char *bytes;
    int64_t size;
    int64_t piece_size;
    int64_t first_piece;
    int64_t pieces_in_task;
    _Atomic uint64_t sum;
} sum_job;

static void sum_task(void *context, int64_t task, int64_t worker)
{
    (void)worker;
    sum_job *job = context;
    const int64_t step = job->pieces_in_task * job->piece_size;
    job->sum += kjti_sum_pieces(job->bytes + task * step, kjti_min(step, job->size - task * step),
                                job->piece_size, job->first_piece + task * job->pieces_in_task);
}

static void add_whole_pieces(kjti_running_checksum *running, const char *bytes, int64_t count)
{
    const int64_t piece_size = running->piece_size;
    sum_job job = {bytes, count * piece_size, piece_size, running->size / piece_size,
                   kjti_ceil_div(BYTES_IN_TASK, piece_size)};
    kjti_parallel_for(running->num_threads, kjti_ceil_div(count, job.pieces_in_task), sum_task, &job);
    running->sum += job.sum;
    running->size += job.size;
}

/* kjti_row_checksum, of the piece that the last byte was in. */
static uint64_t close_piece(const kjti_running_checksum *running)
{
    return kjti_random_at(XXH3_64bits_digest(&running->open_piece),
                          (uint64_t)((running->size - 1) / running->piece_size));
}

static void add_part_of_piece(kjti_running_checksum *running, const char *bytes, int64_t size)
{
    if (running->size % running->piece_size == 0)
        (void)XXH3_64bits_reset(&running->open_piece);
    (void)XXH3_64bits_update(&running->open_piece, bytes, (size_t)size);
    running->size += size;
    if (running->size % running->piece_size == 0)
        running->sum += close_piece(running);
}

void kjti_checksum_begin(kjti_running_checksum *running, const kjt_extra *tensor, int64_t num_threads)
{
    *running = (kjti_running_checksum){.piece_size = kjti_piece_size(tensor), .num_threads = num_threads};
}

void kjti_checksum_add(kjti_running_checksum *running, const void *bytes, int64_t size)
{
    const int64_t start = running->size;
    while (running->size < start + size) {
        const char *next = (const char *)bytes + (running->size - start);
        const int64_t left = start + size - running->size;
        const int64_t filled = running->size % running->piece_size;
        if (filled == 0 && left >= running->piece_size)
            add_whole_pieces(running, next, left / running->piece_size);
        else
            add_part_of_piece(running, next, kjti_min(left, running->piece_size - filled));
    }
}

uint64_t kjti_checksum_end(const kjti_running_checksum *running)
{
    return running->sum + (running->size % running->piece_size != 0 ? close_piece(running) : 0);
}
