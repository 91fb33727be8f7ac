/* An edition of a live model, as a model that readers can use. */
#ifndef KJTI_DELTA_VIEW_H
#define KJTI_DELTA_VIEW_H

#include "embedding/live_table.h"
#include "model/delta/edition.h"

/* Writes the patch that gave this edition, for each table of the first. */
kjt_status kjti_list_patches(const kjti_edition *edition, kjti_table_patch *patches, kjt_error *err);

/* The model shows that side of the tables, and borrows from them and from the edition. Free it even if this
 * fails. */
kjt_status kjti_view_edition(const kjti_edition *edition, const kjti_live_table *tables,
                             const kjti_table_patch *patches, int side, kjt_model **model, kjt_error *err);

#endif
