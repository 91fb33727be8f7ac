#include "core/team.h"

#ifdef _OPENMP

#include <ctype.h>
#include <link.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <kjt/workspace.h>

#include "core/memory.h"

enum {
    FLAGS_FIELD = 7,            /* of /proc/self/stat, after the name */
    FORKED_WITHOUT_EXEC = 0x40, /* Linux's PF_FORKNOEXEC */
    CALLS_BETWEEN_TRIALS = 1000,
    MOST_YIELDS = 10000,
};

/* ---- Forks ---- */

static bool in_forked_child;

static void note_fork(void)
{
    in_forked_child = true;
}

static bool was_forked(void)
{
    FILE *file = fopen("/proc/self/stat", "re");
    if (!file)
        return false;
    char text[256] = "";
    (void)!fread(text, 1, sizeof text - 1, file);
    (void)fclose(file);
    const char *field = strrchr(text, ')');
    for (int i = 0; field && i < FLAGS_FIELD; i++)
        field = strchr(field + 1, ' ');
    return field && strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC;
}

static bool holds(const struct dl_phdr_info *object, uintptr_t address)
{
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
        if (part->p_type == PT_LOAD && address - object->dlpi_addr - part->p_vaddr < part->p_memsz)
            return true;
    return false;
}

/* Objects come in the order of their loading. Stops at ours with -1, or at OpenMP with 1. */
static int find_first_loaded(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    (void)context;
    return holds(object, (uintptr_t)note_fork) ? -1 : holds(object, (uintptr_t)omp_get_level);
}

/* At load time, because the host may start OpenMP's threads before it first calls us. It may even have done
 * that, and forked, before it loaded us. */
__attribute__((constructor)) static void watch_for_forks(void)
{
    (void)pthread_atfork(NULL, NULL, note_fork);
    in_forked_child = dl_iterate_phdr(find_first_loaded, NULL) > 0 && was_forked();
}

/* ---- Trying threads out ---- */

/* Held from a trial until its team runs, so that two callers do not count on the same room. */
static pthread_mutex_t growing = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t trial_runs = PTHREAD_MUTEX_INITIALIZER;

static void *stand_by(void *id)
{
    *(long *)id = syscall(SYS_gettid);
    (void)pthread_mutex_lock(&trial_runs);
    (void)pthread_mutex_unlock(&trial_runs);
    return NULL;
}

/* A number of kilobytes, unless B, M or G follows it. */
static void use_openmp_stack_size(pthread_attr_t *attributes)
{
    const char *setting = getenv("OMP_STACKSIZE");
    if (!setting)
        setting = getenv("GOMP_STACKSIZE");
    if (!setting)
        return;
    char *end = NULL;
    const size_t count = strtoull(setting, &end, 10);
    const int unit = tolower((unsigned char)end[strspn(end, " \t")]);
    const int shift = unit == 'b' ? 0 : unit == 'm' ? 20 : unit == 'g' ? 30 : 10;
    (void)pthread_attr_setstacksize(attributes, count << shift);
}

/* How many of so many more threads can run at once. */
static int try_threads(int count)
{
    static pthread_t threads[KJT_MAX_THREADS];
    static long ids[KJT_MAX_THREADS];
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return 0;
    use_openmp_stack_size(&attributes);
    int started = 0;
    (void)pthread_mutex_lock(&trial_runs);
    while (started < count && pthread_create(&threads[started], &attributes, stand_by, &ids[started]) == 0)
        started++;
    (void)pthread_mutex_unlock(&trial_runs);
    for (int i = 0; i < started; i++) {
        (void)pthread_join(threads[i], NULL);
        /* It counts against the limits a moment longer, until Linux has forgotten its id. */
        for (int yields = 0; yields < MOST_YIELDS && syscall(SYS_tgkill, getpid(), ids[i], 0) == 0; yields++)
            (void)sched_yield();
    }
    (void)pthread_attr_destroy(&attributes);
    return started;
}

/* ---- Teams ---- */

/* OpenMP keeps the threads of each caller's last team, unless that was nested in another. */
static _Thread_local int kept_workers;
static _Thread_local int calls_until_trial;

static kjti_team grow(int size, int wanted)
{
    if (calls_until_trial > 0) {
        calls_until_trial--;
        return (kjti_team){size};
    }
    (void)pthread_mutex_lock(&growing);
    /* The host needs room too: a thread to spare, or half of what is left once that runs short. */
    const int needed = wanted - size;
    const int possible = try_threads(needed + 1);
    if (possible <= needed)
        calls_until_trial = CALLS_BETWEEN_TRIALS;
    const int added = possible > needed ? needed : possible / 2;
    if (added == 0)
        (void)pthread_mutex_unlock(&growing);
    return (kjti_team){size + added, .grows = added > 0};
}

kjti_team kjti_team_plan(int wanted)
{
    if (in_forked_child || omp_get_active_level() >= omp_get_max_active_levels())
        return (kjti_team){1};
    const bool nested = omp_get_level() > 0;
    const int at_hand = nested ? 1 : 1 + kept_workers;
    const int size = (int)kjti_min(wanted, KJT_MAX_THREADS);
    const kjti_team team = size <= at_hand ? (kjti_team){size} : grow(at_hand, size);
    if (!nested)
        kept_workers = team.size - 1;
    return team;
}

void kjti_team_started(kjti_team team)
{
    if (team.grows)
        (void)pthread_mutex_unlock(&growing);
}

#endif
