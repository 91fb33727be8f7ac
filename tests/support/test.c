/* The main function of every suite, and its assertions. */
#include "support/test.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/hash.h"

_Thread_local kjt_error err;

void expect_ok(kjt_status status, const char *file, int line)
{
    if (status != KJT_OK)
        ck_abort_msg("%s:%d: status %d: %s", file, line, status, err.message);
}

void expect_failure(kjt_status status, kjt_status wanted, const char *fragment, const char *file, int line)
{
    if (status != wanted || err.status != wanted || !strstr(err.message, fragment))
        ck_abort_msg("%s:%d: wanted status %d with \"%s\", got %d with \"%s\"", file, line, wanted, fragment,
                     status, err.message);
    err = (kjt_error){0};
}

void expect_array(kjt_array got, kjt_array wanted, const char *file, int line)
{
    if (got.count != wanted.count || (got.type == KJT_F32) != (wanted.type == KJT_F32))
        ck_abort_msg("%s:%d: got %" PRId64 " elements of type %d, wanted %" PRId64 " of type %d", file, line,
                     got.count, got.type, wanted.count, wanted.type);
    for (int64_t i = 0; i < got.count; i++) {
        if (got.type != KJT_F32 && kjt_int_at(got, i) != kjt_int_at(wanted, i))
            ck_abort_msg("%s:%d: element %" PRId64 " is %" PRId64 ", not %" PRId64, file, line, i,
                         kjt_int_at(got, i), kjt_int_at(wanted, i));
        if (got.type == KJT_F32 &&
            memcmp((const char *)got.data + 4 * i, (const char *)wanted.data + 4 * i, 4) != 0)
            ck_abort_msg("%s:%d: element %" PRId64 " is %.9g, not %.9g", file, line, i,
                         ((const float *)got.data)[i], ((const float *)wanted.data)[i]);
    }
}

/* ---- Allocation ---- */

static atomic_int_fast64_t allocations;
static atomic_int_fast64_t live_blocks;
static atomic_int_fast64_t live_bytes;
static atomic_int_fast64_t allocated_bytes;
static atomic_int_fast64_t refusals;
static int64_t first_refused;
static int64_t num_refused;

static void *counted_allocate(void *context, size_t size, size_t alignment)
{
    (void)context;
    const int64_t place = allocations++ - first_refused;
    if (place >= 0 && place < num_refused) {
        refusals++;
        return NULL;
    }
    void *memory = NULL;
    if (posix_memalign(&memory, alignment, size) != 0)
        return NULL;
    live_blocks++;
    live_bytes += (int64_t)malloc_usable_size(memory);
    allocated_bytes += (int64_t)size;
    return memory;
}

static void counted_deallocate(void *context, void *memory)
{
    (void)context;
    live_blocks--;
    live_bytes -= (int64_t)malloc_usable_size(memory);
    free(memory);
}

int64_t allocations_so_far(void)
{
    return allocations;
}

int64_t bytes_allocated_so_far(void)
{
    return allocated_bytes;
}

int64_t bytes_live(void)
{
    return live_bytes;
}

int64_t refusals_so_far(void)
{
    return refusals;
}

void refuse_allocations(int64_t granted, int64_t count)
{
    first_refused = allocations + granted;
    num_refused = count;
}

int64_t refuse_each_allocation(kjt_status (*attempt)(void *context), void *context)
{
    for (int64_t granted = 0;; granted++) {
        const int64_t before = refusals;
        refuse_allocations(granted, 1);
        const kjt_status status = attempt(context);
        refuse_allocations(0, 0);
        if (refusals == before) {
            OK(status);
            return granted;
        }
        FAILS(status, KJT_ERR_NO_MEMORY, "memory");
    }
}

typedef struct chore {
    void (*clean_up)(void *object);
    void *object;
    struct chore *next;
} chore;

static chore *chores;

static void *must_allocate(size_t size)
{
    void *memory = calloc(1, size ? size : 1);
    if (!memory)
        abort();
    return memory;
}

void at_end_of_test(void (*clean_up)(void *object), void *object)
{
    chore *added = must_allocate(sizeof *added);
    *added = (chore){clean_up, object, chores};
    chores = added;
}

void *test_alloc(int64_t count, size_t size)
{
    void *memory = must_allocate((size_t)count * size);
    at_end_of_test(free, memory);
    return memory;
}

static void start_test(void)
{
    static const kjt_allocator counted = {sizeof counted, counted_allocate, counted_deallocate, NULL};
    OK(kjt_set_allocator(&counted, &err));
    seed_random(0);
}

static void end_test(void)
{
    while (chores) {
        chore *done = chores;
        chores = done->next;
        done->clean_up(done->object);
        free(done);
    }
    ck_assert_msg(live_blocks == 0, "%" PRId64 " blocks leaked", (int64_t)live_blocks);
}

/* ---- Random numbers ---- */

static uint64_t random_stream;
static uint64_t random_index;

void seed_random(uint64_t seed)
{
    random_stream = kjti_random_at(0, seed);
    random_index = 0;
}

int64_t random_below(int64_t end)
{
    return (int64_t)(kjti_random_at(random_stream, random_index++) % (uint64_t)end);
}

float random_float(void)
{
    return (float)random_below(1 << 24) * 0x1p-23F - 1;
}

/* ---- Running ---- */

enum {
    TIMEOUT_SECONDS = 300
};

static Suite *suite;

/* Each test is a Check case of its own, so that CK_RUN_CASE=name runs it alone. */
void register_test(const TTest *test, int repeats)
{
    if (!suite)
        suite = suite_create("kjt");
    TCase *tcase = tcase_create(test->name);
    tcase_set_timeout(tcase, TIMEOUT_SECONDS);
    tcase_add_checked_fixture(tcase, start_test, end_test);
    tcase_add_loop_test(tcase, test, 0, repeats);
    suite_add_tcase(suite, tcase);
}

int main(void)
{
    /* A mapped block's usable size is rounded to pages, which would make counts of bytes depend on history.
     */
    (void)mallopt(M_MMAP_MAX, 0);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    const bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
