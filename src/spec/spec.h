/* Inside a spec. */
#ifndef KJTI_SPEC_H
#define KJTI_SPEC_H

#include <kjt/spec.h>

#include "core/arena.h"
#include "jagged/bags.h"
#include "spec/dialect.h"
#include "spec/sides.h"
#include "text/lists.h"
#include "text/missing.h"

/* A column of the input: by header name, or by position if name is NULL. Position -1 is no column. */
typedef struct kjti_column {
    const char *name;
    int64_t position;
} kjti_column;

#define KJTI_NO_COLUMN ((kjti_column){NULL, -1})

static inline bool kjti_has_column(kjti_column column)
{
    return column.name || column.position >= 0;
}

/* Whether both are columns, and are named in the same way. */
static inline bool kjti_same_column(kjti_column a, kjti_column b)
{
    return a.name ? b.name && strcmp(a.name, b.name) == 0 : a.position >= 0 && a.position == b.position;
}

/* Where a feature or a number finds its cell. */
typedef int kjti_origin_of;
enum {
    KJTI_OF_ROW,
    KJTI_OF_ITEM, /* of the column that "explode" names */
    KJTI_OF_JOIN, /* and up: that of the first join, and of the others */
};

typedef struct kjti_feature_spec {
    const char *name;
    kjti_column column;
    kjti_id_rule ids;
    kjti_origin_of origin;
    kjti_missing missing;
    kjti_list_syntax list;
    kjti_column weight_column;
    kjti_span weight_separator; /* empty: tokens carry no weights */

    bool is_range;           /* of columns, from column on */
    kjti_column last_column; /* none: the rest of the row */
    bool flags;              /* the ids are the offsets of the range's true cells */

    bool is_cross; /* of two earlier features, with no column of its own */
    int64_t crossed[2];
    bool is_crossed;
    bool per_row;       /* rows are exploded, and it is the same for all items of one */
    int64_t side_index; /* among the features of its join, if it has one */

    /* Applied to each bag, in this order. */
    bool selects;
    kjti_selection selection;
    bool has_default;
    int64_t default_id;
} kjti_feature_spec;

static inline bool kjti_is_one_token(const kjti_feature_spec *feature)
{
    return (feature->list.split.size | feature->weight_separator.size) == 0;
}

/* A dense column or a label. */
typedef struct kjti_number_spec {
    const char *name;
    kjti_column column;
    kjti_origin_of origin;
    kjti_missing missing;
    bool is_label;
    bool has_default;
    double default_value;
    enum {
        KJTI_AS_IT_IS,
        KJTI_LOG,         /* log(max(x + shift, 1)) */
        KJTI_STANDARDIZE, /* (x + shift) / std */
        KJTI_THRESHOLD,
    } transform;
    double shift;
    double std;
    double threshold;
    const char *positive; /* the word that a label reads as 1, or NULL */
} kjti_number_spec;

/* A key is matched as its text would be hashed, so 12 and 12.0 are one key in any format. */
#define KJTI_KEY_RULE                                                                                        \
    {                                                                                                        \
        KJTI_IDS_HASH, .all_bits = true                                                                      \
    }

typedef struct kjti_join_spec {
    const char *name;
    const char *file;
    bool pad_short_rows;
    kjti_column on;
    bool on_item;
    kjti_column key;
    bool many;

    /* What reads the side table, as indices among the spec's features and its dense columns. */
    const int64_t *features;
    int64_t num_features;
    const int64_t *dense;
    int64_t num_dense;
    kjt_spec *side; /* reads the file: it has those, and the key as a last feature */
} kjti_join_spec;

typedef struct kjti_explode_spec {
    kjti_column column; /* none: each row is one sample */
    kjti_list_syntax list;
    kjti_span label_separator;
} kjti_explode_spec;

typedef struct kjti_position_spec {
    const char *feature;
    int64_t max_length;
} kjti_position_spec;

/* What a table's JSON said itself. A file may settle the rest. */
enum {
    KJTI_STATES_DATA_TYPE = 1,
    KJTI_STATES_ROW_LAYOUT = 2,
    KJTI_STATES_BAD_IDS = 4,
    KJTI_STATES_ROWS = 8,
};

/* The half of a spec that describes the model. */
typedef struct kjti_model_spec {
    const kjt_table_desc *tables;
    const kjt_table_kind *kinds; /* one for each table */
    const unsigned *stated;      /* likewise. kjti_spec_with_model needs none, and states everything */
    int64_t num_tables;
    bool weighted;
    const kjti_position_spec *position_weights;
    int64_t num_position_weights;
} kjti_model_spec;

struct kjt_spec {
    int format;     /* its place in KJTI_INPUT_FORMATS */
    bool is_sparse; /* libsvm or libffm, whose cells are lists of ID:VALUE */
    bool header;
    bool header_is_known; /* and not just the default */
    kjti_dialect dialect;

    kjti_explode_spec explode;
    kjti_join_spec *joins;
    int64_t num_joins;
    kjti_sides *sides; /* their tables, which specs made from this one share; NULL without joins */

    kjti_feature_spec *features;
    const char *const *feature_names;
    int64_t num_features;
    bool has_weights; /* whether tensors get weights: some feature reads them, or the model is weighted */
    const kjti_number_spec *dense;
    int64_t num_dense;
    const kjti_number_spec *labels;
    int64_t num_labels;

    kjti_model_spec model;

    kjti_refcount references;
    struct json_t *json; /* with every default spelled out. It owns the strings */
    kjti_arena arena;    /* owns the arrays */
};

/* Another reference, for kjt_spec_free. */
static inline kjt_spec *kjti_spec_retain(const kjt_spec *spec)
{
    kjti_retain(&spec->references);
    return (kjt_spec *)spec;
}

/* A join's side table that has these words, and is not yet indexed. */
static inline kjti_side_table kjti_side_table_of(const kjt_spec *spec, const kjti_join_spec *join,
                                                 const void *words, int64_t num_words)
{
    return (kjti_side_table){join->num_features, join->num_dense, spec->has_weights, words, num_words};
}

/* As kjt_spec_to_json, but for text that is not stored, and so may be of any size. */
kjt_status kjti_spec_text(const kjt_spec *spec, char **text, kjt_error *err);

/* The place of a format's name in kjti_format_names. */
kjt_status kjti_find_format(const char *name, int *index, kjt_error *err);

/* How a spec spells each enum value, by value. NULL ends each list. */
extern const char *const kjti_format_names[];
extern const char *const kjti_kind_names[];
extern const char *const kjti_pooling_names[];
extern const char *const kjti_bad_id_names[];
extern const char *const kjti_unknown_names[];
extern const char *const kjti_eviction_names[];
extern const char *const kjti_data_type_names[];
extern const char *const kjti_row_layout_names[];

#endif
