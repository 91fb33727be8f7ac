#include "rows/request/keys.h"

static kjt_status take_key(kjti_encoder *encoder, const kjt_field *field, uint64_t joins,
                           const kjti_keys *shared, kjti_keys *keys, kjt_error *err)
{
    if (joins & shared->given)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "it is shared by the whole request, so a sample cannot give it");
    if (joins & keys->given)
        return kjti_fail(err, KJT_ERR_INVALID, "it is the key of a join, which takes one value");
    const kjti_cell cell = kjti_cell_of_field(field);
    uint64_t key = KJTI_NO_KEY;
    KJTI_TRY(kjti_encode_key(encoder, &cell, &key, err));
    keys->given |= joins;
    for (; joins; joins &= joins - 1)
        keys->rows[__builtin_ctzll(joins)] =
            kjti_side_row(&encoder->spec->sides->tables[__builtin_ctzll(joins)], key);
    return KJT_OK;
}

kjt_status kjti_find_keys(kjti_encoder *encoder, const kjt_field *fields, const kjti_word *meanings,
                          int64_t count, const kjti_keys *shared, kjti_keys *keys, kjt_error *err)
{
    /* A feature's field stands in for the key only where that has none of its own, and only the first such.
     */
    uint64_t named = shared->given;
    for (int64_t i = 0; i < count; i++)
        named |= meanings[i].joins;
    keys->given = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t standing_in = meanings[i].feature >= 0 ? meanings[i].joins_of_feature & ~named : 0;
        const uint64_t joins = meanings[i].joins | standing_in;
        named |= standing_in;
        for (uint64_t rest = joins; rest; rest &= rest - 1)
            keys->fields[__builtin_ctzll(rest)] = i;
        const kjt_status status = joins ? take_key(encoder, &fields[i], joins, shared, keys, err) : KJT_OK;
        if (status != KJT_OK) {
            kjti_prefix_error(err, "field '%s'", fields[i].name);
            return status;
        }
    }
    return KJT_OK;
}
