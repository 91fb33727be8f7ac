/* Rows that grow in number, and what must follow them. */
#ifndef KJTI_GROWTH_H
#define KJTI_GROWTH_H

#include "embedding/table.h"

/* Gives a table that is only a shape rows of its own, which start as zeros and can become so many. */
kjt_status kjti_start_growing(kjt_table *table, int64_t num_rows, int64_t most_rows, kjt_error *err);

/* After this, rows.num_rows may be set to any count up to the given one. */
kjt_status kjti_reserve_rows(kjt_table *table, int64_t num_rows, kjt_error *err);

/* Something that holds more for each row. Those who follow a table must keep it alive. */
struct kjti_follower {
    /* Either may be NULL. */
    kjt_status (*reserve)(kjti_follower *self, int64_t num_rows, kjt_error *err);
    /* These rows begin again. If changes is NULL, the table has been replaced by a stored one. */
    void (*forget)(kjti_follower *self, const kjti_row_change *changes, int64_t count);
    kjti_follower *next;
};

/* Both may overlap lookups, and do nothing for a table that does not grow. */
void kjti_follow(const kjt_table *table, kjti_follower *follower);
void kjti_unfollow(const kjt_table *table, kjti_follower *follower);

void kjti_tell_followers(const kjt_table *table, const kjti_row_change *changes, int64_t count);

#endif
