/* Creating an optimizer, and its getters. */
#include "train/optimizer.h"

#include <float.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/hash.h"

enum {
    VALUES_SET = KJT_OPTIMIZER_LR | KJT_OPTIMIZER_EPS | KJT_OPTIMIZER_BETA1 | KJT_OPTIMIZER_BETA2
};

static double or_default(double value, bool is_set, double fallback)
{
    return is_set || value != 0 ? value : fallback;
}

static kjt_status resolve(kjt_optimizer_desc *desc, kjt_error *err)
{
    KJTI_TRY(kjti_check_flags(desc->flags, VALUES_SET | KJT_OPTIMIZER_SCALE_GRAD_BY_FREQ, err));
    KJTI_TRY(kjti_check_choice((int)desc->algorithm, KJT_ADAM, "algorithm", err));
    KJTI_TRY(kjti_check_choice((int)desc->decay_mode, KJT_DECAY_DECOUPLED, "decay_mode", err));
    KJTI_TRY(kjti_check_count(desc->num_tables, KJT_MAX_KEYS, "num_tables", err));
    KJTI_TRY(kjti_check_count(desc->steps, KJT_MAX_COUNT, "steps", err));
    if (desc->decay_mode == KJT_DECAY_DEFAULT)
        desc->decay_mode = desc->algorithm == KJT_ADAM ? KJT_DECAY_DECOUPLED : KJT_DECAY_L2;
    desc->lr = or_default(desc->lr, desc->flags & KJT_OPTIMIZER_LR, 0.01);
    desc->eps = or_default(desc->eps, desc->flags & KJT_OPTIMIZER_EPS, 1e-8);
    desc->beta1 = or_default(desc->beta1, desc->flags & KJT_OPTIMIZER_BETA1, 0.9);
    desc->beta2 = or_default(desc->beta2, desc->flags & KJT_OPTIMIZER_BETA2, 0.999);
    desc->flags |= VALUES_SET;
    KJTI_TRY(kjti_check_setting(desc->lr, FLT_MAX, "lr", err));
    KJTI_TRY(kjti_check_setting(desc->eps, FLT_MAX, "eps", err));
    KJTI_TRY(kjti_check_setting(desc->beta1, 1, "beta1", err));
    KJTI_TRY(kjti_check_setting(desc->beta2, 1, "beta2", err));
    KJTI_TRY(kjti_check_setting(desc->weight_decay, FLT_MAX, "weight_decay", err));
    return kjti_check_setting(desc->max_gradient, FLT_MAX, "max_gradient", err);
}

static kjt_status check_tables(const kjt_optimizer_desc *desc, kjt_error *err)
{
    for (int64_t t = 0; t < desc->num_tables; t++) {
        if (!desc->tables || !desc->tables[t])
            return kjti_fail(err, KJT_ERR_INVALID, "tables[%" PRId64 "] is NULL", t);
        if (kjti_is_quantised(desc->tables[t]->desc.format))
            return kjti_fail(err, KJT_ERR_UNSUPPORTED,
                             "table '%s' is quantised; train it as fp32, fp16 or bf16",
                             desc->tables[t]->desc.name);
        KJTI_TRY(kjti_require_writable(desc->tables[t], err));
    }
    return KJT_OK;
}

static int64_t state_size(kjt_matrix state, int64_t num_rows)
{
    return kjti_mul(num_rows, state.cols * (int64_t)sizeof(float));
}

static kjt_status reserve_state(kjti_follower *follower, int64_t num_rows, kjt_error *err)
{
    kjti_trainee *trainee = (kjti_trainee *)follower;
    for (int slot = 0; slot < KJTI_STATE_SLOTS; slot++)
        KJTI_TRY(kjti_region_grow(&trainee->growing[slot], state_size(trainee->state[slot], num_rows), err));
    return KJT_OK;
}

static void forget_state(kjti_follower *follower, const kjti_row_change *changes, int64_t count)
{
    const kjt_matrix *state = ((kjti_trainee *)follower)->state;
    for (int slot = 0; slot < KJTI_STATE_SLOTS && state[slot].data; slot++)
        for (int64_t i = 0; i < count; i++)
            memset((char *)state[slot].data + state_size(state[slot], changes[i].row), 0,
                   (size_t)state_size(state[slot], 1));
}

static kjt_status allocate_state(kjti_trainee *trainee, kjt_algorithm algorithm, kjt_error *err)
{
    const kjti_rows *rows = &trainee->table->rows;
    const kjti_growth *growth = trainee->table->growth;
    for (int slot = 0; slot < KJTI_STATE_SLOTS; slot++) {
        const int64_t cols = kjti_state_dim(algorithm, slot, rows->dim);
        if (cols == 0)
            continue;
        kjt_matrix *state = &trainee->state[slot];
        *state = kjt_matrix_f32(NULL, rows->num_rows, cols);
        if (growth)
            KJTI_TRY(kjti_region_init(&trainee->growing[slot], state_size(*state, growth->most_rows), err));
        state->data =
            growth ? trainee->growing[slot].data : kjti_alloc_zeroed(state_size(*state, state->rows), 1, err);
        if (!state->data)
            return KJT_ERR_NO_MEMORY;
    }
    trainee->follower = (kjti_follower){reserve_state, forget_state};
    kjti_follow(trainee->table, &trainee->follower);
    return growth ? reserve_state(&trainee->follower, rows->num_rows, err) : KJT_OK;
}

static void free_state(kjti_trainee *trainee)
{
    if (!trainee->table)
        return;
    kjti_unfollow(trainee->table, &trainee->follower);
    for (int slot = 0; slot < KJTI_STATE_SLOTS; slot++) {
        if (trainee->table->growth)
            kjti_region_free(&trainee->growing[slot]);
        else
            kjt_free(trainee->state[slot].data);
    }
}

/* Each allocation alone may fit, and the kernel then end the process for using them all. */
static kjt_status check_room(const kjt_optimizer_desc *desc, kjt_error *err)
{
    int64_t bytes = 0;
    for (int64_t t = 0; t < desc->num_tables; t++) {
        const kjti_rows *rows = &desc->tables[t]->rows;
        int64_t row_size = desc->tables[t]->owned_rows.data || desc->tables[t]->growth ? rows->stride : 0;
        for (int slot = 0; slot < KJTI_STATE_SLOTS; slot++)
            row_size += kjti_state_dim(desc->algorithm, slot, rows->dim) * (int64_t)sizeof(float);
        bytes = kjti_add(bytes, kjti_mul(rows->num_rows, row_size));
    }
    return kjti_check_memory(bytes, "the tables and their optimizer's state", err);
}

typedef struct table_start {
    uintptr_t address;
    int64_t index;
} table_start;

static int compare_starts(const void *left, const void *right)
{
    const table_start *a = left;
    const table_start *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Only where rows start is compared: tables may interleave in one matrix, and share no byte. */
static kjt_status check_unshared(const kjt_optimizer_desc *desc, kjt_error *err)
{
    table_start *starts = kjti_alloc(desc->num_tables, sizeof *starts, err);
    if (!starts)
        return KJT_ERR_NO_MEMORY;
    for (int64_t t = 0; t < desc->num_tables; t++)
        starts[t] = (table_start){(uintptr_t)desc->tables[t]->rows.data, t};
    qsort(starts, (size_t)desc->num_tables, sizeof *starts, compare_starts);
    int64_t first = 0;
    int64_t second = desc->num_tables;
    for (int64_t i = 1; i < desc->num_tables; i++) {
        if (starts[i].address == starts[i - 1].address && starts[i].index < second) {
            first = starts[i - 1].index;
            second = starts[i].index;
        }
    }
    kjt_free(starts);
    if (second == desc->num_tables)
        return KJT_OK;
    return kjti_fail(err, KJT_ERR_INVALID,
                     "tables '%s' and '%s' share a weight, which a step would update twice; use one table "
                     "with both features",
                     desc->tables[first]->desc.name, desc->tables[second]->desc.name);
}

static kjt_status init(kjt_optimizer *optimizer, const kjt_optimizer_desc *desc, kjt_error *err)
{
    const kjt_gradient_desc pending = {
        .struct_size = sizeof pending,
        .tables = desc->tables,
        .num_tables = desc->num_tables,
        .max_gradient = desc->max_gradient,
        .flags = desc->flags & KJT_OPTIMIZER_SCALE_GRAD_BY_FREQ ? KJT_GRADIENT_SCALE_GRAD_BY_FREQ : 0,
    };
    KJTI_TRY(kjt_gradient_create(&pending, &optimizer->pending, err));
    KJTI_TRY(check_unshared(desc, err));
    optimizer->trainees = kjti_alloc_zeroed(desc->num_tables, sizeof *optimizer->trainees, err);
    optimizer->runs = kjti_alloc(desc->num_tables, sizeof *optimizer->runs, err);
    if (!optimizer->trainees || !optimizer->runs)
        return KJT_ERR_NO_MEMORY;
    optimizer->desc = *desc;
    optimizer->desc.tables = optimizer->pending->desc.tables;
    for (int64_t t = 0; t < desc->num_tables; t++) {
        kjti_trainee *trainee = &optimizer->trainees[t];
        trainee->table = desc->tables[t];
        trainee->row_step = 1;
        trainee->pending = &optimizer->pending->tables[t];
        const char *name = trainee->table->desc.name;
        trainee->noise_stream =
            ~kjti_hash(name, (int64_t)strlen(name), desc->seed); /* not the rows' own stream */
        optimizer->widest = kjti_max(optimizer->widest, trainee->table->rows.dim);
        KJTI_TRY(allocate_state(trainee, desc->algorithm, err));
    }
    return KJT_OK;
}

kjt_status kjt_optimizer_create(const kjt_optimizer_desc *desc, kjt_optimizer **optimizer, kjt_error *err)
{
    KJTI_REQUIRE(optimizer, err);
    kjt_optimizer_desc given;
    KJTI_TRY(kjti_read_desc(desc, &given, sizeof given, err));
    KJTI_TRY(resolve(&given, err));
    KJTI_TRY(check_tables(&given, err));
    KJTI_TRY(check_room(&given, err));
    kjt_optimizer *made = kjti_alloc_zeroed(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    const kjt_status status = init(made, &given, err);
    if (status == KJT_OK)
        *optimizer = made;
    else
        kjt_optimizer_free(made);
    return status;
}

void kjt_optimizer_free(kjt_optimizer *optimizer)
{
    if (!optimizer)
        return;
    for (int64_t t = 0; t < optimizer->desc.num_tables; t++)
        free_state(&optimizer->trainees[t]);
    kjt_gradient_free(optimizer->pending);
    kjt_free(optimizer->runs);
    kjt_free(optimizer->trainees);
    kjt_free(optimizer);
}

const kjt_optimizer_desc *kjt_optimizer_describe(const kjt_optimizer *optimizer)
{
    return &optimizer->desc;
}

kjt_status kjt_optimizer_set_lr(kjt_optimizer *optimizer, double lr, kjt_error *err)
{
    KJTI_REQUIRE(optimizer, err);
    KJTI_TRY(kjti_check_setting(lr, FLT_MAX, "lr", err));
    optimizer->desc.lr = lr;
    return KJT_OK;
}

kjt_status kjti_optimizer_retune(kjt_optimizer *optimizer, const kjt_optimizer_desc *settings, kjt_error *err)
{
    kjt_optimizer_desc desc = optimizer->desc;
    desc.lr = settings->lr;
    desc.eps = settings->eps;
    desc.beta1 = settings->beta1;
    desc.beta2 = settings->beta2;
    desc.weight_decay = settings->weight_decay;
    desc.steps = settings->steps;
    KJTI_TRY(resolve(&desc, err));
    optimizer->desc = desc;
    return KJT_OK;
}

kjt_matrix kjt_optimizer_state(const kjt_optimizer *optimizer, int64_t table, int64_t slot)
{
    const bool exists = table >= 0 && table < optimizer->desc.num_tables && (slot == 0 || slot == 1);
    kjt_matrix state = exists ? optimizer->trainees[table].state[slot] : (kjt_matrix){0};
    state.rows = state.data ? optimizer->trainees[table].table->rows.num_rows : 0;
    return state;
}

kjt_array kjt_optimizer_pending_rows(const kjt_optimizer *optimizer, int64_t table)
{
    return kjt_gradient_rows(optimizer->pending, table);
}

kjt_matrix kjt_optimizer_pending_gradient(const kjt_optimizer *optimizer, int64_t table)
{
    return kjt_gradient_sums(optimizer->pending, table);
}

void kjt_optimizer_discard(kjt_optimizer *optimizer)
{
    kjt_gradient_clear(optimizer->pending);
}
