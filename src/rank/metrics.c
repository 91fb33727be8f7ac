#include "rank/metrics.h"

#include <math.h>
#include <stdlib.h>

kjt_status kjti_tally_add(kjti_tally *tally, const float *scores, const float *labels, int64_t label_stride,
                          int64_t count, kjt_error *err)
{
    uint32_t *ranked =
        kjti_room(&tally->ranked, tally->is_binary * (tally->rows + count) * (int64_t)sizeof *ranked, err);
    if (!ranked)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < count; i++, tally->rows++) {
        const double label = labels[i * label_stride];
        if (!tally->is_binary) {
            tally->loss += (scores[i] - label) * (scores[i] - label);
            continue;
        }
        /* Positive floats are ordered as their bits are, and leave the top one free. */
        uint32_t bits = 0;
        memcpy(&bits, &scores[i], sizeof bits);
        ranked[tally->rows] = bits << 1 | (label == 1);
        tally->ranked.size += sizeof bits;
        tally->loss -= log(label == 1 ? (double)scores[i] : 1.0 - scores[i]);
    }
    return KJT_OK;
}

static int compare(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

static double area_under_curve(uint32_t *ranked, int64_t count)
{
    if (count == 0)
        return NAN;
    qsort(ranked, (size_t)count, sizeof *ranked, compare);
    double pairs_in_order = 0;
    double negatives = 0;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        double positives = 0;
        for (; end < count && ranked[end] >> 1 == ranked[first] >> 1; end++)
            positives += ranked[end] & 1;
        const double tied_negatives = (double)(end - first) - positives;
        pairs_in_order += positives * (negatives + tied_negatives / 2);
        negatives += tied_negatives;
    }
    const double pairs = negatives * ((double)count - negatives);
    return pairs > 0 ? pairs_in_order / pairs : NAN;
}

kjt_metrics kjti_tally_finish(kjti_tally *tally)
{
    const double mean = tally->rows > 0 ? tally->loss / (double)tally->rows : NAN;
    kjt_metrics metrics = {tally->rows, NAN, NAN, sqrt(mean)};
    if (tally->is_binary)
        metrics = (kjt_metrics){tally->rows, area_under_curve((uint32_t *)tally->ranked.data, tally->rows),
                                mean, NAN};
    tally->rows = tally->ranked.size = 0;
    tally->loss = 0;
    return metrics;
}

kjt_status kjti_require_binary(const kjt_reader *reader, int64_t label, kjt_error *err)
{
    const kjt_matrix labels = kjt_reader_labels(reader);
    for (int64_t row = 0; row < labels.rows; row++) {
        const float value = ((const float *)labels.data)[row * labels.stride + label];
        if (value != 0 && value != 1)
            return kjti_fail(err, KJT_ERR_FORMAT,
                             "line %" PRId64 ": the label is %g, but the model is of a label that is 0 or 1",
                             kjt_int_at(kjt_reader_lines(reader), row), value);
    }
    return KJT_OK;
}
