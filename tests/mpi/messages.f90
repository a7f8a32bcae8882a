! Rank 0 sends one integer and then two to rank 1.
program messages
  use mpi_f08
  implicit none
  integer :: rank, which, cells(2) = 0
  type(MPI_Request) :: requests(2)

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  requests(1) = MPI_REQUEST_NULL
  if (rank == 0) then
    call MPI_Send(cells, 1, MPI_INTEGER, 1, 1, MPI_COMM_WORLD)
    call MPI_Isend(cells, 2, MPI_INTEGER, 1, 2, MPI_COMM_WORLD, requests(2))
  else
    call MPI_Recv(cells, 2, MPI_INTEGER, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call MPI_Irecv(cells, 2, MPI_INTEGER, 0, 2, MPI_COMM_WORLD, requests(2))
  end if
  call MPI_Waitany(2, requests, which, MPI_STATUS_IGNORE)
  call MPI_Finalize()
end program
