/* The spec: JSON that says how columns become features, and which tables read them. docs/spec.md lists its
 * fields. A spec never changes, so threads may share it. Objects made from a spec keep it alive.
 */
#ifndef KJT_SPEC_H
#define KJT_SPEC_H

#include <kjt/table.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KJT_MAX_SPEC_BYTES 67108864
#define KJT_MAX_JOINS 64
#define KJT_MAX_SIDE_BYTES (INT64_C(1) << 35) /* one side table, once encoded */

typedef struct kjt_spec kjt_spec;

/* Which collection a table belongs to. */
typedef enum kjt_table_kind {
    KJT_KIND_BAG = 0,
    KJT_KIND_SEQUENCE = 1,
} kjt_table_kind;

/* json is size bytes of UTF-8, and needs no terminator. The files of joins are read when something first
 * needs them, from the folder of path, or for text from the folder that is now the current one. */
kjt_status kjt_spec_parse(const char *json, int64_t size, kjt_spec **spec, kjt_error *err);
kjt_status kjt_spec_load(const char *path, kjt_spec **spec, kjt_error *err);
void kjt_spec_free(kjt_spec *spec);

/* The spec with every default spelled out. Free the text with kjt_free. */
kjt_status kjt_spec_to_json(const kjt_spec *spec, char **json, kjt_error *err);

/* Each gives the name at this index of the spec's list, or NULL if there is none. */
const char *kjt_spec_feature_name(const kjt_spec *spec, int64_t index);
const char *kjt_spec_dense_name(const kjt_spec *spec, int64_t index);
const char *kjt_spec_label_name(const kjt_spec *spec, int64_t index);
const char *kjt_spec_join_name(const kjt_spec *spec, int64_t index);

int64_t kjt_spec_num_tables(const kjt_spec *spec);
/* A table's description, with every default filled in and no data. NULL if there is no such index. */
const kjt_table_desc *kjt_spec_table(const kjt_spec *spec, int64_t index);
/* KJT_KIND_BAG if there is no such index. */
kjt_table_kind kjt_spec_table_kind(const kjt_spec *spec, int64_t index);

/* A spec that reads rows as this one does, with the same side tables, and lists no tables. */
kjt_status kjt_spec_without_tables(const kjt_spec *spec, kjt_spec **bare, kjt_error *err);

/* Whether the pooled collection uses the batch's weights. */
bool kjt_spec_is_weighted(const kjt_spec *spec);

#ifdef __cplusplus
}
#endif

#endif
