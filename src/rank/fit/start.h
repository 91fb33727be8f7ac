/* What a training starts from: tables for a spec, and a network that suits the log. */
#ifndef KJTI_FIT_START_H
#define KJTI_FIT_START_H

#include "rank/fit/log.h"
#include "rank/fit/recipes.h"
#include "rank/network.h"

/* Of every table. */
int64_t kjti_choose_dim(const kjt_fit_desc *desc, kjt_network kind);

/* Fails if the description's sizes do not suit the network, before any row is read. */
kjt_status kjti_choose_shape(const kjt_fit_desc *desc, kjt_network kind, kjti_shape *shape, kjt_error *err);

kjt_status kjti_new_tables(const kjt_fit_desc *desc, const kjti_log *log, const kjti_recipe *recipe,
                           kjt_ebc **ebc, kjt_error *err);

/* Free it even if this fails. */
kjt_status kjti_new_network(const kjt_fit_desc *desc, const kjti_log *log, const kjti_recipe *recipe,
                            const kjt_ebc *ebc, kjti_network *network, kjt_error *err);

#endif
