/* Everything in libkjt. Specs, files and models are in libkjt-io, under <kjt/io.h>. */
#ifndef KJT_KJT_H
#define KJT_KJT_H

#include <kjt/arrow.h>
#include <kjt/builder.h>
#include <kjt/bytes.h>
#include <kjt/collection.h>
#include <kjt/core.h>
#include <kjt/dense.h>
#include <kjt/extend.h>
#include <kjt/functional.h>
#include <kjt/gradient.h>
#include <kjt/keyed.h>
#include <kjt/modes.h>
#include <kjt/reshape.h>
#include <kjt/table.h>
#include <kjt/tensor.h>
#include <kjt/train.h>
#include <kjt/transform.h>
#include <kjt/vocabulary.h>
#include <kjt/workspace.h>

#endif
