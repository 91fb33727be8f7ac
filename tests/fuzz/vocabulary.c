/* A vocabulary's stored form, edited and with its checksum forged. What is accepted must be safe to use. */
#include "embedding/table_vocabulary.h"
#include "fuzz.h"

enum {
    NUM_IDS = 40
};

static void admit_some(input *in, kjt_table *table)
{
    int64_t ids[NUM_IDS];
    for (int64_t round = 1 + draw(in, 4); round > 0; round--) {
        const int64_t first = draw(in, 64);
        for (int64_t i = 0; i < NUM_IDS; i++)
            ids[i] = first + i;
        OK(kjt_table_admit(table, kjt_i64(ids, NUM_IDS - draw(in, NUM_IDS)), NULL, &err));
    }
}

static kjti_byte_run edited_bytes(input *in, const kjt_table *table)
{
    kjti_vocabulary_bytes bytes;
    kjti_vocabulary_to_bytes(table->vocabulary, &bytes);
    char *data = scratch(bytes.size, 1);
    kjti_join_runs(&bytes, data);
    for (int64_t edits = draw(in, 6); edits > 0; edits--) {
        const int64_t high = draw(in, 256);
        int32_t *word = (int32_t *)data + (high * 256 + draw(in, 256)) % (bytes.size / 4);
        *word = (int32_t)draw_near(in, draw(in, 2) ? *word : draw(in, 64));
    }
    return (kjti_byte_run){data, bytes.size};
}

/* Returns the rows that the bytes are for, or -1 if their head is wrong. */
static int64_t forge_checksum(const kjt_table *table, kjti_byte_run stored)
{
    kjti_vocabulary view = kjti_vocabulary_of(table->desc.vocabulary, table->desc.num_embeddings, 0);
    if (!accepted(kjti_vocabulary_view(&view, stored, &err)))
        return -1;
    kjti_vocabulary_bytes bytes;
    kjti_vocabulary_to_bytes(&view, &bytes);
    ((kjti_vocabulary_head *)stored.data)->checksum = bytes.head.checksum;
    return kjti_vocabulary_num_rows(&view);
}

static void check_sound(const kjt_table *table)
{
    const int64_t size = kjt_vocabulary_size(table);
    int64_t *ids = scratch(size, sizeof *ids);
    int64_t *rows = scratch(size, sizeof *rows);
    OK(kjt_vocabulary_ids(table, ids, &err));
    OK(kjt_vocabulary_rows(table, kjt_i64(ids, size), NULL, rows, &err));
    for (int64_t i = 0; i < size; i++)
        HOLDS(rows[i] > (i > 0 ? rows[i - 1] : 0) && rows[i] < kjt_table_num_rows(table));
}

static void look_up_unchecked(const kjt_table *table)
{
    int64_t ids[128];
    int64_t rows[COUNT(ids)];
    for (int64_t i = 0; i < COUNT(ids); i++)
        ids[i] = i;
    OK(kjt_vocabulary_rows(table, kjt_i64(ids, COUNT(ids)), NULL, rows, &err));
    for (int64_t i = 0; i < COUNT(ids); i++)
        HOLDS(rows[i] >= -1 && rows[i] < kjt_table_num_rows(table));
}

void fuzz_vocabulary(input *in)
{
    kjt_vocabulary_desc settings = {sizeof settings, .min_count = draw(in, 3)};
    settings.eviction = (kjt_eviction)draw(in, 3);
    settings.max_age = draw(in, 3);
    const kjt_table_desc desc = {sizeof desc, "t", 64 - draw(in, 64), 1, .vocabulary = &settings};
    kjt_table *tables[3] = {0}; /* the first, a view of its bytes, and a copy of that */
    OK(kjt_table_create(&desc, &tables[0], &err));
    OK(kjti_table_create_shape(&desc, &tables[1], &err));
    OK(kjti_table_create_shape(&desc, &tables[2], &err));
    admit_some(in, tables[0]);
    const kjti_byte_run stored = edited_bytes(in, tables[0]);
    const int64_t num_rows = forge_checksum(tables[0], stored);
    const bool is_borrowed = accepted(kjti_borrow_vocabulary(tables[1], stored, num_rows, &err));
    if (is_borrowed)
        look_up_unchecked(tables[1]);
    if (is_borrowed && accepted(kjti_check_vocabulary(tables[1], &err))) {
        check_sound(tables[1]);
        OK(kjti_own_vocabulary(tables[2], tables[1], &err));
        admit_some(in, tables[2]);
        check_sound(tables[2]);
    }
    for (int i = 0; i < COUNT(tables); i++)
        kjt_table_free(tables[i]);
}
