/* Encoding a run of rows a column at a time. It gives the samples that its rows would, one by one. */
#ifndef KJTI_RUNS_H
#define KJTI_RUNS_H

#include "rows/samples.h"

/* False if some bag depends on several columns. */
bool kjti_takes_runs(const kjt_spec *spec);

/* Adds all of the run's samples, or none. A failure does not say which row it was in. */
kjt_status kjti_add_run(kjti_samples *samples, const kjti_run *run, kjt_error *err);

/* Its steps, for count samples that have been reserved. Without cells, bags are left empty and open. */
kjt_status kjti_add_bags(kjti_encoder *encoder, int64_t key, const kjti_cell *cells, int64_t count,
                         kjt_error *err);
kjt_status kjti_add_numbers(kjti_encoder *encoder, int64_t number, const kjti_cell *cells, int64_t count,
                            kjt_error *err);

#endif
