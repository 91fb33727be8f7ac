#include "rank/shop.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    NUM_ITEMS = 40,
    LOG_ROWS = 400,
    MOST_CELL = 32,
    MOST_ITEMS = 3, /* in a list */
};

enum {
    USER,
    CITY,
    WHEN,
    HISTORY,
    AGE,
    ITEM,
    TAGS,
    BID,
    TAG_WEIGHTS,
    NUM_COLUMNS
};

static const char *const NAMES[] = {"user", "city", "when", "history",    "age",
                                    "item", "tags", "bid",  "tag_weights"};

#define COMMON                                                                                               \
    "\"labels\": [{\"name\": \"click\"}],"                                                                   \
    "\"joins\": [{\"name\": \"items\", \"file\": \"items.csv\", \"on\": \"item\"}],"                         \
    "\"dense\": [{\"name\": \"age\"}, {\"name\": \"bid\", \"transform\": \"log\"},"                          \
    "            {\"name\": \"price\", \"from\": \"items\"}],"

static const char *const SPECS[] = {
    "{" COMMON "\"features\": [{\"name\": \"user\"}, {\"name\": \"item\"},"
    "  {\"name\": \"city\", \"ids\": \"hash\", \"all_bits\": true},"
    "  {\"name\": \"hour\", \"column\": \"when\", \"ids\": \"time\", \"part\": \"hour\"},"
    "  {\"name\": \"history\", \"split\": \"|\"}, {\"name\": \"tags\", \"split\": \"|\"},"
    "  {\"name\": \"genres\", \"from\": \"items\", \"split\": \"|\", \"default\": 9}]}",
    "{" COMMON "\"features\": [{\"name\": \"user\"}, {\"name\": \"item\"},"
    "  {\"name\": \"city\", \"ids\": \"hash\", \"buckets\": 50},"
    "  {\"name\": \"hour\", \"column\": \"when\", \"ids\": \"time\", \"part\": \"hour\"},"
    "  {\"name\": \"history\", \"split\": \"|\", \"keep_last\": 2},"
    "  {\"name\": \"tags\", \"split\": \"|\", \"weight_column\": \"tag_weights\"},"
    "  {\"name\": \"genres\", \"from\": \"items\", \"split\": \"|\"},"
    "  {\"name\": \"place\", \"cross\": [\"city\", \"hour\"], \"buckets\": 50},"
    "  {\"name\": \"taste\", \"cross\": [\"user\", \"genres\"], \"buckets\": 50}],"
    "\"tables\": [{\"name\": \"items\", \"num_embeddings\": 50, \"embedding_dim\": 24, \"pooling\": \"mean\","
    "             \"feature_names\": [\"history\", \"item\"]},"
    "  {\"name\": \"rest\", \"num_embeddings\": 50, \"embedding_dim\": 24,"
    "   \"feature_names\": [\"user\", \"city\", \"hour\", \"place\", \"tags\", \"genres\", \"taste\"]}]}",
};

typedef struct row {
    char cells[NUM_COLUMNS][MOST_CELL];
} row;

static void draw_list(char *cell, int64_t count, int64_t end, double unit)
{
    for (int64_t i = 0; i < count; i++)
        cell += sprintf(cell, i ? "|%g" : "%g", unit * (double)random_below(end));
}

static row draw_row(int user, int64_t num_items)
{
    row made = {0};
    const int64_t num_tags = random_below(MOST_ITEMS + 1);
    (void)sprintf(made.cells[USER], "%d", user);
    (void)sprintf(made.cells[CITY], "%s", user % 2 ? "Zürich" : "Oslo");
    (void)sprintf(made.cells[WHEN], "2024-03-01 %02d:30:00", user);
    (void)sprintf(made.cells[HISTORY], "%d|%d|%d", user, user + 7, 2 * user);
    (void)sprintf(made.cells[AGE], "%d.5", 20 + user);
    draw_list(made.cells[ITEM], random_below(30) > 0, num_items, 1);
    draw_list(made.cells[TAGS], num_tags, num_items / 2, 1);
    draw_list(made.cells[TAG_WEIGHTS], num_tags, 8, 0.25);
    draw_list(made.cells[BID], random_below(10) > 0, 100, 0.1);
    return made;
}

static const row *candidates(void)
{
    row *rows = test_alloc(NUM_CANDIDATES, sizeof *rows);
    seed_random(2);
    for (int i = 0; i < NUM_CANDIDATES; i++)
        rows[i] = draw_row(3, NUM_ITEMS + 6);
    return rows;
}

static const char *text_of(const row *rows, int64_t count)
{
    char *text = test_alloc(count + 1, sizeof *rows), *end = text;
    for (int c = 0; c < NUM_COLUMNS; c++)
        end += sprintf(end, "%s,", NAMES[c]);
    end += sprintf(end, "click\n");
    for (const row *each = rows; each < rows + count; each++) {
        for (int c = 0; c < NUM_COLUMNS; c++)
            end += sprintf(end, "%s,", each->cells[c]);
        end += sprintf(end, "%d\n", each->cells[ITEM][0] % 2);
    }
    return text;
}

const char *candidates_text(void)
{
    return text_of(candidates(), NUM_CANDIDATES);
}

/* So small a log gets no couples by itself. These are of shared features, of own ones, and of both. */
static void save_with_couples(const kjt_model *trained)
{
    static const int64_t num_cells = 256;
    float *weights = test_alloc(num_cells, sizeof *weights);
    for (int64_t i = 0; i < num_cells; i++)
        weights[i] = random_float() / 8;
    const kjt_extra cells = {sizeof cells, "rank.couples", "F32", &num_cells, 1, weights, 4 * num_cells};
    kjt_model_desc desc = *kjt_model_describe(trained);
    const kjt_extra **extras = test_alloc(desc.num_extras + 1, sizeof(kjt_extra *));
    memcpy(extras, desc.extras, (size_t)desc.num_extras * sizeof(kjt_extra *));
    extras[desc.num_extras++] = &cells;
    desc.extras = extras;
    desc.metadata_keys = (const char *[]){"rank.network", "rank.couples"};
    desc.metadata_values = (const char *[]){
        metadata_of(trained, "rank.network"),
        "[[\"user\", \"city\", 1.5], [\"history\", \"history\", 2], [\"history\", \"item\", 3],"
        " [\"genres\", \"user\", 4], [\"item\", \"tags\", 5], [\"tags\", \"tags\", 6]]"};
    desc.num_metadata = 2;
    kjt_model *model = NULL;
    OK(kjt_model_create(&desc, &model, &err));
    OK(kjt_model_save(model, "model", NULL, &err));
    kjt_model_free(model);
}

const char *metadata_of(const kjt_model *model, const char *key)
{
    const kjt_model_desc *desc = kjt_model_describe(model);
    int64_t i = 0;
    while (i < desc->num_metadata && strcmp(desc->metadata_keys[i], key) != 0)
        i++;
    ck_assert_int_lt(i, desc->num_metadata);
    return desc->metadata_values[i];
}

void train_shop(shop_spec which, kjt_network network)
{
    enter_test_folder();
    char catalogue[NUM_ITEMS * MOST_CELL] = "item,genres,price\n";
    for (int item = 0; item < NUM_ITEMS; item++)
        (void)sprintf(strchr(catalogue, 0), item % 3 ? "%d,%d|7,%d\n" : "%d,%d,%d\n", item, item % 5,
                      item % 11);
    write_bytes("items.csv", catalogue, (int64_t)strlen(catalogue));
    row *rows = test_alloc(LOG_ROWS, sizeof *rows);
    seed_random(1);
    for (int i = 0; i < LOG_ROWS; i++)
        rows[i] = draw_row(i % 12, NUM_ITEMS);

    kjt_fit_desc desc = {sizeof desc, spec_of(SPECS[which]), .network = network,
                         .epochs = 2, .batch_size = 32,      .lr = 0.1,
                         .l2 = -1,    .num_threads = 1};
    const int64_t hidden[] = {40, 12};
    desc.hidden = kjt_i64(hidden, network >= KJT_NETWORK_DEEPFM ? 2 : 0);
    OK(kjt_reader_open(desc.spec, TEXT(text_of(rows, LOG_ROWS), .flags = KJT_READ_DENSE | KJT_READ_LABELS),
                       &desc.rows, &err));
    kjt_model *model = NULL;
    OK(kjt_fit(&desc, &model, NULL, &err));
    save_with_couples(model);
    kjt_model_free(model);
    kjt_reader_free(desc.rows);
    ck_assert_int_eq(remove("items.csv"), 0); /* the model has its own copy */
}

/* ---- Objects ---- */

static void free_model(void *model)
{
    kjt_model_free(model);
}

static void free_ranker(void *ranker)
{
    kjt_ranker_free(ranker);
}

static void free_scorer(void *scorer)
{
    kjt_scorer_free(scorer);
}

kjt_model *model_at(const char *path, uint64_t flags)
{
    kjt_model *model = NULL;
    OK(kjt_model_load(path, &(kjt_load_options){sizeof(kjt_load_options), .flags = flags}, &model, &err));
    at_end_of_test(free_model, model);
    return model;
}

kjt_ranker *ranker_of(const kjt_model *model)
{
    kjt_ranker *ranker = NULL;
    OK(kjt_ranker_create(model, &ranker, &err));
    at_end_of_test(free_ranker, ranker);
    return ranker;
}

kjt_scorer *scorer_of(const kjt_ranker *ranker, int64_t num_threads)
{
    kjt_scorer *scorer = NULL;
    OK(kjt_scorer_create(ranker, num_threads, &scorer, &err));
    at_end_of_test(free_scorer, scorer);
    return scorer;
}

const float *scores_of_text(kjt_scorer *scorer, const kjt_spec *spec, const char *text)
{
    const whole_file file = read_whole(spec, TEXT(text, .flags = KJT_READ_DENSE));
    float *scores = test_alloc(kjt_tensor_batch_size(file.tensor), sizeof *scores);
    OK(kjt_scorer_score_batch(scorer, file.tensor, kjt_reader_dense(file.reader), scores, &err));
    return scores;
}

/* ---- Queries ---- */

static kjt_column texts_column(const row *rows, int column)
{
    const char **texts = test_alloc(NUM_CANDIDATES, sizeof *texts);
    for (int i = 0; i < NUM_CANDIDATES; i++)
        texts[i] = rows[i].cells[column];
    return kjt_text_column(NAMES[column], texts);
}

/* Lists of ids are integers. The others are doubles, so that NaN can stand for an empty cell. */
static kjt_column numbers_column(const row *rows, int column)
{
    const bool is_list = column == HISTORY || column == TAGS || column == TAG_WEIGHTS;
    double *numbers = test_alloc(NUM_CANDIDATES, MOST_ITEMS * sizeof *numbers);
    int64_t *ids = test_alloc(NUM_CANDIDATES, MOST_ITEMS * sizeof *ids);
    int32_t *offsets = test_alloc(NUM_CANDIDATES + 1, sizeof *offsets);
    int32_t count = 0;
    for (int i = 0; i < NUM_CANDIDATES; offsets[++i] = count) {
        char *rest = (char *)rows[i].cells[column];
        if (!*rest && !is_list)
            numbers[count++] = NAN;
        for (; *rest; rest += *rest == '|', count++)
            ids[count] = (int64_t)(numbers[count] = strtod(rest, &rest));
    }
    const bool is_integers = column == USER || column == HISTORY || column == TAGS;
    const kjt_array values = is_integers ? kjt_i64(ids, count) : kjt_f64(numbers, count);
    return is_list ? kjt_list_column(NAMES[column], values, kjt_i32(offsets, NUM_CANDIDATES + 1))
                   : kjt_values_column(NAMES[column], values);
}

static kjt_field field_of(const kjt_column *column, int64_t sample)
{
    if (column->texts)
        return kjt_text_field(column->name, column->texts[sample]);
    const int64_t first = column->offsets.count ? kjt_int_at(column->offsets, sample) : sample;
    kjt_array values = column->values;
    values.data = (const int64_t *)values.data + first;
    values.count = column->offsets.count ? kjt_int_at(column->offsets, sample + 1) - first : 1;
    return kjt_values_field(column->name, values);
}

static const kjt_field *fields_of(const kjt_column *columns, int64_t count, int64_t sample)
{
    kjt_field *fields = test_alloc(count + 1, sizeof *fields);
    for (int64_t c = 0; c < count; c++)
        fields[c] = field_of(&columns[c], sample);
    return fields;
}

kjt_query query_in_form(shop_spec spec, int form)
{
    const row *rows = candidates();
    kjt_column *columns = test_alloc(NUM_COLUMNS, sizeof *columns);
    for (int c = 0; c < NUM_COLUMNS; c++)
        columns[c] =
            form & AS_NUMBERS && c != CITY && c != WHEN ? numbers_column(rows, c) : texts_column(rows, c);
    const int64_t num_shared = form & SHARED ? ITEM : 0;
    const int64_t num_own = (spec == PLAIN_SPEC ? TAG_WEIGHTS : NUM_COLUMNS) - num_shared;
    kjt_query query = {sizeof query, fields_of(columns, num_shared, 0), num_shared, NUM_CANDIDATES};
    if (form & AS_COLUMNS) {
        query.columns = columns + num_shared;
        query.num_columns = num_own;
        return query;
    }
    kjt_candidate *each = test_alloc(NUM_CANDIDATES, sizeof *each);
    for (int i = 0; i < NUM_CANDIDATES; i++)
        each[i] = (kjt_candidate){fields_of(columns + num_shared, num_own, i), num_own};
    query.candidates = each;
    return query;
}
