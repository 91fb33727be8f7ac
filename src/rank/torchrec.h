/* TorchRec's DLRM, DLRM_DCN and SimpleDeepFMNN, from the tensors of their state_dict among a model's extras.
 */
#ifndef KJTI_RANK_TORCHREC_H
#define KJTI_RANK_TORCHREC_H

#include "rank/network.h"

/* Whether an extra is named like the last layer of one of them. */
bool kjti_is_torchrecs(const kjt_model *model);

/* Free the network even if this fails. */
kjt_status kjti_network_import(kjti_network *network, const kjt_model *model, kjt_error *err);

#endif
