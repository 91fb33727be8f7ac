/* Guesses a spec, with tables, from a file's rows, for a person to review. docs/logs.md is the guide.
 * The guesses may change between releases; what a spec means does not.
 *
 * Since logs are often sorted, up to a fifth of the rows come from further on in a plain file or a folder.
 * Where rows went unseen, integers not named as ids are hashed and numbers get the usual "missing" words, so
 * that a later word does not stop the reading. A side file's key is the column that has a log column's name,
 * or else most of its values. Its times are left out, as are its measures if keys repeat.
 */
#ifndef KJT_PROPOSE_H
#define KJT_PROPOSE_H

#include <kjt/core.h>

#ifdef __cplusplus
extern "C" {
#endif

struct kjt_file_desc; /* in <kjt/reader.h> */

/* Gives JSON. Free the text with kjt_free. */
kjt_status kjt_spec_propose(const struct kjt_file_desc *file, char **json, kjt_error *err);

/* Messages name an option as the kjt program spells it, which is given here in brackets. */
enum {
    KJT_PROPOSE_VOCABULARY = 1, /* for each table, in place of buckets [--vocabulary] */
    KJT_PROPOSE_HEADER = 2,     /* the first row names the columns [--header] */
    KJT_PROPOSE_NO_HEADER = 4,  /* it is data [--no-header] */
    /* Vocabularies; amounts and bins where the label shows them; and no default label [--for-training] */
    KJT_PROPOSE_FOR_TRAINING = 8,
};

typedef struct kjt_propose_options {
    size_t struct_size;
    uint64_t flags;
    const char *label; /* a column's name or position from 0, perhaps with =WORD. NULL: guessed [--label] */
    const char *const *joins; /* the paths of side files [--join] */
    int64_t num_joins;
    const char *spec_path; /* where the spec is to be saved: joins then name their files from that folder */
} kjt_propose_options;

/* The same with options, which may be NULL. Unless reasons is NULL, it receives a table for people, of what
 * each column became and why; a line that begins with '?' is a doubt. Free both texts with kjt_free. */
kjt_status kjt_spec_propose_with(const struct kjt_file_desc *file, const kjt_propose_options *options,
                                 char **json, char **reasons, kjt_error *err);

#ifdef __cplusplus
}
#endif

#endif
