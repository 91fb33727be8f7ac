/* Check, with tests that register themselves, and assertions on kjt's calls. */
#ifndef KJT_TEST_H
#define KJT_TEST_H

#include <string.h>

#include <check.h>

#include <kjt/kjt.h>

#define COUNT(array) ((int64_t)(sizeof(array) / sizeof *(array)))

/* Array literals: I64(1, 2, 3). */
#define I32(...) kjt_i32((const int32_t[]){__VA_ARGS__}, COUNT(((const int32_t[]){__VA_ARGS__})))
#define I64(...) kjt_i64((const int64_t[]){__VA_ARGS__}, COUNT(((const int64_t[]){__VA_ARGS__})))
#define F32(...) kjt_f32((const float[]){__VA_ARGS__}, COUNT(((const float[]){__VA_ARGS__})))

/* A list of names and its length, as two arguments or two fields in a row: .keys = NAMES("a", "b"). */
#define NAMES(...) (const char *const[]){__VA_ARGS__}, COUNT(((const char *const[]){__VA_ARGS__}))

void register_test(const TTest *test, int repeats);

/* A test that runs once for each _i in [0, repeats). Each run has a process of its own. */
#define TEST_EACH(name, repeats)                                                                             \
    static void name(int _i);                                                                                \
    __attribute__((constructor)) static void register_##name(void)                                           \
    {                                                                                                        \
        static const TTest test = {#name, name, __FILE__, __LINE__};                                         \
        register_test(&test, (int)(repeats));                                                                \
    }                                                                                                        \
    static void name(int _i __attribute__((unused)))

#define TEST(name) TEST_EACH(name, 1)

/* Pass &err to the call under test. */
extern _Thread_local kjt_error err;

void expect_ok(kjt_status status, const char *file, int line);
void expect_failure(kjt_status status, kjt_status wanted, const char *fragment, const char *file, int line);
void expect_array(kjt_array got, kjt_array wanted, const char *file, int line);

#define OK(call) expect_ok((call), __FILE__, __LINE__)

/* The call fails with this status, and a message that contains fragment. */
#define FAILS(call, status, fragment) expect_failure((call), (status), (fragment), __FILE__, __LINE__)

/* Equal elements: integers of either width, or floats by their bits. */
#define SAME(got, wanted) expect_array((got), (wanted), __FILE__, __LINE__)

/* ---- The allocator under test. A test that ends with blocks still live fails. ---- */

int64_t allocations_so_far(void);
int64_t bytes_allocated_so_far(void); /* freed or not */
int64_t bytes_live(void);
int64_t refusals_so_far(void);

/* Grants so many more allocations, and then refuses count of them. */
void refuse_allocations(int64_t granted, int64_t count);

/* Runs attempt with its first allocation refused, then its second, and so on until none is. Each refusal
 * must give KJT_ERR_NO_MEMORY. attempt frees what it makes. Returns the number of refusals. */
int64_t refuse_each_allocation(kjt_status (*attempt)(void *context), void *context);

/* For such an attempt, which has a status: makes the call unless an earlier one has failed. */
#define THEN(call) (status = status == KJT_OK ? (call) : status)

/* ---- Seeded random numbers ---- */

void seed_random(uint64_t seed);
int64_t random_below(int64_t end);
float random_float(void); /* in [-1, 1) */

/* ---- Cleaning up ---- */

/* Calls clean_up when the test ends, the last one first. */
void at_end_of_test(void (*clean_up)(void *object), void *object);

/* Zeroed memory that lasts until the test ends. */
void *test_alloc(int64_t count, size_t size);

#endif
