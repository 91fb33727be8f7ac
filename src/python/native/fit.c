/* Training a ranker's model, and measuring or scoring a whole reader with one. */
#include "python/native/binding.h"

#include <kjt/rank.h>

#include "core/clock.h"
#include "files/sink.h"
#include "files/waiting.h"

enum {
    PREDICTED_ROWS = 4096
};

/* Taking the GIL may mean waiting for another thread, which is too slow to do for each batch. */
static const double SECONDS_BETWEEN_CHECKS = 0.05;

/* Whether no signal's handler has raised an exception. */
static bool may_go_on(double *next_check)
{
    const double now = kjti_seconds();
    if (now < *next_check)
        return true;
    *next_check = now + SECONDS_BETWEEN_CHECKS;
    return !kjti_is_interrupted();
}

static PyObject *wrap_metrics(kjt_metrics metrics)
{
    return Py_BuildValue("Lddd", (long long)metrics.rows, metrics.auc, metrics.log_loss, metrics.rmse);
}

/* ---- Training ---- */

typedef struct listeners {
    PyObject *on_epoch; /* returns whether to go on */
    PyObject *on_warning;
    double next_check;
} listeners;

static bool follow_training(void *context, const kjt_fit_state *state)
{
    listeners *to = context;
    if (state->event != KJT_FIT_EPOCH && state->event != KJT_FIT_WARNING)
        return may_go_on(&to->next_check);
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *answer = NULL;
    if (!PyErr_Occurred() && state->event == KJT_FIT_WARNING)
        answer = PyObject_CallFunction(to->on_warning, "y", state->warning);
    else if (!PyErr_Occurred())
        answer = PyObject_CallFunction(to->on_epoch, "LsdLLNN", (long long)state->trial,
                                       kjt_network_name(state->network), state->l2,
                                       (long long)state->num_couples, (long long)state->epoch,
                                       PyBool_FromLong(state->is_best), wrap_metrics(state->held_out));
    const bool goes_on = answer && answer != Py_False;
    Py_XDECREF(answer);
    PyGILState_Release(gil);
    return goes_on;
}

/* From the options in the order of kjt_fit_desc, label first. */
static kjt_fit_desc describe_training(kjtpy_call *call, PyObject *const *args)
{
    return (kjt_fit_desc){
        .struct_size = sizeof(kjt_fit_desc),
        .label = kjtpy_text(args[0], "label"),
        .network = (kjt_network)kjtpy_int(args[1], "network"),
        .dim = kjtpy_int(args[2], "dim"),
        .hidden = kjtpy_array(call, args[3], "hidden"),
        .cross_layers = kjtpy_int(args[4], "cross_layers"),
        .cross_rank = kjtpy_int(args[5], "cross_rank"),
        .epochs = kjtpy_int(args[6], "epochs"),
        .batch_size = kjtpy_int(args[7], "batch_size"),
        .lr = kjtpy_float(args[8]),
        .l2 = kjtpy_float(args[9]),
        .seed = kjtpy_seed(args[10]),
        .num_threads = kjtpy_int(args[11], "threads"),
        .memory = kjtpy_int(args[12], "memory"),
    };
}

/* Ctrl-C keeps the best model so far, and is then raised. Any other exception is a failure. */
static void save_even_if_interrupted(kjtpy_call *call, const kjt_model *model, const char *path)
{
    PyObject *type = NULL, *value = NULL, *traceback = NULL;
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
        PyErr_Fetch(&type, &value, &traceback);
    if (KJTPY_OK_UNLOCKED(call, kjt_model_save(model, path, NULL, &call->err)) && type) {
        PyErr_Restore(type, value, traceback);
        return;
    }
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
}

/* From path, spec, resume, rows, valid, on_epoch, on_warning, and then the options. */
static PyObject *fit(kjtpy_call *call, PyObject *const *args)
{
    const char *path = kjtpy_path(call, args[0]);
    listeners to = {args[5], args[6]};
    kjt_fit_desc desc = describe_training(call, &args[7]);
    desc.spec = kjtpy_unwrap_optional(KJTPY_SPEC, args[1]);
    desc.resume = kjtpy_unwrap_optional(KJTPY_MODEL, args[2]);
    desc.rows = kjtpy_unwrap(KJTPY_READER, args[3]);
    desc.valid = kjtpy_unwrap_optional(KJTPY_READER, args[4]);
    desc.progress = follow_training;
    desc.progress_context = &to;
    kjt_model *model = NULL;
    kjt_metrics metrics = {0};
    if (KJTPY_OK_UNLOCKED(call, kjti_check_writable(path, &call->err)) &&
        KJTPY_OK_UNLOCKED(call, kjt_fit(&desc, &model, &metrics, &call->err)) && model)
        save_even_if_interrupted(call, model, path);
    kjt_model_free(model);
    return wrap_metrics(metrics);
}

/* ---- Scoring a reader's rows. Both functions take a model, a reader and a number of threads. ---- */

typedef struct scoring {
    kjt_ranker *ranker;
    kjt_scorer *scorer;
    kjt_reader *reader;
    double next_check;
} scoring;

static bool begin_scoring(kjtpy_call *call, PyObject *const *args, scoring *s)
{
    const kjt_model *model = kjtpy_unwrap(KJTPY_MODEL, args[0]);
    s->reader = kjtpy_unwrap(KJTPY_READER, args[1]);
    const int64_t threads = kjtpy_int(args[2], "threads");
    return KJTPY_OK_UNLOCKED(call, kjt_ranker_create(model, &s->ranker, &call->err)) &&
           KJTPY_OK_UNLOCKED(call, kjt_scorer_create(s->ranker, threads, &s->scorer, &call->err));
}

static void end_scoring(scoring *s)
{
    kjt_scorer_free(s->scorer);
    kjt_ranker_free(s->ranker);
}

static bool follow_evaluation(void *next_check, const kjt_reader *reader)
{
    (void)reader;
    return may_go_on(next_check);
}

static PyObject *evaluate(kjtpy_call *call, PyObject *const *args)
{
    scoring s = {0};
    kjt_metrics metrics = {0};
    if (begin_scoring(call, args, &s))
        (void)KJTPY_OK_UNLOCKED(call, kjt_scorer_evaluate(s.scorer, s.reader, follow_evaluation,
                                                          &s.next_check, &metrics, &call->err));
    end_scoring(&s);
    return wrap_metrics(metrics);
}

/* The next batch's scores and lines; or NULL, at the end or with an exception. */
static PyObject *predict_batch(kjtpy_call *call, const scoring *s)
{
    kjt_tensor *batch = NULL;
    if (PyErr_CheckSignals() != 0 ||
        !KJTPY_OK_UNLOCKED(call, kjt_reader_next(s->reader, PREDICTED_ROWS, &batch, &call->err)) || !batch)
        return NULL;
    float scores[PREDICTED_ROWS];
    const kjt_array lines = kjt_reader_lines(s->reader);
    const bool scored = KJTPY_OK_UNLOCKED(
        call, kjt_scorer_score_batch(s->scorer, batch, kjt_reader_dense(s->reader), scores, &call->err));
    kjt_tensor_free(batch);
    if (!scored)
        return NULL;
    PyObject *copied = kjtpy_copy(call, kjtpy_flat(kjt_f32(scores, lines.count)));
    return Py_BuildValue("NN", copied, kjtpy_copy(call, kjtpy_flat(lines)));
}

static PyObject *predict(kjtpy_call *call, PyObject *const *args)
{
    scoring s = {0};
    PyObject *batches = begin_scoring(call, args, &s) ? PyList_New(0) : NULL;
    for (PyObject *batch; batches && (batch = predict_batch(call, &s));)
        batches = kjtpy_append(batches, batch);
    end_scoring(&s);
    return batches;
}

const kjtpy_function kjtpy_fit_functions[] = {
    {"fit", fit, 20},
    {"evaluate", evaluate, 3},
    {"predict", predict, 3},
    {NULL, NULL, 0},
};
