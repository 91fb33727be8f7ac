/* From a tensor to a record batch that points into it.
 *
 * A consumer may move any child out and release it later than its parent. So every schema and array of the
 * tree holds a reference to the memory that they share, and every array one to the tensor.
 */
#include <stdio.h>

#include <kjt/arrow.h>

#include "core/names.h"
#include "jagged/tensor.h"
#include "text/tokens.h"

typedef struct node {
    struct ArrowSchema schema;
    struct ArrowArray array;
    const void *buffers[2];
    struct ArrowSchema *child_schemas[2];
    struct ArrowArray *child_arrays[2];
    char format[16];
} node;

typedef struct tree {
    kjti_refcount references;
    kjt_tensor *tensor;
    const char **names;
    int64_t *identity; /* dictionary indices for the keys that map each sample to itself */
    struct ArrowSchema **column_schemas;
    struct ArrowArray **column_arrays;
    int64_t num_nodes;
    node nodes[];
} tree;

static void release_tree(tree *t)
{
    if (!kjti_release(&t->references))
        return;
    kjt_free(t->column_arrays);
    kjt_free(t->column_schemas);
    kjt_free(t->identity);
    kjt_free(t->names);
    kjt_free(t);
}

static void release_schema(struct ArrowSchema *schema)
{
    for (int64_t i = 0; i < schema->n_children; i++)
        if (schema->children[i]->release)
            schema->children[i]->release(schema->children[i]);
    if (schema->dictionary && schema->dictionary->release)
        schema->dictionary->release(schema->dictionary);
    schema->release = NULL;
    release_tree(schema->private_data);
}

static void release_array(struct ArrowArray *array)
{
    for (int64_t i = 0; i < array->n_children; i++)
        if (array->children[i]->release)
            array->children[i]->release(array->children[i]);
    if (array->dictionary && array->dictionary->release)
        array->dictionary->release(array->dictionary);
    array->release = NULL;
    tree *t = array->private_data;
    kjt_tensor_free(t->tensor);
    release_tree(t);
}

/* ---- Building the tree ---- */

/* data is NULL for the types that have no buffer but validity. Nothing is null, but fields are nullable, as
 * Arrow's are by default, so that these types equal the ones that other programs make. */
static node *add_node(tree *t, const char *format, const char *name, int64_t length, const void *data)
{
    node *n = &t->nodes[t->num_nodes++];
    n->buffers[1] = data;
    n->schema = (struct ArrowSchema){.format = format,
                                     .name = name,
                                     .flags = ARROW_FLAG_NULLABLE,
                                     .children = n->child_schemas,
                                     .release = release_schema,
                                     .private_data = t};
    n->array = (struct ArrowArray){.length = length,
                                   .n_buffers = data ? 2 : 1,
                                   .buffers = n->buffers,
                                   .children = n->child_arrays,
                                   .release = release_array,
                                   .private_data = t};
    kjti_retain(&t->references);
    kjti_retain(&t->references);
    kjti_retain(&t->tensor->references);
    return n;
}

static node *add_child(node *parent, node *child)
{
    parent->schema.children[parent->schema.n_children++] = &child->schema;
    parent->array.children[parent->array.n_children++] = &child->array;
    return parent;
}

static node *add_values(tree *t, const kjti_feature *feature, const char *name)
{
    const char *format = t->tensor->type == KJT_F32 ? "f" : t->tensor->type == KJT_I64 ? "l" : "i";
    if (feature->width == 1)
        return add_node(t, format, name, feature->num_entries, feature->values);
    node *vectors = add_node(t, NULL, name, feature->num_entries, NULL);
    (void)snprintf(vectors->format, sizeof vectors->format, "+w:%d", (int)feature->width);
    vectors->schema.format = vectors->format;
    return add_child(vectors,
                     add_node(t, format, "item", feature->num_entries * feature->width, feature->values));
}

static node *add_entries(tree *t, const kjti_feature *feature)
{
    if (!t->tensor->weighted)
        return add_values(t, feature, "item");
    node *pairs = add_node(t, "+s", "item", feature->num_entries, NULL);
    add_child(pairs, add_values(t, feature, "value"));
    return add_child(pairs, add_node(t, "f", "weight", feature->num_entries, feature->weights));
}

/* With inverse indices every column is a dictionary, so that the schema does not vary from batch to batch. */
static node *add_column(tree *t, const kjti_feature *feature, const char *name)
{
    node *lists = add_node(t, "+L", name, feature->num_bags, feature->offsets);
    add_child(lists, add_entries(t, feature));
    if (!t->tensor->has_inverse)
        return lists;
    node *codes =
        add_node(t, "l", name, t->tensor->batch_size, feature->indirect ? feature->inverse : t->identity);
    codes->schema.dictionary = &lists->schema;
    codes->array.dictionary = &lists->array;
    return codes;
}

static kjt_status allocate_tree(const kjt_tensor *tensor, tree **made, kjt_error *err)
{
    int64_t num_nodes = 1;
    int64_t identity_size = 0;
    for (int64_t k = 0; k < tensor->num_keys; k++) {
        num_nodes += 2 + (tensor->features[k].width > 1) + 2 * tensor->weighted + tensor->has_inverse;
        if (tensor->has_inverse && !tensor->features[k].indirect)
            identity_size = tensor->batch_size;
    }
    tree *t = kjti_alloc_zeroed(1, sizeof *t + (size_t)num_nodes * sizeof(node), err);
    if (!t)
        return KJT_ERR_NO_MEMORY;
    atomic_init(&t->references, 1);
    t->tensor = (kjt_tensor *)tensor;
    t->names = kjti_copy_names(tensor->keys, tensor->num_keys, err);
    t->identity = kjti_alloc(identity_size, sizeof *t->identity, err);
    t->column_schemas = kjti_alloc(tensor->num_keys, sizeof *t->column_schemas, err);
    t->column_arrays = kjti_alloc(tensor->num_keys, sizeof *t->column_arrays, err);
    if (!t->names || !t->identity || !t->column_schemas || !t->column_arrays) {
        release_tree(t);
        return KJT_ERR_NO_MEMORY;
    }
    for (int64_t sample = 0; sample < identity_size; sample++)
        t->identity[sample] = sample;
    *made = t;
    return KJT_OK;
}

kjt_status kjt_tensor_to_arrow(const kjt_tensor *tensor, struct ArrowSchema *schema, struct ArrowArray *array,
                               kjt_error *err)
{
    KJTI_REQUIRE(tensor, err);
    KJTI_REQUIRE(schema, err);
    KJTI_REQUIRE(array, err);
    KJTI_TRY(kjti_require_samples(tensor, err));
    for (int64_t k = 0; k < tensor->num_keys; k++)
        if (!kjti_is_utf8(kjti_span_of(tensor->keys[k])))
            return kjti_fail(err, KJT_ERR_INVALID, "key '%s' is not UTF-8, as a name in Arrow must be",
                             tensor->keys[k]);
    tree *t = NULL;
    KJTI_TRY(allocate_tree(tensor, &t, err));
    node *batch = add_node(t, "+s", "", tensor->batch_size, NULL);
    batch->schema.flags = 0;
    batch->schema.children = t->column_schemas;
    batch->array.children = t->column_arrays;
    for (int64_t k = 0; k < tensor->num_keys; k++)
        add_child(batch, add_column(t, &tensor->features[k], t->names[k]));
    *schema = batch->schema;
    *array = batch->array;
    release_tree(t);
    return KJT_OK;
}
