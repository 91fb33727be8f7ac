/* What a lookup should give, one element at a time. It shares no code with the library. */
#ifndef KJT_TEST_REFERENCE_H
#define KJT_TEST_REFERENCE_H

#include <kjt/kjt.h>

/* A 16-bit float with this many exponent bits. */
double reference_half(unsigned bits, int exponent_bits);

/* The bits of the nearest such float, and of the even one in a tie. */
uint16_t reference_narrow(float value, int exponent_bits);

/* One column of the row that id reads in a sequence. */
float reference_element(const kjt_table_desc *table, int64_t id, int64_t column);

typedef struct reference_result {
    float value;      /* in the library's order of operations */
    double exact;     /* the same in double precision, from the decoded rows */
    double magnitude; /* of the terms, which bounds the rounding */
} reference_result;

/* One column of a sample's pooled row. */
reference_result reference_pool(const kjt_table_desc *table, const kjt_jagged *input, int64_t sample,
                                int64_t column);

#endif
