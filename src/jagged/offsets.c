#include "jagged/offsets.h"

#include "core/array.h"
#include "core/error.h"
#include "core/memory.h"

/* Returns whether every length and every sum so far was in [0, 2^62). With no branch in it, the loop runs at
 * the speed of its stores. */
KJTI_ALWAYS_INLINE bool add_up(kjt_array lengths, kjt_type type, int64_t first, int64_t count, int64_t *ends)
{
    lengths.type = type;
    uint64_t end = 0;
    uint64_t all_bits = 0;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        const uint64_t length = (uint64_t)kjt_int_at(lengths, first + i);
        end += length;
        all_bits |= type == KJT_I32 && count <= INT32_MAX ? length : length | end;
        ends[i] = (int64_t)end;
    }
    return all_bits >> 62 == 0;
}

bool kjti_add_up_lengths(kjt_array lengths, int64_t first, int64_t num_bags, int64_t *out)
{
    out[0] = 0;
    return lengths.type == KJT_I32 ? add_up(lengths, KJT_I32, first, num_bags, out + 1)
                                   : add_up(lengths, KJT_I64, first, num_bags, out + 1);
}

kjt_status kjti_read_lengths(kjt_array lengths, kjti_bag_cursor *cursor, int64_t num_bags, int64_t *out,
                             kjt_error *err)
{
    const int64_t first = cursor->bag;
    const int64_t available = cursor->num_values - cursor->value;
    const bool valid = kjti_add_up_lengths(lengths, first, num_bags, out) && out[num_bags] <= available;
    /* Otherwise go over them again, to name the first that is wrong. */
    for (int64_t i = 0, end = 0; i < num_bags && !valid; i++) {
        const int64_t length = kjt_int_at(lengths, first + i);
        if ((uint64_t)length > (uint64_t)(available - end))
            return kjti_fail(err, KJT_ERR_INVALID,
                             "lengths[%" PRId64 "] is %" PRId64 ", outside [0, %" PRId64
                             "]: the bags before it take %" PRId64 " of the %" PRId64 " values",
                             first + i, length, available - end, cursor->value + end, cursor->num_values);
        end += length;
        out[i + 1] = end;
    }
    cursor->bag += num_bags;
    cursor->value += out[num_bags];
    return KJT_OK;
}

kjt_status kjti_read_offsets(kjt_array offsets, kjti_bag_cursor *cursor, int64_t num_bags, int64_t *out,
                             kjt_error *err)
{
    const kjti_bag_cursor start = *cursor;
    int64_t previous = start.value;
    out[0] = 0;
    for (int64_t i = 1; i <= num_bags; i++) {
        const int64_t offset = kjt_int_at(offsets, start.bag + i);
        if (offset < previous || offset > start.num_values)
            return kjti_fail(err, KJT_ERR_INVALID,
                             "offsets[%" PRId64 "] is %" PRId64 ", outside [%" PRId64 ", %" PRId64
                             "]: offsets cannot fall, or pass the number of values",
                             start.bag + i, offset, previous, start.num_values);
        out[i] = offset - start.value;
        previous = offset;
    }
    cursor->bag += num_bags;
    cursor->value = previous;
    return KJT_OK;
}

bool kjti_are_ones(kjt_array integers)
{
    const int64_t size = kjti_type_size(integers.type);
    return integers.count == 0 ||
           (kjt_int_at(integers, 0) == 1 &&
            kjti_same_bytes(integers.data, kjti_advance(integers.data, size), (integers.count - 1) * size));
}

bool kjti_counts_up(kjt_array integers)
{
    enum {
        AT_ONCE = 256 /* with no branch, so that the loop is vectorised */
    };
    uint64_t differences = 0;
    for (int64_t first = 0; first < integers.count && differences == 0; first += AT_ONCE) {
        const int64_t end = kjti_min(first + AT_ONCE, integers.count);
        if (integers.type == KJT_I32 && end <= INT32_MAX) {
            uint32_t narrow = 0;
            for (int32_t i = (int32_t)first; i < (int32_t)end; i++)
                narrow |= (uint32_t)(((const int32_t *)integers.data)[i] ^ i);
            differences = narrow;
        } else {
            for (int64_t i = first; i < end; i++)
                differences |= (uint64_t)(kjt_int_at(integers, i) ^ i);
        }
    }
    return differences == 0;
}

void kjti_count_up(int64_t *out, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        out[i] = i;
}
