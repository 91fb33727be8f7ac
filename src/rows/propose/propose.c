/* Proposing a spec: the order in which the questions are asked. */
#include <kjt/propose.h>

#include <sys/stat.h>

#include "rows/propose/amounts.h"
#include "rows/propose/examine.h"
#include "rows/propose/ids.h"
#include "rows/propose/keys.h"
#include "rows/propose/label.h"
#include "rows/propose/leaks.h"
#include "rows/propose/ranges.h"
#include "rows/propose/reasons.h"
#include "rows/propose/roles.h"
#include "rows/propose/times.h"
#include "rows/propose/writing.h"
#include "rows/window.h"

enum {
    HEADER_FLAGS = KJT_PROPOSE_HEADER | KJT_PROPOSE_NO_HEADER,
    VOCABULARY_FLAGS = KJT_PROPOSE_VOCABULARY | KJT_PROPOSE_FOR_TRAINING,
};

static kjt_status blame(const char *path, kjt_status status, kjt_error *err)
{
    if (status != KJT_OK)
        kjti_prefix_error(err, "%s", kjti_file_name(path));
    return status;
}

static kjt_status choose_inputs(kjti_survey *survey, uint64_t flags, kjt_error *err)
{
    kjti_leave_out_outcomes(survey);
    kjti_choose_times(survey);
    kjti_choose_ranges(survey);
    kjti_choose_roles(survey);
    kjti_doubt_predictors(survey);
    return kjti_choose_ids(survey, flags & VOCABULARY_FLAGS, err);
}

static kjt_status require_inputs(const kjti_survey *log, kjt_error *err)
{
    const kjti_choice *unused = log->columns;
    KJTI_EACH_COLUMN(c, log)
    {
        if (c->role != KJTI_AS_NOTHING && c->role != KJTI_AS_LABEL)
            return KJT_OK;
        unused = unused->role == KJTI_AS_NOTHING ? unused : c;
    }
    return kjti_fail(err, KJT_ERR_FORMAT, "%s can be a feature; '%.60s': %s",
                     log->excerpt.separator || !log->excerpt.is_delimited
                         ? "no column"
                         : "no separator makes columns of it, and nothing in it",
                     unused->heading->name, unused->why);
}

static kjt_status survey_log(const kjt_file_desc *file, const kjt_propose_options *options, kjti_survey *log,
                             kjt_error *err)
{
    KJTI_TRY(kjti_examine_file(file, options->flags, log, err));
    const bool is_for_training = options->flags & KJT_PROPOSE_FOR_TRAINING;
    log->needs_every_label = is_for_training;
    if (options->label || !(file->flags & KJT_READ_UNLABELED))
        KJTI_TRY(kjti_choose_label(log, options->label, err));
    KJTI_TRY(choose_inputs(log, options->flags, err));
    if (is_for_training)
        KJTI_TRY(kjti_study_amounts(log, err));
    return options->num_joins > 0 ? KJT_OK : require_inputs(log, err);
}

/* Its survey is the last of count. */
static kjt_status survey_side(const char *path, uint64_t flags, kjti_survey *surveys, int64_t count,
                              kjt_error *err)
{
    kjti_survey *side = &surveys[count - 1];
    struct stat info;
    if (!path || strcmp(path, "-") == 0 ||
        (stat(path, &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode)))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "a side file must have a path, and not be a pipe: the spec names it");
    const kjt_file_desc file = {sizeof file, path, .num_threads = surveys->excerpt.file.num_threads};
    KJTI_TRY(blame(path, kjti_examine_file(&file, 0, side, err), err));
    KJTI_TRY(kjti_choose_key(surveys, count, err));
    return blame(path, choose_inputs(side, flags, err), err);
}

static kjt_status propose(const kjt_file_desc *file, const kjt_propose_options *options, kjti_survey *surveys,
                          char **json, char **reasons, kjt_error *err)
{
    const int64_t count = 1 + options->num_joins;
    KJTI_TRY(blame(file->path, survey_log(file, options, surveys, err), err));
    for (int64_t j = 0; j < options->num_joins; j++)
        KJTI_TRY(survey_side(options->joins[j], options->flags, surveys, j + 2, err));
    char *text = NULL;
    KJTI_TRY(kjti_write_proposal(surveys, count, options->spec_path, &text, err));
    const kjt_status status = reasons ? kjti_write_reasons(surveys, count, reasons, err) : KJT_OK;
    if (status == KJT_OK)
        *json = text;
    else
        kjt_free(text);
    return status;
}

static kjt_status read_options(const kjt_propose_options *given, kjt_propose_options *options, kjt_error *err)
{
    if (given)
        KJTI_TRY(kjti_read_desc(given, options, sizeof *options, err));
    KJTI_TRY(kjti_check_flags(options->flags, VOCABULARY_FLAGS | HEADER_FLAGS, err));
    if ((options->flags & HEADER_FLAGS) == HEADER_FLAGS)
        return kjti_fail(err, KJT_ERR_INVALID, "give --header or --no-header, not both");
    if (options->num_joins > 0)
        KJTI_REQUIRE(options->joins, err);
    return kjti_check_count(options->num_joins, KJT_MAX_JOINS, "the number of joins", err);
}

kjt_status kjt_spec_propose_with(const kjt_file_desc *file, const kjt_propose_options *options, char **json,
                                 char **reasons, kjt_error *err)
{
    KJTI_REQUIRE(json, err);
    kjt_propose_options asked = {0};
    kjt_file_desc log;
    KJTI_TRY(read_options(options, &asked, err));
    KJTI_TRY(kjti_read_file_desc(file, &log, err));
    kjti_survey *surveys = kjti_alloc_zeroed(1 + asked.num_joins, sizeof *surveys, err);
    if (!surveys)
        return KJT_ERR_NO_MEMORY;
    const kjt_status status = propose(&log, &asked, surveys, json, reasons, err);
    for (int64_t i = 0; i <= asked.num_joins; i++)
        kjti_survey_free(&surveys[i]);
    kjt_free(surveys);
    return status;
}

kjt_status kjt_spec_propose(const kjt_file_desc *file, char **json, kjt_error *err)
{
    return kjt_spec_propose_with(file, NULL, json, NULL, err);
}
