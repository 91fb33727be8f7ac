/* The inline helpers of tensor.h as exported functions, for languages that cannot read headers.
 * Here alone, the inline ones go by other names. */
#define kjt_jagged_bag inline_jagged_bag
#define kjt_jagged_length inline_jagged_length
#define kjt_jagged_values inline_jagged_values
#include <kjt/tensor.h>
#undef kjt_jagged_bag
#undef kjt_jagged_length
#undef kjt_jagged_values

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

int64_t kjt_jagged_bag(const kjt_jagged *jagged, int64_t sample)
{
    return inline_jagged_bag(jagged, sample);
}

int64_t kjt_jagged_length(const kjt_jagged *jagged, int64_t sample)
{
    return inline_jagged_length(jagged, sample);
}

kjt_array kjt_jagged_values(const kjt_jagged *jagged, int64_t sample)
{
    return inline_jagged_values(jagged, sample);
}
