! Solves Poisson's equation by conjugate gradients, on every number of ranks up to the job's, with
! the grid cut in three ways. With Treefold's dot products every solution has the same hash. With
! MPI_Allreduce's, which are shown for comparison, they differ.
!
!     mpifort -ffp-contract=off conjugate_gradients.f90 $(pkg-config --cflags --libs treefold-mpi-fortran)
!     mpirun -n 4 ./a.out
program conjugate_gradients
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use mpi_f08
  use treefold_mpi
  implicit none
  integer, parameter :: nx = 30, ny = 22, iterations = 40
  character(*), parameter :: cuts(3) = [character(9) :: "slabs", "blocks", "scattered"]

  type(MPI_Comm) :: comm
  logical :: mine(nx, ny)
  integer :: rank, job_size, ranks, cut
  integer(int64) :: hash, plain_hash
  integer(int64), allocatable :: hashes(:)

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, job_size)
  if (rank == 0) print "(a)", "ranks  cells      Treefold          MPI_Allreduce"

  allocate (hashes(0))
  do ranks = 1, job_size
    call MPI_Comm_split(MPI_COMM_WORLD, merge(0, MPI_UNDEFINED, rank < ranks), rank, comm)
    if (rank >= ranks) cycle
    do cut = 1, size(cuts)
      mine = owners(cuts(cut), ranks) == rank
      hash = hash_of(solution(exact=.true.))
      plain_hash = hash_of(solution(exact=.false.))
      hashes = [hashes, hash]
      if (rank == 0) print "(i5, 2x, a, 2(2x, z16.16))", ranks, cuts(cut), hash, plain_hash
    end do
    call MPI_Comm_free(comm)
  end do

  if (any(hashes /= hashes(1))) error stop "the hashes differ"
  if (rank == 0) print "(i0, a, z16.16)", size(hashes), " solutions, one hash: ", hashes(1)
  call MPI_Finalize()

contains

  ! The rank that owns each cell.
  function owners(how, count) result(owner)
    character(*), intent(in) :: how
    integer, intent(in) :: count
    integer :: owner(nx, ny), i, j

    do concurrent(i=1:nx, j=1:ny)
      select case (how)
      case ("slabs")
        owner(i, j) = (j - 1)*count/ny
      case ("blocks")  ! Four blocks, dealt to the ranks.
        owner(i, j) = mod((i - 1)*2/nx + 2*((j - 1)*2/ny), count)
      case default
        owner(i, j) = mod(mod(31*i*i + 17*j + i*j, 101), count)
      end select
    end do
  end function

  ! Vectors hold this rank's cells alone.
  function solution(exact) result(grid)
    logical, intent(in) :: exact
    real(real64) :: grid(nx, ny), rr, previous, step
    real(real64), dimension(count(mine)) :: x, r, p, ap
    integer :: i, j

    do concurrent(i=1:nx, j=1:ny)
      grid(i, j) = 1/real(i + 2*j, real64)
    end do
    x = 0
    r = pack(grid, mine)
    p = r
    rr = dot(r, r, exact)
    do i = 1, iterations
      ap = laplacian(p)
      step = rr/dot(p, ap, exact)
      x = x + step*p
      r = r - step*ap
      previous = rr
      rr = dot(r, r, exact)
      p = r + (rr/previous)*p
    end do
    grid = whole(x)
  end function

  real(real64) function dot(a, b, exact)
    real(real64), intent(in) :: a(:), b(:)
    logical, intent(in) :: exact

    if (exact) then
      call treefold_global_sum(a, dot, comm, weights=b)
    else
      call MPI_Allreduce(dot_product(a, b), dot, 1, MPI_REAL8, MPI_SUM, comm)
    end if
  end function

  ! The five-point stencil, with zeros beyond the edges.
  function laplacian(cells)
    real(real64), intent(in) :: cells(:)
    real(real64) :: laplacian(size(cells)), u(0:nx + 1, 0:ny + 1)

    u = 0
    u(1:nx, 1:ny) = whole(cells)
    laplacian = pack(4*u(1:nx, 1:ny) - ((u(0:nx - 1, 1:ny) + u(2:nx + 1, 1:ny)) &
                                        + (u(1:nx, 0:ny - 1) + u(1:nx, 2:ny + 1))), mine)
  end function

  ! Every rank's cells, in place of a real code's halo exchange. Adding zeros rounds nothing.
  function whole(cells) result(grid)
    real(real64), intent(in) :: cells(:)
    real(real64) :: grid(nx, ny), own(nx, ny)

    own = unpack(cells, mine, 0.0_real64)
    call MPI_Allreduce(own, grid, size(grid), MPI_REAL8, MPI_SUM, comm)
  end function

  integer(int64) function hash_of(grid)
    real(real64), intent(in) :: grid(nx, ny)
    integer(int64) :: bits(nx*ny)
    integer :: i

    bits = transfer(grid, bits)
    hash_of = 0
    do i = 1, size(bits)
      hash_of = ieor(ishftc(hash_of, 7), bits(i))
    end do
  end function

end program
