#include "cli/progress.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "core/clock.h"

#define ERASE_LINE "\r\033[K"

static const double QUIET_SECONDS = 0.5;
static const double SECONDS_BETWEEN_DRAWS = 0.2;

static double started, next_draw;
static bool visible;

static bool draw_is_due(void)
{
    const double now = kjti_seconds();
    if (started == 0) {
        started = now;
        next_draw = now + QUIET_SECONDS;
    }
    if (now < next_draw)
        return false;
    next_draw = now + SECONDS_BETWEEN_DRAWS;
    return isatty(STDERR_FILENO);
}

static void draw(const char *text, int64_t done, int64_t total)
{
    if (done > 0 && total >= done) {
        const double share = (double)done / (double)total;
        const int64_t left = (int64_t)((kjti_seconds() - started) * (1 - share) / share);
        fprintf(stderr, ERASE_LINE "%s, %d%%, %" PRId64 ":%02" PRId64 " left", text, (int)(100 * share),
                left / 60, left % 60);
    } else {
        fprintf(stderr, ERASE_LINE "%s", text);
    }
    visible = true;
}

void cli_show_rows(int64_t rows, int64_t bytes_done, int64_t bytes_total)
{
    if (!draw_is_due())
        return;
    char text[64];
    snprintf(text, sizeof text, "%" PRId64 " rows, %.0f rows/s", rows,
             (double)rows / (kjti_seconds() - started));
    draw(text, bytes_done, bytes_total);
}

void cli_show_bytes(void *label, int64_t done, int64_t total)
{
    if (!draw_is_due())
        return;
    char text[64];
    snprintf(text, sizeof text, "%s: %" PRId64 " MB", (const char *)label, done / 1000000);
    draw(text, done, total);
}

void cli_show_text(const char *format, ...)
{
    if (!draw_is_due())
        return;
    char text[80];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    draw(text, 0, -1);
}

void cli_clear_progress(void)
{
    if (visible)
        fputs(ERASE_LINE, stderr);
    visible = false;
}
