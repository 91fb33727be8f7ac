/* A live model. A delta is first checked, and given all the memory that it needs. Then, with no way left to
 * fail, its rows are shown on the side of the tables that nobody reads, and the readers are moved there. */
#include <kjt/live.h>

#include <sys/queue.h>

#include "model/damage.h"
#include "model/delta/advance.h"
#include "model/delta/gate.h"
#include "model/delta/lineage.h"
#include "model/delta/view.h"

/* What the caller derived, and the model that it may point into. */
typedef struct derivative {
    void *object;
    kjt_model *source;
} derivative;

struct kjt_live {
    kjti_gate gate;
    kjti_refcount references;
    LIST_ENTRY(kjt_live) link;
    bool is_abandoned;    /* by a thread that did not come along into this process */
    pthread_mutex_t lock; /* of all below */
    kjt_model *base;
    kjti_live_table *tables; /* one for each of the base's */
    int side;                /* that readers are on */
    kjti_edition
        edition; /* zero until the first delta, which spares those who apply none from reading the base */
    kjti_lineage lineage;
    kjti_buffer room; /* that deltas are read into */

    kjt_derive_fn *derive;
    void *context;
    kjt_release_fn *release;
    derivative derived;
};

/* ---- Forks ---- */

static LIST_HEAD(, kjt_live) everyone;
static pthread_mutex_t everyone_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_everyone(void)
{
    (void)pthread_mutex_lock(&everyone_lock);
}

static void unlock_everyone(void)
{
    (void)pthread_mutex_unlock(&everyone_lock);
}

static void recover_from_fork(void)
{
    for (kjt_live *live = LIST_FIRST(&everyone); live; live = LIST_NEXT(live, link)) {
        const bool is_idle = pthread_mutex_trylock(&live->lock) == 0;
        live->is_abandoned |= !is_idle || !kjti_gate_forget_other_threads(&live->gate);
        if (is_idle)
            (void)pthread_mutex_unlock(&live->lock);
    }
    unlock_everyone();
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    (void)pthread_atfork(lock_everyone, unlock_everyone, recover_from_fork);
}

static kjt_status take_lock(kjt_live *live, kjt_error *err)
{
    if (live->is_abandoned)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "another thread was using this live model when the process forked, so the child can "
                         "only read it; open it again");
    (void)pthread_mutex_lock(&live->lock);
    return KJT_OK;
}

/* ---- Opening ---- */

static int64_t count_tables(const kjt_live *live)
{
    return live->base && live->tables ? kjt_spec_num_tables(live->base->desc.spec) : 0;
}

static void drop(const kjt_live *live, derivative derived)
{
    if (derived.source && live->release)
        live->release(derived.object);
    kjt_model_free(derived.source);
}

kjt_status kjt_live_open(const char *path, const kjt_load_options *options, kjt_live **live, kjt_error *err)
{
    KJTI_REQUIRE(live, err);
    kjt_live *made = kjti_alloc_zeroed(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    atomic_init(&made->references, 1);
    made->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    lock_everyone();
    LIST_INSERT_HEAD(&everyone, made, link);
    unlock_everyone();
    kjt_status status = kjti_model_load(path, options, KJTI_LOAD_ANY_CAPACITY, &made->base, err);
    if (status == KJT_OK &&
        !(made->tables = kjti_alloc(kjt_spec_num_tables(made->base->desc.spec), sizeof *made->tables, err)))
        status = KJT_ERR_NO_MEMORY;
    if (status != KJT_OK) {
        kjt_live_free(made);
        return status;
    }
    for (int64_t t = 0; t < count_tables(made); t++)
        kjti_live_table_init(&made->tables[t], made->base->tables[t]);
    kjti_open_snapshot(&made->gate)->model = kjt_model_retain(made->base);
    *live = made;
    return KJT_OK;
}

kjt_live *kjt_live_retain(kjt_live *live)
{
    kjti_retain(&live->references);
    return live;
}

void kjt_live_free(kjt_live *live)
{
    if (!live || !kjti_release(&live->references))
        return;
    lock_everyone();
    LIST_REMOVE(live, link);
    unlock_everyone();
    drop(live, live->derived);
    kjt_model_free((kjt_model *)kjti_open_snapshot(&live->gate)->model);
    kjti_edition_free(&live->edition);
    kjti_buffer_free(&live->room);
    for (int64_t t = 0; t < count_tables(live); t++)
        kjti_live_table_free(&live->tables[t]);
    kjt_free(live->tables);
    kjt_model_free(live->base);
    (void)pthread_mutex_destroy(&live->lock);
    kjt_free(live);
}

const kjt_snapshot *kjt_live_enter(kjt_live *live)
{
    return kjti_gate_enter(&live->gate);
}

/* ---- Deriving ---- */

static kjt_status derive_from(const kjt_live *live, const kjt_model *model, derivative *derived,
                              kjt_error *err)
{
    KJTI_TRY(live->derive(live->context, model, &derived->object, err));
    derived->source = kjt_model_retain(model);
    return KJT_OK;
}

static kjt_status begin_deriving(kjt_live *live, kjt_derive_fn *derive, void *context,
                                 kjt_release_fn *release, kjt_error *err)
{
    if (live->derive && (live->derive != derive || live->context != context))
        return kjti_fail(err, KJT_ERR_INVALID, "the live model derives something else already");
    if (live->derive)
        return KJT_OK;
    live->derive = derive;
    live->context = context;
    live->release = release;
    kjt_snapshot *open = kjti_open_snapshot(&live->gate);
    const kjt_status status = derive_from(live, open->model, &live->derived, err);
    if (status == KJT_OK)
        open->derived = live->derived.object;
    else
        live->derive = NULL;
    return status;
}

kjt_status kjt_live_derive(kjt_live *live, kjt_derive_fn *derive, void *context, kjt_release_fn *release,
                           kjt_error *err)
{
    KJTI_REQUIRE(live, err);
    KJTI_REQUIRE(derive, err);
    KJTI_TRY(take_lock(live, err));
    const kjt_status status = begin_deriving(live, derive, context, release, err);
    (void)pthread_mutex_unlock(&live->lock);
    return status;
}

/* ---- Applying ---- */

/* What a delta brings. Once it is applied, this holds what it replaced. */
typedef struct update {
    kjti_delta delta;
    kjti_edition edition;
    kjti_table_patch *patches;
    kjt_model *views[2]; /* by side */
    derivative derived;
} update;

static kjt_status read_base(kjt_live *live, kjt_error *err)
{
    KJTI_TRY(kjti_check_header(live->base, err));
    const kjt_status status = kjti_edition_of(&live->edition, live->base, false, err);
    if (status == KJT_OK)
        kjti_find_lineage(&live->edition, true, &live->lineage);
    else
        kjti_edition_free(&live->edition);
    return status;
}

static bool folds(const kjt_live *live)
{
    return !live->base->mapping;
}

static kjt_status prepare(kjt_live *live, update *job, kjt_error *err)
{
    if (!live->edition.first)
        KJTI_TRY(read_base(live, err));
    KJTI_TRY(kjti_check_link(&live->lineage, job->delta.link, err));
    KJTI_TRY(kjti_advance_edition(&live->edition, &job->delta, &job->edition, err));
    if (!(job->patches = kjti_alloc(count_tables(live), sizeof *job->patches, err)))
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(kjti_list_patches(&job->edition, job->patches, err));
    for (int64_t t = 0; t < count_tables(live); t++)
        KJTI_TRY(kjti_live_table_reserve(&live->tables[t], &job->patches[t], err));
    for (int side = 0; side < 2; side++)
        if (side != live->side || folds(live))
            KJTI_TRY(
                kjti_view_edition(&job->edition, live->tables, job->patches, side, &job->views[side], err));
    const bool derives = live->derive && !job->edition.has_only_new_rows;
    return derives ? derive_from(live, job->views[!live->side], &job->derived, err) : KJT_OK;
}

/* Returns once nobody is on the other side. */
static void move_readers(kjt_live *live, update *job, int64_t num_deltas)
{
    live->side = !live->side;
    const kjt_model *old = kjti_open_snapshot(&live->gate)->model;
    kjti_gate_publish(&live->gate, (kjt_snapshot){kjt_model_retain(job->views[live->side]),
                                                  live->derived.object, num_deltas});
    kjt_model_free((kjt_model *)old);
}

static void commit(kjt_live *live, update *job)
{
    const int64_t num_deltas = kjti_open_snapshot(&live->gate)->num_deltas + 1;
    if (job->derived.source) {
        const derivative replaced = live->derived;
        live->derived = job->derived;
        job->derived = replaced;
    }
    for (int64_t t = 0; t < count_tables(live); t++)
        kjti_live_table_show(&live->tables[t], &job->patches[t], !live->side);
    move_readers(live, job, num_deltas);
    for (int64_t t = 0; t < count_tables(live); t++)
        kjti_live_table_follow(&live->tables[t], &job->patches[t], !live->side);
    if (folds(live)) {
        move_readers(live, job, num_deltas);
        for (int64_t t = 0; t < count_tables(live); t++)
            kjti_live_table_clear(&live->tables[t]);
    }
    kjti_extend_lineage(&live->lineage, job->delta.link.result);
    const kjti_edition replaced = live->edition;
    live->edition = job->edition;
    job->edition = replaced;
}

static kjt_status apply(kjt_live *live, update *job, kjt_error *err)
{
    const kjt_status status = prepare(live, job, err);
    if (status == KJT_OK)
        commit(live, job);
    drop(live, job->derived);
    kjt_model_free(job->views[0]);
    kjt_model_free(job->views[1]);
    kjti_edition_free(&job->edition);
    kjt_free(job->patches);
    return status;
}

static void trim_room(kjt_live *live)
{
    int64_t base_size = 0;
    for (int64_t t = 0; t < count_tables(live); t++)
        base_size += live->base->tables[t]->rows.num_rows * live->base->tables[t]->rows.stride;
    if (!kjti_is_worth_keeping(live->room.peak, base_size))
        kjti_buffer_free(&live->room);
}

kjt_status kjt_live_apply(kjt_live *live, const char *delta, kjt_error *err)
{
    KJTI_REQUIRE(live, err);
    KJTI_TRY(take_lock(live, err));
    update job = {0};
    kjt_status status = kjti_delta_open(&job.delta, delta, &live->room, err);
    if (status == KJT_OK && (status = apply(live, &job, err)) != KJT_OK)
        kjti_prefix_error(err, "%s", delta);
    kjti_delta_close(&job.delta);
    trim_room(live);
    (void)pthread_mutex_unlock(&live->lock);
    return status;
}
