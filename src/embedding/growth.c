#include "embedding/growth.h"

#include "core/error.h"

kjt_status kjti_start_growing(kjt_table *table, int64_t num_rows, int64_t most_rows, kjt_error *err)
{
    kjti_growth *growth = table->growth = kjti_alloc_zeroed(1, sizeof *growth, err);
    if (!growth)
        return KJT_ERR_NO_MEMORY;
    (void)pthread_mutex_init(&growth->lock, NULL);
    growth->most_rows = most_rows;
    KJTI_TRY(kjti_region_init(&growth->rows, kjti_mul(most_rows, table->rows.stride), err));
    KJTI_TRY(kjti_reserve_rows(table, num_rows, err));
    table->desc.data = table->rows.data = table->writable_rows = (uint8_t *)growth->rows.data;
    table->desc.flags |= KJT_TABLE_WRITABLE;
    table->rows.num_rows = num_rows;
    return KJT_OK;
}

kjt_status kjti_reserve_rows(kjt_table *table, int64_t num_rows, kjt_error *err)
{
    KJTI_TRY(kjti_region_grow(&table->growth->rows, kjti_mul(num_rows, table->rows.stride), err));
    kjt_status status = KJT_OK;
    (void)pthread_mutex_lock(&table->growth->lock);
    for (kjti_follower *each = table->growth->followers; each && status == KJT_OK; each = each->next)
        status = each->reserve ? each->reserve(each, num_rows, err) : KJT_OK;
    (void)pthread_mutex_unlock(&table->growth->lock);
    return status;
}

void kjti_follow(const kjt_table *table, kjti_follower *follower)
{
    if (!table->growth)
        return;
    (void)pthread_mutex_lock(&table->growth->lock);
    follower->next = table->growth->followers;
    table->growth->followers = follower;
    (void)pthread_mutex_unlock(&table->growth->lock);
}

void kjti_unfollow(const kjt_table *table, kjti_follower *follower)
{
    if (!table->growth)
        return;
    (void)pthread_mutex_lock(&table->growth->lock);
    kjti_follower **link = &table->growth->followers;
    while (*link && *link != follower)
        link = &(*link)->next;
    if (*link)
        *link = follower->next;
    (void)pthread_mutex_unlock(&table->growth->lock);
}

void kjti_tell_followers(const kjt_table *table, const kjti_row_change *changes, int64_t count)
{
    (void)pthread_mutex_lock(&table->growth->lock);
    for (kjti_follower *each = table->growth->followers; each; each = each->next)
        if (each->forget)
            each->forget(each, changes, count);
    (void)pthread_mutex_unlock(&table->growth->lock);
}
