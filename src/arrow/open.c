/* From Arrow's trees of schemas and arrays to a column's layers. Every walk has a fixed depth. */
#include <stdlib.h>

#include "arrow/column.h"

/* array is NULL when only types are checked. */
typedef struct node {
    const struct ArrowSchema *schema;
    const struct ArrowArray *array;
    bool has_spec; /* which says what times and decimals mean */
} node;

static const struct format {
    const char *text;
    kjti_arrow_kind kind;
    int size;
    int num_buffers; /* views have more */
    int scale;
} formats[] = {
    {"n", KJTI_ARROW_NULL, 0, 0},        {"b", KJTI_ARROW_BOOL, 0, 2},
    {"c", KJTI_ARROW_SIGNED, 1, 2},      {"C", KJTI_ARROW_UNSIGNED, 1, 2},
    {"s", KJTI_ARROW_SIGNED, 2, 2},      {"S", KJTI_ARROW_UNSIGNED, 2, 2},
    {"i", KJTI_ARROW_SIGNED, 4, 2},      {"I", KJTI_ARROW_UNSIGNED, 4, 2},
    {"l", KJTI_ARROW_SIGNED, 8, 2},      {"L", KJTI_ARROW_UNSIGNED, 8, 2},
    {"e", KJTI_ARROW_FLOAT, 2, 2},       {"f", KJTI_ARROW_FLOAT, 4, 2},
    {"g", KJTI_ARROW_FLOAT, 8, 2},       {"u", KJTI_ARROW_TEXT, 4, 3},
    {"U", KJTI_ARROW_TEXT, 8, 3},        {"z", KJTI_ARROW_TEXT, 4, 3},
    {"Z", KJTI_ARROW_TEXT, 8, 3},        {"vu", KJTI_ARROW_TEXT_VIEW, 16, 3},
    {"vz", KJTI_ARROW_TEXT_VIEW, 16, 3}, {"+l", KJTI_ARROW_LIST, 4, 2},
    {"+L", KJTI_ARROW_LIST, 8, 2},       {"+m", KJTI_ARROW_LIST, 4, 2},
    {"+s", KJTI_ARROW_STRUCT, 0, 1},
};

/* A timestamp's zone follows. It only says how to show the time, which counts from 1970 in UTC. */
static const struct format times[] = {
    {"tss:", KJTI_ARROW_TIME, 8, 2, 1},       {"tsm:", KJTI_ARROW_TIME, 8, 2, 1000},
    {"tsu:", KJTI_ARROW_TIME, 8, 2, 1000000}, {"tsn:", KJTI_ARROW_TIME, 8, 2, 1000000000},
    {"tdD", KJTI_ARROW_TIME, 4, 2, 0},        {"tdm", KJTI_ARROW_TIME, 8, 2, 1000},
};

enum {
    MAX_DECIMAL_SCALE = 1000
};

/* The size that follows the prefix and ends the text, or -1. */
static int size_after(const char *text, const char *prefix)
{
    const size_t start = strlen(prefix);
    if (strncmp(text, prefix, start) != 0 || !kjti_is_digit(text[start]))
        return -1;
    char *end = NULL;
    const long size = strtol(text + start, &end, 10);
    return *end == '\0' && size <= INT32_MAX ? (int)size : -1;
}

/* "d:precision,scale", and then ",bits" unless they are 128. */
static struct format decimal_format(const char *text)
{
    const char *comma = strncmp(text, "d:", 2) == 0 ? strchr(text, ',') : NULL;
    if (!comma)
        return (struct format){0};
    char *end = NULL;
    const long scale = strtol(comma + 1, &end, 10);
    const int bits = *end == '\0' ? 128 : size_after(end, ",");
    if (end == comma + 1 || scale < -MAX_DECIMAL_SCALE || scale > MAX_DECIMAL_SCALE ||
        (bits != 32 && bits != 64 && bits != 128 && bits != 256))
        return (struct format){0};
    return (struct format){text, KJTI_ARROW_DECIMAL, bits / 8, 2, (int)scale};
}

/* Its kind is KJTI_ARROW_ABSENT if kjt does not read the type. */
static struct format format_of(const struct ArrowSchema *schema)
{
    const char *text = schema && schema->format ? schema->format : "";
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (strcmp(text, formats[i].text) == 0)
            return formats[i];
    for (size_t i = 0; i < sizeof times / sizeof *times; i++)
        if (strncmp(text, times[i].text, strlen(times[i].text)) == 0)
            return times[i];
    if (size_after(text, "+w:") >= 0)
        return (struct format){text, KJTI_ARROW_FIXED_LIST, size_after(text, "+w:"), 1};
    if (size_after(text, "w:") > 0)
        return (struct format){text, KJTI_ARROW_FIXED_TEXT, size_after(text, "w:"), 2};
    return decimal_format(text);
}

static bool is_list(const struct ArrowSchema *schema)
{
    const kjti_arrow_kind kind = format_of(schema).kind;
    return kind == KJTI_ARROW_LIST || kind == KJTI_ARROW_FIXED_LIST;
}

static const char *name_of(const struct ArrowSchema *schema)
{
    return schema->name ? schema->name : "";
}

/* ---- One layer ---- */

static kjt_status refuse(const struct ArrowSchema *schema, const char *fault, kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_INVALID, "the Arrow array of type '%.40s' %s", schema->format, fault);
}

static kjt_status refuse_type(const struct ArrowSchema *schema, kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_UNSUPPORTED,
                     "kjt does not read the Arrow type '%.40s'; cast it to integers, floats, strings or a "
                     "list of them",
                     schema->format);
}

static kjt_status check_schema(const struct ArrowSchema *schema, kjt_error *err)
{
    if (!schema || !schema->release || !schema->format)
        return kjti_fail(err, KJT_ERR_INVALID, "an Arrow schema is missing, or was released");
    const kjti_arrow_kind kind = format_of(schema).kind;
    if (kind == KJTI_ARROW_ABSENT)
        return refuse_type(schema, err);
    KJTI_TRY(kjti_check_count(schema->n_children, KJT_MAX_KEYS, "the number of Arrow fields", err));
    if (kind != KJTI_ARROW_STRUCT && schema->n_children != is_list(schema))
        return refuse(schema, "has the wrong number of children", err);
    if (schema->dictionary && kind != KJTI_ARROW_SIGNED && kind != KJTI_ARROW_UNSIGNED)
        return refuse(schema, "cannot index a dictionary", err);
    return schema->n_children > 0 && !schema->children ? refuse(schema, "lacks its children", err) : KJT_OK;
}

static kjt_status check_array(node n, struct format format, kjt_error *err)
{
    const struct ArrowArray *array = n.array;
    if (!array->release)
        return refuse(n.schema, "was released", err);
    KJTI_TRY(kjti_check_count(array->length, KJT_MAX_COUNT, "an Arrow array's length", err));
    KJTI_TRY(kjti_check_count(array->offset, KJT_MAX_COUNT, "an Arrow array's offset", err));
    if (array->n_children != n.schema->n_children || (array->n_children > 0 && !array->children) ||
        !array->dictionary != !n.schema->dictionary)
        return refuse(n.schema, "does not have the children or dictionary that its schema has", err);
    if (format.kind == KJTI_ARROW_NULL) /* producers differ on whether it has a buffer */
        return KJT_OK;
    if (!array->buffers || array->n_buffers < format.num_buffers ||
        array->n_buffers > (format.kind == KJTI_ARROW_TEXT_VIEW ? INT32_MAX : format.num_buffers))
        return refuse(n.schema, "has the wrong number of buffers", err);
    if (array->length > 0 &&
        ((array->null_count > 0 && !array->buffers[0]) || (format.num_buffers > 1 && !array->buffers[1])))
        return refuse(n.schema, "lacks a buffer", err);
    return KJT_OK;
}

/* A string of a schema's metadata, which has its size before it. Moves *at past it. */
static kjti_span take_text(const char **at)
{
    int32_t size = 0;
    memcpy(&size, *at, sizeof size);
    const kjti_span text = {*at + sizeof size, kjti_max(size, 0)};
    *at = text.data + text.size;
    return text;
}

static bool spells(kjti_span text, const char *word)
{
    return text.size == (int64_t)strlen(word) && kjti_same_bytes(text.data, word, text.size);
}

/* Booleans in bytes, of which any but 0 is true. */
static bool is_bool8(const struct ArrowSchema *schema)
{
    if (!schema->metadata || strcmp(schema->format, "c") != 0 || schema->dictionary)
        return false;
    int32_t count = 0;
    memcpy(&count, schema->metadata, sizeof count);
    for (const char *at = schema->metadata + sizeof count; count > 0; count--) {
        const kjti_span key = take_text(&at);
        const kjti_span value = take_text(&at);
        if (spells(key, "ARROW:extension:name"))
            return spells(value, "arrow.bool8");
    }
    return false;
}

static kjt_status open_layer(node n, kjti_arrow_layer *layer, kjt_error *err)
{
    KJTI_TRY(check_schema(n.schema, err));
    const struct format format = format_of(n.schema);
    *layer = (kjti_arrow_layer){.kind = is_bool8(n.schema) ? KJTI_ARROW_BOOL : format.kind,
                                .size = format.size,
                                .scale = format.scale,
                                .array = n.array};
    if (!n.array)
        return KJT_OK;
    KJTI_TRY(check_array(n, format, err));
    layer->offset = n.array->offset;
    layer->length = n.array->length;
    layer->validity = format.num_buffers > 0 && n.array->null_count != 0 ? n.array->buffers[0] : NULL;
    layer->data = format.num_buffers > 1 ? n.array->buffers[1] : NULL;
    return KJT_OK;
}

/* Moves from an open layer to a child, which must be long enough for all that the layer spans. */
static kjt_status descend(node *n, const kjti_arrow_layer *layer, int64_t index, kjt_error *err)
{
    const node child = {n->schema->children[index], n->array ? n->array->children[index] : NULL, n->has_spec};
    const int64_t items = layer->kind == KJTI_ARROW_LIST     ? 0
                          : layer->kind == KJTI_ARROW_STRUCT ? 1
                                                             : layer->size;
    if (!child.schema || (n->array && !child.array))
        return refuse(n->schema, "lacks a child", err);
    if (child.array && child.array->length < kjti_mul(layer->offset + layer->length, items))
        return refuse(n->schema, "is longer than its child", err);
    *n = child;
    return KJT_OK;
}

static kjt_status open_list(node *n, kjti_arrow_layer *layer, kjt_error *err)
{
    KJTI_TRY(open_layer(*n, layer, err));
    return descend(n, layer, 0, err);
}

static kjt_status open_codes(node *n, kjti_arrow_layer *layer, kjt_error *err)
{
    KJTI_TRY(open_layer(*n, layer, err));
    *n = (node){n->schema->dictionary, n->array ? n->array->dictionary : NULL, n->has_spec};
    return KJT_OK;
}

/* ---- Columns ---- */

static kjt_status open_scalars(node n, kjti_arrow_scalars *scalars, kjt_error *err)
{
    if (n.schema->dictionary)
        KJTI_TRY(open_codes(&n, &scalars->codes, err));
    KJTI_TRY(open_layer(n, &scalars->data, err));
    if (!n.has_spec && (scalars->data.kind == KJTI_ARROW_TIME || scalars->data.kind == KJTI_ARROW_DECIMAL))
        return refuse_type(n.schema, err);
    if (scalars->data.kind >= KJTI_ARROW_LIST || n.schema->dictionary)
        return kjti_fail(err, KJT_ERR_UNSUPPORTED,
                         "it is nested too deeply: '%.40s' is where values should be", n.schema->format);
    return KJT_OK;
}

static bool is_weight(const struct ArrowSchema *field)
{
    return field && strcmp(name_of(field), "weight") == 0;
}

/* Opens the weights, and moves to the values. A map's values are the weights of its keys. */
static kjt_status open_pairs(node *n, bool in_map, kjti_arrow_column *column, kjt_error *err)
{
    KJTI_TRY(open_layer(*n, &column->pairs, err));
    struct ArrowSchema *const *fields = n->schema->children;
    if (n->schema->n_children != 2 || !(in_map || is_weight(fields[0]) || is_weight(fields[1])))
        return kjti_fail(err, KJT_ERR_UNSUPPORTED,
                         "a struct must have two fields, one of them named 'weight'");
    const int weights_at = in_map || is_weight(fields[1]);
    node weights = *n;
    KJTI_TRY(descend(&weights, &column->pairs, weights_at, err));
    KJTI_TRY(open_scalars(weights, &column->weights, err));
    return descend(n, &column->pairs, !weights_at, err);
}

static kjt_status open_layers(node n, kjti_arrow_column *column, kjt_error *err)
{
    if (is_list(n.schema->dictionary))
        KJTI_TRY(open_codes(&n, &column->inverse, err));
    const bool is_map = n.schema->format && strcmp(n.schema->format, "+m") == 0;
    if (is_list(n.schema))
        KJTI_TRY(open_list(&n, &column->lists, err));
    if (format_of(n.schema).kind == KJTI_ARROW_STRUCT)
        KJTI_TRY(open_pairs(&n, is_map, column, err));
    if (format_of(n.schema).kind == KJTI_ARROW_FIXED_LIST) {
        KJTI_TRY(open_list(&n, &column->vectors, err));
        if (column->vectors.size < 1 || column->vectors.size > KJT_MAX_DIM)
            return kjti_fail(err, KJT_ERR_LIMIT, "its entries have width %" PRId64 ", outside [1, %d]",
                             column->vectors.size, KJT_MAX_DIM);
    }
    return open_scalars(n, &column->values, err);
}

static bool is_batch(const struct ArrowSchema *schema)
{
    return format_of(schema).kind == KJTI_ARROW_STRUCT;
}

static kjt_status enter(node *n, int64_t at, kjti_arrow_column *column, kjt_error *err)
{
    *column = (kjti_arrow_column){0};
    if (!is_batch(n->schema))
        return KJT_OK;
    KJTI_TRY(open_layer(*n, &column->batch, err));
    return descend(n, &column->batch, at, err);
}

static kjt_status open_column(node n, int64_t at, const char *name, kjti_arrow_column *column, kjt_error *err)
{
    KJTI_TRY(enter(&n, at, column, err));
    column->name = name ? name : name_of(n.schema);
    const kjt_status status = open_layers(n, column, err);
    if (status != KJT_OK)
        kjti_prefix_error(err, "column '%s'", column->name);
    return status;
}

kjt_status kjti_arrow_pass(const struct ArrowSchema *schema, const struct ArrowArray *array, int64_t at,
                           kjti_arrow_column *column, kjt_error *err)
{
    return enter(&(node){schema, array}, at, column, err);
}

kjt_status kjti_arrow_open_cells(const struct ArrowSchema *schema, const struct ArrowArray *array, int64_t at,
                                 const char *name, kjti_arrow_column *column, kjt_error *err)
{
    return open_column((node){schema, array, true}, at, name, column, err);
}

kjt_status kjti_arrow_open(const struct ArrowSchema *schema, const struct ArrowArray *array, int64_t at,
                           int64_t weights_at, kjti_arrow_key *from, kjt_error *err)
{
    *from = (kjti_arrow_key){0};
    KJTI_TRY(open_column((node){schema, array}, at, NULL, &from->column, err));
    if (weights_at >= 0)
        KJTI_TRY(open_column((node){schema, array}, weights_at, NULL, &from->weight_column, err));
    return kjti_arrow_check_weights(from, err);
}

kjt_status kjti_arrow_check_weights(const kjti_arrow_key *from, kjt_error *err)
{
    const kjti_arrow_column *weights = &from->weight_column;
    if (!weights->name)
        return KJT_OK;
    if (from->column.pairs.kind)
        return kjti_fail(err, KJT_ERR_FORMAT, "column '%s' has weights of its own, so it cannot take '%s'",
                         from->column.name, weights->name);
    if (weights->pairs.kind || weights->vectors.kind)
        return kjti_fail(err, KJT_ERR_FORMAT, "column '%s' must hold single weights, or lists of them",
                         weights->name);
    return KJT_OK;
}

/* ---- Batches ---- */

kjt_status kjti_arrow_check_batch(const struct ArrowSchema *schema, const struct ArrowArray *array,
                                  kjt_error *err)
{
    kjti_arrow_layer layer;
    return open_layer((node){schema, array}, &layer, err);
}

kjt_status kjti_arrow_names(const struct ArrowSchema *schema, const char ***names, int64_t *count,
                            kjt_error *err)
{
    KJTI_TRY(check_schema(schema, err));
    *count = is_batch(schema) ? schema->n_children : 1;
    for (int64_t i = 0; i < schema->n_children; i++)
        if (!schema->children[i])
            return refuse(schema, "lacks a child", err);
    *names = kjti_alloc(*count, sizeof **names, err);
    if (!*names)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < *count; i++)
        (*names)[i] = name_of(is_batch(schema) ? schema->children[i] : schema);
    return KJT_OK;
}
