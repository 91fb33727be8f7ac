/* Whether a column is a feature, a dense number or nothing. */
#ifndef KJTI_PROPOSE_ROLES_H
#define KJTI_PROPOSE_ROLES_H

#include "rows/propose/survey.h"

/* Decides each column that is still undecided. */
void kjti_choose_roles(kjti_survey *survey);

#endif
