#include "rows/jsonl/keys.h"

enum {
    FIRST_SLOTS = 1024
};

void kjti_json_keys_free(kjti_json_keys *tree)
{
    kjti_buffer_free(&tree->keys);
    kjti_buffer_free(&tree->texts);
    kjt_free(tree->slots);
    *tree = (kjti_json_keys){0};
}

static void place(kjti_json_keys *tree, int32_t index)
{
    const kjti_json_key *key = kjti_json_key_at(tree, index);
    uint64_t slot = kjti_json_first_slot(key->digest, key->parent);
    while (tree->slots[slot & tree->mask])
        slot++;
    tree->slots[slot & tree->mask] = index + 1;
}

static bool grow(kjti_json_keys *tree, kjt_error *err)
{
    const int64_t size = tree->slots ? 2 * (int64_t)(tree->mask + 1) : FIRST_SLOTS;
    int32_t *slots = kjti_alloc_zeroed(size, sizeof *slots, err);
    if (!slots)
        return false;
    kjt_free(tree->slots);
    tree->slots = slots;
    tree->mask = (uint64_t)size - 1;
    for (int32_t i = 0; i < kjti_json_num_keys(tree); i++)
        place(tree, i);
    return true;
}

int32_t kjti_json_add_key(kjti_json_keys *tree, int32_t parent, kjti_span text, uint64_t digest,
                          kjt_error *err)
{
    const int32_t index = (int32_t)kjti_json_num_keys(tree);
    const kjti_json_key key = {digest, tree->texts.size, (int32_t)text.size, parent};
    if ((4 * (uint64_t)index >= tree->mask && !grow(tree, err)) ||
        kjti_buffer_append(&tree->texts, text.data, text.size, err) != KJT_OK ||
        kjti_buffer_append(&tree->keys, &key, sizeof key, err) != KJT_OK)
        return -1;
    place(tree, index);
    return index;
}

const char *kjti_json_path(const kjti_json_keys *tree, int32_t index, char room[KJT_MAX_NAME + 1])
{
    char *first = room + KJT_MAX_NAME + 1;
    for (char after = 0; index != KJTI_JSON_ROW; after = '.') {
        const kjti_json_key *key = kjti_json_key_at(tree, index);
        const char *text = tree->texts.data + key->text_at;
        if (key->size >= first - room || memchr(text, 0, (size_t)key->size))
            return NULL;
        *--first = after;
        first -= key->size;
        memcpy(first, text, (size_t)key->size);
        index = key->parent;
    }
    return first;
}
