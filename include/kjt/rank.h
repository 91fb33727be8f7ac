/* libkjt-rank: from a log to a model, and from requests to scores. docs/ranking.md and docs/serving.md are
 * the guides. */
#ifndef KJT_RANK_H
#define KJT_RANK_H

#include <kjt/fit.h>
#include <kjt/ranker.h>

#endif
