/* Writing floats as 16 bits, and past the cache. Part of template.h. */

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

/* ---- Writing past the cache, which only whole cache lines can ---- */

SPECIALISED void stream_halves(kjt_type type, uint16_t *out, vec x)
{
#ifdef STREAMS_HALVES
    if (type == KJT_F16)
        vec_stream_fp16(out, x);
    else
        vec_stream_bf16(out, x);
#else
    float values[LANES];
    vec_store(values, x);
    narrow(type, values, LANES, out);
#endif
}

SPECIALISED void stream_lines(kjt_type type, const float *values, int64_t count, void *out)
{
    for (int64_t i = 0; i < count; i += LANES) {
        const vec x = vec_load_fp32((const uint8_t *)values, (size_t)i);
        if (type == KJT_F32)
            vec_stream((float *)out + i, x);
        else
            stream_halves(type, (uint16_t *)out + i, x);
    }
}

/* A call for each bag costs little, and a copy in each of the many loops would cost much room. */
__attribute__((noinline)) static void stream_block(kjt_type type, const float *values, int64_t count,
                                                   uint16_t *out)
{
    if (type == KJT_F16)
        stream_lines(KJT_F16, values, count, out);
    else
        stream_lines(KJT_BF16, values, count, out);
}

SPECIALISED void store_part_of_line(kjt_type type, const float *values, int64_t count, void *out)
{
    if (count > 0 && type == KJT_F32)
        memcpy(out, values, (size_t)count * sizeof *values);
    else if (count > 0)
        narrow(type, values, count, out);
}

SPECIALISED void stream_as(kjt_type type, const float *values, int64_t count, char *out)
{
    const int64_t size = type == KJT_F32 ? sizeof(float) : sizeof(uint16_t);
    const bool is_aligned = (uintptr_t)out % (uintptr_t)size == 0;
    const int64_t head =
        is_aligned ? kjti_min((int64_t)(-(uintptr_t)out % KJTI_CACHE_LINE) / size, count) : count;
    const int64_t end = count - (count - head) % (KJTI_CACHE_LINE / size);
    stream_lines(type, values + head, end - head, out + head * size);
    store_part_of_line(type, values, head, out);
    store_part_of_line(type, values + end, count - end, out + end * size);
}

static void stream_out(kjt_type type, const float *values, int64_t count, void *out)
{
    switch (type) {
    case KJT_F16: stream_as(KJT_F16, values, count, out); break;
    case KJT_BF16: stream_as(KJT_BF16, values, count, out); break;
    default: stream_as(KJT_F32, values, count, out);
    }
}
