/* Training a ranker's model on a log. docs/ranking.md has the networks and the method. */
#ifndef KJT_FIT_H
#define KJT_FIT_H

#include <kjt/ranker.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KJT_MAX_LAYERS 16        /* hidden layers, and cross layers */
#define KJT_MAX_LAYER_WIDTH 8192 /* units of a layer; columns of a table that a network reads */

/* Later releases may add events, so ignore any other. */
typedef enum kjt_fit_event {
    KJT_FIT_READING = 0,  /* the log, which is read once */
    KJT_FIT_TRAINING = 1, /* after each batch */
    KJT_FIT_EPOCH = 2,    /* one has ended, and been evaluated */
    KJT_FIT_WARNING = 3,
} kjt_fit_event;

/* Belongs to the call, and may gain fields at its end. */
typedef struct kjt_fit_state {
    kjt_fit_event event;
    const char *warning; /* for KJT_FIT_WARNING, which may come before any row is read */

    int64_t train_rows; /* so far, while reading */
    int64_t held_out_rows;

    /* A small log is tried under several settings. */
    int64_t trial; /* from 1 */
    kjt_network network;
    double l2;
    int64_t num_couples; /* of features, whose pairs of ids have weights of their own */
    int64_t epoch;       /* of the trial, from 1 */
    int64_t rows_done;   /* in the epoch */

    kjt_metrics held_out; /* after the latest epoch */
    bool is_best;         /* that epoch is, of all so far */
} kjt_fit_state;

/* Runs on the calling thread. Returning false ends the training, which keeps the best that it has. */
typedef bool kjt_fit_fn(void *context, const kjt_fit_state *state);

/* Messages name an option as the kjt program spells it, which is given here in brackets. */
typedef struct kjt_fit_desc {
    size_t struct_size;

    /* Give one of these. A spec's tables are made anew, and features get vocabularies if it has no tables. A
     * model's are trained on in place, even by a call that fails, so load it with KJT_LOAD_COPY and let no
     * other thread use it. It settles the label and the network. [--resume] */
    const kjt_spec *spec;
    kjt_model *resume;

    /* Readers of that spec, or of the model's, with KJT_READ_DENSE and KJT_READ_LABELS. Each is read to its
     * end, and stays yours. */
    kjt_reader *rows;
    kjt_reader *valid; /* the rows to hold out. Default: a share of the others [--valid] */
    const char *label; /* which of the spec's, if it has several [--label] */

    kjt_network network;  /* [--network] */
    int64_t dim;          /* of every table. Default: the spec's widest, or 16 [--dim] */
    kjt_array hidden;     /* integers: the widths of the hidden layers. Default: 64, 32 [--hidden] */
    int64_t cross_layers; /* of dcn. Default: 2 [--cross-layers] */
    int64_t cross_rank;   /* Default: 32 [--cross-rank] */

    /* Giving epochs, lr or l2 leaves one trial. */
    int64_t epochs;     /* at most. Default: until the held-out loss stops falling [--epochs] */
    int64_t batch_size; /* Default: by the size of the log [--batch-size] */
    double lr; /* of the tables, and the layers' follows. Default: 0.1, less if that diverges [--lr] */
    double l2; /* on embeddings. Negative for none. Default: found on the held-out rows [--l2] */
    uint64_t seed;
    int64_t num_threads; /* as for kjt_workspace_create. The model does not depend on it */
    /* Bytes of rows to hold; the rest wait in a file in TMPDIR. Default: 128 MiB [--memory] */
    int64_t memory;

    kjt_fit_fn *progress;
    void *progress_context;
} kjt_fit_desc;

/* Gives the model of the best epoch, with a recorded batch, and its metrics on the held-out rows unless those
 * are NULL. If it is stopped before it has trained on any row, it succeeds with no model. The model is
 * yours to free, and may outlive all that desc points to. */
kjt_status kjt_fit(const kjt_fit_desc *desc, kjt_model **model, kjt_metrics *metrics, kjt_error *err);

#ifdef __cplusplus
}
#endif

#endif
