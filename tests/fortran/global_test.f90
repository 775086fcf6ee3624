! The module `treefold_mpi`, on three ranks. Two hold blocks of a grid, and the last holds nothing.
program global_test
  use, intrinsic :: ieee_arithmetic, only: ieee_quiet_nan, ieee_value
  use, intrinsic :: iso_fortran_env, only: real32, real64
  use treefold_mpi
  implicit none
  integer, parameter :: nx = 9, ny = 4, nz = 3, tracers = 2, first(0:3) = [1, 4, nx + 1, nx + 1]
  real(real64) :: whole(nx, ny, nz, tracers), whole_area(nx, ny), early
  logical :: whole_wet(nx, ny)
  real(real64), allocatable :: block(:, :, :, :), area(:, :)
  logical, allocatable :: wet(:, :)
  integer :: rank, n, i, j, k, t, stat

  do concurrent(i=1:nx, j=1:ny, k=1:nz, t=1:tracers)
    whole(i, j, k, t) = (-7d0)**mod(i*j + k, 19)/(i + t)
  end do
  whole_area = 1/whole(:, :, 1, 1)**2
  whole_wet = mod(nint(whole(:, :, 1, 1)/1d9), 2) == 0

  call treefold_global_sum(1d0, early, 0, stat=stat)
  call check(stat == treefold_unavailable, "a call before MPI_Init")
  call start()
  call with_handles_of_f08()
  call with_integer_handles()

contains

  subroutine check(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what

    if (.not. condition) error stop what
  end subroutine

  subroutine start()
    use mpi_f08

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    n = first(rank + 1) - first(rank)
    allocate (block(0:n + 1, 0:ny + 1, nz, tracers), area(0:n + 1, 0:ny + 1), source=1d300)
    allocate (wet(0:n + 1, 0:ny + 1), source=.true.)
    block(1:n, 1:ny, :, :) = whole(first(rank):first(rank + 1) - 1, :, :, :)
    area(1:n, 1:ny) = whole_area(first(rank):first(rank + 1) - 1, :)
    wet(1:n, 1:ny) = whole_wet(first(rank):first(rank + 1) - 1, :)
  end subroutine

  subroutine with_handles_of_f08()
    use mpi_f08
    real(real64) :: sums(tracers), expected(tracers), levels(0:nz, tracers), by_level(nz, tracers)
    real(real64) :: marked(n, ny, nz, tracers)
    real(real32) :: narrow, expected_narrow
    type(treefold_accumulator) :: totals(3)

    call treefold_global_sum(block(1:n, 1:ny, :, :), sums, MPI_COMM_WORLD, mask=wet(1:n, 1:ny), &
                             weights=area(1:n, 1:ny))
    call treefold_reduce("sum", whole, expected, [1, 2, 3], whole_wet, whole_area, exact=.true.)
    call check(all(sums == expected), "a sum for each tracer")

    marked = block(1:n, 1:ny, :, :)
    where (spread(spread(.not. wet(1:n, 1:ny), 3, nz), 4, tracers))
      marked = ieee_value(0d0, ieee_quiet_nan)
    end where
    call treefold_global_sum(marked, sums, MPI_COMM_WORLD, weights=area(1:n, 1:ny), skip_nan=.true.)
    call check(all(sums == expected), "NaNs in place of the mask")

    levels = -1
    call treefold_global_sum(block(1:n, 1:ny, :, :), levels(1:, :), MPI_COMM_WORLD)
    call treefold_reduce("sum", whole, by_level, [1, 2], exact=.true.)
    call check(all(levels(1:, :) == by_level) .and. all(levels(0, :) == -1), "and each level")

    call treefold_global_sum(block(1:n, 1:ny, 1, 1), narrow, MPI_COMM_WORLD)
    call treefold_reduce("sum", whole(:, :, 1, 1), expected_narrow, exact=.true.)
    call check(narrow == expected_narrow, "one real32 sum")

    call totals(1)%add(block(1:n, 1:ny, :, 2))
    call totals(2)%add(1d0)
    call totals(3)%add(area(1:n, 1:ny), mask=wet(1:n, 1:ny))
    call treefold_global_merge(totals(1:3:2), MPI_COMM_WORLD)
    call check(totals(1)%sum() == treefold_sum(whole(:, :, :, 2), exact=.true.), "accumulators")
    call check(totals(2)%count() == 1 .and. totals(3)%count() == count(whole_wet), "their counts")
  end subroutine

  subroutine with_integer_handles()
    use mpi
    real(real64) :: sums(tracers), total
    type(treefold_accumulator) :: one
    character(200) :: message
    integer :: pair, error

    sums = -1
    call treefold_global_sum(block(1:n, 1:ny, :, :), sums, MPI_COMM_WORLD, stat=stat, &
                             mask=wet(1:n, merge(0, 1, rank == 1):ny), errmsg=message)
    call check(stat == merge(treefold_invalid_argument, treefold_mismatch, rank == 1), message)
    t = merge(1, 2, rank == 0)
    call treefold_global_sum(block(:, :, :, 1:t), sums(1:t), MPI_COMM_WORLD, stat=stat)
    call check(stat == treefold_mismatch .and. all(sums == -1), "other numbers of fields")
    call treefold_global_sum(1d0, total, MPI_COMM_NULL, stat=stat)
    call check(stat == treefold_invalid_argument, "no communicator")

    call one%add(real(rank, real64))
    call treefold_global_merge(one, MPI_COMM_WORLD)
    call check(one%mean() == 1, "a call after errors")

    call MPI_Comm_split(MPI_COMM_WORLD, rank/2, rank, pair, error)
    call treefold_global_sum([rank + 1], total, pair)
    call check(total == 3, "a part of the world")
    call MPI_Comm_free(pair, error)
    call MPI_Finalize(error)
  end subroutine

end program
