#include "cli/shard/planning.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/input.h"
#include "model/file_set.h"
#include "shard/plan.h"

enum {
    NO_OPTIMIZER = -1
};

static struct {
    int placement, algorithm;
    const char *ids_per_bag;
    uint64_t memory, ranks;
} given = {.algorithm = NO_OPTIMIZER};

const cli_option cli_plan_options[] = {
    {"sharding", .value = "HOW", .choice = &given.placement, .choices = kjti_placement_names,
     .help = "auto (default), replicated, table, row or column"},
    {"memory", .value = "SIZE", .size = &given.memory, .help = "the most that a rank may hold, such as 16GB"},
    {"ids-per-bag", .value = "LIST", .text = &given.ids_per_bag,
     .help = "each table's average bag length, as 1,20,2.5 (default 1)"},
    {0},
};

/* Reads the first item of a list, and moves past it: to NULL after the last. */
static double parse_length(const char **list)
{
    char *end = NULL;
    const double ids = strtod(*list, &end);
    if (!(ids > 0 && isfinite(ids)) || (*end && *end != ','))
        cli_usage_error("--ids-per-bag takes positive numbers such as 1,20,2.5, not '%s'", given.ids_per_bag);
    *list = *end ? end + 1 : NULL;
    return ids;
}

static int64_t count_lengths(void)
{
    int64_t count = 0;
    for (const char *list = given.ids_per_bag; list; count++)
        (void)parse_length(&list);
    return count;
}

void cli_check_plan_options(void)
{
    (void)count_lengths();
}

kjt_status cli_describe_plan(const kjt_spec *spec, kjti_arena *arena, kjt_plan_options *options,
                             kjt_error *err)
{
    const int64_t count = count_lengths();
    if (count > 0 && count != kjt_spec_num_tables(spec))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "--ids-per-bag has %" PRId64 " number%s, but the model has %" PRId64 " table%s",
                         count, cli_plural(count), kjt_spec_num_tables(spec),
                         cli_plural(kjt_spec_num_tables(spec)));
    kjt_table_hint *hints = kjti_arena_alloc(arena, count, sizeof *hints, err);
    const kjt_table_hint **pointers = kjti_arena_alloc(arena, count, sizeof(kjt_table_hint *), err);
    if (!hints || !pointers)
        return KJT_ERR_NO_MEMORY;
    const char *list = given.ids_per_bag;
    for (int64_t t = 0; list; t++) {
        hints[t] = (kjt_table_hint){sizeof *hints, kjt_spec_table(spec, t)->name, parse_length(&list)};
        pointers[t] = &hints[t];
    }
    *options = (kjt_plan_options){
        .struct_size = sizeof *options,
        .memory_per_rank = (int64_t)given.memory,
        .hints = pointers,
        .num_hints = count,
        .placement = (kjt_placement)given.placement,
    };
    return KJT_OK;
}

/* model may be NULL. */
static kjt_status print_plan(const kjt_spec *spec, const kjt_model *model, kjti_arena *arena, kjt_error *err)
{
    kjt_plan_options options;
    KJTI_TRY(cli_describe_plan(spec, arena, &options, err));
    const kjt_optimizer_desc optimizer = {sizeof optimizer, .algorithm = (kjt_algorithm)given.algorithm};
    options.optimizer = given.algorithm == NO_OPTIMIZER ? NULL : &optimizer;
    kjt_plan *plan = NULL;
    KJTI_TRY(model ? kjt_plan_create_for_model(model, (int64_t)given.ranks, &options, &plan, err)
                   : kjt_plan_create(spec, (int64_t)given.ranks, &options, &plan, err));
    char *text = NULL;
    const kjt_status status = kjt_plan_to_string(plan, &text, err);
    if (status == KJT_OK)
        fputs(text, stdout);
    kjt_free(text);
    kjt_plan_free(plan);
    return status;
}

static kjt_status run(char *const *operands, kjt_error *err)
{
    cli_check_plan_options();
    kjt_spec *spec = NULL;
    kjt_model *model = NULL;
    const bool is_model = !cli_is_pipe(operands[0]) && kjti_names_model(operands[0]);
    KJTI_TRY(is_model ? kjt_model_load(operands[0], NULL, &model, err)
                      : cli_load_spec(operands[0], &spec, err));
    kjti_arena arena = {0};
    const kjt_status status = print_plan(model ? kjt_model_spec(model) : spec, model, &arena, err);
    kjt_model_free(model);
    kjt_spec_free(spec);
    kjti_arena_free(&arena);
    return status;
}

static const cli_option options[] = {
    {"ranks", 'n', "N", .number = &given.ranks, .min = 1, .max = KJT_MAX_RANKS, .required = true,
     .help = "the number of ranks"},
    {"optimizer", .value = "NAME", .choice = &given.algorithm, .choices = kjti_algorithm_names,
     .help = "plan for training: sgd, adagrad, rowwise_adagrad or adam"},
    {0},
};

const cli_command cli_shard_plan = {
    .name = "plan",
    .operands = {"SPEC"},
    .summary = "show where a model's tables would go",
    .details = "Prints each table's placement and the balance of the ranks, or by how much the model\n"
               "does not fit. SPEC is a spec or a model. It reads no rows, and needs no mpirun.",
    .options = {options, cli_plan_options},
    .run = run,
};
