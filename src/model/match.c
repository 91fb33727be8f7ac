#include "model/match.h"

enum {
    TORCHREC_ROW_ALIGNMENT = 16,
    LONGEST_WANTED_NAME = KJT_MAX_NAME + 64,
};

/* ---- Names ---- */

/* The tensor that has a name which the model could use, after some module path. */
typedef struct candidate {
    const kjti_stored *stored;
    const kjti_stored *rival; /* another that has it too */
    bool exact;               /* its module path is the whole prefix */
} candidate;

/* The names sought are each table's weight, scale, bias and vocabulary, and then both of TorchRec's names for
 * the position weights of each pooled feature. */
enum {
    WEIGHT,
    SCALE,
    BIAS,
    VOCABULARY,
    NAMES_PER_TABLE,
    NAMES_PER_FEATURE = 2,
};

typedef struct matcher {
    const kjti_safetensors *file;
    const kjti_model_spec *spec;
    bool is_dump;
    const char *prefix;
    kjti_arena *arena;
    const char **names;
    kjti_name_index index;
    candidate *candidates; /* one for each name */
    const char **features; /* the position-weighted ones, then every pooled one */
    int64_t num_features;
} matcher;

static kjt_status list_features(matcher *search, kjt_error *err)
{
    const kjti_model_spec *spec = search->spec;
    int64_t most = spec->num_position_weights;
    for (int64_t t = 0; t < spec->num_tables; t++)
        most += spec->tables[t].num_features;
    search->features = kjti_arena_alloc(search->arena, most, sizeof(char *), err);
    if (!search->features)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < spec->num_position_weights; i++)
        search->features[search->num_features++] = spec->position_weights[i].feature;
    for (int64_t t = 0; search->is_dump && t < spec->num_tables; t++)
        for (int64_t f = 0; spec->kinds[t] == KJT_KIND_BAG && f < spec->tables[t].num_features; f++)
            search->features[search->num_features++] = spec->tables[t].feature_names[f];
    return KJT_OK;
}

static kjt_status list_names(matcher *search, kjt_error *err)
{
    kjti_arena *arena = search->arena;
    const int64_t count =
        NAMES_PER_TABLE * search->spec->num_tables + NAMES_PER_FEATURE * search->num_features;
    search->names = kjti_arena_zeroed(arena, count, sizeof(char *), err);
    search->candidates = kjti_arena_zeroed(arena, count, sizeof *search->candidates, err);
    if (!search->names || !search->candidates)
        return KJT_ERR_NO_MEMORY;
    const char **next = search->names;
    for (int64_t t = 0; t < search->spec->num_tables; t++) {
        const char *weight = kjti_weight_name(arena, search->spec, t, err);
        if (!weight)
            return KJT_ERR_NO_MEMORY;
        *next++ = weight;
        *next++ = kjti_arena_join(arena, weight, "_qscale", "", err);
        *next++ = kjti_arena_join(arena, weight, "_qbias", "", err);
        *next++ = kjti_vocabulary_name(arena, search->spec, t, err);
    }
    const char *module = search->is_dump ? "" : KJTI_POSITION_MODULE;
    for (int64_t f = 0; f < search->num_features; f++) {
        *next++ = kjti_arena_join(arena, module, KJTI_POSITION_WEIGHTS, search->features[f], err);
        *next++ = kjti_arena_join(arena, search->features[f], ".position_weight", "", err);
    }
    for (int64_t i = 0; i < count; i++)
        if (!search->names[i])
            return KJT_ERR_NO_MEMORY;
    return kjti_name_index_init(&search->index, search->names, count, err);
}

static void offer(matcher *search, const char *ending, const kjti_stored *stored, bool exact)
{
    const int64_t position = kjti_name_index_first(&search->index, ending);
    if (position == KJTI_MISSING)
        return;
    candidate *found = &search->candidates[position];
    if (!found->stored || exact)
        *found = (candidate){.stored = stored, .exact = exact};
    else if (!found->exact)
        found->rival = stored;
}

/* What follows the module prefix, which may or may not end in its dot; or NULL if the name is elsewhere. */
static const char *after_prefix(const char *name, const char *prefix)
{
    if (!prefix || !prefix[0])
        return name;
    if (!kjti_starts_with(name, prefix))
        return NULL;
    const char *rest = name + strlen(prefix);
    return rest[-1] == '.' ? rest : rest[0] == '.' ? rest + 1 : NULL;
}

static void find_candidates(matcher *search)
{
    for (int64_t i = 0; i < search->file->num_tensors; i++) {
        const kjti_stored *stored = &search->file->tensors[i];
        const char *name = after_prefix(stored->tensor.name, search->prefix);
        if (!name)
            continue;
        offer(search, name, stored, search->prefix != NULL);
        const char *tail = name + kjti_max((int64_t)strlen(name) - LONGEST_WANTED_NAME, 0);
        for (const char *dot = strchr(tail, '.'); dot && search->is_dump; dot = strchr(dot + 1, '.'))
            offer(search, dot + 1, stored, false);
    }
}

/* Gives NULL if no tensor has the name at this position. */
static kjt_status choose(const matcher *search, int64_t position, const kjti_stored **stored, kjt_error *err)
{
    const candidate *found = &search->candidates[position];
    if (found->rival)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "both '%s' and '%s' fit the spec; choose a module with the prefix option",
                         found->stored->tensor.name, found->rival->tensor.name);
    *stored = found->stored;
    return KJT_OK;
}

static kjt_status report_missing(const matcher *search, int64_t position, kjt_error *err)
{
    const bool has_prefix = search->prefix && search->prefix[0];
    return kjti_fail(err, KJT_ERR_FORMAT, "the spec needs a tensor '%s', but there is none%s%s",
                     search->names[position], has_prefix ? " under " : "", has_prefix ? search->prefix : "");
}

/* ---- Types and shapes ---- */

static kjt_status require_tensor(const kjti_stored *stored, const char *dtype, const int64_t *shape,
                                 int64_t rank, kjt_error *err)
{
    const kjt_extra *tensor = &stored->tensor;
    if (strcmp(tensor->dtype, dtype) != 0)
        return kjti_fail(err, KJT_ERR_FORMAT, "tensor '%s' has the dtype %s, but the spec needs %s",
                         tensor->name, tensor->dtype, dtype);
    if (tensor->rank != rank || memcmp(tensor->shape, shape, (size_t)rank * sizeof *shape) != 0)
        return kjti_fail(err, KJT_ERR_FORMAT, "tensor '%s' has the shape %s, but the spec needs %s",
                         tensor->name, kjti_shape_to_text(tensor).text,
                         kjti_shape_to_text(&(kjt_extra){.shape = shape, .rank = rank}).text);
    return KJT_OK;
}

static kjt_status require_rows(const kjti_stored *stored, const char *dtype, const kjt_table_desc *table,
                               int64_t width, kjt_error *err)
{
    /* A vocabulary says itself how many rows it has, once it has been read. */
    const bool is_matrix = stored->tensor.rank == 2;
    const int64_t num_rows = table->vocabulary && is_matrix ? stored->tensor.shape[0] : table->num_embeddings;
    return require_tensor(stored, dtype, (const int64_t[]){num_rows, width}, 2, err);
}

/* A matrix of floats says itself what it holds. */
static kjt_status settle_floats(const kjti_stored *weight, unsigned stated, kjt_table_desc *table,
                                kjt_error *err)
{
    for (kjt_row_format format = KJT_ROW_FP32; format <= KJT_ROW_BF16; format++)
        if (!(stated & KJTI_STATES_DATA_TYPE) && strcmp(weight->tensor.dtype, kjti_weight_dtype(format)) == 0)
            table->format = format;
    KJTI_TRY(require_rows(weight, kjti_weight_dtype(table->format), table, table->embedding_dim, err));
    return kjti_set_row_stride(table, 1, err);
}

/* Codes, scales and biases are put back together as TorchRec has them in memory. */
static kjt_status settle_split(const kjti_table_match *match, kjt_table_desc *table, kjt_error *err)
{
    table->layout = KJT_LAYOUT_TBE;
    KJTI_TRY(kjti_set_row_stride(table, 1, err));
    KJTI_TRY(
        require_rows(match->weight, "U8", table, table->row_stride - 2 * (int64_t)sizeof(uint16_t), err));
    KJTI_TRY(require_rows(match->scale, "F16", table, 1, err));
    return require_rows(match->bias, "F16", table, 1, err);
}

/* Bytes say nothing: rows of other formats and layouts can have the same size. */
static kjt_status settle_bytes(const kjti_stored *weight, unsigned stated, kjt_table_desc *table,
                               kjt_error *err)
{
    if (kjti_is_quantised(table->format) && !(stated & KJTI_STATES_ROW_LAYOUT))
        return kjti_fail(
            err, KJT_ERR_FORMAT,
            "tensor '%s' holds quantised rows, so the spec must give table '%s' a \"row_layout\": "
            "\"tbe\" for TorchRec's quantised modules, or \"torch\" or \"fbgemm\"",
            weight->tensor.name, table->name);
    kjt_table_desc padded = *table;
    KJTI_TRY(kjti_set_row_stride(&padded, TORCHREC_ROW_ALIGNMENT, err));
    const bool could_be_torchrecs = !kjti_is_quantised(table->format) || table->layout == KJT_LAYOUT_TBE;
    if (could_be_torchrecs && weight->tensor.rank == 2 && weight->tensor.shape[1] == padded.row_stride)
        *table = padded;
    return require_rows(weight, "U8", table, table->row_stride, err);
}

/* ---- Matching ---- */

static kjt_status match_table(const matcher *search, int64_t index, kjti_table_match *match,
                              kjt_table_desc *table, kjt_error *err)
{
    const int64_t first = NAMES_PER_TABLE * index;
    const unsigned stated = search->spec->stated[index];
    KJTI_TRY(choose(search, first + WEIGHT, &match->weight, err));
    if (!match->weight)
        return report_missing(search, first + WEIGHT, err);
    if (strcmp(match->weight->tensor.dtype, "U8") != 0)
        return settle_floats(match->weight, stated, table, err);
    if (!(stated & KJTI_STATES_DATA_TYPE))
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "tensor '%s' holds bytes, so the spec must give table '%s' a \"data_type\"",
                         match->weight->tensor.name, table->name);
    if (search->is_dump && kjti_is_quantised(table->format)) {
        KJTI_TRY(choose(search, first + SCALE, &match->scale, err));
        KJTI_TRY(choose(search, first + BIAS, &match->bias, err));
    }
    if (!match->scale != !match->bias)
        return report_missing(search, first + (match->scale ? BIAS : SCALE), err);
    return match->scale ? settle_split(match, table, err) : settle_bytes(match->weight, stated, table, err);
}

static kjt_status match_vocabulary(const matcher *search, int64_t index, kjti_match *match, kjt_error *err)
{
    const int64_t position = NAMES_PER_TABLE * index + VOCABULARY;
    const kjt_table_desc *table = &match->descs[index];
    const kjti_stored *stored = NULL;
    KJTI_TRY(choose(search, position, &stored, err));
    if (table->vocabulary && search->is_dump)
        return kjti_fail(
            err, KJT_ERR_UNSUPPORTED,
            "table '%s' has a vocabulary, which a plain state_dict cannot give; save the model with "
            "kjt, after from_torchrec if it is TorchRec's",
            table->name);
    if (stored && !table->vocabulary)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the file has a vocabulary for table '%s', but the spec has none", table->name);
    if (!table->vocabulary)
        return KJT_OK;
    if (!stored)
        return report_missing(search, position, err);
    match->tables[index].vocabulary = stored;
    match->used[stored->index] = true;
    const int64_t shape[] = {stored->tensor.size / KJTI_CACHE_LINE, KJTI_CACHE_LINE / sizeof(int64_t)};
    return require_tensor(stored, "I64", shape, 2, err);
}

static kjt_status match_position_weights(const matcher *search, int64_t feature, kjti_match *match,
                                         kjt_error *err)
{
    const int64_t first = NAMES_PER_TABLE * search->spec->num_tables + NAMES_PER_FEATURE * feature;
    const kjti_stored *stored = NULL;
    for (int64_t i = 0; !stored && i < NAMES_PER_FEATURE; i++)
        KJTI_TRY(choose(search, first + i, &stored, err));
    if (feature >= search->spec->num_position_weights) {
        /* Pooling without them would give other results than training did, and nobody would know. */
        if (stored)
            return kjti_fail(
                err, KJT_ERR_FORMAT,
                "tensor '%s' weights feature '%s' by position, but the spec's \"position_weights\" do "
                "not list it",
                stored->tensor.name, search->features[feature]);
        return KJT_OK;
    }
    if (!stored)
        return report_missing(search, first, err);
    match->position_weights[feature] = stored;
    match->used[stored->index] = true;
    return require_tensor(stored, "F32", &search->spec->position_weights[feature].max_length, 1, err);
}

static kjt_status match_all(matcher *search, kjti_match *match, kjt_error *err)
{
    KJTI_TRY(list_features(search, err));
    KJTI_TRY(list_names(search, err));
    find_candidates(search);
    for (int64_t t = 0; t < search->spec->num_tables; t++) {
        kjti_table_match *table = &match->tables[t];
        KJTI_TRY(match_vocabulary(search, t, match, err));
        KJTI_TRY(match_table(search, t, table, &match->descs[t], err));
        match->used[table->weight->index] = true;
        if (table->scale)
            match->used[table->scale->index] = match->used[table->bias->index] = true;
    }
    for (int64_t f = 0; f < search->num_features; f++)
        KJTI_TRY(match_position_weights(search, f, match, err));
    return KJT_OK;
}

kjt_status kjti_match_tensors(const kjti_safetensors *file, const kjti_model_spec *spec, bool is_dump,
                              const char *prefix, kjti_arena *arena, kjti_match *match, kjt_error *err)
{
    match->descs = kjti_arena_copy(arena, spec->tables, spec->num_tables, sizeof *spec->tables, err);
    match->tables = kjti_arena_zeroed(arena, spec->num_tables, sizeof *match->tables, err);
    match->position_weights =
        kjti_arena_zeroed(arena, spec->num_position_weights, sizeof(kjti_stored *), err);
    match->used = kjti_arena_zeroed(arena, file->num_tensors, sizeof *match->used, err);
    if (!match->descs || !match->tables || !match->position_weights || !match->used)
        return KJT_ERR_NO_MEMORY;
    matcher search = {
        .file = file, .spec = spec, .is_dump = is_dump, .prefix = is_dump ? prefix : NULL, .arena = arena};
    const kjt_status status = match_all(&search, match, err);
    kjti_name_index_free(&search.index);
    return status;
}
