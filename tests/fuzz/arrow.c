/* Trees of Arrow arrays of any shape and content. The interface gives no sizes of buffers, so each is exactly
 * as long as its array says; all else may be wrong. */
#include "fuzz.h"

enum {
    MOST_DEPTH = 5,
    MOST_LENGTH = 6,
    TEXT_SIZE = 24,
};

typedef struct node {
    struct ArrowSchema schema;
    struct ArrowArray array;
} node;

static const struct format {
    const char *text;
    int size; /* of an element or an offset; items of a fixed list */
    int num_buffers;
    int num_children;
} formats[] = {
    {"l", 8, 2, 0},    {"i", 4, 2, 0},   {"s", 2, 2, 0},    {"c", 1, 2, 0},       {"L", 8, 2, 0},
    {"I", 4, 2, 0},    {"S", 2, 2, 0},   {"C", 1, 2, 0},    {"e", 2, 2, 0},       {"f", 4, 2, 0},
    {"g", 8, 2, 0},    {"b", 1, 2, 0},   {"n", 0, 0, 0},    {"u", 4, 3, 0},       {"U", 8, 3, 0},
    {"vu", 16, 4, 0},  {"tdD", 4, 2, 0}, {"tsn:", 8, 2, 0}, {"d:38,2", 16, 2, 0}, {"w:4", 4, 2, 0},
    {"+l", 4, 2, 1},   {"+L", 8, 2, 1},  {"+m", 4, 2, 1},   {"+w:0", 0, 1, 1},    {"+w:1", 1, 1, 1},
    {"+w:2", 2, 1, 1}, {"+s", 0, 1, 2},
};

static const struct format *const RECORD = &formats[COUNT(formats) - 1];

static int64_t live_batches;

static void release_schema(struct ArrowSchema *schema)
{
    schema->release = NULL;
}

static void release_array(struct ArrowArray *array)
{
    array->release = NULL;
    live_batches--;
}

/* Mostly small numbers, which serve as dictionary indices and as the fields of string views. */
static void *draw_elements(input *in, int64_t count, int64_t size)
{
    if (draw(in, 2))
        return draw_bytes(in, count * size);
    const int64_t step = size == 16 ? 4 : size;
    char *data = scratch(count, (size_t)size);
    for (int64_t at = 0; at < count * size; at += step)
        data[at] = (char)draw(in, size == 16 ? TEXT_SIZE : MOST_LENGTH);
    return data;
}

/* The last offset of text is the size of its buffer, so that one stays true. */
static void *draw_offsets(input *in, int64_t count, const struct format *format, int64_t *end)
{
    const kjt_type type = format->size == 8 ? KJT_I64 : KJT_I32;
    void *offsets = scratch(count + 1, (size_t)format->size);
    *end = 0;
    for (int64_t i = 0; i <= count; i++) {
        *end += draw(in, 4);
        kjti_set_int(offsets, type, i, i == count && !format->num_children ? *end : draw_near(in, *end));
    }
    return offsets;
}

/* Returns the length that the children need. */
static int64_t draw_buffers(input *in, const struct format *format, struct ArrowArray *array)
{
    const int64_t count = array->offset + array->length;
    const void **buffers = array->buffers = scratch(format->num_buffers, sizeof *buffers);
    array->n_buffers = format->num_buffers;
    if (format->num_buffers > 0 && draw(in, 4) == 3) {
        buffers[0] = draw_bytes(in, (count + 7) / 8);
        array->null_count = -1;
    }
    int64_t needed = format == RECORD ? count : count * format->size;
    if (format->num_buffers == 3 || (format->num_buffers == 2 && format->num_children > 0))
        buffers[1] = draw_offsets(in, count, format, &needed);
    else if (format->num_buffers > 1)
        buffers[1] = draw_elements(in, format->text[0] == 'b' ? (count + 7) / 8 : count, format->size);
    static const int64_t view_buffer_size = TEXT_SIZE;
    if (format->num_buffers > 2)
        buffers[2] = draw_bytes(in, format->num_buffers == 3 ? needed : view_buffer_size);
    if (format->num_buffers > 3)
        buffers[3] = &view_buffer_size;
    return needed;
}

static void spoil(input *in, node *n)
{
    struct ArrowArray *array = &n->array;
    switch (255 - draw(in, 256)) {
    case 0: array->n_buffers = array->n_buffers == 4 ? 2 : array->n_buffers - 1; break;
    case 1: array->n_children--; break;
    case 2: n->schema.n_children = --array->n_children; break;
    case 3: array->buffers = NULL; break;
    case 4: array->children = NULL; break;
    case 5: array->dictionary = NULL; break;
    case 6: array->null_count = 1; break;
    case 7: array->length -= array->n_buffers != 3; break; /* text would get a false last offset */
    case 8: array->offset = -1; break;
    case 9: n->schema.name = NULL; break;
    case 10: n->schema.format = NULL; break;
    case 11: n->schema.children = NULL; break;
    case 12: n->schema.dictionary = &n->schema, array->dictionary = array; break;
    case 13: array->length = array->n_buffers == 0 ? KJT_MAX_COUNT : -1; break;
    default: break;
    }
}

// NOLINTNEXTLINE(misc-no-recursion): at most MOST_DEPTH deep
static node *draw_node(input *in, const struct format *format, int64_t length, int depth)
{
    if (!format)
        format = &formats[depth < MOST_DEPTH ? draw(in, COUNT(formats)) : 0];
    const int64_t num_children = format == RECORD && depth == 0 ? draw(in, 4) : format->num_children;
    node *n = scratch(1, sizeof *n);
    n->schema =
        (struct ArrowSchema){.format = format->text, .name = draw_name(in), .release = release_schema};
    n->array = (struct ArrowArray){.length = length, .offset = draw(in, 3), .release = release_array};
    const int64_t needed = draw_buffers(in, format, &n->array);

    n->schema.n_children = n->array.n_children = num_children;
    n->schema.children = scratch(num_children, sizeof(void *));
    n->array.children = scratch(num_children, sizeof(void *));
    for (int64_t i = 0; i < num_children; i++) {
        node *child = draw_node(in, NULL, needed, depth + 1);
        n->schema.children[i] = &child->schema;
        n->array.children[i] = &child->array;
    }
    if (depth < MOST_DEPTH && draw(in, 4) == 3) {
        node *values = draw_node(in, NULL, MOST_LENGTH, depth + 1);
        n->schema.dictionary = &values->schema;
        n->array.dictionary = &values->array;
    }
    spoil(in, n);
    return n;
}

/* ---- A stream of one batch ---- */

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    *out = ((node *)stream->private_data)->schema;
    return 0;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    node *batch = stream->private_data;
    *out = batch->array;
    live_batches += out->release != NULL;
    batch->array.release = NULL;
    return 0;
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    (void)stream;
    return NULL;
}

static void release_stream(struct ArrowArrayStream *stream)
{
    stream->release = NULL;
}

static void read_stream(input *in, node batch)
{
    static const char *const texts[] = {
        "{\"features\": [{\"name\": \"a\", \"missing\": [1]}]}",
        "{\"features\": [{\"name\": \"a\", \"ids\": \"hash\", \"buckets\": 9, \"split\": \" \"}],"
        " \"dense\": [{\"name\": \"b\"}]}",
        "{\"features\": [{\"name\": \"a\", \"ids\": \"hex\", \"buckets\": 9, \"weight_column\": \"b\"}]}",
        "{\"header\": false, \"weighted\": true,"
        " \"features\": [{\"name\": \"a\", \"column\": 0, \"ids\": \"number\", \"boundaries\": [0, 2]}]}",
    };
    static kjt_spec *specs[COUNT(texts)];
    const int64_t choice = draw(in, COUNT(texts));
    if (!specs[choice])
        OK(kjt_spec_parse(texts[choice], (int64_t)strlen(texts[choice]), &specs[choice], &err));

    struct ArrowArrayStream stream = {get_schema, get_next, get_last_error, release_stream, &batch};
    kjt_reader *reader = NULL;
    const uint64_t flags = KJT_READ_DENSE | (draw(in, 2) ? KJT_READ_SKIP_BAD_ROWS : 0);
    if (!accepted(kjt_reader_open_arrow(specs[choice], &stream, flags, &reader, &err)))
        return;
    kjt_tensor *tensor = NULL;
    if (accepted(kjt_reader_next(reader, MOST_LENGTH, &tensor, &err)))
        HOLDS(kjt_reader_count(reader, KJT_SAMPLES_READ) + kjt_reader_count(reader, KJT_BAD_ROWS) ==
              batch.array.length);
    kjt_reader_free(reader);
    if (tensor)
        use_tensor(tensor);
    kjt_tensor_free(tensor);
}

static void read_batch(input *in, node batch)
{
    const char *const names[] = {draw_name(in), draw_name(in)};
    kjt_arrow_desc desc = {.struct_size = sizeof desc, .schema = &batch.schema, .array = &batch.array};
    desc.type = (kjt_type)draw(in, 4);
    desc.flags = draw(in, 2) ? KJT_TENSOR_COPY : 0;
    desc.num_keys = draw(in, 2);
    desc.keys = desc.num_keys ? &names[0] : NULL;
    desc.weight_columns = desc.num_keys && draw(in, 2) ? &names[1] : NULL;
    kjt_tensor *tensor = NULL;
    const bool taken = accepted(kjt_tensor_from_arrow(&desc, &tensor, &err));
    HOLDS(taken == !batch.array.release);
    live_batches += taken;
    if (taken) {
        HOLDS(kjt_tensor_batch_size(tensor) == batch.array.length);
        use_tensor(tensor);
    }
    kjt_tensor_free(tensor);
}

void fuzz_arrow(input *in)
{
    input choices = {draw_bytes(in, 8), 8};

    const struct format *format = draw(in, 2) ? RECORD : NULL;
    const node *batch = draw_node(in, format, draw(in, MOST_LENGTH), 0);
    const bool streamed =
        draw(&choices, 2) && batch->array.length <= MOST_LENGTH; /* a stream may be endless */
    cap_memory(1 << 20);
    (streamed ? read_stream : read_batch)(&choices, *batch);
    HOLDS(live_batches == 0);
}
