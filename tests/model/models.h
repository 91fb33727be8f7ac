/* Models and files for tests. All that these helpers make is freed when the test ends. */
#ifndef KJT_TEST_MODELS_H
#define KJT_TEST_MODELS_H

#include <kjt/io.h>

#include "support/folder.h"
#include "support/tables.h"

/* JSON without the backslashes. */
#define JSON(...) #__VA_ARGS__
#define SPEC(...) parse_spec(#__VA_ARGS__)

/* Structs from designated fields. */
#define MODEL_DESC(...) (&(const kjt_model_desc){.struct_size = sizeof(kjt_model_desc), __VA_ARGS__})
#define LOADING(...) (&(const kjt_load_options){.struct_size = sizeof(kjt_load_options), __VA_ARGS__})
#define EXTRA(...) (&(const kjt_extra){.struct_size = sizeof(kjt_extra), __VA_ARGS__})

/* Lists and their lengths, as two fields in a row. */
#define SHAPE(...) (const int64_t[]){__VA_ARGS__}, COUNT(((const int64_t[]){__VA_ARGS__}))
#define EXTRAS(...) (const kjt_extra *const[]){__VA_ARGS__}, COUNT(((const kjt_extra *const[]){__VA_ARGS__}))

kjt_spec *parse_spec(const char *json);

/* Table "w", with the rows of rows_w, pooling the features u and i of batch_v. */
kjt_ebc *ebc_of_w(void);

kjt_model *create_model(const kjt_model_desc *desc);
kjt_model *init_model(const kjt_spec *spec, uint64_t seed);
kjt_model *load_model(const char *path, const kjt_load_options *options);

/* Every part that a file can hold: inputs, both kinds of table, quantised rows, position weights, an extra,
 * metadata and batch_v as the record. */
kjt_model *full_model(void);

/* For attempts that refuse_each_allocation runs. */
kjt_status try_load(const char *path, const kjt_load_options *options);

kjt_array model_pooled(const kjt_model *model, const kjt_tensor *batch);
const char *spec_text(const kjt_model *model);

/* ---- Files, in the test's folder ---- */

/* Saves to "model.safetensors", and returns that name. */
const char *save_model(const kjt_model *model);

/* A file with this header, unpadded, and size bytes of data: zeros if data is NULL. */
const char *write_safetensors(const char *header, const void *data, int64_t size);

/* Replaces the first occurrence of some text in a file with text of the same length. */
void patch_file(const char *path, const char *old_text, const char *new_text);

/* Kilobytes of mapped model files that are in this process's memory. */
int64_t resident_model_kilobytes(void);

#endif
