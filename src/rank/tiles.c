#include "rank/tiles.h"

#ifdef KJTI_HAVE_XSMM

/* Only LIBXSMM's generator is linked. Its own registry of code would bring a lock file, exit handlers and
 * settings from the environment into the caller's process. */

#include <errno.h>
#include <immintrin.h>
#include <libxsmm_cpuid.h>
#include <libxsmm_generator.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "core/memory.h"

enum {
    BUCKET_BITS = 10,
    PAGE = 4096,
    CODE_ALIGNMENT = 64,
    MOST_CODE = KJTI_TILE_HEIGHTS << 17, /* LIBXSMM gives its own functions 128 KB each */
    AVX512_LANES = 16,
};

/* It heads the pages that hold its code, and never changes once others can see it. */
typedef struct entry {
    kjti_tile_shape shape;
    kjti_tile_fn *tiles[KJTI_TILE_HEIGHTS];
    const struct entry *next;
    int64_t size;
} entry;

static _Atomic(const entry *) buckets[1 << BUCKET_BITS];
static atomic_bool is_forbidden;

/* A cap below AVX2 still gets AVX2's tiles: plain code has no FMA, and so would change results. */
static bool has_avx512(void)
{
    return strcmp(kjt_isa(), "avx512") == 0;
}

int64_t kjti_tile_cols(void)
{
    return has_avx512() ? KJTI_TILE_MOST_COLS : KJTI_TILE_MOST_COLS / 2;
}

/* Appends to the entry. */
static kjti_tile_fn *write_tile(entry *made, int height)
{
    const kjti_tile_shape *shape = &made->shape;
    /* LIBXSMM would print its refusal of rows that overlap. */
    if (shape->a_stride < (shape->a_is_transposed ? height : shape->depth) || shape->b_stride < shape->cols ||
        shape->c_stride < shape->cols)
        return NULL;
    libxsmm_descriptor_blob blob;
    /* Its matrices are column-major, so it is asked for the transpose of the product. */
    const libxsmm_gemm_descriptor *product = libxsmm_sgemm_descriptor_init(
        &blob, (int)shape->cols, height, (int)shape->depth, (int)shape->b_stride, (int)shape->a_stride,
        (int)shape->c_stride, 1, 1, shape->a_is_transposed ? LIBXSMM_GEMM_FLAG_TRANS_B : 0,
        LIBXSMM_GEMM_PREFETCH_NONE);
    if (!product)
        return NULL;
    made->size = kjti_round_up(made->size, CODE_ALIGNMENT);
    libxsmm_generated_code code = {
        .generated_code = (char *)made + made->size,
        .buffer_size = (unsigned)(MOST_CODE - made->size),
        .code_type = 2, /* machine code, not text */
        /* For a single AVX-512 vector, it would order the terms by the tile's height. */
        .arch = has_avx512() && shape->cols > AVX512_LANES ? LIBXSMM_X86_AVX512_CORE : LIBXSMM_X86_AVX2,
    };
    libxsmm_generator_gemm_kernel(&code, product);
    made->size += code.code_size;
    return code.last_error == 0 && code.code_size > 0 ? (kjti_tile_fn *)code.generated_code : NULL;
}

static entry *make_entry(const kjti_tile_shape *shape, const entry *next)
{
    entry *made = mmap(NULL, MOST_CODE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (made == MAP_FAILED)
        return NULL;
    *made = (entry){*shape, .next = next, .size = sizeof *made};
    for (int i = 0; i < KJTI_TILE_HEIGHTS; i++)
        made->tiles[i] = write_tile(made, kjti_tile_heights[i]);
    made->size = kjti_round_up(made->size, PAGE);
    munmap((char *)made + made->size, (size_t)(MOST_CODE - made->size));
    if (mprotect(made, (size_t)made->size, PROT_READ | PROT_EXEC) == 0)
        return made;
    if (errno != ENOMEM)
        is_forbidden = true;
    munmap(made, (size_t)made->size);
    return NULL;
}

static const entry *find_or_make(const kjti_tile_shape *shape)
{
    const uint64_t mix = (uint64_t)(shape->cols + (shape->depth << 8) + (shape->a_stride << 16)) +
                         ((uint64_t)shape->b_stride << 28) + ((uint64_t)shape->c_stride << 40);
    _Atomic(const entry *) *bucket = &buckets[mix * 0x9E3779B97F4A7C15U >> (64 - BUCKET_BITS)];
    for (const entry *first = *bucket;;) {
        for (const entry *known = first; known; known = known->next)
            if (kjti_same_bytes(&known->shape, shape, sizeof *shape))
                return known;
        entry *made = is_forbidden ? NULL : make_entry(shape, first);
        if (!made || atomic_compare_exchange_strong(bucket, &first, made))
            return made;
        munmap(made, (size_t)made->size);
    }
}

kjti_tile_fn *const *kjti_tiles_for(const kjti_tile_shape *shape)
{
    /* The code has offsets of 32 bits. */
    const bool is_near = (shape->a_stride | shape->b_stride | shape->c_stride) < 1 << 21;
    if (!is_near || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return NULL;
    const entry *found = find_or_make(shape);
    return found ? found->tiles : NULL;
}

/* A tile leaves the upper halves of the registers in use, which slows its callers' SSE code on Intel's cores.
 */
__attribute__((target("avx"))) void kjti_run_tile(kjti_tile_fn *tile, const float *b, const float *a,
                                                  float *c)
{
    tile(b, a, c);
    _mm256_zeroupper();
}

#else

void kjti_run_tile(kjti_tile_fn *tile, const float *b, const float *a, float *c)
{
    tile(b, a, c);
}

int64_t kjti_tile_cols(void)
{
    return KJTI_TILE_MOST_COLS / 2;
}

kjti_tile_fn *const *kjti_tiles_for(const kjti_tile_shape *shape)
{
    (void)shape;
    return NULL;
}

#endif
