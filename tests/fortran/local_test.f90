! The module `treefold`, with arrays as models pass them. With an argument, it makes a wrong call
! that has no `stat`.
program local_test
  use, intrinsic :: ieee_arithmetic, only: ieee_quiet_nan, ieee_value
  use, intrinsic :: iso_fortran_env, only: int64, real32, real64
  use treefold
  implicit none
  integer, parameter :: nx = 7, ny = 5, nz = 3
  real(real64) :: u(-1:nx + 2, -1:ny + 2, nz), area(0:nx + 1, 0:ny + 1), nan
  logical :: wet(0:nx + 1, 0:ny + 1)
  integer :: i, j, k

  ! Whole numbers, so that Fortran's own sums are exact too. Reading a halo would give NaN.
  nan = ieee_value(nan, ieee_quiet_nan)
  u = nan
  area = nan
  wet = .true.
  do concurrent(i=1:nx, j=1:ny, k=1:nz)
    u(i, j, k) = i + 10*j + 100*k
  end do
  do concurrent(i=1:nx, j=1:ny)
    area(i, j) = i*j
    wet(i, j) = mod(i + 2*j, 3) /= 0
  end do

  if (command_argument_count() > 0) print *, treefold_sum(u, mask=wet)
  call sections()
  call empty_arrays()
  call order_and_rounding()
  call dimensions(u(1:nx, 1:ny, :))
  call accumulators()
  call errors(u)

contains

  subroutine check(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what

    if (.not. condition) error stop what
  end subroutine

  subroutine sections()
    type cell
      integer :: id
      real(real64) :: salt
    end type
    type(cell), target :: cells(4)
    real(real64), pointer :: salt(:)
    logical :: wet_levels(nx, ny, nz)

    wet_levels = spread(wet(1:nx, 1:ny), 3, nz)
    associate (inner => u(1:nx, 1:ny, :))
      call check(treefold_sum(inner) == sum(inner), "a section")
      call check(treefold_sum(inner, mask=wet(1:nx, 1:ny)) == sum(inner, wet_levels), "a 2-D mask")
      call check(treefold_sum(inner, inner > 222) == sum(inner, inner > 222), "an expression")
      call check(treefold_sum(u, skip_nan=.true., exact=.true.) == sum(inner), "skip_nan")
      call check(treefold_mean(inner) == sum(inner)/size(inner), "mean")
      call check(treefold_dot(inner, area(1:nx, 1:ny), wet(1:nx, 1:ny)) == &
                 sum(inner*spread(area(1:nx, 1:ny), 3, nz), wet_levels), "dot")
    end associate
    call check(treefold_sum(u(nx:1:-2, 2, :)) == sum(u(nx:1:-2, 2, :)), "negative strides")
    call check(treefold_sum(u([3, 1, 3], 1, 1)) == 337, "vector subscripts")
    call check(treefold_sum(u(1, 1, 1)) == 111, "a scalar")

    cells = [(cell(i, 10*i), i=1, 4)]
    salt => cells%salt
    call check(treefold_sum(cells%salt) == 100, "a component")
    call check(treefold_sum(salt) == 100, "a pointer to a component")
  end subroutine

  subroutine empty_arrays()
    real(real64), allocatable :: none(:)
    type(treefold_accumulator) :: total

    do i = -2, 0, 2
      allocate (none(1:i))
      call check(treefold_sum(none) == 0, "an empty allocation")
      call check(treefold_sum(area(1:nx, 1:i), wet(1:nx, 1:i)) == 0, "an empty section")
      call total%add(none)
      call total%add(area(1:i, 1:i), wet(1:i, 1:i))
      deallocate (none)
    end do
    call check(total%count() == 0, "nothing added")
  end subroutine

  subroutine order_and_rounding()
    real(real64) :: x(2, 2)

    x = reshape([1d30, -1d30, 1d0, 1d0], [2, 2])
    call check(treefold_sum(x) == 2, "the tree runs in array element order")
    call check(treefold_sum(transpose(x)) == 0, "and so not in that of the transpose")
    call check(treefold_sum(transpose(x), exact=.true.) == 2, "an exact sum has no order")
    call check(treefold_sum([1d0, 2d0**(-53), 2d0**(-200)], exact=.true.) == 1 + 2d0**(-52), "tie")
    call check(treefold_sum([1e30, 3.0, -1e30], exact=.true.) == 3, "real32 sum")
    call check(treefold_mean([1e30, 3.0, -1e30], exact=.true.) == 1, "real32 mean")
    call check(treefold_dot([4097.0, 4096.0], [4097.0, -4098.0], exact=.true.) == 1, "real32 dot")
  end subroutine

  subroutine dimensions(x)
    real(real64), intent(in) :: x(:, :, :)
    real(real64) :: zonal(0:ny + 1, nz), variance
    real(real32) :: levels(nz)
    integer(int64) :: total
    character(8) :: padded = "max"

    zonal = -1
    call treefold_reduce("sum", x, zonal(1:ny, :), dim=1)
    call check(all(zonal(1:ny, :) == sum(x, 1)) .and. all(zonal(0, :) == -1), "dim")
    call treefold_reduce(padded, x, levels, dim=[1, 2])
    call check(all(levels == maxval(maxval(x, 1), 1)), "a list of dimensions")
    call treefold_reduce("sum", [huge(1), huge(1)], total)
    call check(total == 2_int64*huge(1), "integers")
    call treefold_reduce("var", [1d0, 3d0], variance, correction=1d0)
    call check(variance == 2, "correction")
  end subroutine

  subroutine accumulators()
    type(treefold_accumulator) :: parts(2), copy

    call parts(1)%add(1d300)
    call parts(1)%add(u(1:nx, 1:ny, 1), mask=wet(1:nx, 1:ny), weights=area(1:nx, 1:ny))
    call parts(2)%add(-1d300)
    call parts(2)%add(3d0, weights=2d0)
    call parts(2)%add([0.25, 0.25])
    call parts(2)%add(nan, skip_nan=.true.)
    copy = parts(1)
    call copy%merge(parts(2))
    call check(copy%sum() == sum(u(1:nx, 1:ny, 1)*area(1:nx, 1:ny), wet(1:nx, 1:ny)) + 6.5, "sum")
    call check(copy%count() == count(wet(1:nx, 1:ny)) + 5, "count")
    call check(copy%mean() == copy%sum()/real(copy%count(), real64), "mean")
    call check(all(parts%sum() == [1d300, -1d300]), "a copy is apart from its original")
    call parts%reset()
    call check(all(parts%sum() == 0), "reset")
  end subroutine

  subroutine errors(assumed_size)
    real(real64), intent(in) :: assumed_size(*)
    real(real64) :: result, pair(2)
    character(200) :: message
    integer :: stat

    result = -1
    call treefold_reduce("sum", u, result, mask=wet, stat=stat, errmsg=message)
    call check(stat == treefold_invalid_argument .and. result == -1, "a mask that does not fit")
    call check(index(message, "(9, 7)") > 0 .and. index(message, "(11, 9, 3)") > 0, message)
    call check(message == treefold_last_error(), "the last error")
    call treefold_reduce("sum", u, result, dim=4, stat=stat, errmsg=message)
    call check(stat == treefold_invalid_axis .and. index(message, "use 1 to 3") > 0, message)
    call treefold_reduce("sum", u, pair, dim=1, stat=stat, errmsg=message)
    call check(index(message, "must have (9, 3)") > 0, message)
    call treefold_reduce("sum", [(1d0, 2d0)], result, stat=stat)
    call check(stat == treefold_invalid_type, "complex numbers")
    call treefold_reduce("sum", [1.0], result, weights=[1d0], stat=stat)
    call check(stat == treefold_invalid_type, "weights of another kind")
    call treefold_reduce("sum", assumed_size, result, stat=stat, errmsg=message)
    call check(index(message, "assumed size") > 0, "assumed size")
    call treefold_reduce("sum", [1d0], result, stat=stat)
    call check(stat == treefold_ok .and. result == 1, "a call after errors")
  end subroutine

end program
