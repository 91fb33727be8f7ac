/* What train shows while the library works, and how it is stopped. */
#ifndef CLI_EPOCHS_H
#define CLI_EPOCHS_H

#include <kjt/fit.h>

typedef struct cli_line {
    char text[192];
} cli_line;

/* Set desc, and leave the rest zero. */
typedef struct cli_epochs {
    const kjt_fit_desc *desc;
    bool has_begun; /* to train */
    bool is_stopping;
    double epoch_began;
    double last_printed;
    int64_t epoch_rows;
    kjt_network network; /* of the best epoch, or the only one that was begun */
    cli_line unprinted_best;
} cli_epochs;

/* A kjt_fit_fn whose context is a cli_epochs. */
bool cli_follow_training(void *context, const kjt_fit_state *state);

/* Prints the best epoch's line, if it was passed over. */
void cli_finish_epochs(const cli_epochs *epochs);

/* Such as "held-out log loss 0.5512, AUC 0.7903". */
cli_line cli_held_out_text(kjt_metrics metrics);

#endif
