/* Rank 0 sends to rank 1 in every way. A message's size in bytes is its place among the receives.
 */
#include <mpi.h>
#include <stdio.h>

enum { ROOM = 64, TAG = 7, OTHER_TAG = 8, MANY = 20 };

static char buffers[MANY][ROOM];

static void send_all(void)
{
    MPI_Request requests[2];
    MPI_Send(buffers[0], 1, MPI_BYTE, 1, TAG, MPI_COMM_WORLD);
    MPI_Send(buffers[0], 99, MPI_BYTE, MPI_PROC_NULL, TAG, MPI_COMM_WORLD);
    MPI_Issend(buffers[0], 3, MPI_BYTE, 1, OTHER_TAG, MPI_COMM_WORLD, &requests[0]);
    MPI_Issend(buffers[0], 2, MPI_BYTE, 1, TAG, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int size = 4; size <= 5; size++) {
        MPI_Send_init(buffers[0], size, MPI_BYTE, 1, TAG, MPI_COMM_WORLD, &requests[0]);
        MPI_Start(&requests[0]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE); // NOLINT: the checker knows no persistent ones
        MPI_Request_free(&requests[0]);
    }
    for (int size = 6; size < 9 + MANY; size++)
        MPI_Send(buffers[0], size, MPI_BYTE, 1, TAG, MPI_COMM_WORLD);
}

static void receive_singly(void)
{
    MPI_Request request;
    MPI_Message message;
    int is_done = 0;
    MPI_Irecv(buffers[0], ROOM, MPI_BYTE, 0, 99, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Recv(buffers[0], ROOM, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    MPI_Recv(buffers[0], ROOM, MPI_BYTE, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Mprobe(0, MPI_ANY_TAG, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(buffers[0], ROOM, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    MPI_Recv_init(buffers[0], ROOM, MPI_BYTE, MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (MPI_Start(&request); !is_done;)
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
}

static void receive_many(void)
{
    MPI_Request requests[MANY] = {MPI_REQUEST_NULL};
    MPI_Status status;
    int index, count, indices[2];
    MPI_Irecv(buffers[1], ROOM, MPI_BYTE, MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitany(2, requests, &index, &status);
    printf("%d from %d\n", index, status.MPI_SOURCE);
    for (int i = 0; i < 2; i++) {
        MPI_Irecv(buffers[1], ROOM, MPI_BYTE, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitsome(2, requests, &count, indices, MPI_STATUSES_IGNORE);
    }
    for (int i = 0; i < MANY; i++)
        MPI_Irecv(buffers[i], ROOM, MPI_BYTE, MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &requests[i]);
    MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        send_all();
    } else {
        receive_singly();
        receive_many();
    }
    return MPI_Finalize();
}
