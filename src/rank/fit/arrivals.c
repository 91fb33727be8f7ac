#include "rank/fit/arrivals.h"

#include <stdlib.h>

/* One feature's part of the admission that has not ended. */
typedef struct kjti_arriving {
    int64_t index; /* among the spec's */
    kjti_buffer ids;
    int64_t offsets[2];
} kjti_arriving;

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Those that evicting tables read. Returns their count, and writes them unless names is NULL. */
static int64_t list_features(const kjt_spec *spec, const char **names)
{
    int64_t count = 0;
    for (int64_t t = 0; t < kjt_spec_num_tables(spec); t++) {
        const kjt_table_desc *table = kjt_spec_table(spec, t);
        for (int64_t f = 0; kjti_evicts(table) && f < table->num_features; f++, count++)
            if (names)
                names[count] = table->feature_names[f];
    }
    return count;
}

kjt_status kjti_arrivals_init(kjti_arrivals *arrivals, const kjt_spec *spec, int64_t memory, kjt_error *err)
{
    const int64_t count = list_features(spec, NULL);
    if (count == 0)
        return KJT_OK;
    arrivals->deck = (kjti_deck){&arrivals->form, memory, .keeps_order = true};
    arrivals->form.keys = arrivals->keys = kjt_allocate(2 * count, sizeof *arrivals->keys, err);
    arrivals->features = kjti_zeros(count, sizeof *arrivals->features, err);
    arrivals->views = kjt_allocate(count, sizeof *arrivals->views, err);
    if (!arrivals->keys || !arrivals->features || !arrivals->views)
        return KJT_ERR_NO_MEMORY;
    const char **wanted = arrivals->keys + count;
    qsort((void *)wanted, (size_t)list_features(spec, wanted), sizeof *wanted, compare_names);
    for (int64_t k = 0; kjt_spec_feature_name(spec, k); k++) {
        const char *name = kjt_spec_feature_name(spec, k);
        if (!bsearch((void *)&name, (void *)wanted, (size_t)count, sizeof *wanted, compare_names))
            continue;
        arrivals->features[arrivals->form.num_keys].index = k;
        arrivals->keys[arrivals->form.num_keys++] = name;
    }
    return KJT_OK;
}

void kjti_arrivals_free(kjti_arrivals *arrivals)
{
    for (int64_t k = 0; k < arrivals->form.num_keys; k++)
        kjt_free(arrivals->features[k].ids.data);
    kjti_deck_free(&arrivals->deck);
    kjt_free(arrivals->views);
    kjt_free(arrivals->features);
    kjt_free(arrivals->keys);
}

kjt_status kjti_arrivals_add(kjti_arrivals *arrivals, const kjt_jagged *features, int64_t sample,
                             kjt_error *err)
{
    for (int64_t k = 0; k < arrivals->form.num_keys; k++) {
        kjti_arriving *own = &arrivals->features[k];
        const kjt_array bag = kjt_jagged_values(&features[own->index], sample);
        const int64_t size = bag.count * (int64_t)sizeof(int64_t);
        if (size == 0)
            continue;
        if (!kjti_room(&own->ids, own->ids.size + size, err))
            return KJT_ERR_NO_MEMORY;
        kjti_buffer_put(&own->ids, bag.data, size);
    }
    return KJT_OK;
}

kjt_status kjti_arrivals_end_admission(kjti_arrivals *arrivals, kjt_error *err)
{
    for (int64_t k = 0; k < arrivals->form.num_keys; k++) {
        kjti_arriving *own = &arrivals->features[k];
        own->offsets[1] = own->ids.size / (int64_t)sizeof(int64_t);
        own->ids.size = 0;
        arrivals->views[k] = (kjt_jagged){.values = kjt_i64((const int64_t *)own->ids.data, own->offsets[1]),
                                          .offsets = own->offsets};
    }
    return arrivals->form.num_keys > 0 ? kjti_deck_add(&arrivals->deck, arrivals->views, 0, NULL, 0, err)
                                       : KJT_OK;
}
