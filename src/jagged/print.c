/* A tensor as text for people. */
#include "core/printout.h"
#include "jagged/tensor.h"

typedef struct printer {
    kjti_printout text;
    int64_t max_items;
    kjt_jagged feature;
} printer;

typedef void item_fn(printer *out, int64_t index);

static void print_list(printer *out, int64_t first, int64_t count, item_fn *print_item)
{
    kjti_printout_append(&out->text, "[");
    for (int64_t i = 0; i < kjti_min(count, out->max_items); i++) {
        kjti_printout_append(&out->text, "%s", i ? ", " : "");
        print_item(out, first + i);
    }
    if (count > out->max_items)
        kjti_printout_append(&out->text, ", ... %" PRId64 " more", count - out->max_items);
    kjti_printout_append(&out->text, "]");
}

static void print_scalar(printer *out, int64_t index)
{
    const kjt_array values = out->feature.values;
    if (values.type == KJT_F32)
        kjti_printout_append(&out->text, "%g", ((const float *)values.data)[index]);
    else
        kjti_printout_append(&out->text, "%" PRId64, kjt_int_at(values, index));
}

static void print_entry(printer *out, int64_t entry)
{
    if (out->feature.width == 1)
        print_scalar(out, entry);
    else
        print_list(out, entry * out->feature.width, out->feature.width, print_scalar);
    if (out->feature.weights)
        kjti_printout_append(&out->text, "*%g", out->feature.weights[entry]);
}

static void print_bag(printer *out, int64_t bag)
{
    const int64_t *offsets = out->feature.offsets;
    print_list(out, offsets[bag], offsets[bag + 1] - offsets[bag], print_entry);
}

static void print_inverse_index(printer *out, int64_t sample)
{
    kjti_printout_append(&out->text, "%" PRId64, out->feature.inverse[sample]);
}

kjt_status kjt_tensor_to_string(const kjt_tensor *tensor, int64_t max_items, char **text, kjt_error *err)
{
    KJTI_REQUIRE(tensor, err);
    KJTI_REQUIRE(text, err);
    KJTI_TRY(kjti_check_count(max_items, INT64_MAX, "max_items", err));
    printer out = {.max_items = max_items ? max_items : INT64_MAX};
    kjti_printout_append(&out.text, "%" PRId64 " key%s, %" PRId64 " sample%s\n", tensor->num_keys,
                         tensor->num_keys == 1 ? "" : "s", tensor->batch_size,
                         tensor->batch_size == 1 ? "" : "s");
    for (int64_t k = 0; k < tensor->num_keys; k++) {
        out.feature = kjt_tensor_at(tensor, k);
        kjti_printout_append(&out.text, "  ");
        kjti_printout_append_name(&out.text, out.feature.key);
        kjti_printout_append(&out.text, ": ");
        print_list(&out, 0, out.feature.num_bags, print_bag);
        if (out.feature.inverse) {
            kjti_printout_append(&out.text, " inverse ");
            print_list(&out, 0, out.feature.num_samples, print_inverse_index);
        }
        kjti_printout_append(&out.text, "\n");
    }
    return kjti_printout_finish(&out.text, text, err);
}
