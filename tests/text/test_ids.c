/* The id rules by themselves. tests/rows has them as files and requests meet them. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "text/missing.h"
#include "support/test.h"

TEST(eight_hex_digits_read_as_strtoull_reads_them)
{
    for (int position = 0; position < 8; position++) {
        for (int byte = 1; byte < 256; byte++) {
            char text[] = "9aF13fA7";
            text[position] = (char)byte;
            kjti_integer value;
            const bool read = kjti_parse_hex(kjti_span_of(text), &value, NULL) == KJT_OK;
            ck_assert_int_eq(read, isxdigit(byte) != 0);
            if (read)
                ck_assert_uint_eq(value.magnitude, strtoull(text, NULL, 16));
        }
    }
}

static const kjti_id_rule RULES[] = {
    {KJTI_IDS_INT},
    {KJTI_IDS_INT, .buckets = 1000, .wrap_int32 = true},
    {KJTI_IDS_HASH, .buckets = 1000003, .seed = 5},
    {KJTI_IDS_NUMBER, .boundaries = (const double[]){-7, 0, 4096}, .num_boundaries = 3},
};

static int64_t id_of(const kjti_id_rule *rule, kjti_value value)
{
    int64_t id = 0;
    OK(kjti_id_of_value(rule, &(kjti_lexer){.decimal = '.'}, &value, &id, &err));
    return id;
}

TEST_EACH(a_whole_number_has_one_id_in_every_form, COUNT(RULES))
{
    const kjti_id_rule *rule = &RULES[_i];
    for (int64_t number = -9000; number < 1 << 24; number += 1 + number * number % 9973) {
        const int64_t id = id_of(rule, kjti_integer_value(number));
        ck_assert_int_eq(id_of(rule, kjti_float_value((double)number, true)), id);
        ck_assert_int_eq(id_of(rule, kjti_float_value((double)number, false)), id);
        char text[32];
        const int size = snprintf(text, sizeof text, "%" PRId64 ".0", number);
        ck_assert_int_eq(id_of(rule, kjti_text_value((kjti_span){text, size})), id);
        ck_assert_int_eq(id_of(rule, kjti_text_value((kjti_span){text, size - 2})), id);
    }
}

TEST(a_listed_number_is_missing_in_every_form)
{
    const kjti_missing missing = {(const char *[]){"-999"}, (const double[]){-999}, 1};
    const kjti_value values[] = {kjti_integer_value(-999), kjti_float_value(-999, true),
                                 kjti_text_value(kjti_span_of("-999.00")), kjti_integer_value(999)};
    for (int64_t i = 0; i < COUNT(values); i++) {
        bool listed = false;
        OK(kjti_is_missing(&missing, &RULES[0], &(kjti_lexer){.decimal = '.'}, &values[i], &listed, &err));
        ck_assert_int_eq(listed, i < 3);
    }
}
