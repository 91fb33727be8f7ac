#include "model/damage.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/array.h"
#include "core/pages.h"
#include "core/parallel.h"
#include "model/model.h"

enum {
    READ_BYTES = 1 << 18, /* so that they are still in the cache when summed */
    READS_IN_ROUND = 256, /* between reports of progress */
    MAPPED_BYTES = 16 << 20,
};

static kjt_status damaged_header(kjt_error *err)
{
    return kjti_fail(
        err, KJT_ERR_FORMAT,
        "the header is damaged or was edited: it does not match its checksum; copy the file again, "
        "or if the change was meant, save it with the safetensors package");
}

/* ---- A file. It is read and not mapped, so that a bad disk gives an error and not SIGBUS. ---- */

typedef struct file_checker {
    const kjti_safetensors *file;
    kjt_checksum_options options;
    int64_t done;
    kjti_buffer blocks; /* one for each worker */

    /* The tensor at hand. */
    const kjti_stored *stored;
    int64_t piece_size;
    int64_t block_size;
    int64_t first_block; /* of the round */
    _Atomic uint64_t sum;
    atomic_bool failed;
    kjt_error failure;
} file_checker;

static void sum_block(void *context, int64_t task, int64_t worker)
{
    file_checker *checker = context;
    const int64_t start = (checker->first_block + task) * checker->block_size;
    const int64_t size = kjti_min(checker->block_size, checker->stored->tensor.size - start);
    char *block = checker->blocks.data + worker * checker->block_size;
    kjt_error failure;
    if (kjti_safetensors_read(checker->file, checker->stored->offset + start, size, block, &failure) ==
        KJT_OK)
        checker->sum += kjti_sum_pieces(block, size, checker->piece_size, start / checker->piece_size);
    else if (!atomic_exchange(&checker->failed, true))
        checker->failure = failure;
}

static kjt_status sum_tensor(file_checker *checker, const kjti_stored *stored, kjt_error *err)
{
    const kjt_checksum_options *options = &checker->options;
    const int64_t size = stored->tensor.size;
    checker->stored = stored;
    checker->piece_size = kjti_piece_size(&stored->tensor);
    checker->block_size = kjti_ceil_div(READ_BYTES, checker->piece_size) * checker->piece_size;
    checker->sum = 0;
    if (!kjti_buffer_reuse(&checker->blocks, options->num_threads, (size_t)checker->block_size, err))
        return KJT_ERR_NO_MEMORY;
    const int64_t num_blocks = kjti_ceil_div(size, checker->block_size);
    for (int64_t first = 0; first < num_blocks; first += READS_IN_ROUND) {
        checker->first_block = first;
        kjti_parallel_for(options->num_threads, kjti_min(READS_IN_ROUND, num_blocks - first), sum_block,
                          checker);
        if (checker->failed)
            return kjti_fail(err, KJT_ERR_IO, "cannot read tensor '%s': %s", stored->tensor.name,
                             checker->failure.message);
        checker->done += kjti_min(READS_IN_ROUND * checker->block_size, size - first * checker->block_size);
        if (options->progress)
            options->progress(options->progress_context, checker->done, checker->file->file_size);
    }
    return KJT_OK;
}

static kjt_status check_tensors(file_checker *checker, kjt_error *err)
{
    const kjti_safetensors *file = checker->file;
    checker->done = file->file_size;
    for (int64_t i = 0; i < file->num_tensors; i++)
        checker->done -= file->tensors[i].tensor.size;
    int64_t num_damaged = 0;
    for (const kjti_stored *stored = file->tensors; stored < file->tensors + file->num_tensors; stored++) {
        KJTI_TRY(sum_tensor(checker, stored, err));
        num_damaged += kjti_check_sum(stored, checker->sum, num_damaged == 0 ? err : NULL) != KJT_OK;
    }
    if (num_damaged > 1)
        kjti_prefix_error(err, "%" PRId64 " tensors are damaged, and this is the first", num_damaged);
    return num_damaged > 0 ? KJT_ERR_FORMAT : KJT_OK;
}

kjt_status kjti_check_file(const kjti_safetensors *file, const kjt_checksum_options *options, kjt_error *err)
{
    if (file->seal != KJTI_SEALED)
        return file->seal == KJTI_SEAL_BROKEN ? damaged_header(err) : KJT_OK;
    file_checker checker = {.file = file, .options = options ? *options : (kjt_checksum_options){0}};
    if (checker.options.num_threads == 0)
        checker.options.num_threads = kjti_default_threads();
    const kjt_status status = check_tensors(&checker, err);
    kjti_buffer_free(&checker.blocks);
    return status;
}

static kjt_status check_set(const kjti_file_set *set, const kjt_checksum_options *options,
                            int64_t *num_tensors, kjt_error *err)
{
    int64_t count = 0;
    for (const kjti_safetensors *file = set->files; file < set->files + set->count; file++) {
        (void)posix_fadvise(file->file, 0, 0, POSIX_FADV_SEQUENTIAL);
        KJTI_TRY(kjti_check_file(file, options, err));
        count += file->seal == KJTI_SEALED ? file->num_tensors : 0;
    }
    if (num_tensors)
        *num_tensors = count;
    return count > 0 ? KJT_OK : kjti_fail(err, KJT_ERR_NOT_FOUND, "the file has no checksums");
}

kjt_status kjt_verify_checksums(const char *path, const kjt_checksum_options *options, int64_t *num_tensors,
                                kjt_error *err)
{
    KJTI_REQUIRE(path, err);
    kjt_checksum_options given = {0};
    if (options)
        KJTI_TRY(kjti_read_desc(options, &given, sizeof given, err));
    KJTI_TRY(kjti_check_count(given.num_threads, KJT_MAX_THREADS, "num_threads", err));
    int file = -1;
    if (!kjti_names_index(path))
        KJTI_TRY(kjti_model_open(path, &file, err));
    kjti_file_set set = {0};
    kjt_status status =
        file < 0 ? kjti_file_set_open_index(&set, path, err) : kjti_file_set_of(&set, file, err);
    if (status == KJT_OK)
        status = check_set(&set, &given, num_tensors, err);
    if (status != KJT_OK)
        kjti_prefix_error(err, "%s", path);
    kjti_file_set_close(&set);
    if (file >= 0)
        (void)close(file);
    return status;
}

/* ---- A loaded model ---- */

kjt_status kjti_remember_checksums(kjt_model *model, const kjti_file_set *files, kjt_error *err)
{
    for (int64_t f = 0; f < files->count; f++)
        model->has_damaged_header |= files->files[f].seal == KJTI_SEAL_BROKEN;
    kjti_stored *kept = kjti_arena_alloc(&model->arena, files->whole.num_tensors, sizeof *kept, err);
    if (!kept)
        return KJT_ERR_NO_MEMORY;
    model->checksummed = kept;
    for (int64_t i = 0; i < files->whole.num_tensors; i++) {
        kjti_stored stored = files->whole.tensors[i];
        if (!stored.has_checksum || kjti_starts_with(stored.tensor.name, KJTI_OPTIMIZER_STATE))
            continue;
        KJTI_TRY(kjti_copy_outline(&model->arena, &stored.tensor, err));
        stored.tensor.data = NULL;
        kept[model->num_checksummed++] = stored;
    }
    return KJT_OK;
}

static uint64_t sum_mapped(const kjti_mapping *mapping, const kjti_stored *stored, int64_t num_threads)
{
    kjti_running_checksum running;
    kjti_checksum_begin(&running, &stored->tensor, num_threads);
    for (int64_t start = 0; start < stored->tensor.size; start += MAPPED_BYTES) {
        const char *bytes = mapping->data + stored->offset + start;
        const int64_t size = kjti_min(MAPPED_BYTES, stored->tensor.size - start);
        kjti_read_ahead(bytes, kjti_min(2 * size, stored->tensor.size - start));
        kjti_checksum_add(&running, bytes, size);
        kjti_mapping_done_with(mapping, bytes, size);
    }
    return kjti_checksum_end(&running);
}

kjt_status kjti_check_header(const kjt_model *model, kjt_error *err)
{
    return model->has_damaged_header ? damaged_header(err) : KJT_OK;
}

kjt_status kjti_check_origin(const kjt_model *model, int64_t num_threads, kjt_error *err)
{
    KJTI_TRY(kjti_check_header(model, err));
    for (int64_t i = 0; model->mapping && i < model->num_checksummed; i++) {
        const kjti_stored *stored = &model->checksummed[i];
        KJTI_TRY(kjti_check_sum(stored, sum_mapped(model->mapping, stored, num_threads), err));
    }
    return KJT_OK;
}
