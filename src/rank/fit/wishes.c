#include "rank/fit/wishes.h"

#include <math.h>

#include <jansson.h>

#include "rank/fit/start.h"

/* Only a spec's text lists them. */
static kjt_status refuse_position_weights(const kjt_spec *spec, kjt_error *err)
{
    char *text = NULL;
    KJTI_TRY(kjt_spec_to_json(spec, &text, err));
    json_t *top = json_loads(text, JSON_ALLOW_NUL, NULL);
    kjt_free(text);
    if (!top)
        return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory while reading the spec");
    const bool has_some = json_array_size(json_object_get(top, "position_weights")) > 0;
    json_decref(top);
    if (has_some)
        return kjti_fail(
            err, KJT_ERR_UNSUPPORTED,
            "the spec has \"position_weights\", which these networks do not learn; take them out of it");
    return KJT_OK;
}

kjt_status kjti_check_wishes(const kjt_spec *spec, kjt_error *err)
{
    for (int64_t t = 0; t < kjt_spec_num_tables(spec); t++) {
        const kjt_table_desc *table = kjt_spec_table(spec, t);
        if (kjt_spec_table_kind(spec, t) != KJT_KIND_BAG)
            return kjti_fail(err, KJT_ERR_UNSUPPORTED,
                             "table '%s' is a sequence, but these networks read only bags", table->name);
        if (table->vocabulary && table->vocabulary->unknown == KJT_UNKNOWN_ERROR &&
            table->vocabulary->min_count > 1)
            return kjti_fail(
                err, KJT_ERR_UNSUPPORTED,
                "table '%s' makes an unknown id an error, but training reads ids that are still below its "
                "\"min_count\"; set that to 1, or \"unknown\" to \"shared\" or \"skip\"",
                table->name);
    }
    return refuse_position_weights(spec, err);
}

/* ---- Warnings ---- */

static bool has_other_storage(const kjt_table_desc *table)
{
    return table->format != KJT_ROW_FP32 ||
           table->row_stride != table->embedding_dim * (int64_t)sizeof(float);
}

static bool has_own_bounds(const kjt_table_desc *table)
{
    const double usual = table->vocabulary ? 0.01 : sqrt(1 / (double)table->num_embeddings);
    return fabs(table->init_max - usual) + fabs(table->init_min + usual) > 1e-4 * usual;
}

void kjti_warn_of_wishes(kjti_reporter *reporter)
{
    const kjt_fit_desc *desc = reporter->desc;
    const bool takes_widest = !desc->dim && desc->network != KJT_NETWORK_LINEAR;
    const int64_t dim = kjti_choose_dim(desc, desc->network);
    const char *stored = NULL, *bounded = NULL, *narrow = NULL;
    for (int64_t t = kjt_spec_num_tables(desc->spec) - 1; t >= 0; t--) {
        const kjt_table_desc *table = kjt_spec_table(desc->spec, t);
        stored = has_other_storage(table) ? table->name : stored;
        bounded = has_own_bounds(table) ? table->name : bounded;
        narrow = takes_widest && table->embedding_dim != dim ? table->name : narrow;
    }
    if (stored)
        kjti_warn(reporter,
                  "every table is trained and saved as fp32 with no padding, though the spec stores '%s' "
                  "otherwise; `kjt quantize` converts the model",
                  stored);
    if (bounded)
        kjti_warn(reporter,
                  "training chooses how rows begin, so \"weight_init_min\" and \"weight_init_max\" have no "
                  "effect, as on table '%s'",
                  bounded);
    if (narrow)
        kjti_warn(reporter,
                  "a network's tables have one width, so all get %" PRId64 " columns, though the spec gives "
                  "'%s' fewer; --dim chooses the width",
                  dim, narrow);
}
