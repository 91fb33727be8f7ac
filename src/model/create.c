/* A model from the caller's collections, and whether a spec agrees with them. */
#include "embedding/vocabulary.h"
#include "model/model.h"
#include "spec/parse.h"

/* ---- Agreement ---- */

static bool same_features(const kjt_table_desc *a, const kjt_table_desc *b)
{
    bool same = a->num_features == b->num_features;
    for (int64_t i = 0; same && i < a->num_features; i++)
        same = strcmp(a->feature_names[i], b->feature_names[i]) == 0;
    return same;
}

/* The first field that would change a lookup's meaning, or NULL. How rows are stored is not among them. */
static const char *differing_field(const kjt_table_desc *a, const kjt_table_desc *b, kjt_table_kind kind,
                                   bool states_policy)
{
    if (!kjti_same_vocabulary_desc(a->vocabulary, b->vocabulary))
        return "vocabulary";
    if (a->num_embeddings != b->num_embeddings && !a->vocabulary)
        return "num_embeddings";
    if (a->embedding_dim != b->embedding_dim)
        return "embedding_dim";
    if (!same_features(a, b))
        return "feature_names";
    if (kind == KJT_KIND_BAG && a->pooling != b->pooling)
        return "pooling";
    if (a->padding_idx != b->padding_idx)
        return "padding_idx";
    return states_policy && a->bad_ids != b->bad_ids ? "bad_ids" : NULL;
}

/* The first table of this kind at or after *position, which moves past it; or NULL. */
static const kjt_table_desc *next_table(const kjti_model_spec *spec, kjt_table_kind kind, int64_t *position)
{
    while (*position < spec->num_tables)
        if (spec->kinds[(*position)++] == kind)
            return &spec->tables[*position - 1];
    return NULL;
}

static bool states_policy(const kjti_model_spec *spec, const kjt_table_desc *table)
{
    return spec->stated[table - spec->tables] & KJTI_STATES_BAD_IDS;
}

/* Order counts within a kind, since it decides the order of outputs. */
static kjt_status check_tables(const kjti_model_spec *given, const kjti_model_spec *actual,
                               kjt_table_kind kind, kjt_error *err)
{
    const char *noun = kjti_kind_names[kind];
    for (int64_t in_given = 0, in_actual = 0;;) {
        const kjt_table_desc *listed = next_table(given, kind, &in_given);
        const kjt_table_desc *table = next_table(actual, kind, &in_actual);
        if (!listed && !table)
            return KJT_OK;
        if (!listed || !table)
            return kjti_fail(err, KJT_ERR_INVALID, "%s table '%s' is in the %s", noun,
                             listed ? listed->name : table->name,
                             listed ? "spec but not in the model" : "model but not in the spec");
        if (strcmp(listed->name, table->name) != 0)
            return kjti_fail(err, KJT_ERR_INVALID, "the spec lists %s table '%s' where the model has '%s'",
                             noun, listed->name, table->name);
        const char *field = differing_field(listed, table, kind, states_policy(given, listed));
        if (field)
            return kjti_fail(err, KJT_ERR_INVALID, "the spec and the model differ in the %s of table '%s'",
                             field, table->name);
    }
}

/* Their order means nothing. */
static kjt_status check_positions(const kjti_model_spec *given, const kjti_model_spec *actual, kjt_error *err)
{
    const int64_t count = actual->num_position_weights;
    const char **features = kjti_alloc(count, sizeof *features, err);
    if (!features)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < count; i++)
        features[i] = actual->position_weights[i].feature;
    kjti_name_index index;
    kjt_status status = kjti_name_index_init(&index, features, count, err);
    bool same = given->num_position_weights == count;
    for (int64_t i = 0; status == KJT_OK && same && i < count; i++) {
        const int64_t at = kjti_name_index_find(&index, given->position_weights[i].feature);
        same = at >= 0 && given->position_weights[i].max_length == actual->position_weights[at].max_length;
    }
    if (status == KJT_OK && !same)
        status = kjti_fail(err, KJT_ERR_INVALID, "the spec and the model differ in their position_weights");
    kjti_name_index_free(&index);
    kjt_free(features);
    return status;
}

static kjt_status check_agreement(const kjti_model_spec *given, const kjti_model_spec *actual, kjt_error *err)
{
    KJTI_TRY(check_tables(given, actual, KJT_KIND_BAG, err));
    KJTI_TRY(check_tables(given, actual, KJT_KIND_SEQUENCE, err));
    if (given->weighted != actual->weighted)
        return kjti_fail(err, KJT_ERR_INVALID, "the %s is weighted, but the %s is not",
                         given->weighted ? "spec" : "model", given->weighted ? "model" : "spec");
    return check_positions(given, actual, err);
}

kjt_status kjti_model_merge_spec(const kjt_spec *given, const kjti_model_spec *actual, kjt_spec **spec,
                                 kjt_error *err)
{
    if (given && given->model.num_tables > 0)
        KJTI_TRY(check_agreement(&given->model, actual, err));
    return kjti_spec_with_model(given, actual, spec, err);
}

kjt_status kjti_take_policies(const kjti_model_spec *from, kjti_model_spec *model, kjti_arena *arena,
                              kjt_error *err)
{
    kjt_table_desc *tables = kjti_arena_copy(arena, model->tables, model->num_tables, sizeof *tables, err);
    if (!tables)
        return KJT_ERR_NO_MEMORY;
    int64_t positions[KJT_KIND_SEQUENCE + 1] = {0};
    for (int64_t t = 0; t < model->num_tables; t++) {
        const kjt_table_desc *listed = next_table(from, model->kinds[t], &positions[model->kinds[t]]);
        if (!listed || strcmp(listed->name, tables[t].name) != 0)
            continue;
        if (states_policy(from, listed))
            tables[t].bad_ids = listed->bad_ids;
        if (listed->vocabulary && tables[t].vocabulary &&
            (from->stated[listed - from->tables] & KJTI_STATES_ROWS))
            tables[t].num_embeddings = listed->num_embeddings;
    }
    model->tables = tables;
    return KJT_OK;
}

/* ---- Creation ---- */

static kjt_status assemble_from(const kjt_model_desc *desc, kjti_arena *arena, kjt_model **model,
                                kjt_error *err)
{
    static const kjt_collection_desc none;
    const kjt_collection_desc *bags = desc->ebc ? kjt_ebc_describe(desc->ebc) : &none;
    const kjt_collection_desc *sequences = desc->ec ? kjt_ec_describe(desc->ec) : &none;
    const int64_t count = bags->num_tables + sequences->num_tables;
    kjt_table **tables = kjti_arena_alloc(arena, count, sizeof(kjt_table *), err);
    kjt_table_desc *descs = kjti_arena_alloc(arena, count, sizeof *descs, err);
    kjt_table_kind *kinds = kjti_arena_alloc(arena, count, sizeof *kinds, err);
    kjti_position_spec *positions =
        kjti_arena_alloc(arena, bags->num_position_features, sizeof *positions, err);
    if (!tables || !descs || !kinds || !positions)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        kinds[i] = i < bags->num_tables ? KJT_KIND_BAG : KJT_KIND_SEQUENCE;
        tables[i] = i < bags->num_tables ? bags->tables[i] : sequences->tables[i - bags->num_tables];
        descs[i] = *kjt_table_describe(tables[i]);
    }
    for (int64_t i = 0; i < bags->num_position_features; i++)
        positions[i] = (kjti_position_spec){bags->position_features[i], bags->position_weights[i].count};

    const kjti_model_spec actual = {
        .tables = descs,
        .kinds = kinds,
        .num_tables = count,
        .weighted = bags->flags & KJT_COLLECTION_WEIGHTED,
        .position_weights = positions,
        .num_position_weights = bags->num_position_features,
    };
    kjt_spec *spec = NULL;
    KJTI_TRY(kjti_model_merge_spec(desc->spec, &actual, &spec, err));
    const kjt_status status = kjti_model_assemble(spec, tables, bags->position_weights, model, err);
    kjt_spec_free(spec);
    return status;
}

/* A file has no place for a selection, and must not come back with other columns. */
static kjt_status check_whole(const kjt_ebc *given, const kjt_ebc *whole, kjt_error *err)
{
    const int64_t count = given ? kjt_ebc_num_outputs(given) : 0;
    bool same = count == (whole ? kjt_ebc_num_outputs(whole) : 0);
    for (int64_t i = 0; same && i < count; i++)
        same = strcmp(kjt_ebc_output(given, i)->name, kjt_ebc_output(whole, i)->name) == 0;
    if (!same)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "ebc is a selection of outputs; a model needs the whole collection");
    return KJT_OK;
}

static kjt_status check_unreserved(const char *const *names, int64_t count, kjt_error *err)
{
    for (int64_t i = 0; i < count; i++)
        if (kjti_starts_with(names[i], KJTI_RESERVED))
            return kjti_fail(err, KJT_ERR_INVALID,
                             "the name '%s' starts with '" KJTI_RESERVED "', which is reserved", names[i]);
    return KJT_OK;
}

kjt_status kjti_model_attach_given(kjt_model *model, const kjt_model_desc *desc, kjt_error *err)
{
    KJTI_TRY(kjti_model_attach(model, desc, err));
    KJTI_TRY(check_unreserved(model->extra_index.names, desc->num_extras, err));
    return check_unreserved(desc->metadata_keys, desc->num_metadata, err);
}

static kjt_status complete(kjt_model *model, const kjt_model_desc *desc, kjt_error *err)
{
    KJTI_TRY(check_whole(desc->ebc, model->desc.ebc, err));
    KJTI_TRY(kjti_model_attach_given(model, desc, err));
    KJTI_TRY(kjti_record_attach(model, desc, err));
    model->release = desc->release;
    model->release_context = desc->release_context;
    return KJT_OK;
}

kjt_status kjt_model_create(const kjt_model_desc *desc, kjt_model **model, kjt_error *err)
{
    kjt_model_desc given;
    KJTI_TRY(kjti_read_desc(desc, &given, sizeof given, err));
    KJTI_TRY(kjti_check_flags(given.flags, KJT_MODEL_COPY_EXTRAS, err));
    KJTI_REQUIRE(model, err);
    if (!given.ebc && !given.ec)
        return kjti_fail(err, KJT_ERR_INVALID, "a model needs an ebc, an ec or both");
    kjti_arena arena = {0};
    kjt_model *made = NULL;
    kjt_status status = assemble_from(&given, &arena, &made, err);
    kjti_arena_free(&arena);
    if (status == KJT_OK)
        status = complete(made, &given, err);
    if (status == KJT_OK)
        *model = made;
    else
        kjt_model_free(made);
    return status;
}
