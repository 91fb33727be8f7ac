#include "spec/parse.h"
#include "support/reading.h"

static const char EVERYTHING[] =
    JSON({
    "header": true, "separator": "tab", "quote": "none", "decimal": ",", "encoding": "latin1",
    "labels": [{"name": "click", "column": 0, "default": 0}],
    "dense": [{"name": "price", "transform": "log", "shift": 0.1, "missing": ["NA", -1]}],
    "features": [
        {"name": "user", "buckets": 100, "wrap_int32": true, "default": 0, "drop_ids": [7, 3]},
        {"name": "tags", "ids": "hash", "buckets": 50, "seed": 9, "fold_case": true,
         "split": ",", "brackets": true, "weight_column": "w", "keep_last": 4},
        {"name": "age", "ids": "number", "boundaries": [0.30000000000000004, 18]},
        {"name": "both", "cross": ["user", "age"], "buckets": 9007199254740993}
    ],
    "tables": [
        {"name": "user", "num_embeddings": 100, "embedding_dim": 8},
        {"name": "rest", "num_embeddings": 50, "embedding_dim": 8, "feature_names": ["tags", "both"],
         "kind": "sequence", "pooling": "mean", "bad_ids": "modulo", "padding_idx": -1,
         "weight_init_min": -0.5, "weight_init_max": 2, "data_type": "int4",
         "row_layout": "tbe", "row_alignment": 16}
    ],
    "position_weights": [{"feature": "tags", "max_length": 4}]
});

static const char *json_of(const kjt_spec *spec)
{
    char *json = NULL;
    OK(kjt_spec_to_json(spec, &json, &err));
    at_end_of_test(kjt_free, json);
    return json;
}

TEST(tables_have_their_defaults_filled_in)
{
    const kjt_spec *spec = spec_of(EVERYTHING);
    const kjt_table_desc *user = kjt_spec_table(spec, 0);
    ck_assert(user->num_features == 1 && strcmp(user->feature_names[0], "user") == 0);
    ck_assert(user->padding_idx == -1 && user->row_stride == 32 && user->init_max == 0.1F);

    const kjt_table_desc *rest = kjt_spec_table(spec, 1);
    ck_assert(rest->pooling == KJT_POOL_MEAN && rest->bad_ids == KJT_BAD_ID_MODULO &&
              rest->padding_idx == 49);
    ck_assert(rest->format == KJT_ROW_INT4 && rest->layout == KJT_LAYOUT_TBE && rest->row_stride == 16);
    ck_assert(rest->init_min == -0.5F && rest->init_max == 2);
    ck_assert(kjt_spec_table_kind(spec, 1) == KJT_KIND_SEQUENCE && kjt_spec_is_weighted(spec));
    ck_assert(kjt_spec_num_tables(spec) == 2 && !kjt_spec_table(spec, 2));
}

TEST(json_spells_out_every_default)
{
    ck_assert_str_eq(json_of(SPEC({"features": [{"name": "a"}],
                                   "tables": [{"name": "a", "num_embeddings": 4, "embedding_dim": 2}]})),
        "{\n  \"header\": true,\n  \"separator\": null,\n  \"quote\": \"\\\"\",\n  \"decimal\": null,\n"
        "  \"encoding\": \"UTF-8\",\n  \"labels\": [],\n  \"dense\": [],\n  \"features\": [\n"
        "    {\"name\": \"a\", \"column\": \"a\", \"ids\": \"int\", \"buckets\": null, "
        "\"wrap_int32\": false, "
        "\"missing\": [], \"split\": null, \"brackets\": false, \"weight_column\": null, "
        "\"weight_separator\": null, \"keep_ids\": null, \"drop_ids\": null, \"keep_first\": null, "
        "\"keep_last\": null, \"default\": null}\n  ],\n  \"tables\": [\n"
        "    {\"name\": \"a\", \"num_embeddings\": 4, \"embedding_dim\": 2, \"feature_names\": [\"a\"], "
        "\"kind\": \"bag\", \"pooling\": \"sum\", \"bad_ids\": \"error\", \"padding_idx\": null, "
        "\"weight_init_min\": -0.5, \"weight_init_max\": 0.5, \"data_type\": \"fp32\", "
        "\"row_layout\": \"torch\", \"row_stride\": 8, \"row_alignment\": 1}\n  ],\n"
        "  \"position_weights\": [],\n  \"weighted\": false\n}\n");
}

TEST(json_round_trips_exactly)
{
    const char *json = json_of(spec_of(EVERYTHING));
    ck_assert_str_eq(json_of(spec_of(json)), json);
    ck_assert(strstr(json, "9007199254740993") && strstr(json, "0.30000000000000004") &&
              strstr(json, "\"shift\": 0.1}"));
}

TEST(a_spec_takes_another_model)
{
    const kjt_spec *base = spec_of(EVERYTHING);
    kjt_table_desc tables[] = {*kjt_spec_table(base, 0), *kjt_spec_table(base, 1)};
    tables[0].format = KJT_ROW_FP16;
    tables[0].row_stride = 0;
    kjti_model_spec model = base->model;
    model.tables = tables;

    for (int with_inputs = 0; with_inputs < 2; with_inputs++) {
        kjt_spec *spec = NULL;
        OK(kjti_spec_with_model(with_inputs ? base : NULL, &model, &spec, &err));
        ck_assert(kjt_spec_table(spec, 0)->format == KJT_ROW_FP16 &&
                  kjt_spec_table(spec, 0)->row_stride == 16);
        ck_assert(kjt_spec_table(spec, 1)->padding_idx == 49 &&
                  spec->model.position_weights[0].max_length == 4);
        ck_assert_int_eq(spec->num_features, with_inputs ? 4 : 0);
        kjt_spec_free(spec);
    }
    tables[0].name = "\xff";
    FAILS(kjti_spec_with_model(NULL, &model, &(kjt_spec *){NULL}, &err), KJT_ERR_INVALID, "not UTF-8");
}

#define FEATURE_JSON(...) "{\"features\": [{\"name\": \"a\", " #__VA_ARGS__ "}]}"
#define TABLE_JSON(...)                                                                                      \
    "{\"features\": [{\"name\": \"a\"}], \"tables\": [{\"name\": \"a\", \"num_embeddings\": 4, "             \
    "\"embedding_dim\": 3, " #__VA_ARGS__ "}]}"

typedef struct fault {
    const char *json;
    const char *message;
} fault;

static const fault FAULTS[] = {
    {"{\n\"features\": [,]}", "not valid JSON: line 2, column 14"},
    {"{\"header\": true, \"header\": false}", "duplicate"},
    {"[]", "a spec is a JSON object"},
    {"{\"feature\": []}", "unknown field \"feature\"; the fields that apply here are: header,"},
    {"{\"features\": [\"a\"]}", "\"features\" must be a list of objects"},
    {"{\"features\": [{}]}", "features[0]: \"name\" is required"},
    {"{\"features\": [{\"name\": \"a\"}, {\"name\": \"a\"}]}",
     "features[1] ('a'): an earlier feature has the same"},
    {"{\"dense\": [{\"name\": \"a\"}, {\"name\": \"a\"}]}", "\"dense\" has 'a' twice"},
    {"{\"header\": false, \"features\": [{\"name\": \"a\"}]}", "\"column\" must be a position"},
    {"{\"separator\": \"comma\"}", "the very characters"},
    {"{\"separator\": \"\\\"\"}", "both the separator and the quote"},
    {"{\"encoding\": \"UTF-8//IGNORE\"}", "not the name of an encoding"},
    {FEATURE_JSON("bucket": 5), "features[0] ('a'): unknown field \"bucket\""},
     {FEATURE_JSON("seed": 5), "unknown field \"seed\""},
      {FEATURE_JSON("ids": "text"), "\"ids\" is \"text\", not one of: int, hex, hash, number"},
       {FEATURE_JSON("ids": "hash"), "\"buckets\" is required, or \"all_bits\""},
        {FEATURE_JSON("buckets": 0), "\"buckets\" is 0, but must be at least 1"},
         {FEATURE_JSON("buckets": "5"), "\"buckets\" must be an integer"},
          {FEATURE_JSON("column": 3), "must state \"header\""},
           {FEATURE_JSON("split": ""), "\"split\" is empty"},
            {FEATURE_JSON("keep_first": 1, "keep_last": 1), "not both"},
             {FEATURE_JSON("ids": "number", "boundaries": [2, 2]), "finite and rising"},
              {FEATURE_JSON("cross": ["a", "a"], "buckets": 2), "not an earlier feature"},
               {TABLE_JSON("feature_names": ["b"]),
                           "tables[0] ('a'): it reads 'b', but no feature has that name"},
                {TABLE_JSON("padding_idx": 4), "padding_idx is 4"},
                 {TABLE_JSON("data_type": "int4"), "table 'a'"},
                  {TABLE_JSON("row_stride": 20, "row_alignment": 16), "no multiple"},
                   {JSON({"features": [{"name": "a", "buckets": 5}],
           "tables": [{"name": "a", "num_embeddings": 4, "embedding_dim": 2}]}),
                                       "feature 'a' has 5 buckets, but \"num_embeddings\" is 4"},
};

TEST_EACH(a_bad_spec_is_explained, COUNT(FAULTS))
{
    kjt_spec *spec = NULL;
    const char *json = FAULTS[_i].json;
    FAILS(kjt_spec_parse(json, (int64_t)strlen(json), &spec, &err), KJT_ERR_FORMAT, FAULTS[_i].message);
}

TEST(a_spec_may_begin_with_a_byte_order_mark)
{
    ck_assert(kjt_spec_is_weighted(spec_of("\xef\xbb\xbf{\"weighted\": true}")));
}

TEST(a_spec_file_is_named_in_errors)
{
    kjt_spec *spec = NULL;
    FAILS(kjt_spec_load("no-such-spec.json", &spec, &err), KJT_ERR_IO, "no-such-spec.json: cannot open");
}

static kjt_status parse_and_write(void *context)
{
    (void)context;
    kjt_spec *spec = NULL;
    char *json = NULL;
    kjt_status status = kjt_spec_parse(EVERYTHING, sizeof EVERYTHING - 1, &spec, &err);
    if (status == KJT_OK)
        status = kjt_spec_to_json(spec, &json, &err);
    kjt_free(json);
    kjt_spec_free(spec);
    return status;
}

TEST(specs_survive_refused_allocations)
{
    ck_assert_int_gt(refuse_each_allocation(parse_and_write, NULL), 10);
}
