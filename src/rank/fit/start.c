#include "rank/fit/start.h"

#include <math.h>

enum {
    DEFAULT_DIM = 16,
    DEFAULT_CROSS_LAYERS = 2,
    DEFAULT_CROSS_RANK = 32,
    BOTTOM_WIDTH = 64,
    MOST_WHOLE_FIELDS = 64,
};

static const kjti_widths DEFAULT_HIDDEN = {2, {64, 32}};

/* ---- Sizes ---- */

int64_t kjti_choose_dim(const kjt_fit_desc *desc, kjt_network kind)
{
    int64_t widest = 0;
    for (int64_t t = 0; t < kjt_spec_num_tables(desc->spec); t++)
        widest = kjti_max(widest, kjt_spec_table(desc->spec, t)->embedding_dim);
    return kind == KJT_NETWORK_LINEAR ? 1 : desc->dim ? desc->dim : widest > 1 ? widest : DEFAULT_DIM;
}

kjt_status kjti_choose_shape(const kjt_fit_desc *desc, kjt_network kind, kjti_shape *shape, kjt_error *err)
{
    const bool crosses = kind == KJT_NETWORK_DCN;
    *shape = (kjti_shape){
        .kind = kind,
        .label_scale = 1,
        .hidden = kind >= KJT_NETWORK_DEEPFM && desc->hidden.count == 0 ? DEFAULT_HIDDEN
                                                                        : (kjti_widths){desc->hidden.count},
        .cross_layers = desc->cross_layers || !crosses ? desc->cross_layers : DEFAULT_CROSS_LAYERS,
        .cross_rank = desc->cross_rank || !crosses ? desc->cross_rank : DEFAULT_CROSS_RANK,
    };
    if (desc->hidden.count != 0 &&
        (!desc->hidden.data || (desc->hidden.type != KJT_I32 && desc->hidden.type != KJT_I64)))
        return kjti_fail(err, KJT_ERR_INVALID, "hidden must hold integers");
    for (int64_t i = 0; i < kjti_min(desc->hidden.count, KJT_MAX_LAYERS); i++)
        shape->hidden.of[i] = kjt_int_at(desc->hidden, i);
    if (kind < KJT_NETWORK_DEEPFM && desc->hidden.count != 0)
        return kjti_fail(err, KJT_ERR_INVALID, "%s has no hidden layers, so it takes no --hidden",
                         kjt_network_name(kind));
    if (!crosses && (desc->cross_layers || desc->cross_rank))
        return kjti_fail(err, KJT_ERR_INVALID, "only dcn takes --cross-layers and --cross-rank");
    if (kind == KJT_NETWORK_LINEAR && desc->dim > 1)
        return kjti_fail(err, KJT_ERR_INVALID, "linear has one weight for each id, so it takes no --dim");
    const int64_t dim = kjti_choose_dim(desc, kind);
    KJTI_TRY(kjti_check_network(shape, dim, 0, err));
    if (kind >= KJT_NETWORK_DLRM && kjt_spec_dense_name(desc->spec, 0))
        shape->bottom = (kjti_widths){2, {BOTTOM_WIDTH, dim}};
    return KJT_OK;
}

/* ---- Tables ---- */

static kjt_table_desc describe_table(const kjti_log *log, int64_t index)
{
    static const kjt_vocabulary_desc vocabulary = {sizeof vocabulary};
    const kjt_table_desc *given = kjt_spec_table(log->spec, index);
    if (given)
        return (kjt_table_desc){sizeof *given,
                                given->name,
                                given->num_embeddings,
                                0,
                                given->feature_names,
                                given->num_features,
                                given->pooling,
                                given->bad_ids,
                                given->padding_idx,
                                .flags = given->flags & KJT_TABLE_PADDING,
                                .vocabulary = given->vocabulary};
    return (kjt_table_desc){sizeof *given, log->keys[index], .vocabulary = &vocabulary};
}

static kjt_status fill_tables(const kjt_fit_desc *desc, const kjti_log *log, const kjti_recipe *recipe,
                              kjt_table **tables, int64_t count, kjt_error *err)
{
    const int64_t dim = kjti_choose_dim(desc, recipe->network);
    for (int64_t t = 0; t < count; t++) {
        kjt_table_desc table = describe_table(log, t);
        table.embedding_dim = dim;
        table.seed = desc->seed;
        table.init_max = recipe->network == KJT_NETWORK_LINEAR ? 0 : (float)recipe->first_range;
        table.init_min = -table.init_max;
        table.flags |= KJT_TABLE_INIT_MIN | KJT_TABLE_INIT_MAX;
        KJTI_TRY(kjt_table_create(&table, &tables[t], err));
    }
    return KJT_OK;
}

kjt_status kjti_new_tables(const kjt_fit_desc *desc, const kjti_log *log, const kjti_recipe *recipe,
                           kjt_ebc **ebc, kjt_error *err)
{
    const int64_t count =
        kjt_spec_num_tables(log->spec) > 0 ? kjt_spec_num_tables(log->spec) : log->form.num_keys;
    kjt_table **tables = kjti_zeros(count, sizeof(kjt_table *), err);
    if (!tables)
        return KJT_ERR_NO_MEMORY;
    const kjt_collection_desc all = {sizeof all, tables, count,
                                     kjt_spec_is_weighted(log->spec) ? KJT_COLLECTION_WEIGHTED : 0};
    kjt_status status = fill_tables(desc, log, recipe, tables, count, err);
    if (status == KJT_OK)
        status = kjt_ebc_create(&all, ebc, err);
    for (int64_t t = 0; t < count; t++)
        kjt_table_free(tables[t]);
    kjt_free(tables);
    return status;
}

/* ---- The network ---- */

/* A sum of many rows, or of heavy ones, is scaled down to about the size of one. */
static void fit_field(const kjti_log *log, const kjt_output *output, int64_t field, kjti_network *network)
{
    int64_t key = 0;
    while (key + 1 < log->form.num_keys && strcmp(log->keys[key], output->feature) != 0)
        key++;
    const double length = log->bags[key].sum / (double)log->train.count;
    const double power =
        kjt_spec_is_weighted(log->spec) ? log->bags[key].squares / (double)log->train.count : length;
    if (kjt_table_describe(output->table)->pooling != KJT_POOL_SUM)
        return;
    if (power > 1.5 || (length > 0 && power < length / 16))
        network->values[network->field_scale + field] =
            (float)(1 / sqrt(fmax(power, 1e-12) / sqrt(fmax(length, 1))));
    if (network->has_pairs && length > 1.5)
        network->values[network->own_pairs + field] = 1;
}

/* A step moves a row of every field the same way, and the sum over all pairs then overshoots. So many fields
 * together get the weight of a few. */
static void temper_fields(kjti_network *network)
{
    const float share = (float)fmin(1, MOST_WHOLE_FIELDS / (double)network->num_fields);
    for (int64_t f = 0; network->has_pairs && f < network->num_fields; f++)
        network->values[network->field_scale + f] *= share;
}

static void draw(kjti_random *random, float *values, int64_t count, double bound)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)bound * kjti_draw_float(random);
}

static void draw_layers(kjti_random *random, const kjti_layers *layers, double gain, double last_gain,
                        float *values)
{
    for (const kjti_layer *layer = layers->of; layer < layers->of + layers->count; layer++)
        draw(random, values + layer->weight, layer->in * layer->out,
             (layer == layers->of + layers->count - 1 ? last_gain : gain) / sqrt((double)layer->in));
}

kjt_status kjti_new_network(const kjt_fit_desc *desc, const kjti_log *log, const kjti_recipe *recipe,
                            const kjt_ebc *ebc, kjti_network *network, kjt_error *err)
{
    kjti_shape shape;
    KJTI_TRY(kjti_choose_shape(desc, recipe->network, &shape, err));
    const double mean = kjti_mean_of(log, &log->labels);
    shape.label = log->label;
    shape.is_binary = log->is_binary;
    if (!log->is_binary) {
        shape.label_mean = mean;
        shape.label_scale = kjti_std_of(log, &log->labels) / KJTI_LABEL_SPREAD;
    }
    KJTI_TRY(kjti_network_init(network, &shape, ebc, log->form.num_dense, err));
    float *values = network->values;
    values[network->bias] = log->is_binary ? (float)(__builtin_log(mean) - log1p(-mean)) : 0;
    for (int64_t n = 0; n < network->num_dense; n++) {
        const double std = kjti_std_of(log, &log->dense[n]);
        values[network->dense_mean + n] = (float)kjti_mean_of(log, &log->dense[n]);
        values[network->dense_scale + n] = std > 1e-30 ? (float)(1 / std) : 0;
    }
    for (int64_t f = 0; f < network->num_fields; f++)
        fit_field(log, kjt_ebc_output(ebc, f), f, network);
    temper_fields(network);

    kjti_random random = {kjti_random_at(desc->seed, 0)};
    draw(&random, values + network->pair_dense, network->has_pairs * network->num_dense * network->dim, 0.02);
    draw_layers(&random, &network->bottom, 1, 1, values);
    draw_layers(&random, &network->down, 1, 1, values);
    draw_layers(&random, &network->up, 1, 1, values);
    draw_layers(&random, &network->top, 2, recipe->last_gain, values);
    return KJT_OK;
}
