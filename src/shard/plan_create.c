/* Creating a plan from its options. */
#include "shard/plan_create.h"

#include "kernels/rows.h"
#include "shard/planner.h"

/* About what id_map.c and eviction.c take. */
enum {
    MAP_BYTES_AN_ID = 26,
    HEAP_BYTES_A_SLOT = 28,
};

/* An optimizer with no tables checks the settings and fills in their defaults. */
static kjt_status read_optimizer(kjt_plan *plan, const kjt_optimizer_desc *given, kjt_error *err)
{
    kjt_optimizer_desc settings;
    KJTI_TRY(kjti_read_desc(given, &settings, sizeof settings, err));
    settings.num_tables = 0;
    kjt_optimizer *empty = NULL;
    KJTI_TRY(kjt_optimizer_create(&settings, &empty, err));
    plan->trains = true;
    plan->optimizer = *kjt_optimizer_describe(empty);
    plan->optimizer.tables = NULL;
    kjt_optimizer_free(empty);
    return KJT_OK;
}

static kjt_status apply_hint(kjt_plan *plan, const kjt_table_hint *given, kjt_error *err)
{
    kjt_table_hint hint;
    KJTI_TRY(kjti_read_desc(given, &hint, sizeof hint, err));
    KJTI_REQUIRE(hint.table, err);
    KJTI_TRY(kjti_check_flags(hint.flags, KJT_HINT_FROZEN, err));
    KJTI_TRY(kjti_check_choice((int)hint.placement, KJT_PLACE_COLUMNS, "a hint's placement", err));
    if (!(hint.ids_per_bag >= 0 && hint.ids_per_bag <= (double)KJT_MAX_COUNT))
        return kjti_fail(err, KJT_ERR_INVALID, "ids_per_bag of table '%s' is %g, which is no length",
                         hint.table, hint.ids_per_bag);
    bool found = false;
    for (kjti_placed *table = plan->tables; table < plan->tables + plan->num_tables; table++) {
        if (strcmp(table->desc->name, hint.table) != 0)
            continue;
        found = true;
        table->trained &= !(hint.flags & KJT_HINT_FROZEN);
        table->ids_per_bag = hint.ids_per_bag > 0 ? hint.ids_per_bag : table->ids_per_bag;
        table->wanted = hint.placement != KJT_PLACE_AUTO ? hint.placement : table->wanted;
    }
    return found ? KJT_OK
                 : kjti_fail(err, KJT_ERR_NOT_FOUND, "a hint names table '%s', which the model lacks",
                             hint.table);
}

static kjt_status train_only(kjt_plan *plan, const kjti_settings *resumed, kjt_error *err)
{
    for (int64_t i = 0; i < resumed->desc.num_tables; i++) {
        int64_t t = 0;
        while (t < plan->num_tables && strcmp(plan->tables[t].desc->name, resumed->table_names[i]) != 0)
            t++;
        if (t == plan->num_tables)
            return kjti_fail(err, KJT_ERR_FORMAT, "the optimizer trains table '%s', but there is none",
                             resumed->table_names[i]);
        plan->tables[t].trained = true;
    }
    return KJT_OK;
}

static kjt_status list_tables(kjt_plan *plan, const kjt_plan_options *options, const kjti_settings *resumed,
                              kjt_error *err)
{
    const kjti_model_spec *model = &plan->spec->model;
    if (model->num_tables == 0)
        return kjti_fail(err, KJT_ERR_INVALID, "the spec has no tables to place");
    plan->tables = kjti_arena_alloc(&plan->arena, model->num_tables, sizeof *plan->tables, err);
    if (!plan->tables)
        return KJT_ERR_NO_MEMORY;
    plan->num_tables = model->num_tables;
    for (int64_t t = 0; t < model->num_tables; t++)
        plan->tables[t] = (kjti_placed){&model->tables[t], model->kinds[t], plan->trains && !resumed,
                                        .ids_per_bag = 1, .wanted = options->placement};
    if (resumed)
        KJTI_TRY(train_only(plan, resumed, err));
    for (int64_t i = 0; i < options->num_hints; i++) {
        KJTI_REQUIRE(options->hints, err);
        KJTI_TRY(apply_hint(plan, options->hints[i], err));
    }
    for (int64_t t = 0; t < model->num_tables; t++)
        if (plan->tables[t].trained && kjti_is_quantised(model->tables[t].format))
            return kjti_fail(err, KJT_ERR_UNSUPPORTED,
                             "table '%s' is quantised; freeze it, or train it as fp32, fp16 or bf16",
                             model->tables[t].name);
    return KJT_OK;
}

/* From counts alone, which are equal on all ranks even where the maps' layouts are not. */
static int64_t bytes_of_vocabulary(const kjt_table *table)
{
    const kjti_vocabulary *vocabulary = table->vocabulary;
    const int64_t slot_bytes = (kjti_evicts(vocabulary) ? (int64_t)sizeof(kjti_tenant) : 0) +
                               (vocabulary->desc.eviction == KJT_EVICT_LFU ? HEAP_BYTES_A_SLOT : 0);
    return (kjt_vocabulary_size(table) + kjt_vocabulary_num_waiting(table)) * MAP_BYTES_AN_ID +
           vocabulary->num_slots * slot_bytes;
}

/* The num_embeddings of a table with a vocabulary is only a capacity. */
static void measure_tables(kjt_plan *plan, const kjt_model *model)
{
    for (int64_t t = 0; t < plan->num_tables; t++) {
        kjti_placed *table = &plan->tables[t];
        const kjt_vocabulary_desc *vocabulary = table->desc->vocabulary;
        table->num_rows = vocabulary ? vocabulary->unknown_rows : table->desc->num_embeddings;
        table->will_grow = vocabulary != NULL;
        if (!vocabulary || !model)
            continue;
        table->num_rows = kjt_table_num_rows(model->tables[t]);
        table->will_grow = plan->trains || (model->tables[t]->desc.flags & KJT_TABLE_WRITABLE);
        plan->vocabulary_bytes += bytes_of_vocabulary(model->tables[t]);
    }
}

static kjt_status init(kjt_plan *plan, const kjt_plan_options *given, kjti_plan_subject subject,
                       kjt_error *err)
{
    const kjti_settings *resumed = subject.resumed;
    kjt_plan_options options = {0};
    if (given)
        KJTI_TRY(kjti_read_desc(given, &options, sizeof options, err));
    KJTI_TRY(kjti_check_count(options.memory_per_rank, INT64_MAX, "memory_per_rank", err));
    KJTI_TRY(kjti_check_count(options.num_hints, KJT_MAX_KEYS, "num_hints", err));
    KJTI_TRY(kjti_check_choice((int)options.placement, KJT_PLACE_COLUMNS, "placement", err));
    KJTI_TRY(kjti_check_choice(options.reserved, 0, "reserved", err));
    plan->memory_per_rank = options.memory_per_rank ? options.memory_per_rank : INT64_MAX;
    if (options.optimizer && resumed)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "a checkpoint brings its own optimizer, but the options have one");
    if (options.optimizer || resumed)
        KJTI_TRY(read_optimizer(plan, resumed ? &resumed->desc : options.optimizer, err));
    KJTI_TRY(list_tables(plan, &options, resumed, err));
    measure_tables(plan, subject.model);
    return kjti_place_tables(plan, err);
}

kjt_status kjti_plan_create(kjti_plan_subject subject, int64_t num_ranks, const kjt_plan_options *options,
                            kjt_plan **plan, kjt_error *err)
{
    const kjt_spec *spec = subject.spec;
    KJTI_REQUIRE(spec, err);
    KJTI_REQUIRE(plan, err);
    KJTI_TRY(kjti_check_count(num_ranks, KJT_MAX_RANKS, "num_ranks", err));
    if (num_ranks == 0)
        return kjti_fail(err, KJT_ERR_INVALID, "num_ranks must be at least 1");
    kjt_plan *made = kjti_alloc(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    *made = (kjt_plan){.spec = kjti_spec_retain(spec), .num_ranks = num_ranks};
    const kjt_status status = init(made, options, subject, err);
    if (status == KJT_OK)
        *plan = made;
    else
        kjt_plan_free(made);
    return status;
}

kjt_status kjt_plan_create(const kjt_spec *spec, int64_t num_ranks, const kjt_plan_options *options,
                           kjt_plan **plan, kjt_error *err)
{
    return kjti_plan_create((kjti_plan_subject){spec}, num_ranks, options, plan, err);
}

kjt_status kjt_plan_create_for_model(const kjt_model *model, int64_t num_ranks,
                                     const kjt_plan_options *options, kjt_plan **plan, kjt_error *err)
{
    KJTI_REQUIRE(model, err);
    return kjti_plan_create((kjti_plan_subject){model->desc.spec, model}, num_ranks, options, plan, err);
}
