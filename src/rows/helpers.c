/* The inline helpers of request.h as exported functions, for languages that cannot read headers.
 * Here alone, the inline ones go by other names. */
#define kjt_text_field inline_text_field
#define kjt_values_field inline_values_field
#define kjt_text_column inline_text_column
#define kjt_list_column inline_list_column
#define kjt_values_column inline_values_column
#include <kjt/request.h>
#undef kjt_text_field
#undef kjt_values_field
#undef kjt_text_column
#undef kjt_list_column
#undef kjt_values_column

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

kjt_field kjt_text_field(const char *name, const char *text)
{
    return inline_text_field(name, text);
}

kjt_field kjt_values_field(const char *name, kjt_array values)
{
    return inline_values_field(name, values);
}

kjt_column kjt_text_column(const char *name, const char *const *texts)
{
    return inline_text_column(name, texts);
}

kjt_column kjt_list_column(const char *name, kjt_array values, kjt_array offsets)
{
    return inline_list_column(name, values, offsets);
}

kjt_column kjt_values_column(const char *name, kjt_array values)
{
    return inline_values_column(name, values);
}
