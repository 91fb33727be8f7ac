#include "jagged/numbering.h"

#include "core/hash.h"

typedef uint64_t hash_fn(const void *list, int64_t position, uint64_t seed);
typedef bool equal_fn(const void *list, int64_t position, int64_t other);

enum {
    SLOTS_AHEAD = 8
};

/* A slot holds a position plus one, under the top bits of its hash, which settle most mismatches. */
static const uint64_t POSITION_BITS = (UINT64_C(1) << 49) - 1;

int64_t kjti_num_slots(int64_t count)
{
    /* While it stays in cache, a sparser table is faster: fewer probes are mispredicted. */
    return kjti_hash_table_size(kjti_max(count, 4 * kjti_min(count, 8192)));
}

/* Inlined into each caller, with its two functions. */
KJTI_ALWAYS_INLINE int64_t number(const void *list, int64_t count, hash_fn *hash, equal_fn *equal,
                                  uint64_t *slots, int64_t *numbers)
{
    const int64_t size = kjti_num_slots(count);
    memset(slots, 0, (size_t)size * sizeof *slots);
    /* The numbers do not depend on the seed. An address keeps senders from choosing ids that collide. */
    const uint64_t seed = kjti_random_at((uintptr_t)slots, 0);

    /* In a loop of their own, the hashes overlap each other, and no mispredicted probe throws them away. */
    for (int64_t i = 0; i < count; i++)
        numbers[i] = (int64_t)hash(list, i, seed);

    int64_t distinct = 0;
    for (int64_t i = 0; i < count; i++) {
        __builtin_prefetch(&slots[numbers[kjti_min(i + SLOTS_AHEAD, count - 1)] & (size - 1)]);
        const uint64_t code = (uint64_t)numbers[i];
        for (uint64_t probe = code;; probe++) {
            uint64_t *slot = &slots[probe & (uint64_t)(size - 1)];
            if (*slot == 0) {
                *slot = (code & ~POSITION_BITS) | (uint64_t)(i + 1);
                numbers[i] = distinct++;
                break;
            }
            const int64_t other = (int64_t)(*slot & POSITION_BITS) - 1;
            if ((*slot ^ code) <= POSITION_BITS && equal(list, i, other)) {
                numbers[i] = numbers[other];
                break;
            }
        }
    }
    return distinct;
}

typedef struct bag_list {
    kjti_feature feature;
    int64_t entry_size;
} bag_list;

static inline uint64_t fold(uint64_t a, uint64_t b)
{
    const unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

enum {
    BLOCK_WORDS = 8,
    BLOCK = 8 * BLOCK_WORDS,
};

static inline uint64_t masked_word(const char *block, const char *mask, int64_t index)
{
    uint64_t word = 0;
    uint64_t kept = 0;
    memcpy(&word, block + 8 * index, sizeof word);
    memcpy(&kept, mask + 8 * index, sizeof kept);
    return word & kept;
}

/* Hashes a block at a time, masked to the bag's size, because XXH3's branches on the size are mispredicted.
 */
static inline uint64_t hash_bytes(const char *bytes, int64_t size, int64_t readable, uint64_t seed)
{
    static const int64_t ones_then_zeros[2 * BLOCK_WORDS] = {-1, -1, -1, -1, -1, -1, -1, -1};
    uint64_t hash = seed + (uint64_t)size;
    int64_t done = 0;
    do {
        const int64_t used = kjti_min(size - done, BLOCK);
        const char *block = bytes + done;
        char copy[BLOCK];
        if (readable - done < BLOCK) {
            memset(copy, 0, BLOCK);
            block = memcpy(copy, block, (size_t)used);
        }
        const char *mask = (const char *)ones_then_zeros + BLOCK - used;
        uint64_t sum = 0;
        for (int64_t w = 0; w < BLOCK_WORDS; w += 2)
            sum += fold(masked_word(block, mask, w) ^ (hash + (uint64_t)w * seed),
                        masked_word(block, mask, w + 1) ^ seed);
        hash = fold(sum, seed | 1);
    } while ((done += BLOCK) < size);
    return hash;
}

static inline uint64_t hash_bag(const void *list, int64_t bag, uint64_t seed)
{
    const kjti_feature *feature = &((const bag_list *)list)->feature;
    const int64_t size = ((const bag_list *)list)->entry_size;
    const int64_t start = feature->offsets[bag];
    const int64_t length = kjti_bag_length(feature, bag);
    if (feature->weights)
        seed = kjti_hash(feature->weights + start, length * (int64_t)sizeof(float), seed);
    return hash_bytes(feature->values + start * size, length * size, (feature->num_entries - start) * size,
                      seed);
}

static inline bool equal_bags(const void *list, int64_t bag, int64_t other)
{
    const kjti_feature *feature = &((const bag_list *)list)->feature;
    const int64_t size = ((const bag_list *)list)->entry_size;
    const int64_t a = feature->offsets[bag];
    const int64_t b = feature->offsets[other];
    const int64_t length = kjti_bag_length(feature, bag);
    return length == kjti_bag_length(feature, other) &&
           kjti_same_bytes(feature->values + a * size, feature->values + b * size, length * size) &&
           (!feature->weights ||
            kjti_same_bytes(feature->weights + a, feature->weights + b, length * (int64_t)sizeof(float)));
}

int64_t kjti_number_bags(const kjt_tensor *tensor, const kjti_feature *feature, uint64_t *slots,
                         int64_t *numbers)
{
    const bag_list bags = {*feature, kjti_entry_size(tensor, feature)};
    return number(&bags, feature->num_bags, hash_bag, equal_bags, slots, numbers);
}

typedef struct pair_list {
    const int64_t *a;
    const int64_t *b;
} pair_list;

static inline uint64_t hash_pair(const void *list, int64_t position, uint64_t seed)
{
    const pair_list *pairs = list;
    return kjti_random_at(kjti_random_at(seed, (uint64_t)pairs->a[position]), (uint64_t)pairs->b[position]);
}

static inline bool equal_pairs(const void *list, int64_t position, int64_t other)
{
    const pair_list *pairs = list;
    return pairs->a[position] == pairs->a[other] && pairs->b[position] == pairs->b[other];
}

int64_t kjti_number_pairs(const int64_t *a, const int64_t *b, int64_t count, uint64_t *slots,
                          int64_t *numbers)
{
    const pair_list pairs = {a, b};
    return number(&pairs, count, hash_pair, equal_pairs, slots, numbers);
}

void kjti_first_appearances(const int64_t *numbers, int64_t count, int64_t *positions)
{
    for (int64_t i = 0, next = 0; i < count; i++)
        if (numbers[i] == next)
            positions[next++] = i;
}
