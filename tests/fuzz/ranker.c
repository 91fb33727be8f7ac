/* Networks with edited descriptions and tensors, and queries, whose two forms must agree. */
#include <math.h>
#include <stdio.h>

#include <kjt/rank.h>

#include "fuzz.h"

enum {
    MOST_TEXT = 1000,
    MOST_CANDIDATES = 6,
    MOST_COLUMNS = 5,
};

static kjt_model *train(kjt_network network)
{
    static const char json[] =
        "{\"labels\": [{\"name\": \"y\"}], \"dense\": [{\"name\": \"weight\", \"transform\": \"log\"}],"
        " \"features\": [{\"name\": \"a\"}, {\"name\": \"b\", \"split\": \"|\", \"default\": 1},"
        " {\"name\": \"c\", \"ids\": \"hash\", \"all_bits\": true}]}";
    char log[4000] = "y,weight,a,b,c\n";
    for (int i = 0; i < 100; i++)
        (void)sprintf(strchr(log, 0), "%d,%d,%d,%d|%d,%d\n", i % 3 == 0, i, i % 6, i % 4, i % 5, i % 7);
    const kjt_file_desc file = {sizeof file, .data = log, .size = (int64_t)strlen(log),
                                .flags = KJT_READ_DENSE | KJT_READ_LABELS};
    kjt_spec *spec = NULL;
    kjt_model *model = NULL;
    OK(kjt_spec_parse(json, sizeof json - 1, &spec, &err));
    kjt_fit_desc fit = {sizeof fit, spec, .network = network, .epochs = 1, .num_threads = 1};
    fit.hidden = kjt_i64((const int64_t[]){3, 2}, network >= KJT_NETWORK_DEEPFM ? 2 : 0);
    fit.dim = network == KJT_NETWORK_LINEAR ? 0 : 4;
    OK(kjt_reader_open(spec, &file, &fit.rows, &err));
    OK(kjt_fit(&fit, &model, NULL, &err));
    kjt_reader_free(fit.rows);
    kjt_spec_free(spec);
    return model;
}

/* ---- Edits ---- */

/* Now and then, with some of its words or numbers replaced. */
static const char *edit_text(input *in, const char *text)
{
    static const char *const words[] = {"",  "true", "false",  "null",   "[]",     "[2]",  "a",
                                        "b", "y",    "dlrm",   "dcn",    "fm",     "1e38", "-1",
                                        "0", "1",    "2",      "3",      "4",      "8192", "2, 2",
                                        "]", "\"",   "deepfm", "linear", "\\u0000"};
    const char *separators = " ,:\"[]{}";
    while (draw(in, 4) == 3) {
        const char *word = text + draw(in, (int64_t)strlen(text) % 256 + 1);
        while (word > text && !strchr(separators, word[-1]))
            word--;
        char *edited = scratch(MOST_TEXT, 1);
        (void)snprintf(edited, MOST_TEXT, "%.*s%s%s", (int)(word - text), text, words[draw(in, COUNT(words))],
                       word + strcspn(word, separators));
        text = edited;
    }
    return text;
}

static const kjt_extra *draw_extra(input *in, const char *name, int64_t rows, int64_t cols)
{
    int64_t *shape = scratch(2, sizeof *shape);
    kjt_extra *extra = scratch(1, sizeof *extra);
    shape[0] = draw_near(in, rows) & 255;
    shape[1] = draw_near(in, cols) & 255;
    const int64_t size = 4 * shape[0] * kjti_max(shape[1], 1);
    char *data = scratch(size + 1, 1);
    memset(data + 1, draw(in, 256) == 255 ? 0xff : 0x3c, (size_t)size);
    *extra = (kjt_extra){sizeof *extra, name, "F32", shape, 1 + (shape[1] > 0), data + 1, size};
    return extra;
}

static void edit_network(input *in, kjt_model_desc *desc)
{
    static const char *const keys[] = {"rank.network", "rank.couples"};
    const char **values = scratch(2, sizeof *values);
    for (int64_t i = 0; i < desc->num_metadata; i++)
        if (strcmp(desc->metadata_keys[i], keys[0]) == 0)
            values[0] = edit_text(in, desc->metadata_values[i]);
    values[1] = edit_text(in, "[[\"a\", \"b\", 1], [\"b\", \"b\", 2]]");
    desc->metadata_keys = keys;
    desc->metadata_values = values;
    desc->num_metadata = COUNT(keys);

    const kjt_extra **extras = scratch(desc->num_extras + 1, sizeof(kjt_extra *));
    const int64_t edited = 255 - draw(in, 256);
    for (int64_t i = 0; i < desc->num_extras; i++) {
        const kjt_extra *sound = desc->extras[i];
        extras[i] = i == edited ? draw_extra(in, sound->name, sound->size / 4, 0) : sound;
    }
    extras[desc->num_extras++] = draw_extra(in, keys[1], 8, 0);
    desc->extras = extras;
}

/* For fields of dim 4. */
static void draw_torchrecs(input *in, kjt_model_desc *desc)
{
    enum {
        DLRM = 1,
        DCN = 2,
        DEEPFM = 4
    };
    static const struct {
        int models;
        const char *name;
        int64_t rows, cols;
    } tensors[] = {
        {DLRM | DCN, "dense_arch.model._mlp.0._linear.weight", 4, 1},
        {DLRM | DCN, "dense_arch.model._mlp.0._linear.bias", 4},
        {DCN, "inter_arch.crossnet.V_kernels.0", 2, 16},
        {DCN, "inter_arch.crossnet.W_kernels.0", 16, 2},
        {DCN, "inter_arch.crossnet.bias.0", 16},
        {DLRM, "over_arch.model.0._mlp.0._linear.weight", 3, 10},
        {DCN, "over_arch.model.0._mlp.0._linear.weight", 3, 16},
        {DLRM | DCN, "over_arch.model.0._mlp.0._linear.bias", 3},
        {DLRM | DCN, "over_arch.model.1.weight", 1, 3},
        {DLRM | DCN, "over_arch.model.1.bias", 1},
        {DEEPFM, "dense_arch.model.0.weight", 4, 1},
        {DEEPFM, "dense_arch.model.0.bias", 4},
        {DEEPFM, "inter_arch.deep_fm.dense_module.0.weight", 3, 16},
        {DEEPFM, "inter_arch.deep_fm.dense_module.0.bias", 3},
        {DEEPFM, "over_arch.model.0.weight", 1, 8},
        {DEEPFM, "over_arch.model.0.bias", 1},
    };
    const int model = 1 << draw(in, 3);
    const kjt_extra **extras = scratch(COUNT(tensors), sizeof(kjt_extra *));
    desc->extras = extras;
    desc->num_extras = desc->num_metadata = 0;
    for (int64_t i = 0; i < COUNT(tensors); i++)
        if (((tensors[i].models & model) != 0) != (draw(in, 256) == 255))
            extras[desc->num_extras++] = draw_extra(in, tensors[i].name, tensors[i].rows, tensors[i].cols);
}

/* ---- Queries ---- */

static kjt_array draw_values(input *in, int64_t count)
{
    static const kjt_type types[] = {KJT_I64, KJT_I32, KJT_U64, KJT_F32, KJT_F64};
    static const double odd[] = {NAN, INFINITY, -1, 0.5, 1e30};
    const kjt_type type = types[draw(in, COUNT(types))];
    void *data = scratch(count, (size_t)kjti_type_size(type));
    for (int64_t i = 0; i < count; i++) {
        const int64_t integer = draw_near(in, draw(in, 8));
        const double number = draw(in, 16) == 15 ? odd[draw(in, COUNT(odd))] : (double)integer;
        if (type == KJT_F32)
            ((float *)data)[i] = (float)number;
        else if (type == KJT_F64)
            ((double *)data)[i] = number;
        else
            kjti_set_int(data, type == KJT_I32 ? KJT_I32 : KJT_I64, i, integer);
    }
    return (kjt_array){data, count, type};
}

/* Also gives the same cells as fields, one in each row of a matrix that has MOST_COLUMNS. */
static kjt_column draw_column(input *in, int64_t count, kjt_field *fields)
{
    static const char *const cells[] = {"1", "2", "", NULL, "3|4", " 5 ", "x", "1.5", "-1", "|"};
    const char *name = draw_name(in);
    const int64_t form = draw(in, 3);
    const char **texts = scratch(count + 1, sizeof *texts);
    int64_t *offsets = scratch(count + 1, sizeof *offsets);
    for (int64_t i = 0; i < count; i++) {
        texts[i] = form == 2 ? cells[draw(in, COUNT(cells))] : NULL;
        offsets[i + 1] = offsets[i] + (form == 1 ? draw(in, 4) : form == 0);
    }
    const kjt_array values = draw_values(in, offsets[count]);
    for (int64_t i = 0; i < count; i++) {
        const kjt_array own = {kjti_advance(values.data, offsets[i] * kjti_type_size(values.type)),
                               offsets[i + 1] - offsets[i], values.type};
        fields[i * MOST_COLUMNS] = form == 2 ? kjt_text_field(name, texts[i]) : kjt_values_field(name, own);
    }
    return form == 2   ? kjt_text_column(name, texts)
           : form == 1 ? kjt_list_column(name, values, kjt_i64(offsets, count + 1))
                       : kjt_values_column(name, values);
}

static void ask(input *in, kjt_scorer *scorer)
{
    kjt_field shared[MOST_COLUMNS], fields[MOST_CANDIDATES][MOST_COLUMNS];
    kjt_column columns[MOST_COLUMNS];
    kjt_candidate candidates[MOST_CANDIDATES];
    kjt_query query = {sizeof query, shared, draw(in, 3), draw(in, MOST_CANDIDATES) + 1, columns};
    query.num_columns = draw(in, MOST_COLUMNS);
    for (int64_t c = 0; c < query.num_shared; c++)
        (void)draw_column(in, 1, &shared[c]);
    for (int64_t c = 0; c < query.num_columns; c++)
        columns[c] = draw_column(in, query.num_candidates, (kjt_field *)fields + c);
    for (int64_t i = 0; i < query.num_candidates; i++)
        candidates[i] = (kjt_candidate){fields[i], query.num_columns};

    float all[MOST_CANDIDATES], best[MOST_CANDIDATES];
    int64_t positions[MOST_CANDIDATES];
    const bool is_sound = accepted(kjt_scorer_score(scorer, &query, all, &err));
    query.num_columns = 0;
    query.candidates = candidates;
    HOLDS(accepted(kjt_scorer_top_k(scorer, &query, MOST_CANDIDATES, positions, best, &err)) == is_sound);
    for (int64_t i = 0; is_sound && i < query.num_candidates; i++)
        HOLDS(best[i] == all[positions[i]] || (isnan(best[i]) && isnan(all[positions[i]])));
}

void fuzz_ranker(input *in)
{
    static kjt_model *trained[KJT_NETWORK_DCN + 1];
    const kjt_network network = (kjt_network)draw(in, COUNT(trained));
    if (!trained[network])
        trained[network] = train(network ? network : KJT_NETWORK_FM);
    kjt_model_desc desc = *kjt_model_describe(trained[network]);
    desc.recorded_batch = NULL;
    desc.recorded_pooled = (kjt_matrix){0};
    (network ? edit_network : draw_torchrecs)(in, &desc);

    kjt_model *model = NULL;
    kjt_ranker *ranker = NULL;
    kjt_scorer *scorer = NULL;
    cap_memory(8 << 20);
    if (accepted(kjt_model_create(&desc, &model, &err)) &&
        accepted(kjt_ranker_create(model, &ranker, &err))) {
        OK(kjt_scorer_create(ranker, 1, &scorer, &err));
        ask(in, scorer);
        ask(in, scorer);
    }
    kjt_scorer_free(scorer);
    kjt_ranker_free(ranker);
    kjt_model_free(model);
}
