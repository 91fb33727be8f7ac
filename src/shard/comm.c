#include "shard/comm.h"

#include <limits.h>

static const char *const call_names[] = {
    [KJTI_CALL_CREATE] = "create",
    [KJTI_CALL_EBC_FORWARD] = "ebc_forward",
    [KJTI_CALL_EC_FORWARD] = "ec_forward",
    [KJTI_CALL_EBC_BACKWARD] = "ebc_backward",
    [KJTI_CALL_EC_BACKWARD] = "ec_backward",
    [KJTI_CALL_EBC_ADMIT] = "ebc_admit",
    [KJTI_CALL_EC_ADMIT] = "ec_admit",
    [KJTI_CALL_STEP] = "step",
    [KJTI_CALL_DISCARD] = "discard",
    [KJTI_CALL_SET_LR] = "set_lr",
    [KJTI_CALL_SAVE] = "save",
    [KJTI_CALL_FREE] = "free",
};

static kjt_status checked(int code, kjt_error *err)
{
    if (code == MPI_SUCCESS)
        return KJT_OK;
    char reason[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    (void)MPI_Error_string(code, reason, &length);
    return kjti_fail(err, KJT_ERR_IO, "MPI failed: %s", reason);
}

kjt_status kjti_comm_join(kjti_comm *comm, MPI_Comm communicator, kjt_error *err)
{
    int initialised = 0;
    int finalised = 0;
    (void)MPI_Initialized(&initialised);
    (void)MPI_Finalized(&finalised);
    if (!initialised || finalised)
        return kjti_fail(err, KJT_ERR_INVALID, "MPI is not running; call MPI_Init first");
    int joins_two_groups = 0;
    if (communicator != MPI_COMM_NULL)
        KJTI_TRY(checked(MPI_Comm_test_inter(communicator, &joins_two_groups), err));
    if (communicator == MPI_COMM_NULL || joins_two_groups)
        return kjti_fail(err, KJT_ERR_INVALID, "the communicator is MPI_COMM_NULL or an intercommunicator");

    *comm = (kjti_comm){.call = KJTI_CALL_CREATE, .chunk = INT_MAX / 2 + 1, .first_gone = INT_MAX};
    KJTI_TRY(checked(MPI_Comm_rank(communicator, &comm->rank), err));
    KJTI_TRY(checked(MPI_Comm_size(communicator, &comm->size), err));
    return checked(MPI_Comm_dup(communicator, &comm->communicator), err);
}

void kjti_comm_leave(kjti_comm *comm)
{
    int finalised = 0;
    (void)MPI_Finalized(&finalised);
    if (!finalised)
        (void)MPI_Comm_free(&comm->communicator);
}

void kjti_comm_take_leave(kjti_comm *comm)
{
    int finalised = 0;
    (void)MPI_Finalized(&finalised);
    comm->call = KJTI_CALL_FREE;
    kjt_error ignored;
    if (!finalised)
        (void)kjti_agree(comm, KJT_OK, &ignored);
    kjti_comm_leave(comm);
}

kjt_status kjti_agree(kjti_comm *comm, kjt_status status, kjt_error *err)
{
    int least[] = {status == KJT_OK ? INT_MAX : comm->rank, (int)comm->call, -(int)comm->call,
                   comm->call == KJTI_CALL_FREE ? comm->rank : INT_MAX};
    if (comm->first_gone == INT_MAX) {
        KJTI_TRY(checked(MPI_Allreduce(MPI_IN_PLACE, least, 4, MPI_INT, MPI_MIN, comm->communicator), err));
        comm->first_gone = least[3];
    }
    if (comm->first_gone != INT_MAX)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "the ranks are out of step: rank %d called kjt_sharded_free, so the others can only "
                         "do the same",
                         comm->first_gone);
    const int failed_rank = least[0];
    if (least[1] != -least[2])
        return kjti_fail(err, KJT_ERR_INVALID,
                         "the ranks are out of step: one called kjt_sharded_%s, and another kjt_sharded_%s",
                         call_names[least[1]], call_names[-least[2]]);
    if (failed_rank == INT_MAX)
        return status;
    if (failed_rank == comm->rank && comm->size > 1)
        kjti_prefix_error(err, "rank %d", comm->rank);
    KJTI_TRY(checked(MPI_Bcast(err, sizeof *err, MPI_BYTE, failed_rank, comm->communicator), err));
    return err->status;
}

kjt_status kjti_broadcast(kjti_comm *comm, void *bytes, int size, kjt_error *err)
{
    return checked(MPI_Bcast(bytes, size, MPI_BYTE, 0, comm->communicator), err);
}

/* ---- Mail ---- */

kjt_status kjti_mail_init(kjti_mail *mail, const kjti_comm *comm, kjti_arena *arena, kjt_error *err)
{
    *mail = (kjti_mail){
        .sizes = kjti_arena_zeroed(arena, comm->size, sizeof *mail->sizes, err),
        .starts = kjti_arena_zeroed(arena, comm->size + 1, sizeof *mail->starts, err),
        .counts = kjti_arena_alloc(arena, comm->size, sizeof *mail->counts, err),
        .displacements = kjti_arena_alloc(arena, comm->size, sizeof *mail->displacements, err),
        .types = kjti_arena_alloc(arena, comm->size, sizeof(MPI_Datatype), err),
    };
    const bool made = mail->sizes && mail->starts && mail->counts && mail->displacements && mail->types;
    for (int rank = 0; made && rank < comm->size; rank++)
        mail->types[rank] = MPI_BYTE;
    return made ? KJT_OK : KJT_ERR_NO_MEMORY;
}

kjt_status kjti_mail_reserve(kjti_mail *mail, const kjti_comm *comm, kjt_error *err)
{
    for (int rank = 0; rank < comm->size; rank++)
        mail->starts[rank + 1] = kjti_add(mail->starts[rank], mail->sizes[rank]);
    return kjti_buffer_reuse(&mail->bytes, mail->starts[comm->size], 1, err) ? KJT_OK : KJT_ERR_NO_MEMORY;
}

void kjti_mail_address_to_all(kjti_mail *mail, const kjti_comm *comm, int64_t size)
{
    for (int rank = 0; rank < comm->size; rank++) {
        mail->sizes[rank] = size;
        mail->starts[rank] = 0;
    }
    mail->starts[comm->size] = kjti_mul(size, comm->size);
}

/* MPI's counts and displacements are ints, but a datatype's extent is not. So a run that is long, or lies far
 * on, goes as one element of a type made for it: whole chunks, and then the rest. */
static kjt_status make_run_type(int64_t start, int64_t size, int64_t chunk, MPI_Datatype *run, kjt_error *err)
{
    MPI_Datatype parts[] = {MPI_DATATYPE_NULL, MPI_BYTE};
    KJTI_TRY(checked(MPI_Type_contiguous((int)chunk, MPI_BYTE, &parts[0]), err));
    const int counts[] = {(int)(size / chunk), (int)(size % chunk)};
    const MPI_Aint starts[] = {start, start + size - size % chunk};
    const int code = MPI_Type_create_struct(2, counts, starts, parts, run);
    (void)MPI_Type_free(&parts[0]);
    KJTI_TRY(checked(code, err));
    return checked(MPI_Type_commit(run), err);
}

static kjt_status describe_runs(const kjti_comm *comm, kjti_mail *mail, kjt_error *err)
{
    for (int rank = 0; rank < comm->size; rank++) {
        const int64_t start = mail->sizes[rank] ? mail->starts[rank] : 0;
        const bool is_near = start + mail->sizes[rank] <= comm->chunk;
        mail->counts[rank] = is_near ? (int)mail->sizes[rank] : 1;
        mail->displacements[rank] = is_near ? (int)start : 0;
        if (!is_near)
            KJTI_TRY(make_run_type(start, mail->sizes[rank], comm->chunk, &mail->types[rank], err));
    }
    return KJT_OK;
}

static void free_run_types(const kjti_comm *comm, kjti_mail *mail)
{
    for (int rank = 0; rank < comm->size; rank++) {
        if (mail->types[rank] != MPI_BYTE)
            (void)MPI_Type_free(&mail->types[rank]);
        mail->types[rank] = MPI_BYTE;
    }
}

kjt_status kjti_all_to_all(kjti_comm *comm, kjt_status status, kjti_mail *out, kjti_mail *in, kjt_error *err)
{
    if (status == KJT_OK)
        status = describe_runs(comm, out, err);
    if (status == KJT_OK)
        status = describe_runs(comm, in, err);
    status = kjti_agree(comm, status, err);
    if (status == KJT_OK)
        status = checked(MPI_Alltoallw(out->bytes.data, out->counts, out->displacements, out->types,
                                       in->bytes.data, in->counts, in->displacements, in->types,
                                       comm->communicator),
                         err);
    if (status == KJT_OK)
        comm->bytes_sent += out->starts[comm->size] - out->sizes[comm->rank];
    free_run_types(comm, out);
    free_run_types(comm, in);
    return status;
}

kjt_status kjti_deliver(kjti_comm *comm, kjt_status status, kjti_mail *out, kjti_mail *in, kjt_error *err)
{
    KJTI_TRY(kjti_agree(comm, status, err));
    KJTI_TRY(checked(MPI_Alltoall(out->sizes, 1, MPI_INT64_T, in->sizes, 1, MPI_INT64_T, comm->communicator),
                     err));
    return kjti_all_to_all(comm, kjti_mail_reserve(in, comm, err), out, in, err);
}
