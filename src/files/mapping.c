#include "files/mapping.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/error.h"

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif

/* Pages that are read in whole may as well be huge. Where they are read on demand, that would read 2 MB for
 * each row. Linux before 5.14 lacks the advice to populate, and gets small pages. */
static void *map_part(char *address, kjti_file_part part, bool prefault)
{
    const size_t size = (size_t)part.size;
    void *data = mmap(address, size, PROT_READ, MAP_PRIVATE | (address ? MAP_FIXED : 0), part.file, 0);
    if (data == MAP_FAILED || !prefault)
        return data;
    (void)madvise(data, size, MADV_HUGEPAGE);
    if (madvise(data, size, MADV_POPULATE_READ) == 0 ||
        mmap(data, size, PROT_READ, MAP_PRIVATE | MAP_FIXED | MAP_POPULATE, part.file, 0) == data)
        return data;
    if (!address) /* a reserved range is unmapped as a whole */
        (void)munmap(data, size);
    return MAP_FAILED;
}

/* Several files go over a range that is reserved first. */
static void *map_parts(const kjti_file_part *parts, int64_t count, int64_t size, bool prefault)
{
    if (count == 1)
        return map_part(NULL, parts[0], prefault);
    char *range = mmap(NULL, (size_t)size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (int64_t i = 0; range != MAP_FAILED && i < count; i++) {
        if (map_part(range + parts[i].start, parts[i], prefault) == MAP_FAILED) {
            (void)munmap(range, (size_t)size);
            return MAP_FAILED;
        }
    }
    return range;
}

kjt_status kjti_mapping_create(const kjti_file_part *parts, int64_t count, bool prefault,
                               kjti_mapping **mapping, kjt_error *err)
{
    kjti_mapping *made = kjti_alloc(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    const int64_t size = parts[count - 1].start + parts[count - 1].size;
    void *data = map_parts(parts, count, size, prefault);
    if (data == MAP_FAILED) {
        kjti_set_error(err, KJT_ERR_IO, "cannot map the file: %s", strerror(errno));
        kjt_free(made);
        return KJT_ERR_IO;
    }
    *made = (kjti_mapping){.references = 1, .data = data, .size = size, .prefaulted = prefault};
    *mapping = made;
    return KJT_OK;
}

void kjti_mapping_release(void *context)
{
    kjti_mapping *mapping = context;
    if (!mapping || !kjti_release(&mapping->references))
        return;
    (void)munmap(mapping->data, (size_t)mapping->size);
    kjt_free(mapping);
}

void kjti_mapping_done_with(const kjti_mapping *mapping, const void *bytes, int64_t size)
{
    if (!mapping || mapping->prefaulted)
        return;
    const uintptr_t offset = (uintptr_t)bytes - (uintptr_t)mapping->data;
    if (offset >= (uintptr_t)mapping->size)
        return;
    const int64_t start = (int64_t)offset - (int64_t)offset % sysconf(_SC_PAGESIZE);
    const int64_t end = kjti_min((int64_t)offset + size, mapping->size);
    (void)madvise(mapping->data + start, (size_t)(end - start), MADV_DONTNEED);
}
