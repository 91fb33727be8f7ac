/* A spec, and after a form feed, rows to read through it. */
#include "fuzz.h"

enum {
    MOST_TABLE_BYTES = 1 << 12
};

static bool has_small_tables(const kjt_spec *spec)
{
    for (int64_t i = 0; i < kjt_spec_num_tables(spec); i++) {
        const kjt_table_desc *table = kjt_spec_table(spec, i);
        const int64_t num_rows =
            table->vocabulary ? table->vocabulary->unknown_rows + 1 : table->num_embeddings;
        if (num_rows > MOST_TABLE_BYTES / table->row_stride)
            return false;
    }
    return true;
}

/* A spec with its defaults spelled out means the same. */
static kjt_spec *respelled(const kjt_spec *spec)
{
    char *json = NULL;
    char *json_again = NULL;
    kjt_spec *copy = NULL;
    OK(kjt_spec_to_json(spec, &json, &err));
    OK(kjt_spec_parse(json, (int64_t)strlen(json), &copy, &err));
    OK(kjt_spec_to_json(copy, &json_again, &err));
    HOLDS(strcmp(json, json_again) == 0);
    kjt_free(json_again);
    check_printable(json);
    return copy;
}

static void compare_seeded(const kjt_spec *a, const kjt_spec *b)
{
    kjt_model *models[2] = {NULL};
    const bool made = accepted(kjt_model_init(a, 1, &models[0], &err));
    HOLDS(made == accepted(kjt_model_init(b, 1, &models[1], &err)));
    if (made)
        compare_models(models[0], models[1]);
    kjt_model_free(models[0]);
    kjt_model_free(models[1]);
}

void fuzz_spec(input *in)
{
    const char *rows = memchr(in->data, '\f', (size_t)in->size);
    const int64_t size = rows ? rows - in->data : in->size;
    kjt_spec *spec = NULL;
    cap_memory((1 << 16) + 512 * size);
    if (!accepted(kjt_spec_parse(in->data, size, &spec, &err)))
        return;
    lift_memory_cap();
    kjt_spec *copy = respelled(spec);
    store_empty_sides(spec);
    store_empty_sides(copy);
    if (rows)
        compare_readings(spec, (kjt_file_desc){.struct_size = sizeof(kjt_file_desc),
                                               .data = rows + 1,
                                               .size = in->size - size - 1,
                                               .flags = KJT_READ_DENSE | KJT_READ_LABELS});
    if (has_small_tables(spec))
        compare_seeded(spec, copy);
    kjt_spec_free(copy);
    kjt_spec_free(spec);
}
