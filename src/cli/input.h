/* What commands read, each with its options: specs, models and files of rows. "-" is standard input. */
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include <kjt/io.h>

#include "cli/command.h"

/* From a file of JSON, or from a model. */
kjt_status cli_load_spec(const char *path, kjt_spec **spec, kjt_error *err);

/* A file's first bytes, to tell its kind by. Those that cannot be read are zero. */
void cli_read_start(const char *path, char *start, size_t size);

/* ---- Models ---- */

extern const cli_option cli_model_options[];

/* What --spec names, or NULL. */
const char *cli_spec_option(void);

/* The value of --threads, or 0. */
int64_t cli_num_threads(void);

/* For calls that do not take "-". */
const char *cli_path_to_open(const char *path);

/* Maps the model. */
kjt_status cli_load_model(const char *path, kjt_model **model, kjt_error *err);

/* With another spec, unless that is NULL, and these flags of kjt_load_options. */
kjt_status cli_load_model_as(const char *path, const char *spec_path, uint64_t flags, kjt_model **model,
                             kjt_error *err);

/* ---- Files of rows ---- */

extern const cli_option cli_file_options[];
extern const cli_option cli_batch_options[];
extern const cli_option cli_thread_options[]; /* --threads without the rest of those */

/* The file as the options describe it. A dialect that cannot be is a usage error, so call this first. */
kjt_file_desc cli_describe_file(const char *path);

typedef kjt_status cli_batch_fn(void *context, const kjt_tensor *batch, const kjt_reader *reader,
                                kjt_error *err);

/* Gives each batch to visit, as cli_batch_options ask. Shows progress, and at the end says what was skipped.
 */
kjt_status cli_read_batches(const kjt_spec *spec, const kjt_file_desc *file, cli_batch_fn *visit,
                            void *context, kjt_error *err);

/* Those two parts, for a reader that the library drives. */
void cli_show_reader(const kjt_reader *reader);
void cli_note_reading(const kjt_spec *spec, const kjt_reader *reader);

/* For a word after a count. */
static inline const char *cli_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

#endif
