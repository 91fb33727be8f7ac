/* The map from ids, against an array of what it should hold. */
#include "core/hash.h"
#include "embedding/id_map.h"
#include "support/test.h"

static void free_map(void *map)
{
    kjti_map_free(map);
}

static kjti_id_map *make_map(int64_t most)
{
    kjti_id_map *map = test_alloc(1, sizeof *map);
    at_end_of_test(free_map, map);
    OK(kjti_map_init(map, most, &err));
    OK(kjti_map_reserve(map, most, &err));
    return map;
}

static void expect_contents(const kjti_id_map *map, const int64_t *ids, const uint32_t *wanted, int64_t count)
{
    uint32_t *found = test_alloc(count, sizeof *found);
    kjti_map_find_all(map, kjt_i64(ids, count), found);
    ck_assert_mem_eq(found, wanted, (size_t)count * sizeof *found);
    ck_assert_pstr_eq(kjti_map_fault(map), NULL);
}

TEST_EACH(random_insertions_and_removals_agree_with_an_array, 6)
{
    seed_random((uint64_t)_i);
    const int64_t count = INT64_C(5) << 2 * _i;
    int64_t *ids = test_alloc(count, sizeof *ids);
    uint32_t *values = test_alloc(count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        ids[i] = i < 4 ? (const int64_t[]){0, -1, INT64_MIN, INT64_MAX}[i]
                       : (int64_t)kjti_random_at(1, (uint64_t)i);
    kjti_id_map *map = make_map(count);
    for (int round = 0; round < 12; round++) {
        bool agrees = true;
        for (int64_t step = 0; step < count; step++) {
            const int64_t i = random_below(count);
            const uint32_t *found = kjti_map_find(map, ids[i]);
            agrees &= (found ? *found : 0) == values[i];
            if (round % 3 == 2) {
                agrees &= kjti_map_remove(map, ids[i]) == values[i];
                values[i] = 0;
            } else if (!values[i]) {
                kjti_map_insert(map, ids[i], values[i] = (uint32_t)step + 1);
            }
        }
        ck_assert(agrees);
        expect_contents(map, ids, values, count);
    }
    ck_assert_uint_eq(map->shape.seed, 0);
}

TEST_EACH(an_id_takes_at_most_28_bytes_at_any_size, 2)
{
    kjti_id_map *map = make_map(300000);
    bool is_small = true;
    for (int64_t count = 1; count <= 300000; count++) {
        kjti_map_insert(map, _i ? count << 32 : count, 1);
        is_small &= count < 2000 || (map->shape.num_buckets + map->shape.num_overflow) * 64 <= 28 * count;
    }
    ck_assert(is_small && map->shape.seed == 0);
}

/* The id whose hash under seed 0 is this. */
static int64_t id_with_hash(uint64_t x)
{
    x = (x ^ x >> 31 ^ x >> 62) * UINT64_C(0x319642b2d24d8ec3);
    x = (x ^ x >> 27 ^ x >> 54) * UINT64_C(0x96de1b173f119089);
    return (int64_t)((x ^ x >> 30 ^ x >> 60) * UINT64_C(0xf1de83e19937733d) - 1);
}

/* All in one bucket; or in chains just short of the longest. */
TEST_EACH(ids_chosen_to_collide_are_spread_by_a_new_seed, 2)
{
    enum {
        COUNT = 50000
    };
    int64_t *ids = test_alloc(COUNT, sizeof *ids);
    uint32_t *values = test_alloc(COUNT, sizeof *values);
    ck_assert_uint_eq(kjti_random_at(0, (uint64_t)id_with_hash(12345)), 12345);
    kjti_id_map *map = make_map(COUNT);
    for (uint64_t i = 0; i < COUNT; i++) {
        ids[i] = id_with_hash(i << 32 | (_i ? i / 20 : 0));
        kjti_map_insert(map, ids[i], values[i] = (uint32_t)i + 1);
    }
    expect_contents(map, ids, values, COUNT);
    ck_assert(map->shape.seed != 0 && map->shape.num_overflow < map->shape.num_buckets / 8);
}
