/* The id rules by themselves. tests/rows has them as files and requests meet them. */
#include <ctype.h>
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "text/missing.h"
#include "text/spelling.h"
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

static void free_arena(void *arena)
{
    kjti_arena_free(arena);
}

static kjti_missing listing(const kjti_id_rule *rule, const kjti_span *tokens, int64_t count)
{
    kjti_missing missing;
    kjti_arena *arena = test_alloc(1, sizeof *arena);
    at_end_of_test(free_arena, arena);
    OK(kjti_missing_init(&missing, rule, tokens, count, arena, &err));
    return missing;
}

static bool is_listed(const kjti_missing *missing, const kjti_id_rule *rule, kjti_value value)
{
    bool listed = false;
    OK(kjti_is_missing(missing, rule, &(kjti_lexer){.decimal = '.'}, &value, &listed, &err));
    return listed;
}

TEST(an_integer_is_missing_if_its_text_is)
{
    const kjti_span tokens[] = {kjti_span_of("000000ff"), kjti_span_of("1e3")};
    const kjti_id_rule rules[] = {{KJTI_IDS_HEX}, {KJTI_IDS_NUMBER}};
    for (int i = 0; i < 2; i++) {
        const kjti_missing missing = listing(&rules[i], tokens, 2);
        ck_assert_int_eq(is_listed(&missing, &rules[i], kjti_integer_value(255)), i == 0);
        ck_assert_int_eq(is_listed(&missing, &rules[i], kjti_integer_value(1000)), i == 1);
    }
}

/* A search ends at the first free slot, so the longest run of full ones bounds its work. */
TEST(a_long_list_of_missing_values_is_searched_in_a_few_steps)
{
    const int64_t count = 10000;
    kjti_span *tokens = test_alloc(count, sizeof *tokens);
    for (int64_t i = 0; i < count; i++)
        tokens[i] = kjti_integer_text(2 * i, test_alloc(KJTI_INTEGER_TEXT, 1));
    const kjti_missing missing = listing(&RULES[0], tokens, count);
    int64_t longest = 0;
    for (int64_t i = 0, run = 0; i <= (int64_t)missing.mask; i++)
        longest = kjti_max(longest, run = missing.slots[i].form ? run + 1 : 0);
    ck_assert_int_lt(longest, 64);
    for (int64_t i = 0; i < 2 * count; i += 37) {
        ck_assert_int_eq(is_listed(&missing, &RULES[0], kjti_integer_value(i)), i % 2 == 0);
        ck_assert_int_eq(is_listed(&missing, &RULES[0], kjti_float_value((double)i, true)), i % 2 == 0);
    }
}

TEST(a_listed_number_is_missing_in_every_form)
{
    const kjti_missing missing = listing(&RULES[0], (const kjti_span[]){kjti_span_of("-999")}, 1);
    const kjti_value values[] = {kjti_integer_value(-999), kjti_float_value(-999, true),
                                 kjti_text_value(kjti_span_of("-999.00")), kjti_integer_value(999)};
    for (int64_t i = 0; i < COUNT(values); i++)
        ck_assert_int_eq(is_listed(&missing, &RULES[0], values[i]), i < 3);
}

/* In the environment's locale, which may have a decimal comma, or a dotless i. */
TEST(spelling_follows_no_locale)
{
    (void)setlocale(LC_ALL, "");
    const struct {
        kjti_value value;
        const char *text;
    } cases[] = {
        {kjti_float_value(-13000.5, false), "-13000.5"},
        {kjti_float_value(0x1p-20, true), "9.53674316e-07"},
        {kjti_float_value(__builtin_nan(""), false), ""},
        {kjti_integer_value(20240305235959999), "20240305235959999"},
        {kjti_unsigned_value(UINT64_MAX), "18446744073709551615"},
        {kjti_time_value(-1), "1969-12-31T23:59:59"},
    };
    char room[KJTI_VALUE_TEXT];
    for (int64_t i = 0; i < COUNT(cases); i++)
        ck_assert(kjti_span_equal(kjti_value_text(&cases[i].value, room), kjti_span_of(cases[i].text)));
    ck_assert(kjti_equal_in_any_case(kjti_span_of("ITEM_ID"), kjti_span_of("item_id")));
    ck_assert(!kjti_equal_in_any_case(kjti_span_of("["), kjti_span_of("{")));
    (void)setlocale(LC_ALL, "C");
}
