#include <kjt/fit.h>

#include "rank/support.h"

kjt_status kjt_fit(const kjt_fit_desc *desc, kjt_model **model, kjt_metrics *metrics, kjt_error *err)
{
    (void)desc, (void)model, (void)metrics;
    return kjti_fail(err, KJT_ERR_UNSUPPORTED, "not yet");
}
