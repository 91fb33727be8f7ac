/* Creating a gradient, and reading it. */
#include "train/gradient.h"

#include <float.h>

#include "core/error.h"

kjt_status kjti_check_setting(double value, double end, const char *name, kjt_error *err)
{
    if (!(value >= 0 && value < end))
        return kjti_fail(err, KJT_ERR_INVALID, "%s is %g, outside [0, %g)", name, value, end);
    return KJT_OK;
}

static kjt_status check_desc(const kjt_gradient_desc *desc, kjt_error *err)
{
    KJTI_TRY(kjti_check_flags(desc->flags, KJT_GRADIENT_SCALE_GRAD_BY_FREQ, err));
    KJTI_TRY(kjti_check_count(desc->num_tables, KJT_MAX_KEYS, "num_tables", err));
    for (int64_t t = 0; t < desc->num_tables; t++) {
        if (!desc->tables || !desc->tables[t])
            return kjti_fail(err, KJT_ERR_INVALID, "tables[%" PRId64 "] is NULL", t);
        KJTI_TRY(kjti_require_not_live(desc->tables[t], err));
    }
    KJTI_TRY(
        kjti_check_names(desc->position_features, desc->num_position_features, "position_features", err));
    return kjti_check_setting(desc->max_gradient, FLT_MAX, "max_gradient", err);
}

static kjt_status index_distinct(kjti_name_index *index, const char *const *names, int64_t count,
                                 const char *noun, kjt_error *err)
{
    KJTI_TRY(kjti_name_index_init(index, names, count, err));
    if (index->first_repeat == KJTI_MISSING)
        return KJT_OK;
    return kjti_require_found(KJTI_AMBIGUOUS, noun, names[index->first_repeat], err);
}

/* A row that has gone to another id must not get what was summed for the last. */
static void forget_sums(kjti_follower *follower, const kjti_row_change *changes, int64_t count)
{
    kjti_table_gradient *part = (kjti_table_gradient *)follower;
    if (!changes)
        kjti_kept_clear(&part->kept);
    else if (part->kept.sums.count > 0)
        kjti_kept_drop(&part->kept, changes, count, part->table->rows.num_rows);
}

static kjt_status list_tables(kjt_gradient *gradient, const kjt_gradient_desc *desc, kjt_error *err)
{
    const int64_t count = desc->num_tables;
    kjt_table **tables = kjti_alloc(count, sizeof(kjt_table *), err);
    gradient->desc.tables = tables;
    gradient->tables = kjti_alloc_zeroed(count, sizeof *gradient->tables, err);
    gradient->names = kjti_alloc(count, sizeof *gradient->names, err);
    gradient->runs = kjti_alloc(count, sizeof *gradient->runs, err);
    if (!tables || !gradient->tables || !gradient->names || !gradient->runs)
        return KJT_ERR_NO_MEMORY;
    for (int64_t t = 0; t < count; t++) {
        gradient->tables[t].table = tables[t] = desc->tables[t];
        gradient->tables[t].kept.dim = tables[t]->rows.dim;
        gradient->names[t] = tables[t]->desc.name;
        kjti_retain(&tables[t]->references);
        gradient->tables[t].follower.forget = forget_sums;
        kjti_follow(tables[t], &gradient->tables[t].follower);
    }
    gradient->desc.num_tables = count;
    return index_distinct(&gradient->name_index, gradient->names, count, "table", err);
}

static kjt_status list_positions(kjt_gradient *gradient, const kjt_gradient_desc *desc, kjt_error *err)
{
    const int64_t count = desc->num_position_features;
    if (count == 0)
        return KJT_OK;
    gradient->desc.position_features = kjti_copy_names(desc->position_features, count, err);
    gradient->positions = kjti_alloc_zeroed(count, sizeof *gradient->positions, err);
    if (!gradient->desc.position_features || !gradient->positions)
        return KJT_ERR_NO_MEMORY;
    gradient->desc.num_position_features = count;
    return index_distinct(&gradient->position_index, gradient->desc.position_features, count,
                          "position-weighted feature", err);
}

kjt_status kjt_gradient_create(const kjt_gradient_desc *desc, kjt_gradient **gradient, kjt_error *err)
{
    KJTI_REQUIRE(gradient, err);
    kjt_gradient_desc given;
    KJTI_TRY(kjti_read_desc(desc, &given, sizeof given, err));
    KJTI_TRY(check_desc(&given, err));
    kjt_gradient *made = kjti_alloc_zeroed(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    (void)pthread_mutex_init(&made->ordering, NULL);
    made->desc = (kjt_gradient_desc){sizeof given, .max_gradient = given.max_gradient, .flags = given.flags};
    kjt_status status = list_tables(made, &given, err);
    if (status == KJT_OK)
        status = list_positions(made, &given, err);
    if (status == KJT_OK)
        *gradient = made;
    else
        kjt_gradient_free(made);
    return status;
}

static void free_table_buffers(kjti_table_gradient *part)
{
    for (int use = 0; use < KJTI_NUM_KEPT_BUFFERS; use++)
        kjti_buffer_free(&part->kept.buffers[use]);
    for (int use = 0; use < KJTI_NUM_CALL_BUFFERS; use++)
        kjti_buffer_free(&part->scratch[use]);
}

void kjt_gradient_free(kjt_gradient *gradient)
{
    if (!gradient)
        return;
    for (int64_t t = 0; t < gradient->desc.num_tables; t++) {
        kjti_unfollow(gradient->desc.tables[t], &gradient->tables[t].follower);
        free_table_buffers(&gradient->tables[t]);
        kjt_table_free(gradient->desc.tables[t]);
    }
    for (int64_t f = 0; f < gradient->desc.num_position_features; f++) {
        kjti_buffer_free(&gradient->positions[f].kept);
        kjti_buffer_free(&gradient->positions[f].totals);
        kjti_buffer_free(&gradient->positions[f].by_id);
        kjti_buffer_free(&gradient->positions[f].by_position);
    }
    kjti_buffer_free(&gradient->stagings);
    kjti_buffer_free(&gradient->shares);
    kjti_buffer_free(&gradient->dots);
    kjti_name_index_free(&gradient->name_index);
    kjti_name_index_free(&gradient->position_index);
    (void)pthread_mutex_destroy(&gradient->ordering);
    kjt_free(gradient->runs);
    kjt_free(gradient->positions);
    kjt_free(gradient->names);
    kjt_free(gradient->tables);
    kjt_free((void *)gradient->desc.position_features);
    kjt_free((void *)gradient->desc.tables);
    kjt_free(gradient);
}

const kjt_gradient_desc *kjt_gradient_describe(const kjt_gradient *gradient)
{
    return &gradient->desc;
}

static kjti_buffer *call_buffer_at(void *owner, int64_t index)
{
    kjt_gradient *gradient = owner;
    const int64_t feature = index - gradient->desc.num_tables * KJTI_NUM_CALL_BUFFERS;
    if (feature < 0)
        return &gradient->tables[index / KJTI_NUM_CALL_BUFFERS].scratch[index % KJTI_NUM_CALL_BUFFERS];
    return feature < gradient->desc.num_position_features ? &gradient->positions[feature].by_id
                                                          : &gradient->dots;
}

void kjti_trim_call_scratch(kjt_gradient *gradient)
{
    const kjt_gradient_desc *desc = &gradient->desc;
    kjti_trim_scratch(&gradient->call_trimmer, gradient,
                      desc->num_tables * KJTI_NUM_CALL_BUFFERS + desc->num_position_features + 1,
                      call_buffer_at);
}

static kjti_buffer *kept_buffer_at(void *owner, int64_t index)
{
    kjt_gradient *gradient = owner;
    return &gradient->tables[index / KJTI_NUM_KEPT_BUFFERS].kept.buffers[index % KJTI_NUM_KEPT_BUFFERS];
}

void kjt_gradient_clear(kjt_gradient *gradient)
{
    for (int64_t t = 0; t < gradient->desc.num_tables; t++)
        kjti_kept_clear(&gradient->tables[t].kept);
    for (int64_t f = 0; f < gradient->desc.num_position_features; f++)
        gradient->positions[f].count = gradient->positions[f].num_calls = 0;
    kjti_trim_scratch(&gradient->kept_trimmer, gradient, gradient->desc.num_tables * KJTI_NUM_KEPT_BUFFERS,
                      kept_buffer_at);
}

kjti_row_sums kjti_ordered_sums(const kjt_gradient *gradient, int64_t table)
{
    kjti_table_gradient *part = &gradient->tables[table];
    pthread_mutex_t *ordering = (pthread_mutex_t *)&gradient->ordering;
    (void)pthread_mutex_lock(ordering);
    kjti_kept_order(&part->kept, part->table->rows.num_rows);
    (void)pthread_mutex_unlock(ordering);
    return part->kept.sums;
}

kjt_array kjt_gradient_rows(const kjt_gradient *gradient, int64_t table)
{
    if (table < 0 || table >= gradient->desc.num_tables)
        return (kjt_array){0};
    const kjti_row_sums sums = kjti_ordered_sums(gradient, table);
    return kjt_i64(sums.rows, sums.count);
}

kjt_matrix kjt_gradient_sums(const kjt_gradient *gradient, int64_t table)
{
    if (table < 0 || table >= gradient->desc.num_tables)
        return (kjt_matrix){0};
    const kjti_row_sums sums = kjti_ordered_sums(gradient, table);
    return kjt_matrix_f32(sums.values, sums.count, gradient->tables[table].kept.dim);
}

kjt_array kjt_gradient_position_weights(const kjt_gradient *gradient, int64_t feature)
{
    if (feature < 0 || feature >= gradient->desc.num_position_features)
        return (kjt_array){0};
    const kjti_position_gradient *part = &gradient->positions[feature];
    return kjt_f32((const float *)part->kept.data, part->count);
}
