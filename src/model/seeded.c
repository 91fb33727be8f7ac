/* Models with seeded tables, in memory or straight into a file. */
#include "model/seeded.h"

#include "embedding/seed.h"
#include "embedding/writer.h"
#include "files/destination.h"
#include "model/parts.h"

/* Nothing tells how much a pipe will take, and a few bytes of spec must not start work without end. */
static const int64_t MOST_FOR_A_PIPE = INT64_C(1) << 40;

static kjt_status create_tables(const kjti_model_spec *spec, uint64_t seed, bool with_rows,
                                kjt_table **tables, kjt_error *err)
{
    for (int64_t i = 0; i < spec->num_tables; i++) {
        kjt_table_desc table = spec->tables[i];
        table.seed = seed;
        KJTI_TRY((with_rows || table.vocabulary ? kjt_table_create
                                                : kjti_table_create_shape)(&table, &tables[i], err));
    }
    return KJT_OK;
}

static kjt_status create_model(const kjt_spec *spec, uint64_t seed, bool with_rows, kjt_model **model,
                               kjt_error *err)
{
    kjt_table **tables = kjti_alloc_zeroed(spec->model.num_tables, sizeof(kjt_table *), err);
    if (!tables)
        return KJT_ERR_NO_MEMORY;
    kjt_status status = create_tables(&spec->model, seed, with_rows, tables, err);
    if (status == KJT_OK)
        status = kjti_outline_create(spec, tables, NULL, model, err);
    for (int64_t i = 0; i < spec->model.num_tables; i++)
        kjt_table_free(tables[i]);
    kjt_free(tables);
    return status;
}

kjt_status kjt_model_init(const kjt_spec *spec, uint64_t seed, kjt_model **model, kjt_error *err)
{
    KJTI_REQUIRE(spec, err);
    KJTI_REQUIRE(model, err);
    KJTI_TRY(kjti_check_room_for_tables(&spec->model, err));
    return create_model(spec, seed, true, model, err);
}

/* ---- Into a file ---- */

static kjt_status check_room_at(const char *path, int64_t size, kjt_error *err)
{
    const int64_t room = kjti_free_space(path);
    if (room >= 0 && size > room)
        return kjti_fail(err, KJT_ERR_IO,
                         "the tables take %" PRId64 " bytes, and this machine has %" PRId64 " free for %s",
                         size, room, path);
    if (room < 0 && size > MOST_FOR_A_PIPE)
        return kjti_fail(err, KJT_ERR_LIMIT,
                         "the tables take %" PRId64
                         " bytes; where the free space is unknown, as in a pipe, the limit is %" PRId64,
                         size, MOST_FOR_A_PIPE);
    return KJT_OK;
}

kjt_status kjti_seeded_outline(const kjt_spec *spec, uint64_t seed, const char *path, kjt_model **outline,
                               kjt_error *err)
{
    kjti_model_spec in_memory = spec->model;
    in_memory.num_tables = 0;
    KJTI_TRY(kjti_check_room_for_tables(&in_memory, err));
    KJTI_TRY(check_room_at(path, kjti_size_of_tables(&spec->model), err));
    return create_model(spec, seed, false, outline, err);
}

typedef struct drawing {
    const kjt_model *outline;
    kjti_save_plan plan;
} drawing;

static kjt_status draw_rows(void *context, int64_t index, int64_t first_row, int64_t count, void *rows,
                            kjt_error *err)
{
    const drawing *job = context;
    const kjt_table *whole = job->outline->tables[index];
    kjt_table *chunk = NULL;
    KJTI_TRY(kjti_table_over(&job->plan.tables[index], rows, count, &chunk, err));
    kjt_status status = KJT_OK;
    if (whole->vocabulary)
        kjti_write_bytes(chunk, 0, count, &whole->rows, whole->rows.data + first_row * whole->rows.stride, 0);
    else if ((status = kjti_seed_rows(chunk, &whole->desc, first_row, 0, err)) != KJT_OK)
        kjti_prefix_error(err, "table '%s'", whole->desc.name);
    kjt_table_free(chunk);
    return status;
}

kjt_status kjti_save_seeded(const kjt_model *outline, const char *path, const kjt_save_options *options,
                            kjt_error *err)
{
    kjt_save_options given = {0};
    if (options)
        KJTI_TRY(kjti_read_desc(options, &given, sizeof given, err));
    drawing job = {outline,
                   {.fetch = draw_rows,
                    .fetches_much = true,
                    .convert_context = &job,
                    .progress = given.progress,
                    .progress_context = given.progress_context}};
    kjti_arena arena = {0};
    kjt_status status = kjti_save_plan_init(&job.plan, outline, &arena, err);
    if (status == KJT_OK)
        status = kjti_model_write(outline, &job.plan, path, err);
    kjti_arena_free(&arena);
    return status;
}

kjt_status kjt_model_init_file(const kjt_spec *spec, uint64_t seed, const char *path,
                               const kjt_save_options *options, kjt_error *err)
{
    KJTI_REQUIRE(spec, err);
    KJTI_REQUIRE(path, err);
    kjt_model *outline = NULL;
    KJTI_TRY(kjti_seeded_outline(spec, seed, path, &outline, err));
    const kjt_status status = kjti_save_seeded(outline, path, options, err);
    kjt_model_free(outline);
    return status;
}
