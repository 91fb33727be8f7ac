/* Everything in libkjt-io, and with it libkjt. */
#ifndef KJT_IO_H
#define KJT_IO_H

#include <kjt/checkpoint.h>
#include <kjt/delta.h>
#include <kjt/kjt.h>
#include <kjt/live.h>
#include <kjt/model.h>
#include <kjt/propose.h>
#include <kjt/reader.h>
#include <kjt/request.h>
#include <kjt/spec.h>

#endif
