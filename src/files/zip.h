/* The one file of a zip archive. It is read from front to back, so the archive may come through a pipe. */
#ifndef KJTI_ZIP_H
#define KJTI_ZIP_H

#include "files/codecs.h"
#include "files/stored.h"

extern const kjti_codec kjti_zip_codec;

/* Unless the archive is in a pipe, refuses at once what the codec would refuse only when it got there. */
kjt_status kjti_zip_look_ahead(void *state, const kjti_stored *stored, kjt_error *err);

#endif
