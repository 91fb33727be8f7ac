/* Left to page faults, a lookup would read its rows one after the other, each with its neighbours. Asking for
 * all pages first is far faster, but slows a lookup whose pages are cached. So now and then a few rows are
 * timed, and a table is asked for only while that makes the disk read. mincore would not do: of a file that
 * the process may not write, it calls every page cached. */
#include "embedding/cold.h"

#include <sys/resource.h>
#include <unistd.h>

#include "core/crowding.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/pages.h"

enum {
    IDS_BETWEEN_PROBES = 1024,
    NANOSECONDS_BETWEEN_PROBES = 200000,
    TOUCHES_AT_ONCE = 8, /* their cache misses overlap */
    MOST_TOUCHES = 128,
    IDS_FOR_A_TOUCH = 512,
    SLOW_NANOSECONDS = 10000,

    CALM_IDS = 32,         /* a cold table is warm again after so many that needed no read */
    ASKS_FOR_A_READ = 256, /* so many requests for cached pages take as long as one wait */
    REMEMBERED_PAGES = 512,
};

/* What a lookup reads for an id. Each is found through the one before. */
typedef enum stage {
    HOME_BUCKET,
    NEXT_BUCKET,
    ROW,
} stage;

typedef struct span {
    const void *data; /* NULL if there is none */
    int64_t size;
} span;

static _Thread_local struct {
    int64_t ids_since_probe; /* or since the clock was read for one */
    int64_t next_probe;
    uint64_t num_probes;
    int64_t major_faults; /* when last asked */
} history;

static struct rusage usage_of_thread(void)
{
    struct rusage usage = {0};
    (void)getrusage(RUSAGE_THREAD, &usage);
    return usage;
}

static uintptr_t page_of(const void *address)
{
    return (uintptr_t)address & -(uintptr_t)getpagesize();
}

/* ---- Where ids lead ---- */

static span whole_of(const kjt_table *table, stage at)
{
    const kjti_overlay *overlay = at == ROW ? table->rows.overlay : table->vocabulary->overlays[at];
    if (overlay)
        return (span){overlay->base, overlay->base_rows * overlay->stride};
    if (at == ROW)
        return (span){table->rows.data, table->rows.num_rows * table->rows.stride};
    const kjti_id_map *map = &table->vocabulary->maps[KJTI_ADMITTED];
    return at == HOME_BUCKET
               ? (span){map->buckets.data, map->shape.num_buckets * (int64_t)sizeof(kjti_bucket)}
               : (span){map->overflow.data, map->shape.num_overflow * (int64_t)sizeof(kjti_bucket)};
}

static span span_of(const kjti_lookup *lookup, stage at, int64_t position)
{
    const int64_t id = kjt_int_at(lookup->input.values, position);
    if (at == ROW) {
        const kjti_rows *rows = lookup->rows;
        const int64_t row = kjti_is_bad_id(rows, id) ? kjti_row_for_bad_id(rows, id) : id;
        return (span){row >= 0 ? kjti_row_address_of(rows, row) : NULL, rows->size};
    }
    const kjti_vocabulary *vocabulary = lookup->table->vocabulary;
    const kjti_id_map *map = &vocabulary->maps[KJTI_ADMITTED];
    const kjti_bucket *home = kjti_map_home(map, vocabulary->overlays, id);
    return (span){at == HOME_BUCKET ? home : kjti_map_next(map, vocabulary->overlays, home, id),
                  sizeof *home};
}

/* The ids of a lookup that may need the disk at this stage. */
static int64_t ids_at(const kjti_lookup *lookup, stage at)
{
    const kjt_table *table = lookup->table;
    return table->paging.is_mapped && (at == ROW || table->vocabulary) ? lookup->input.values.count : 0;
}

/* It is no part of the table's value. Threads that race to change it only shift when pages are asked for. */
static atomic_int *coldness_of(const kjti_lookup *lookup)
{
    return (atomic_int *)&lookup->table->paging.coldness;
}

/* ---- Noticing the disk ---- */

static bool touching_waits(const void *const *addresses, int64_t count)
{
    const int64_t start = kjti_now();
    for (int64_t i = 0; i < count; i++)
        (void)*(const volatile char *)addresses[i];
    if (kjti_now() - start < SLOW_NANOSECONDS)
        return false;
    /* It may also have been an interrupt, or cached pages that were not yet mapped. */
    const int64_t before = history.major_faults;
    history.major_faults = usage_of_thread().ru_majflt;
    return history.major_faults != before;
}

static bool is_probe_due(int64_t num_ids)
{
    history.ids_since_probe += num_ids;
    if (history.ids_since_probe < IDS_BETWEEN_PROBES)
        return false;
    history.ids_since_probe = 0;
    const int64_t now = kjti_now();
    if (now < history.next_probe)
        return false;
    history.next_probe = now + NANOSECONDS_BETWEEN_PROBES;
    return true;
}

/* Whether a sample of what the warm tables will read has to wait for the disk. */
static bool probe(const kjti_lookup *lookups, int64_t count, stage at)
{
    int64_t num_ids = 0;
    for (const kjti_lookup *lookup = lookups; lookup < lookups + count; lookup++)
        num_ids += ids_at(lookup, at);
    if (num_ids == 0)
        return false;
    const int64_t step =
        kjti_ceil_div(num_ids, kjti_min(TOUCHES_AT_ONCE + num_ids / IDS_FOR_A_TOUCH, MOST_TOUCHES));
    const void *addresses[MOST_TOUCHES];
    int64_t num_addresses = 0;
    int64_t position = (int64_t)(kjti_random_at(0, history.num_probes++) % (uint64_t)step);
    for (const kjti_lookup *lookup = lookups; lookup < lookups + count; lookup++) {
        for (; position < ids_at(lookup, at); position += step)
            if (*coldness_of(lookup) == 0 && (addresses[num_addresses] = span_of(lookup, at, position).data))
                num_addresses++;
        position -= ids_at(lookup, at);
    }
    /* The first alone, which is enough to find that all are cold. */
    for (int64_t first = 0, size = 1; first < num_addresses; first += size, size = TOUCHES_AT_ONCE)
        if (touching_waits(addresses + first, kjti_min(size, num_addresses - first)))
            return true;
    return false;
}

/* ---- Asking for pages ---- */

static void ask_for_pages(const kjti_lookup *lookup, stage at)
{
    const span whole = whole_of(lookup->table, at);
    if (ids_at(lookup, at) >= whole.size / getpagesize()) {
        kjti_read_ahead(whole.data, whole.size);
        return;
    }
    uintptr_t asked[REMEMBERED_PAGES] = {0};
    for (int64_t i = 0; i < ids_at(lookup, at); i++) {
        const span bytes = span_of(lookup, at, i);
        if (!bytes.data)
            continue;
        /* Frequent ids would be asked for again and again. */
        const uintptr_t page = page_of(bytes.data);
        const bool is_one_page = page_of((const char *)bytes.data + bytes.size - 1) == page;
        uintptr_t *last = &asked[page / (uintptr_t)getpagesize() % REMEMBERED_PAGES];
        if (*last != page || !is_one_page)
            kjti_read_ahead(bytes.data, bytes.size);
        *last = page;
    }
}

static void ask_for_cold_tables(const kjti_lookup *lookups, int64_t count, stage at)
{
    for (const kjti_lookup *lookup = lookups; lookup < lookups + count; lookup++) {
        const int64_t num_ids = ids_at(lookup, at);
        atomic_int *coldness = coldness_of(lookup);
        if (num_ids == 0 || *coldness <= 0)
            continue;
        const int64_t before = usage_of_thread().ru_inblock;
        ask_for_pages(lookup, at);
        const int64_t pages_read = (usage_of_thread().ru_inblock - before) * 512 / getpagesize();
        /* Buckets on the disk keep a table cold, even if the ids' rows then prove to be cached. */
        if (pages_read * ASKS_FOR_A_READ >= num_ids)
            *coldness = CALM_IDS + (at == ROW ? 0 : (int)kjti_min(num_ids, INT32_MAX / 2));
        else if (at == ROW)
            *coldness = (int)kjti_max(*coldness - num_ids, 0);
    }
}

/* ---- A lookup ---- */

bool kjti_stop_reading_neighbours(const kjt_table *table)
{
    atomic_int *coldness = (atomic_int *)&table->paging.coldness;
    if (*coldness != KJTI_NOT_YET_READ)
        return false;
    for (stage at = table->vocabulary ? HOME_BUCKET : ROW; at <= ROW; at++) {
        const span whole = whole_of(table, at);
        kjti_read_no_neighbours(whole.data, whole.size);
    }
    *coldness = 0;
    return true;
}

static void prepare(const kjti_lookup *lookups, int64_t count, stage at, bool probes)
{
    if (probes && probe(lookups, count, at)) {
        for (const kjti_lookup *lookup = lookups; lookup < lookups + count; lookup++)
            if (ids_at(lookup, ROW) > 0)
                *coldness_of(lookup) = CALM_IDS;
        /* Where reads are not counted, as on some network file systems, only a probe keeps a table cold. */
        history.ids_since_probe = IDS_BETWEEN_PROBES;
    }
    ask_for_cold_tables(lookups, count, at);
}

kjt_status kjti_translate_mapped(kjti_lookup *lookups, int64_t count, kjt_workspace *workspace,
                                 kjt_error *err)
{
    int64_t num_ids = 0;
    int coldness = 0;
    uintptr_t vocabularies = 0;
    for (const kjti_lookup *lookup = lookups; lookup < lookups + count; lookup++) {
        num_ids += lookup->input.values.count;
        coldness |= atomic_load_explicit(coldness_of(lookup), memory_order_relaxed);
        vocabularies |= (uintptr_t)lookup->table->vocabulary;
    }
    bool probes = is_probe_due(num_ids);
    if (!probes && coldness == 0)
        return vocabularies ? kjti_translate(lookups, count, workspace, err) : KJT_OK;

    for (const kjti_lookup *lookup = lookups; lookup < lookups + count; lookup++)
        probes |= kjti_stop_reading_neighbours(lookup->table);
    if (vocabularies) {
        prepare(lookups, count, HOME_BUCKET, probes);
        prepare(lookups, count, NEXT_BUCKET, false);
        KJTI_TRY(kjti_translate(lookups, count, workspace, err));
    }
    prepare(lookups, count, ROW, probes);
    return KJT_OK;
}
