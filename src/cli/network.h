/* What inspect says of a model's network. */
#ifndef CLI_NETWORK_H
#define CLI_NETWORK_H

#include <kjt/model.h>

/* Prints a line if the model has one. */
void cli_print_network(const kjt_model *model);

#endif
