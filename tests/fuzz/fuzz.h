/* What the fuzz targets share. A property that does not hold aborts, and libFuzzer then keeps the input. */
#ifndef KJT_FUZZ_H
#define KJT_FUZZ_H

#include <string.h>

#include <kjt/io.h>

#include "core/array.h"
#include "core/memory.h"

#define COUNT(array) ((int64_t)(sizeof(array) / sizeof *(array)))

/* What is left of the fuzzer's input. */
typedef struct input {
    const char *data;
    int64_t size;
} input;

void fuzz_archive(input *in);
void fuzz_arrow(input *in);
void fuzz_bytes(input *in);
void fuzz_delta(input *in);
void fuzz_description(input *in);
void fuzz_jsonl(input *in);
void fuzz_libffm(input *in);
void fuzz_libsvm(input *in);
void fuzz_model(input *in);
void fuzz_ranker(input *in);
void fuzz_rows(input *in);
void fuzz_sides(input *in);
void fuzz_spec(input *in);
void fuzz_times(input *in);
void fuzz_vocabulary(input *in);

/* ---- Properties ---- */

/* Pass &err to the call under test. */
extern kjt_error err;

_Noreturn void broken(const char *property, const char *file, int line);

#define HOLDS(property) ((property) ? (void)0 : broken(#property, __FILE__, __LINE__))
#define OK(call) HOLDS((call) == KJT_OK)

/* Whether a call succeeded. If not, it must have said why, in one printable line. */
bool accepted(kjt_status status);

/* UTF-8 with no control character but the line feed. Frees the text. */
void check_printable(char *text);

/* Aborts once kjt has asked for this many more bytes, freed or not. */
void cap_memory(int64_t bytes);
void lift_memory_cap(void);

/* Round trips, and that deduplication changes nothing. */
void use_tensor(const kjt_tensor *tensor);

/* Looks up the same ids in both, which must agree bit for bit. Only b's batch is deduplicated. */
void compare_models(const kjt_model *a, const kjt_model *b);

/* Reads the file on one thread and on two, in batches of different sizes, with the same outcome. */
void compare_readings(const kjt_spec *spec, kjt_file_desc file);

/* Repeats the second half of a text, which is not empty, until several threads would share it. */
void lengthen(kjt_file_desc *file);

/* An edit that changes the header's length would never get past the stated size, so that is usually mended.
 */
void write_safetensors(const input *in, int file);

/* Gives each join a table without keys, for this run, so that the file which it names is never opened. */
void store_empty_sides(const kjt_spec *spec);

/* ---- Drawing from the input, which continues with zeros ---- */

int64_t draw(input *in, int64_t end); /* in [0, end), for an end of at most 256 */
void *draw_bytes(input *in, int64_t size);
const char *draw_name(input *in);

/* Usually sound; now and then its neighbour, or a number at the edge of a type or a limit. */
int64_t draw_near(input *in, int64_t sound);

/* Zeroed memory of exactly this size, which lasts for the run. */
void *scratch(int64_t count, size_t size);

#endif
