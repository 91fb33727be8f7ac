/* The keys that rows have had, as a tree, so that what a key means is worked out only once. */
#ifndef KJTI_JSONL_KEYS_H
#define KJTI_JSONL_KEYS_H

#include "core/hash.h"
#include "text/span.h"

enum {
    KJTI_JSON_ROW = -1 /* the parent of a row's own keys */
};

typedef struct kjti_json_key {
    uint64_t digest; /* the text itself, if it has at most 8 bytes */
    int64_t text_at;
    int32_t size;
    int32_t parent;

    /* For the owner of the tree. They start as zeros. */
    int64_t last_object; /* that had it */
    int32_t column;
    bool is_known;
    bool has_value;
    bool has_members;
} kjti_json_key;

/* Zero it to start. */
typedef struct kjti_json_keys {
    kjti_buffer keys; /* in order of appearance */
    kjti_buffer texts;
    int32_t *slots; /* an index plus 1, or 0 */
    uint64_t mask;
} kjti_json_keys;

/* The tree can be used again after this. */
void kjti_json_keys_free(kjti_json_keys *tree);

static inline int64_t kjti_json_num_keys(const kjti_json_keys *tree)
{
    return tree->keys.size / (int64_t)sizeof(kjti_json_key);
}

/* Valid until a key is added. */
static inline kjti_json_key *kjti_json_key_at(const kjti_json_keys *tree, int64_t index)
{
    return (kjti_json_key *)tree->keys.data + index;
}

static inline uint64_t kjti_json_first_slot(uint64_t digest, int32_t parent)
{
    const uint64_t mixed = (digest ^ digest >> 32) * UINT64_C(0x9e3779b97f4a7c15) + (uint64_t)parent;
    return mixed * UINT64_C(0xd6e8feb86659fd93) >> 36;
}

int32_t kjti_json_add_key(kjti_json_keys *tree, int32_t parent, kjti_span text, uint64_t digest,
                          kjt_error *err);

/* The index of a key, which is added if it is new; or -1 if memory ran out. The text lies in a kjti_line. */
static inline int32_t kjti_json_find_key(kjti_json_keys *tree, int32_t parent, kjti_span text, kjt_error *err)
{
    uint64_t digest = 0;
    memcpy(&digest, text.data, sizeof digest);
    if (text.size > 8)
        digest = kjti_hash(text.data, text.size, 0);
    else if (text.size < 8)
        digest &= (UINT64_C(1) << 8 * text.size) - 1;
    for (uint64_t slot = kjti_json_first_slot(digest, parent); tree->slots && tree->slots[slot & tree->mask];
         slot++) {
        const int32_t index = tree->slots[slot & tree->mask] - 1;
        const kjti_json_key *key = kjti_json_key_at(tree, index);
        if (key->digest == digest && key->parent == parent && key->size == text.size &&
            (text.size <= 8 || memcmp(tree->texts.data + key->text_at, text.data, (size_t)text.size) == 0))
            return index;
    }
    return kjti_json_add_key(tree, parent, text, digest, err);
}

/* A key's dotted path, somewhere in room; or NULL if no name could spell it. */
const char *kjti_json_path(const kjti_json_keys *tree, int32_t index, char room[KJT_MAX_NAME + 1]);

#endif
