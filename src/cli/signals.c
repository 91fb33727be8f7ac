#include "cli/signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

#include "core/clock.h"
#include "files/sink.h"

/* timeout(1) and others signal both a process and its group, which is one request and not two. */
static const double ECHO_SECONDS = 0.25;

/* Handlers run on any thread. */
static atomic_int deferred;
static _Atomic double deferred_at;

static void clean_up_and_end(int number)
{
    kjti_sink_remove_temporaries();
    signal(number, SIG_DFL);
    raise(number);
}

static void defer(int number)
{
    const double now = kjti_seconds();
    if (!deferred) {
        deferred_at = now;
        deferred = number;
    } else if (now - deferred_at > ECHO_SECONDS) {
        clean_up_and_end(number);
    }
}

static void handle(int number, void (*handler)(int))
{
    struct sigaction inherited;
    if (sigaction(number, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
        sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
}

void cli_handle_signals(void)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        handle(endings[i], clean_up_and_end);
    /* A limit on file size is then a write error like a full disk. */
    signal(SIGXFSZ, SIG_IGN);
}

void cli_defer_signals(void)
{
    handle(SIGINT, defer);
    handle(SIGTERM, defer);
    /* Ctrl-C also ends a tee that reads our messages. */
    signal(SIGPIPE, SIG_IGN);
}

bool cli_is_asked_to_stop(void)
{
    return deferred != 0;
}

void cli_end_if_stopped(void)
{
    if (deferred)
        clean_up_and_end(deferred);
}
