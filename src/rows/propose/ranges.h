/* Runs of columns that are one bag: flags, or the places of a history. */
#ifndef KJTI_PROPOSE_RANGES_H
#define KJTI_PROPOSE_RANGES_H

#include "rows/propose/survey.h"

void kjti_choose_ranges(kjti_survey *survey);

#endif
