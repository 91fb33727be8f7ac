/* What the first rows of a file of JSON lines have in them. */
#ifndef KJTI_JSONL_SURVEY_H
#define KJTI_JSONL_SURVEY_H

#include "core/arena.h"
#include "rows/window.h"

typedef struct kjti_json_survey {
    kjti_buffer paths; /* of the values, as strings in order of first appearance. The caller frees it */
    int64_t num_rows;  /* that are objects */
    bool is_whole;     /* they are all of the file */
} kjti_json_survey;

/* The strings go in the arena. Fails if the text is JSON of another kind than a row on each line. */
kjt_status kjti_survey_json(kjti_cursor cursor, kjti_arena *arena, kjti_json_survey *survey, kjt_error *err);

#endif
