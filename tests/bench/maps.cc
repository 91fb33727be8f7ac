// The general hash maps that a vocabulary is measured against.
#include <cstdint>

#include <absl/container/flat_hash_map.h>
#include <boost/unordered/unordered_flat_map.hpp>

namespace
{

struct maps {
    boost::unordered_flat_map<int64_t, int32_t> boost;
    absl::flat_hash_map<int64_t, int32_t> abseil;
};

template <typename Map> void find_rows(const Map &map, const int64_t *ids, int64_t count, int64_t *rows)
{
    for (int64_t i = 0; i < count; i++) {
        const auto found = map.find(ids[i]);
        rows[i] = found == map.end() ? -1 : found->second;
    }
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

// Rows count from 1, as after a vocabulary's shared row.
maps *maps_create(const int64_t *ids, int64_t count)
{
    auto *made = new maps;
    for (int32_t i = 0; i < count; i++)
        made->boost[ids[i]] = made->abseil[ids[i]] = i + 1;
    return made;
}

void maps_free(maps *both)
{
    delete both;
}

void maps_boost(const maps *both, const int64_t *ids, int64_t count, int64_t *rows)
{
    find_rows(both->boost, ids, count, rows);
}

void maps_abseil(const maps *both, const int64_t *ids, int64_t count, int64_t *rows)
{
    find_rows(both->abseil, ids, count, rows);
}

// Only Abseil's can prefetch.
void maps_abseil_prefetching(const maps *both, const int64_t *ids, int64_t count, int64_t *rows)
{
    const int64_t ahead = 16;
    for (int64_t i = 0; i < count; i++) {
        if (i + ahead < count)
            both->abseil.prefetch(ids[i + ahead]);
        find_rows(both->abseil, ids + i, 1, rows + i);
    }
}
}
#pragma GCC visibility pop
