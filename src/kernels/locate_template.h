/* From ids to addresses, in plain C that the compiler widens. Part of template.h. */

SPECIALISED bool locate_ids(const kjti_rows *rows, kjt_array ids, kjt_type type, kjti_row_address *addresses,
                            int64_t step)
{
    const uintptr_t data = (uintptr_t)rows->data;
    const uint64_t last = (uint64_t)rows->num_rows - 1;
    const uint32_t stride = (uint32_t)rows->stride;
    /* The top bit is set by an id below 0, or by the difference from one above the last row. */
    uint64_t signs = 0;
    ids.type = type;
    _Pragma("GCC unroll 2") for (int64_t i = 0; i < ids.count; i++)
    {
        const uint64_t id = (uint64_t)kjt_int_at(ids, i);
        signs |= id | (last - id);
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer outside the table would be undefined */
        addresses[i * step] = (kjti_row_address)(data + (type == KJT_I32 ? (uint32_t)id : id) * stride);
    }
    return signs >> 63 == 0;
}

static bool locate(const kjti_rows *rows, kjt_array ids, kjti_row_address *restrict addresses, int64_t step)
{
    if (ids.type == KJT_I32)
        return step == 1 ? locate_ids(rows, ids, KJT_I32, addresses, 1)
                         : locate_ids(rows, ids, KJT_I32, addresses, step);
    return step == 1 ? locate_ids(rows, ids, KJT_I64, addresses, 1)
                     : locate_ids(rows, ids, KJT_I64, addresses, step);
}
