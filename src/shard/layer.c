#include "shard/layer.h"

#include "train/optimizer.h"

kjti_layer kjti_layer_of(const kjt_plan *plan, int64_t table, int64_t slot, const kjt_shard *shard)
{
    const kjti_placed *placed = &plan->tables[table];
    kjt_table_desc whole = *placed->desc;
    int64_t columns = shard->num_columns;
    if (slot != KJTI_WEIGHTS) {
        whole =
            (kjt_table_desc){.embedding_dim = kjti_state_columns(plan, placed, slot, whole.embedding_dim)};
        columns = kjti_state_columns(plan, placed, slot, columns);
    }
    kjt_table_desc part = whole;
    part.embedding_dim = columns;
    part.row_stride = 0;
    /* Every slice has the whole of a state that is one number a row. */
    return (kjti_layer){kjti_table_rows(&whole), kjti_table_rows(&part),
                        columns < whole.embedding_dim ? shard->first_column : 0};
}

const uint8_t *kjti_layer_data(const kjt_sharded *sharded, int64_t table, int64_t slot)
{
    const kjt_table *shard = sharded->shards[table];
    return slot == KJTI_WEIGHTS ? shard->rows.data
                                : kjti_trainee_of(sharded->optimizer, shard)->state[slot].data;
}
