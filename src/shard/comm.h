/* A communicator, and the only door to MPI: agreeing on how a call went, and exchanging bytes.
 *
 * No rank may leave a call while others wait for it. So work that can fail is followed by kjti_agree before
 * anything else is sent, and all ranks return from there together.
 */
#ifndef KJTI_COMM_H
#define KJTI_COMM_H

#include <mpi.h>

#include "core/arena.h"

typedef enum kjti_call {
    KJTI_CALL_CREATE,
    KJTI_CALL_EBC_FORWARD,
    KJTI_CALL_EC_FORWARD,
    KJTI_CALL_EBC_BACKWARD,
    KJTI_CALL_EC_BACKWARD,
    KJTI_CALL_EBC_ADMIT,
    KJTI_CALL_EC_ADMIT,
    KJTI_CALL_STEP,
    KJTI_CALL_DISCARD,
    KJTI_CALL_SET_LR,
    KJTI_CALL_SAVE,
    KJTI_CALL_FREE,
} kjti_call;

/* One side of an all-to-all: a run of bytes for each rank, or from each, in the order of ranks. */
typedef struct kjti_mail {
    int64_t *sizes;
    int64_t *starts; /* set by kjti_mail_reserve, with the total at the end */
    kjti_buffer bytes;
    /* The same as MPI takes it. */
    int *counts;
    int *displacements;
    MPI_Datatype *types;
} kjti_mail;

typedef struct kjti_comm {
    MPI_Comm communicator; /* our own */
    int rank;
    int size;
    kjti_call call; /* the one in progress */
    int64_t chunk;  /* the most bytes that MPI is given as one count. A field, so that tests can lower it */
    int64_t bytes_sent;
    int first_gone; /* the lowest rank that has freed the model, or INT_MAX. Nothing is sent after that */
} kjti_comm;

kjt_status kjti_comm_join(kjti_comm *comm, MPI_Comm communicator, kjt_error *err);
void kjti_comm_leave(kjti_comm *comm);

/* Leaves, after telling any rank that is in another call. */
void kjti_comm_take_leave(kjti_comm *comm);

/* In all that follows, err may not be NULL. */

/* Returns KJT_OK if every rank's status is that, and all are in the same call. Otherwise every rank gets the
 * error of the lowest that failed. */
kjt_status kjti_agree(kjti_comm *comm, kjt_status status, kjt_error *err);

/* Copies a few bytes from rank 0 to the others. */
kjt_status kjti_broadcast(kjti_comm *comm, void *bytes, int size, kjt_error *err);

/* The arena gets all but the bytes, which kjti_buffer_free frees. */
kjt_status kjti_mail_init(kjti_mail *mail, const kjti_comm *comm, kjti_arena *arena, kjt_error *err);

static inline void kjti_mail_clear(kjti_mail *mail, const kjti_comm *comm)
{
    memset(mail->sizes, 0, (size_t)comm->size * sizeof *mail->sizes);
}

/* Adds room at the end of a rank's run, and returns where in the run that is. */
static inline int64_t kjti_mail_extend(kjti_mail *mail, int64_t rank, int64_t size)
{
    const int64_t start = mail->sizes[rank];
    mail->sizes[rank] = kjti_add(start, size);
    return start;
}

/* Makes room for the sizes. What the mail held is lost. */
kjt_status kjti_mail_reserve(kjti_mail *mail, const kjti_comm *comm, kjt_error *err);

/* Makes the mail's first so many bytes the run for every rank. */
void kjti_mail_address_to_all(kjti_mail *mail, const kjti_comm *comm, int64_t size);

static inline void *kjti_mail_at(const kjti_mail *mail, int64_t rank, int64_t offset)
{
    return mail->bytes.data + mail->starts[rank] + offset;
}

/* Agrees on status, and then exchanges mail whose sizes both sides know and have reserved. */
kjt_status kjti_all_to_all(kjti_comm *comm, kjt_status status, kjti_mail *out, kjti_mail *in, kjt_error *err);

/* The same where only the senders know the sizes. */
kjt_status kjti_deliver(kjti_comm *comm, kjt_status status, kjti_mail *out, kjti_mail *in, kjt_error *err);

#endif
