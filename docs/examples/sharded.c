/* Trains the tables of spec.json, which has one table "item" of 100,000 rows and 8 columns, for ten steps.
 *
 *     cc sharded.c -o sharded $(pkg-config --cflags --libs kjt-mpi) && mpirun -n 2 ./sharded
 */
#include <kjt/shard.h>
#include <stdio.h>

static kjt_error err;

static void must(kjt_status status)
{
    if (status != KJT_OK) {
        fprintf(stderr, "%s\n", err.message);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

int main(void)
{
    int provided, rank;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    kjt_spec *spec;
    must(kjt_spec_load("spec.json", &spec, &err));
    const kjt_optimizer_desc adagrad = {.struct_size = sizeof adagrad, .algorithm = KJT_ROWWISE_ADAGRAD};
    const kjt_plan_options options = {.struct_size = sizeof options, .optimizer = &adagrad};
    const kjt_sharded_desc desc = {.struct_size = sizeof desc, .spec = spec, .options = &options};
    kjt_sharded *model;
    must(kjt_sharded_create(MPI_COMM_WORLD, &desc, &model, &err));

    const int64_t ids[] = {rank, 50000, 99999}, lengths[] = {1, 2};
    const kjt_tensor_desc bags = {
        .struct_size = sizeof bags,
        .keys = (const char *[]){"item"}, .num_keys = 1,
        .values = kjt_i64(ids, 3), .lengths = kjt_i64(lengths, 2),
    };
    kjt_tensor *batch;
    must(kjt_tensor_create(&bags, &batch, &err));

    float values[2 * 8];
    const kjt_matrix rows = kjt_matrix_f32(values, 2, 8);
    for (int step = 0; step < 10; step++) {
        must(kjt_sharded_ebc_forward(model, batch, NULL, rows, &err));
        /* If the loss is half the sum of squares, the output is its own gradient. */
        must(kjt_sharded_ebc_backward(model, batch, NULL, rows, &err));
        must(kjt_sharded_step(model, NULL, &err));
    }
    must(kjt_sharded_save(model, "checkpoint.safetensors", NULL, NULL, &err));

    kjt_tensor_free(batch);
    kjt_sharded_free(model);
    kjt_spec_free(spec);
    return MPI_Finalize();
}
