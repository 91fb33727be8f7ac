#include "rank/torchrec.h"

#include <stdio.h>

#include "core/half.h"
#include "rank/stored.h"

/* ---- Names ---- */

/* The name of a numbered tensor is before, then its number times step, then after. */
typedef struct series {
    const char *before;
    const char *after;
    int64_t step;
} series;

typedef struct layer_names {
    series weight;
    series bias;
} layer_names;

#define LINEAR(before, within, step)                                                                         \
    {                                                                                                        \
        {before, within ".weight", step},                                                                    \
        {                                                                                                    \
            before, within ".bias", step                                                                     \
        }                                                                                                    \
    }

static const layer_names DLRM_BOTTOM = LINEAR("dense_arch.model._mlp.", "._linear", 1);
static const layer_names DLRM_HIDDEN = LINEAR("over_arch.model.0._mlp.", "._linear", 1);
static const layer_names DCN_DOWN = {{"inter_arch.crossnet.V_kernels.", "", 1}};
static const layer_names DCN_UP = {{"inter_arch.crossnet.W_kernels.", "", 1},
                                   {"inter_arch.crossnet.bias.", "", 1}};
static const layer_names DEEPFM_BOTTOM = LINEAR("dense_arch.model.", "", 2);
static const layer_names DEEPFM_DEEP = LINEAR("inter_arch.deep_fm.dense_module.", "", 2);
static const layer_names LAST = LINEAR("over_arch.model.", "", 1); /* 0 in deepfm, and otherwise 1 */

enum {
    MOST_NAME = 64,
    MOST_TENSORS = 7 * KJT_MAX_LAYERS + 4,
};

typedef struct tensor_name {
    char text[MOST_NAME];
} tensor_name;

static tensor_name name_in(series names, int64_t index)
{
    tensor_name name;
    (void)snprintf(name.text, sizeof name.text, "%s%d%s", names.before, (int)(index * names.step),
                   names.after);
    return name;
}

/* What follows start in name, or NULL. torch.compile puts a module of its own into names. */
static const char *after(const char *name, const char *start, size_t size)
{
    static const char compiled[] = "_orig_mod.";
    for (const char *end = start + size; start < end; start++, name++) {
        if (*name != *start && strncmp(name, compiled, sizeof compiled - 1) == 0)
            name += sizeof compiled - 1;
        if (*name != *start)
            return NULL;
    }
    return name;
}

static bool is_named(const char *name, const char *wanted)
{
    const char *rest = after(name, wanted, strlen(wanted));
    return rest && !*rest;
}

/* The length of the path of the module whose last layer this is, or -1. */
static int64_t path_before_last_layer(const char *name)
{
    const char *own = strstr(name, "over_arch.");
    const bool is_last =
        own && (own == name || own[-1] == '.') &&
        (is_named(own, name_in(LAST.weight, 0).text) || is_named(own, name_in(LAST.weight, 1).text));
    return is_last ? own - name : -1;
}

bool kjti_is_torchrecs(const kjt_model *model)
{
    const kjt_model_desc *desc = kjt_model_describe(model);
    for (int64_t i = 0; i < desc->num_extras; i++)
        if (path_before_last_layer(desc->extras[i]->name) >= 0)
            return true;
    return false;
}

/* ---- The module ---- */

typedef struct module {
    const kjt_model_desc *desc;
    const char *path; /* such as DLRMTrain's "model." */
    size_t path_size;
    const kjt_extra *taken[MOST_TENSORS];
    int64_t num_taken;
} module;

static kjt_status find_module(module *found, kjt_error *err)
{
    for (int64_t i = 0; i < found->desc->num_extras; i++) {
        const char *name = found->desc->extras[i]->name;
        if (path_before_last_layer(name) < 0)
            continue;
        if (found->path)
            return kjti_fail(err, KJT_ERR_FORMAT, "'%s' and '%s' each end a network; save just one",
                             found->path, name);
        found->path = name;
        found->path_size = (size_t)path_before_last_layer(name);
    }
    return KJT_OK;
}

/* "" if the tensor is another module's. */
static const char *own_name(const module *from, const kjt_extra *extra)
{
    return strncmp(extra->name, from->path, from->path_size) == 0 ? extra->name + from->path_size : "";
}

static const kjt_extra *find(const module *from, series names, int64_t index)
{
    const tensor_name wanted = name_in(names, index);
    for (int64_t i = 0; i < from->desc->num_extras; i++)
        if (is_named(own_name(from, from->desc->extras[i]), wanted.text))
            return from->desc->extras[i];
    return NULL;
}

static kjti_widths find_widths(const module *from, const layer_names *names)
{
    kjti_widths widths = {0};
    const kjt_extra *weight = NULL;
    while (widths.count < KJT_MAX_LAYERS && (weight = find(from, names->weight, widths.count)))
        widths.of[widths.count++] = weight->rank > 0 ? weight->shape[0] : 0;
    return widths;
}

static kjti_shape find_shape(const module *from)
{
    const bool is_deepfm = find(from, LAST.weight, 0);
    const kjti_widths crosses = find_widths(from, &DCN_DOWN);
    return (kjti_shape){
        .kind = is_deepfm           ? KJT_NETWORK_DEEPFM
                : crosses.count > 0 ? KJT_NETWORK_DCN
                                    : KJT_NETWORK_DLRM,
        .is_torchrecs = true,
        .is_binary = true,
        .label = kjt_spec_label_name(from->desc->spec, 0) ? 0 : -1,
        .label_scale = 1,
        .bottom = find_widths(from, is_deepfm ? &DEEPFM_BOTTOM : &DLRM_BOTTOM),
        .hidden = find_widths(from, is_deepfm ? &DEEPFM_DEEP : &DLRM_HIDDEN),
        .cross_layers = crosses.count,
        .cross_rank = crosses.of[0],
    };
}

/* ---- Values ---- */

typedef float reader_fn(const void *data, int64_t index);

/* An extra that a caller made need not be aligned. */
#define DEFINE_READER(name, type, convert)                                                                   \
    static float name(const void *data, int64_t index)                                                       \
    {                                                                                                        \
        type value;                                                                                          \
        memcpy(&value, (const char *)data + index * (int64_t)sizeof value, sizeof value);                    \
        return convert(value);                                                                               \
    }

DEFINE_READER(read_f16, uint16_t, kjti_from_fp16)
DEFINE_READER(read_bf16, uint16_t, kjti_from_bf16)
DEFINE_READER(read_f32, float, (float))
DEFINE_READER(read_f64, double, (float))

static reader_fn *reader_of(const char *dtype)
{
    return strcmp(dtype, "F32") == 0    ? read_f32
           : strcmp(dtype, "F16") == 0  ? read_f16
           : strcmp(dtype, "BF16") == 0 ? read_bf16
           : strcmp(dtype, "F64") == 0  ? read_f64
                                        : NULL;
}

/* Transposes a tensor of out x in, or copies one of out if in is 0. Without values, it only checks. */
static kjt_status take(module *from, series names, int64_t index, int64_t out, int64_t in, float *values,
                       kjt_error *err)
{
    const kjt_extra *extra = find(from, names, index);
    if (!extra)
        return kjti_fail(err, KJT_ERR_FORMAT, "TorchRec's network lacks its tensor '%.*s%s'",
                         (int)from->path_size, from->path, name_in(names, index).text);
    reader_fn *read = reader_of(extra->dtype);
    if (!read)
        return kjti_fail(err, KJT_ERR_FORMAT, "'%s' is %s, but must be F16, BF16, F32 or F64", extra->name,
                         extra->dtype);
    if (extra->rank != 1 + (in > 0) || extra->shape[0] != out)
        return kjti_fail(err, KJT_ERR_FORMAT, "'%s' must be a %s for %" PRId64 " output%s", extra->name,
                         in > 0 ? "matrix" : "vector", out, out == 1 ? "" : "s");
    if (in > 0 && extra->shape[1] != in)
        return kjti_fail(
            err, KJT_ERR_FORMAT,
            "'%s' takes %" PRId64 " inputs, but would get %" PRId64
            "; the spec must have the dense columns and features that the network was trained with",
            extra->name, extra->shape[1], in);
    in = kjti_max(in, 1);
    for (int64_t o = 0; values && o < out; o++)
        for (int64_t i = 0; i < in; i++)
            values[i * out + o] = read(extra->data, o * in + i);
    from->taken[from->num_taken++] = extra;
    return kjti_require_finite(extra->name, values, values ? out * in : 0, err);
}

static float *place(float *values, int64_t at)
{
    return values ? values + at : NULL;
}

static kjt_status take_layer(module *from, const layer_names *names, int64_t index, kjti_layer layer,
                             float *values, kjt_error *err)
{
    KJTI_TRY(take(from, names->weight, index, layer.out, layer.in, place(values, layer.weight), err));
    return layer.bias >= 0 ? take(from, names->bias, index, layer.out, 0, place(values, layer.bias), err)
                           : KJT_OK;
}

static kjt_status take_layers(module *from, const layer_names *names, const kjti_layer *layers, int64_t count,
                              float *values, kjt_error *err)
{
    for (int64_t i = 0; i < count; i++)
        KJTI_TRY(take_layer(from, names, i, layers[i], values, err));
    return KJT_OK;
}

static kjt_status take_all(module *from, const kjti_network *network, kjt_error *err)
{
    const bool is_deepfm = network->shape.kind == KJT_NETWORK_DEEPFM;
    float *values = network->values;
    from->num_taken = 0;
    KJTI_TRY(take_layers(from, is_deepfm ? &DEEPFM_BOTTOM : &DLRM_BOTTOM, network->bottom.of,
                         network->bottom.count, values, err));
    KJTI_TRY(take_layers(from, &DEEPFM_DEEP, &network->deep, is_deepfm, values, err));
    KJTI_TRY(take_layers(from, &DCN_DOWN, network->down.of, network->down.count, values, err));
    KJTI_TRY(take_layers(from, &DCN_UP, network->up.of, network->up.count, values, err));
    KJTI_TRY(take_layers(from, &DLRM_HIDDEN, network->top.of, network->top.count - 1, values, err));
    kjti_layer last = network->top.of[network->top.count - 1];
    last.bias = network->bias;
    return take_layer(from, &LAST, !is_deepfm, last, values, err);
}

/* A tensor that is left over, such as one of DLRM_Projection's, means that scores would be wrong. */
static kjt_status require_all_taken(const module *from, kjt_error *err)
{
    static const char *const parts[] = {"dense_arch.", "inter_arch.", "over_arch."};
    for (int64_t i = 0; i < from->desc->num_extras; i++) {
        const kjt_extra *extra = from->desc->extras[i];
        const char *name = own_name(from, extra);
        bool is_left = false;
        for (size_t p = 0; p < sizeof parts / sizeof *parts; p++)
            is_left |= after(name, parts[p], strlen(parts[p])) && !is_named(name, "inter_arch.triu_indices");
        for (int64_t t = 0; t < from->num_taken; t++)
            is_left &= from->taken[t] != extra;
        if (is_left)
            return kjti_fail(err, KJT_ERR_FORMAT,
                             "'%s' has no place in TorchRec's DLRM, DLRM_DCN or SimpleDeepFMNN", extra->name);
    }
    return KJT_OK;
}

kjt_status kjti_network_import(kjti_network *network, const kjt_model *model, kjt_error *err)
{
    module from = {kjt_model_describe(model)};
    network->values = network->couples.weights = NULL;
    KJTI_TRY(find_module(&from, err));
    const kjti_shape shape = find_shape(&from);
    const int64_t num_dense = kjti_count_names(from.desc->spec, kjt_spec_dense_name);
    if (num_dense == 0)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "TorchRec's network takes dense values, but the spec has no \"dense\" columns");
    KJTI_TRY(kjti_network_plan(network, &shape, from.desc->ebc, num_dense, err));
    KJTI_TRY(take_all(&from, network, err));
    KJTI_TRY(require_all_taken(&from, err));
    KJTI_TRY(kjti_network_init(network, &shape, from.desc->ebc, num_dense, err));
    return take_all(&from, network, err);
}
