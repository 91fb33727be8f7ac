/* What comes before and after the loops over rows, in plain C that the compiler widens. Part of template.h.
 */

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

static void narrow(kjt_type type, const float *restrict values, int64_t count, uint16_t *restrict out)
{
    int64_t i = 0;
    for (; type == KJT_BF16 && i < count; i++)
        out[i] = kjti_to_bf16(values[i]);
#if defined(__F16C__)
    for (; i + 8 <= count; i += 8)
        _mm_storeu_si128((void *)(out + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(values + i), _MM_FROUND_TO_NEAREST_INT));
    for (; i < count; i++)
        out[i] = (uint16_t)_mm_cvtsi128_si32(_mm_cvtps_ph(_mm_set_ss(values[i]), _MM_FROUND_TO_NEAREST_INT));
#else
    for (; i < count; i++)
        out[i] = kjti_to_fp16(values[i]);
#endif
}

/* Only whole cache lines can bypass the cache. */
static void stream_bytes(const char *from, int64_t size, char *to)
{
    const int64_t head = kjti_min((int64_t)(-(uintptr_t)to % KJTI_CACHE_LINE), size);
    const int64_t end = size - (size - head) % KJTI_CACHE_LINE;
    for (int64_t byte = head; byte < end; byte += sizeof(vec))
        vec_stream((float *)(to + byte), vec_load_fp32((const uint8_t *)from + byte, 0));
    kjti_copy(to, from, head);
    kjti_copy(to + end, from + end, size - end);
}
