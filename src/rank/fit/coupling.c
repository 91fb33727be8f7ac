#include "rank/fit/coupling.h"

#include <math.h>

#include "rank/network.h"

enum {
    MOST_KEYS = 128,
    MOST_ROWS = 1 << 17,
    FEWEST_ROWS = 1000,
    MOST_PAIRS = 50 * 1000 * 1000, /* of ids, in the rows that couples are chosen from */
    MOST_TESTED_CELLS = 1 << 20,
    MOST_CELLS = 1 << 22,
    CELLS_FOR_A_PAIR = 8, /* so that few share one */
    MEASURED_ROWS = 4096,
};

static const double CONVINCING = 3.2; /* standard errors */

static int64_t power_of_two_for(double count, int64_t most)
{
    int64_t size = 1024;
    while (size < most && (double)size < count)
        size *= 2;
    return size;
}

static double coupled_length(const kjti_log *log, int64_t key)
{
    return fmin(log->bags[key].sum / (double)log->train.count, KJTI_COUPLED_IDS);
}

/* Of one sample's loss, for a model that knows only the mean. */
static double curvature_of(const kjti_log *log)
{
    const double mean = kjti_mean_of(log, &log->labels);
    return log->is_binary ? mean * (1 - mean) : 1 / (KJTI_LABEL_SPREAD * KJTI_LABEL_SPREAD);
}

int64_t kjti_rows_for_couples(const kjti_log *log)
{
    double length = 1;
    for (int64_t k = 0; k < log->form.num_keys; k++)
        length += coupled_length(log, k);
    const int64_t rows = (int64_t)fmin(MOST_ROWS, 2 * MOST_PAIRS / (length * length));
    return rows < FEWEST_ROWS || log->form.num_keys > MOST_KEYS ? 0 : rows;
}

/* ---- Choosing. If pairs of ids matter, then samples that share one err on the same side. ---- */

typedef struct sums {
    float slopes;
    float squares;
    float weight;
} sums;

/* Each sum is over every two samples that share a cell. */
typedef struct evidence {
    const float *slopes;
    sums *cells;
    double agreement;
    double by_chance; /* its variance */
    double weight;
    int64_t used_cells;
} evidence;

static void weigh(void *context, int64_t sample, int64_t cell, float x)
{
    evidence *found = context;
    sums *earlier = &found->cells[cell];
    const float slope = found->slopes[sample] * x;
    found->agreement += slope * earlier->slopes;
    found->by_chance += slope * slope * earlier->squares;
    found->weight += x * x * earlier->weight;
    found->used_cells += earlier->weight == 0;
    *earlier = (sums){earlier->slopes + slope, earlier->squares + slope * slope, earlier->weight + x * x};
}

/* When there is no more room, it takes the place of the one whose pairs differ least. */
static void add_couple(kjti_couples *couples, kjti_couple couple)
{
    kjti_couple *place = couples->of;
    if (couples->count < KJTI_MOST_COUPLES) {
        place[couples->count++] = couple;
        return;
    }
    for (kjti_couple *each = couples->of; each < couples->of + couples->count; each++)
        place = each->l2 > place->l2 ? each : place;
    *place = couple.l2 < place->l2 ? couple : *place;
}

static kjt_status test_all(const kjti_log *log, const kjt_tensor *batch, const float *slopes, sums *cells,
                           kjti_couples *couples, kjt_error *err)
{
    const int64_t rows = kjt_tensor_batch_size(batch);
    double noise = 0;
    for (int64_t i = 0; i < rows; i++)
        noise += slopes[i] * slopes[i] / (double)rows;
    double used_cells = 0;
    for (int64_t a = 0; a < log->form.num_keys; a++) {
        for (int64_t b = a + (coupled_length(log, a) <= 1); b < log->form.num_keys; b++) {
            const double pairs = (double)rows * coupled_length(log, a) * coupled_length(log, b);
            const int64_t size = power_of_two_for(2 * pairs, MOST_TESTED_CELLS);
            kjti_couple couple = {{log->keys[a], log->keys[b]}};
            evidence found = {slopes, memset(cells, 0, (size_t)size * sizeof *cells)};
            KJTI_TRY(kjti_visit_cells(&couple, 0, size, batch, weigh, &found, err));
            /* The noise over the variance of the pairs' true weights, which is the best ridge penalty. */
            couple.l2 = noise * (log->is_binary ? noise : curvature_of(log)) * found.weight / found.agreement;
            if (!(found.agreement > CONVINCING * sqrt(found.by_chance) && isnormal((float)couple.l2)))
                continue;
            add_couple(couples, couple);
            /* The more of its pairs were new, the more are still to come. */
            const double new_share = fmin((double)found.used_cells / pairs, 1);
            used_cells += (double)found.used_cells * pow((double)log->train.count / (double)rows, new_share);
        }
    }
    couples->num_cells = couples->count ? power_of_two_for(CELLS_FOR_A_PAIR * used_cells, MOST_CELLS) : 0;
    return KJT_OK;
}

kjt_status kjti_choose_couples(const kjti_log *log, const kjt_tensor *batch, const float *slopes,
                               kjti_couples *couples, kjt_error *err)
{
    sums *cells = kjt_allocate(MOST_TESTED_CELLS, sizeof *cells, err);
    const kjt_status status = cells ? test_all(log, batch, slopes, cells, couples, err) : KJT_ERR_NO_MEMORY;
    kjt_free(cells);
    return status;
}

/* ---- Learning ---- */

typedef struct learning {
    float *cells;
    const float *curvatures;
    const float *slopes;
    float curvature; /* of one sample */
    float rate;
    float l2;
} learning;

static void add_curvature(void *context, int64_t sample, int64_t cell, float x)
{
    (void)sample;
    const learning *job = context;
    job->cells[cell] += job->curvature * x * x;
}

kjt_status kjti_measure_cells(const kjti_couples *couples, kjti_log *log, float *curvatures, kjt_error *err)
{
    learning job = {.curvature = (float)curvature_of(log)};
    job.cells = curvatures;
    KJTI_TRY(kjti_deck_shuffle(&log->train, 0, err));
    for (const kjti_hand *hand = &log->train.hand;;) {
        KJTI_TRY(kjti_deck_deal(&log->train, MEASURED_ROWS, NULL, err));
        if (!hand->batch)
            return KJT_OK;
        for (int64_t c = 0; c < couples->count; c++)
            KJTI_TRY(kjti_visit_cells(&couples->of[c], (uint64_t)c, couples->num_cells, hand->batch,
                                      add_curvature, &job, err));
    }
}

/* Each sample of a cell bears its share of the cell's penalty. */
static void move_weight(void *context, int64_t sample, int64_t cell, float x)
{
    const learning *job = context;
    const float whole = job->curvatures[cell] + 1e-30F;
    const float penalty = job->l2 * job->cells[cell] * (job->curvature * x * x / whole);
    job->cells[cell] -= job->rate * (job->slopes[sample] * x + penalty) / (whole + job->l2);
}

kjt_status kjti_step_couples(kjti_couples *couples, const kjti_log *log, const float *curvatures,
                             const kjt_tensor *batch, const float *slopes, double rate, kjt_error *err)
{
    learning job = {couples->weights, curvatures, slopes, (float)curvature_of(log), (float)rate};
    for (int64_t c = 0; c < couples->count; c++) {
        job.l2 = (float)couples->of[c].l2;
        KJTI_TRY(kjti_visit_cells(&couples->of[c], (uint64_t)c, couples->num_cells, batch, move_weight, &job,
                                  err));
    }
    return KJT_OK;
}
