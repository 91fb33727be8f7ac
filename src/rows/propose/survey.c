#include "rows/propose/survey.h"

#include <stdarg.h>
#include <stdio.h>

void kjti_survey_free(kjti_survey *survey)
{
    kjti_excerpt_free(&survey->excerpt);
    kjti_buffer_free(&survey->tally.slots);
    kjt_free(survey->columns);
}

__attribute__((format(printf, 4, 0))) static void settle(kjti_choice *column, kjti_role role, bool unsure,
                                                         const char *format, va_list args)
{
    column->role = role;
    column->unsure = unsure;
    (void)vsnprintf(column->why, sizeof column->why, format, args);
}

void kjti_choose(kjti_choice *column, kjti_role role, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    settle(column, role, false, format, args);
    va_end(args);
}

void kjti_guess(kjti_choice *column, kjti_role role, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    settle(column, role, true, format, args);
    va_end(args);
}
