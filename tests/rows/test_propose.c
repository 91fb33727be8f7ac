#include "support/reading.h"

/* The proposal, which must read its own file. */
static const char *proposal(const kjt_file_desc *file)
{
    char *json = NULL;
    OK(kjt_spec_propose(file, &json, &err));
    at_end_of_test(kjt_free, json);
    kjt_file_desc with_all = *file;
    with_all.flags |= KJT_READ_DENSE | KJT_READ_LABELS;
    OK(try_reading(spec_of(json), &with_all));
    return json;
}

#define CONTAINS(json, fragment) ck_assert_msg(strstr((json), (fragment)), "no %s in %s", (fragment), (json))

static const char LOG[] = "Clicks in May\n"
                          "id;click;userId;zip;price;views_count;genres;seen;words\n"
                          "1;1;70;05201;1,5;3;A|B;[1, 2];Hello, world\n"
                          "2;0;NA;10115;20,25;4000;B;[];Good day\n"
                          "3;0;71;10115;3;0;C|A;[3];Fine\n";

TEST(columns_are_told_apart)
{
    const char *json = proposal(TEXT(LOG));
    CONTAINS(json, "\"labels\": [\n    {\"name\": \"click\"}\n");
    CONTAINS(json, "{\"name\": \"price\", \"transform\": \"log\"}");
    CONTAINS(json, "{\"name\": \"views_count\", \"transform\": \"log\"}");
    CONTAINS(json,
             "[\n    {\"name\": \"userId\", \"ids\": \"int\", \"buckets\": 100000, \"missing\": [\"NA\"]}");
    CONTAINS(json, "{\"name\": \"zip\", \"ids\": \"hash\", \"buckets\": 1000}");
    CONTAINS(json, "{\"name\": \"genres\", \"ids\": \"hash\", \"buckets\": 1000, \"split\": \"|\"}");
    CONTAINS(
        json,
        "{\"name\": \"seen\", \"ids\": \"int\", \"buckets\": 1000, \"split\": \",\", \"brackets\": true}");
    CONTAINS(json, "{\"name\": \"words\", \"ids\": \"hash\", \"buckets\": 1000}");
}

TEST(a_file_without_a_header_is_read_by_position)
{
    const char *json = proposal(TEXT("0\t5\t68fd1e64\n1\t-2\t12345e78\n0\t\t\n"));
    CONTAINS(json, "\"header\": false,\n  \"labels\": [\n    {\"name\": \"c0\", \"column\": 0}");
    CONTAINS(json, "{\"name\": \"c1\", \"column\": 1, \"transform\": \"log\"}");
    CONTAINS(json, "{\"name\": \"c2\", \"column\": 2, \"ids\": \"hex\"");
}

TEST(repeated_names_go_by_position)
{
    CONTAINS(proposal(TEXT("a,a\n1,2\n")), "{\"name\": \"a#1\", \"column\": 1,");
    CONTAINS(proposal(TEXT("a,,c1\n1,2,3\n")), "{\"name\": \"c1_\", \"column\": 1,");
}

TEST(a_name_with_a_zero_byte_goes_by_position)
{
    static const char text[] = "Title\na,\0b\n1,2\n";
    CONTAINS(proposal(TEXT(text, .size = sizeof text - 1)), "{\"name\": \"c1\", \"column\": 1,");
}

TEST(options_are_kept_in_the_proposal)
{
    char *json = NULL;
    FAILS(kjt_spec_propose(TEXT("a,b\n1,caf\xe9\n"), &json, &err), KJT_ERR_FORMAT, "line 2, column 'b'");
    CONTAINS(proposal(TEXT("a,b\n1,caf\xe9\n", .encoding = "latin1")), "\"encoding\": \"latin1\"");
    FAILS(kjt_spec_propose(TEXT("\n"), &json, &err), KJT_ERR_FORMAT, "no rows");
}

static kjt_status propose(void *context)
{
    (void)context;
    char *json = NULL;
    const kjt_status status = kjt_spec_propose(TEXT(LOG), &json, &err);
    kjt_free(json);
    return status;
}

TEST(proposing_survives_refused_allocations)
{
    ck_assert_int_gt(refuse_each_allocation(propose, NULL), 5);
}
