#include <math.h>

#include "support/arrow.h"

#define DESC(from, ...) with_array(from, (kjt_arrow_desc){.struct_size = sizeof(kjt_arrow_desc), __VA_ARGS__})
#define REFUSED(desc, status, fragment)                                                                      \
    FAILS(kjt_tensor_from_arrow(desc, &(kjt_tensor *){0}, &err), status, fragment)
#define BAGS(...) TENSOR(.keys = NAMES(""), .flags = KJT_TENSOR_COPY, __VA_ARGS__)

static const kjt_arrow_desc *with_array(arrow *from, kjt_arrow_desc desc)
{
    desc.schema = &from->schema;
    desc.array = &from->array;
    return memcpy(test_alloc(1, sizeof desc), &desc, sizeof desc);
}

static kjt_tensor *imported_as(const kjt_arrow_desc *desc)
{
    kjt_tensor *tensor = NULL;
    OK(kjt_tensor_from_arrow(desc, &tensor, &err));
    ck_assert(!desc->array->release);
    return keep(tensor);
}

static kjt_tensor *imported(arrow *from)
{
    return imported_as(DESC(from, .flags = 0));
}

static void release_schema(void *exported)
{
    struct ArrowSchema *schema = &((arrow *)exported)->schema;
    schema->release(schema);
    ck_assert(!schema->release);
}

/* The test must pass the array on, or release it. */
static arrow *exported(const kjt_tensor *tensor)
{
    arrow *out = test_alloc(1, sizeof *out);
    OK(kjt_tensor_to_arrow(tensor, &out->schema, &out->array, &err));
    at_end_of_test(release_schema, out);
    return out;
}

/* ---- Import ---- */

TEST(any_byte_of_bool8_but_zero_is_one)
{
    arrow *flags = NUMBERS("c", int8_t, 0, 1, 2, -1);
    flags->schema.metadata = "\2\0\0\0\1\0\0\0k\0\0\0\0"
                             "\24\0\0\0ARROW:extension:name\13\0\0\0arrow.bool8";
    SAME(kjt_tensor_values(imported(flags)), I32(0, 1, 1, 1));
}

TEST(a_schema_without_rows_is_checked_as_with_them)
{
    arrow *batch =
        RECORD(named("a", FLOATS(1)), named("d", dictionary(INT64S(0), lists(I32(0, 1), FLOATS(1)))));
    kjt_arrow_desc desc = {sizeof desc, &batch->schema, .flags = KJT_ARROW_NO_ROWS};
    kjt_tensor *tensor = NULL;
    OK(kjt_tensor_from_arrow(&desc, &tensor, &err));
    ck_assert_int_eq(kjt_tensor_num_keys(keep(tensor)), 2);
    ck_assert_int_eq(kjt_tensor_batch_size(tensor), 0);
    ck_assert_int_eq(kjt_tensor_values(tensor).type, KJT_F32);
    desc.keys = (const char *[]){"b"};
    desc.num_keys = 1;
    REFUSED(&desc, KJT_ERR_NOT_FOUND, "'b'");
    REFUSED(DESC(batch, .flags = KJT_ARROW_NO_ROWS), KJT_ERR_INVALID, "an array is given");
}

TEST(each_column_of_a_record_batch_is_a_key)
{
    const kjt_tensor *tensor =
        imported(RECORD(named("plain", NUMBERS("C", uint8_t, 200, 1)),
                        named("list", lists(I32(0, 0, 2), NUMBERS("s", int16_t, -3, 4))),
                        named("large", lists(I64(0, 1, 1), INT64S(INT64_MIN))),
                        named("fixed", fixed_lists(2, NUMBERS("i", int32_t, 5, 6, 7, 8)))));
    EQUAL(tensor, TENSOR(.keys = NAMES("plain", "list", "large", "fixed"),
                         .values = I64(200, 1, -3, 4, INT64_MIN, 5, 6, 7, 8),
                         .lengths = I32(1, 1, 0, 2, 1, 0, 2, 2)));
}

TEST(values_get_the_type_that_holds_every_column)
{
    const struct {
        arrow *column;
        kjt_array wanted;
    } cases[] = {
        {NUMBERS("c", int8_t, -128), I32(-128)},
        {NUMBERS("S", uint16_t, 65535), I32(65535)},
        {NUMBERS("I", uint32_t, UINT32_MAX), I64(UINT32_MAX)},
        {NUMBERS("L", uint64_t, INT64_MAX), I64(INT64_MAX)},
        {sliced(1, 3, NUMBERS("b", uint8_t, 0xA)), I32(1, 0, 1)},
        {NUMBERS("e", uint16_t, 0x3E00), F32(1.5F)},
        {DOUBLES(0.1, NAN), F32(0.1F, NAN)},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        const kjt_array values = kjt_tensor_values(imported(cases[i].column));
        ck_assert_int_eq(values.type, cases[i].wanted.type);
        SAME(values, cases[i].wanted);
    }
}

TEST(floats_are_ids_only_on_request_and_if_whole)
{
    arrow *mixed = RECORD(named("a", INT64S(1, 2)), named("b", DOUBLES(NAN, 1e15)));
    REFUSED(DESC(mixed, .flags = 0), KJT_ERR_INVALID, "column 'a' holds integers and column 'b' floats");
    REFUSED(DESC(mixed, .type = KJT_I32), KJT_ERR_FORMAT, "column 'b', row 1: 1000000000000000 does not fit");
    EQUAL(imported_as(DESC(mixed, .type = KJT_I64)),
          TENSOR(.keys = NAMES("a", "b"), .values = I64(1, 2, 1000000000000000), .lengths = I32(1, 1, 0, 1)));

    REFUSED(DESC(DOUBLES(1.5), .type = KJT_I64), KJT_ERR_FORMAT, "1.5 is no id");
    REFUSED(DESC(DOUBLES(0x1p53), .type = KJT_I64), KJT_ERR_FORMAT, "below 2^53");
    REFUSED(DESC(FLOATS(0x1p24F), .type = KJT_I64), KJT_ERR_FORMAT, "below 2^24");
    REFUSED(DESC(DOUBLES(1e300), .type = KJT_F32), KJT_ERR_FORMAT, "outside the range of fp32");
    REFUSED(DESC(NUMBERS("L", uint64_t, UINT64_MAX), .flags = 0), KJT_ERR_FORMAT,
            "18446744073709551615 is 2^63");
}

TEST(a_null_at_any_level_is_no_value)
{
    EQUAL(imported(with_nulls("101", INT64S(1, 2, 3))), BAGS(.values = I64(1, 3), .lengths = I32(1, 0, 1)));
    EQUAL(imported(with_nulls("101", lists(I32(0, 2, 3, 4), with_nulls("0111", INT64S(1, 2, 3, 4))))),
          BAGS(.values = I64(2, 4), .lengths = I32(1, 0, 1)));
    EQUAL(imported(with_nulls("01", RECORD(fixed_lists(2, INT64S(1, 2, 3, 4))))),
          BAGS(.values = I64(3, 4), .lengths = I32(0, 2)));
    EQUAL(imported(dictionary(with_nulls("110", INT64S(0, 1, 99)), with_nulls("01", INT64S(7, 8)))),
          BAGS(.values = I64(8), .lengths = I32(0, 1, 0)));
    EQUAL(imported(lists(I64(0, KJT_MAX_COUNT), sliced(0, KJT_MAX_COUNT, NUMBERS("n", char, 0)))),
          BAGS(.lengths = I32(0)));
}

TEST(every_level_has_its_own_offset)
{
    arrow *values = sliced(1, 8, INT64S(-1, -1, -1, -1, -1, 1, 2, 3, 4));
    arrow *vectors = named("value", sliced(1, 3, fixed_lists(2, values)));
    arrow *pairs = sliced(1, 2, RECORD(vectors, named("weight", sliced(2, 3, FLOATS(0, 0, 0, 0.5F, 2)))));
    arrow *column = sliced(1, 3, with_nulls("0011", lists(I32(0, 0, 0, 1, 2), pairs)));
    EQUAL(imported(sliced(1, 2, RECORD(column))),
          BAGS(.values = I64(1, 2, 3, 4), .width = 2, .weights = F32(0.5F, 2), .lengths = I32(1, 1)));
}

TEST(a_dictionary_of_lists_gives_inverse_indices)
{
    arrow *bags = sliced(1, 2, lists(I32(0, 1, 3, 4), INT64S(9, 1, 4, 5)));
    arrow *codes = sliced(1, 4, with_nulls("11101", NUMBERS("c", int8_t, 0, 1, 0, -7, 1)));
    const kjt_tensor *tensor = imported(RECORD(dictionary(codes, bags), INT64S(6, 7, 8, 9)));
    SAME(kjt_tensor_values(tensor), I64(1, 4, 5, 6, 7, 8, 9));
    SAME(structure(tensor, KJT_LENGTHS), I64(2, 1, 0, 1, 1, 1, 1));
    SAME(structure(tensor, KJT_INVERSE_INDICES), I64(1, 0, 2, 1, 0, 1, 2, 3));
}

static arrow *bags_with_a_bad_second(arrow *codes)
{
    return RECORD(
        named("a", dictionary(codes, lists(I32(0, 1, 2, 4), NUMBERS("L", uint64_t, 7, UINT64_MAX, 8, 9)))));
}

static kjt_status import_past_a_bad_list(void *context)
{
    (void)context;
    kjt_tensor *tensor = NULL;
    const kjt_status status =
        kjt_tensor_from_arrow(DESC(bags_with_a_bad_second(INT64S(0)), .flags = 0), &tensor, &err);
    kjt_tensor_free(tensor);
    return status;
}

TEST(a_list_that_no_row_uses_is_never_an_error)
{
    const kjt_tensor *tensor = imported(bags_with_a_bad_second(INT64S(2, 0, 2)));
    ck_assert_str_eq(kjt_tensor_at(tensor, 0).key, "a");
    SAME(kjt_tensor_values(tensor), I64(7, 8, 9));
    SAME(structure(tensor, KJT_LENGTHS), I64(1, 0, 2));
    SAME(structure(tensor, KJT_INVERSE_INDICES), I64(2, 0, 2));
    REFUSED(DESC(bags_with_a_bad_second(INT64S(2, 1)), .flags = 0), KJT_ERR_FORMAT,
            "column 'a', dictionary entry 1");
    ck_assert_int_gt(refuse_each_allocation(import_past_a_bad_list, NULL), 0);
}

TEST(weights_come_from_a_column_or_a_map)
{
    arrow *map = lists(I32(0, 0, 1), RECORD(INT64S(8), DOUBLES(0.25)));
    map->schema.format = "+m";
    arrow *batch =
        RECORD(named("w", lists(I32(0, 2, 4), with_nulls("1011", DOUBLES(2, 0, 3, 4)))),
               named("ids", dictionary(INT64S(0, 0), lists(I32(0, 2), INT64S(1, 2)))),
               named("some", lists(I32(0, 2, 4), with_nulls("1011", INT64S(1, 2, 3, 4)))),
               named("plain", INT64S(5, 6)), named("map", map), named("unused", STRINGS("u", "a", "b")));
    const char *const only_first[] = {"w", NULL, NULL};
    REFUSED(DESC(batch, .keys = NAMES("ids"), .weight_columns = only_first), KJT_ERR_FORMAT,
            "column 'ids', row 0: an id has no weight");
    REFUSED(DESC(batch, .keys = NAMES("plain"), .weight_columns = only_first), KJT_ERR_FORMAT,
            "more weights");
    REFUSED(DESC(batch, .keys = NAMES("map"), .weight_columns = only_first), KJT_ERR_FORMAT, "of its own");
    REFUSED(DESC(batch, .keys = NAMES("Map")), KJT_ERR_NOT_FOUND, "'Map'");
    REFUSED(DESC(batch, .keys = NAMES("unused")), KJT_ERR_UNSUPPORTED, "through a spec");
    EQUAL(imported_as(DESC(batch, .keys = NAMES("some", "plain", "map"), .weight_columns = only_first)),
          TENSOR(.keys = NAMES("some", "plain", "map"), .values = I64(1, 3, 4, 5, 6, 8),
                 .weights = F32(2, 3, 4, 1, 1, 0.25F), .lengths = I32(1, 2, 1, 1, 0, 1)));
}

TEST(a_lone_array_is_borrowed_until_the_last_split_goes)
{
    arrow *values = INT64S(9, 1, 2, 3);
    arrow *column = lists(I32(1, 3, 4), values);
    kjt_tensor *tensor = NULL;
    kjt_tensor *piece = NULL;
    OK(kjt_tensor_from_arrow(DESC(column, .keys = NAMES("item")), &tensor, &err));
    ck_assert_str_eq(kjt_tensor_at(tensor, 0).key, "item");
    ck_assert_ptr_eq(kjt_tensor_values(tensor).data, (const int64_t *)values->array.buffers[1] + 1);
    OK(kjt_tensor_split(tensor, I32(1), &piece, &err));
    kjt_tensor_free(tensor);
    ck_assert_int_eq(column->array_releases, 0);
    kjt_tensor_free(piece);
    ck_assert_int_eq(column->array_releases, 1);
    ck_assert_int_eq(column->schema_releases + values->array_releases, 0);
}

TEST_EACH(an_array_that_was_copied_is_released_at_once, 2)
{
    arrow *column = INT64S(1, 2);
    if (_i)
        column->array.buffers[1] = memcpy((char *)test_alloc(17, 1) + 1, column->array.buffers[1], 16);
    const kjt_tensor *tensor = imported_as(DESC(column, .flags = _i ? 0 : KJT_TENSOR_COPY));
    ck_assert_int_eq(column->array_releases, 1);
    ck_assert_ptr_ne(kjt_tensor_values(tensor).data, column->array.buffers[1]);
    SAME(kjt_tensor_values(tensor), I64(1, 2));
}

TEST(a_broken_array_is_refused_and_stays_the_callers)
{
    arrow *no_data = INT64S(1);
    no_data->array.buffers[1] = NULL;
    arrow *no_dictionary = dictionary(INT64S(0), INT64S(1));
    no_dictionary->array.dictionary = NULL;
    arrow *loop = lists(I32(0, 1), INT64S(1));
    loop->schema.children[0] = &loop->schema;
    loop->array.children[0] = &loop->array;
    const struct {
        arrow *array;
        kjt_status status;
        const char *fragment;
    } cases[] = {
        {named("a", lists(I32(0, 2, 1), INT64S(1, 2))), KJT_ERR_INVALID,
         "column 'a', row 1: the offsets 2 and 1"},
        {lists(I64(0, 3), INT64S(1, 2)), KJT_ERR_INVALID, "outside [0, 2]"},
        {lists(I32(-1, 1), INT64S(1, 2)), KJT_ERR_INVALID, "the offsets -1 and 1"},
        {dictionary(INT64S(1), lists(I32(0, 1), INT64S(1))), KJT_ERR_INVALID, "index 1 is outside [0, 1)"},
        {dictionary(INT64S(-1), INT64S(1)), KJT_ERR_INVALID, "index -1 is outside"},
        {RECORD(INT64S(1, 2), INT64S(1)), KJT_ERR_INVALID, "longer than its child"},
        {sliced(1, 1, fixed_lists(2, INT64S(1, 2))), KJT_ERR_INVALID, "longer than its child"},
        {sliced(-1, 1, INT64S(1)), KJT_ERR_INVALID, "offset is -1"},
        {no_data, KJT_ERR_INVALID, "lacks a buffer"},
        {no_dictionary, KJT_ERR_INVALID, "dictionary"},
        {loop, KJT_ERR_UNSUPPORTED, "nested too deeply"},
        {RECORD(named("day", NUMBERS("tdD", int32_t, 1))), KJT_ERR_UNSUPPORTED,
         "column 'day': kjt does not read"},
        {lists(I32(0, 1), RECORD(INT64S(1), named("time", INT64S(2)))), KJT_ERR_UNSUPPORTED,
         "named 'weight'"},
        {lists(I32(0, 1), fixed_lists(2, with_nulls("10", FLOATS(1, 2)))), KJT_ERR_FORMAT,
         "part of an entry"},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        REFUSED(DESC(cases[i].array, .flags = 0), cases[i].status, cases[i].fragment);
        ck_assert(cases[i].array->array.release && cases[i].array->array_releases == 0);
    }
}

/* ---- Export ---- */

TEST(export_then_import_neither_copies_nor_expands)
{
    for (int round = 0; round < 2000; round++) {
        batch_shape shape = random_shape();
        if (round % 4 == 0 && shape.num_keys > 0) {
            shape.type = KJT_F32;
            shape.width = 1 + random_below(3);
        }
        shape.weighted &= shape.num_keys > 0; /* with no column, nothing can say so */
        const kjt_tensor *tensor = random_batch(shape);
        const bool copy = random_below(2);
        const kjt_tensor *back = imported_as(DESC(exported(tensor), .flags = copy ? KJT_TENSOR_COPY : 0));
        EQUAL(back, tensor);
        SAME(structure(back, KJT_LENGTHS), structure(tensor, KJT_LENGTHS));
        SAME(structure(back, KJT_INVERSE_INDICES), structure(tensor, KJT_INVERSE_INDICES));
        if (kjt_tensor_values(tensor).count > 0)
            ck_assert((kjt_tensor_values(back).data == kjt_tensor_values(tensor).data) == !copy);
    }
}

TEST(a_slice_of_an_export_is_a_slice_of_the_samples)
{
    for (int round = 0; round < 1000; round++) {
        batch_shape shape = random_shape();
        shape.num_keys++;
        const kjt_tensor *tensor = random_batch(shape);
        const int64_t first = random_below(shape.batch_size + 1);
        const int64_t count = random_below(shape.batch_size - first + 1);
        kjt_tensor *wanted = NULL;
        OK(kjt_tensor_slice_samples(tensor, first, count, &wanted, &err));
        EQUAL(imported(sliced(first, count, exported(tensor))), keep(wanted));
    }
}

static void count_release(void *count)
{
    ++*(int *)count;
}

TEST(a_column_moved_out_of_an_export_keeps_the_tensor_alive)
{
    int releases = 0;
    kjt_tensor *tensor = NULL;
    OK(kjt_tensor_create(TENSOR_DESC(.keys = NAMES("a", "b"), .values = I32(1, 2), .lengths = I32(1, 1),
                                     .release = count_release, .release_context = &releases),
                         &tensor, &err));
    arrow *batch = exported(tensor);
    kjt_tensor_free(tensor);
    struct ArrowArray column = *batch->array.children[1];
    batch->array.children[1]->release = NULL;
    batch->array.release(&batch->array);
    ck_assert(!batch->array.release && releases == 0);
    ck_assert_int_eq(*(const int32_t *)column.children[0]->buffers[1], 2);
    column.release(&column);
    ck_assert_int_eq(releases, 1);
    ck_assert_str_eq(batch->schema.children[1]->name, "b");
}

TEST(what_a_record_batch_cannot_hold_is_not_exported)
{
    arrow out;
    FAILS(kjt_tensor_to_arrow(
              TENSOR(.keys = NAMES("a", "b"), .lengths = I32(0, 0, 0), .stride_per_key = I32(1, 2)),
              &out.schema, &out.array, &err),
          KJT_ERR_INVALID, "key 'a' has 1 bags");
    FAILS(kjt_tensor_to_arrow(TENSOR(.keys = NAMES("caf\xe9")), &out.schema, &out.array, &err),
          KJT_ERR_INVALID, "not UTF-8");
}

TEST(more_null_rows_than_memory_holds_are_refused_at_once)
{
    arrow *nulls = sliced(0, KJT_MAX_COUNT, NUMBERS("n", char, 0));
    REFUSED(DESC(nulls, .flags = 0), KJT_ERR_NO_MEMORY, "the offsets take");
    arrow *endless_lists = sliced(0, KJT_MAX_COUNT, fixed_lists(1, nulls));
    REFUSED(DESC(dictionary(INT64S(0), endless_lists), .flags = 0), KJT_ERR_NO_MEMORY, "the offsets take");
}

static kjt_status export_and_import(void *tensor)
{
    arrow out;
    kjt_tensor *back = NULL;
    kjt_status status = kjt_tensor_to_arrow(tensor, &out.schema, &out.array, &err);
    if (status != KJT_OK)
        return status;
    status = kjt_tensor_from_arrow(DESC(&out, .flags = 0), &back, &err);
    if (status != KJT_OK)
        out.array.release(&out.array);
    out.schema.release(&out.schema);
    kjt_tensor_free(back);
    return status;
}

TEST(arrow_survives_a_lack_of_memory)
{
    ck_assert_int_gt(refuse_each_allocation(export_and_import, batch_v()), 5);
}
