#include "rank/network.h"

#include <math.h>
#include <stdio.h>

enum {
    FLOATS_IN_LINE = KJTI_CACHE_LINE / sizeof(float),
    MOST_DOT_FIELDS = 1024,
};

const char *kjt_network_name(kjt_network network)
{
    static const char *const names[] = {NULL, "linear", "fm", "deepfm", "dlrm", "dcn"};
    return network >= KJT_NETWORK_LINEAR && network <= KJT_NETWORK_DCN ? names[network] : NULL;
}

/* ---- Placing the parameters ---- */

static int64_t add_parameter(kjti_network *network, const char *name, int64_t rows, int64_t cols)
{
    const int64_t at = network->num_values;
    const int64_t size = kjti_mul(kjti_max(rows, 1), cols);
    if (size == 0)
        return at;
    kjti_parameter *parameter = &network->parameters[network->num_parameters++];
    *parameter = (kjti_parameter){"", at, rows, cols};
    (void)snprintf(parameter->name, sizeof parameter->name, "%s", name);
    network->num_values += kjti_round_up(size, FLOATS_IN_LINE);
    return at;
}

static kjti_layer add_layer(kjti_network *network, const char *part, int64_t index, kjti_layer layer)
{
    char name[sizeof network->parameters->name];
    (void)snprintf(name, sizeof name, "%s.%d.weight", part, (int)index);
    layer.weight = add_parameter(network, name, layer.in, layer.out);
    (void)snprintf(name, sizeof name, "%s.%d.bias", part, (int)index);
    if (layer.bias == 0)
        layer.bias = add_parameter(network, name, 0, layer.out);
    return layer;
}

/* Returns the width of the last. */
static int64_t add_layers(kjti_network *network, const char *part, int64_t in, const kjti_widths *widths,
                          kjti_layers *layers)
{
    for (int64_t i = 0; i < widths->count; in = widths->of[i++])
        layers->of[layers->count++] =
            add_layer(network, part, i, (kjti_layer){in, widths->of[i], .relu = true});
    return in;
}

static void add_mix(kjti_network *network)
{
    const kjti_shape *shape = &network->shape;
    const int64_t width = network->mixed = network->width;
    const int64_t vectors = width / kjti_max(network->dim, 1);
    if (shape->kind == KJT_NETWORK_DLRM)
        network->mixed = network->front + vectors * (vectors - 1) / 2;
    for (int64_t i = 0; i < shape->cross_layers; i++) {
        network->down.of[network->down.count++] =
            add_layer(network, "down", i, (kjti_layer){width, shape->cross_rank, .bias = -1});
        network->up.of[network->up.count++] =
            add_layer(network, "up", i, (kjti_layer){shape->cross_rank, width});
    }
    if (shape->kind == KJT_NETWORK_DEEPFM && shape->is_torchrecs) {
        network->deep = add_layer(network, "deep", 0, (kjti_layer){width, shape->hidden.of[0], .relu = true});
        network->mixed = network->front + network->deep.out + 1;
    }
}

static void place_parameters(kjti_network *network)
{
    const kjti_shape *shape = &network->shape;
    const int64_t num_dense = network->num_dense;
    network->dense_mean = add_parameter(network, "dense_mean", 0, num_dense);
    network->dense_scale = add_parameter(network, "dense_scale", 0, num_dense);
    network->field_scale = add_parameter(network, "field_scale", 0, network->num_fields);
    network->own_pairs = add_parameter(network, "own_pairs", 0, network->has_pairs ? network->num_fields : 0);
    network->first_trained = network->num_values;
    network->bias = add_parameter(network, "bias", 0, 1);
    network->wide_dense = add_parameter(network, "wide_dense", 0, network->has_wide ? num_dense : 0);
    network->pair_dense =
        add_parameter(network, "pair_dense", num_dense, network->has_pairs && num_dense ? network->dim : 0);
    network->first_layer = network->num_values;
    network->front = add_layers(network, "bottom", num_dense, &shape->bottom, &network->bottom);
    network->width = network->front + network->num_fields * network->dim;
    if (shape->kind < KJT_NETWORK_DEEPFM)
        return;
    add_mix(network);
    if (network->mixed == 0) /* one vector has no dot products */
        return;
    const int64_t last = network->deep.out
                             ? network->mixed
                             : add_layers(network, "top", network->mixed, &shape->hidden, &network->top);
    network->top.of[network->top.count] =
        add_layer(network, "top", network->top.count, (kjti_layer){last, 1, .bias = -1});
    network->top.count++;
}

static uint64_t hash_sizes(const kjti_network *network)
{
    const int64_t sizes[] = {network->shape.kind, network->shape.is_torchrecs, network->num_dense,
                             network->num_fields, network->dim};
    uint64_t hash = kjti_hash(sizes, sizeof sizes, 0);
    for (const kjti_parameter *each = network->parameters;
         each < network->parameters + network->num_parameters; each++)
        hash = kjti_hash((const int64_t[]){each->rows, each->cols}, 2 * sizeof(int64_t),
                         kjti_hash(each->name, (int64_t)strlen(each->name), hash));
    return hash;
}

/* ---- Checking ---- */

static kjt_status check_size(int64_t size, int64_t least, int64_t most, const char *what, kjt_error *err)
{
    if (size < least || size > most)
        return kjti_fail(err, size > most ? KJT_ERR_LIMIT : KJT_ERR_INVALID,
                         "%s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64, what, size, least,
                         most);
    return KJT_OK;
}

static kjt_status check_widths(const kjti_widths *widths, int64_t least, int64_t most, kjt_error *err)
{
    KJTI_TRY(check_size(widths->count, least, most, "the number of this network's hidden layers", err));
    for (int64_t i = 0; i < widths->count; i++)
        KJTI_TRY(check_size(widths->of[i], 1, KJT_MAX_LAYER_WIDTH, "the width of a layer", err));
    return KJT_OK;
}

kjt_status kjti_check_network(const kjti_shape *shape, int64_t dim, int64_t num_dense, kjt_error *err)
{
    const bool is_deep = shape->kind >= KJT_NETWORK_DEEPFM;
    const bool crosses = shape->kind == KJT_NETWORK_DCN;
    const bool is_their_deepfm = shape->kind == KJT_NETWORK_DEEPFM && shape->is_torchrecs;
    const bool has_bottom = num_dense > 0 && (shape->kind >= KJT_NETWORK_DLRM || is_their_deepfm);
    KJTI_TRY(check_size(shape->kind, shape->is_torchrecs ? KJT_NETWORK_DEEPFM : KJT_NETWORK_LINEAR,
                        KJT_NETWORK_DCN, "the network", err));
    KJTI_TRY(check_size(dim, shape->kind == KJT_NETWORK_LINEAR || shape->is_torchrecs ? 1 : 2,
                        KJT_MAX_LAYER_WIDTH, "the tables' dim", err));
    KJTI_TRY(check_widths(&shape->bottom, has_bottom, has_bottom ? KJT_MAX_LAYERS : 0, err));
    KJTI_TRY(check_widths(&shape->hidden, is_their_deepfm,
                          is_their_deepfm ? 1
                          : is_deep       ? KJT_MAX_LAYERS
                                          : 0,
                          err));
    KJTI_TRY(check_size(shape->cross_layers, crosses, crosses ? KJT_MAX_LAYERS : 0,
                        "the number of this network's cross layers", err));
    KJTI_TRY(check_size(shape->cross_rank, crosses, crosses ? KJT_MAX_LAYER_WIDTH : 0,
                        "the rank of this network's crosses", err));
    if (has_bottom && shape->bottom.of[shape->bottom.count - 1] != dim)
        return kjti_fail(err, KJT_ERR_INVALID, "the last bottom layer must be as wide as the tables");
    return KJT_OK;
}

kjt_status kjti_network_plan(kjti_network *network, const kjti_shape *shape, const kjt_ebc *ebc,
                             int64_t num_dense, kjt_error *err)
{
    memset(network, 0, sizeof *network);
    if (!ebc)
        return kjti_fail(err, KJT_ERR_INVALID, "a network needs a pooled table");
    network->shape = *shape;
    network->num_dense = num_dense;
    network->num_fields = kjt_ebc_num_outputs(ebc);
    network->dim = kjt_ebc_output(ebc, 0)->dim;
    network->has_wide = !shape->is_torchrecs;
    network->has_pairs =
        network->has_wide && (shape->kind == KJT_NETWORK_FM || shape->kind == KJT_NETWORK_DEEPFM);
    for (int64_t f = 0; f < network->num_fields; f++)
        if (kjt_ebc_output(ebc, f)->dim != network->dim)
            return kjti_fail(err, KJT_ERR_INVALID,
                             "a network needs tables of one dim, but '%s' and '%s' differ",
                             kjt_ebc_output(ebc, 0)->name, kjt_ebc_output(ebc, f)->name);
    KJTI_TRY(kjti_check_network(shape, network->dim, num_dense, err));
    if (shape->kind == KJT_NETWORK_DLRM)
        KJTI_TRY(check_size(network->num_fields, 0, MOST_DOT_FIELDS, "the number of dlrm's fields", err));
    place_parameters(network);
    network->sizes = hash_sizes(network);
    return KJT_OK;
}

kjt_status kjti_network_init(kjti_network *network, const kjti_shape *shape, const kjt_ebc *ebc,
                             int64_t num_dense, kjt_error *err)
{
    KJTI_TRY(kjti_network_plan(network, shape, ebc, num_dense, err));
    if (!(network->values = kjti_zeros(network->num_values, sizeof(float), err)))
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < num_dense; i++)
        network->values[network->dense_scale + i] = 1;
    for (int64_t f = 0; f < network->num_fields; f++)
        network->values[network->field_scale + f] = 1;
    return KJT_OK;
}

void kjti_network_free(kjti_network *network)
{
    kjt_free(network->values);
    kjt_free(network->couples.weights);
    network->values = network->couples.weights = NULL;
}

float kjti_score_of(const kjti_shape *shape, float logit)
{
    /* fp32 would round a sure score to 1, whose log loss is infinite. */
    const float least = 0x1p-24F;
    if (!shape->is_binary)
        return (float)(shape->label_mean + shape->label_scale * logit);
    const float probability = 1 / (1 + expf(-logit));
    return probability < least ? least : probability > 1 - least ? 1 - least : probability;
}
