/* A model's network, for the commands that do not run it. */
#ifndef CLI_NETWORK_H
#define CLI_NETWORK_H

#include <kjt/model.h>

/* Prints a line if the model has one. */
void cli_print_network(const kjt_model *model);

/* Fails unless the model at this path can score. */
kjt_status cli_require_network(const kjt_model *model, const char *path, kjt_error *err);

/* For a command that saves what it has loaded: fails if --spec does not suit the model's network. */
kjt_status cli_check_spec_option(const kjt_model *model, const char *path, kjt_error *err);

#endif
