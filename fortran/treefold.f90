!> Reductions with the same bits everywhere, and exact accumulators. docs/c-and-fortran.md has more.
!>
!> Arrays may be sections of any rank, and are read where they lie. `mask` and `weights` have the
!> shape of the array, or of its first dimensions. A call that fails sets `stat` and `errmsg`, or
!> stops the program if there is no `stat`.
module treefold
  use, intrinsic :: iso_c_binding, only: c_bool, c_char, c_double, c_float, c_int, c_int64_t, &
    c_null_char
  use treefold_common
  implicit none
  private
  public :: treefold_sum, treefold_mean, treefold_dot, treefold_reduce, treefold_last_error
  public :: treefold_ok, treefold_invalid_argument, treefold_invalid_axis, treefold_invalid_type, &
    treefold_out_of_memory, treefold_unavailable, treefold_mismatch, treefold_failed

  !> A sum that is never rounded, and so depends on no order. It starts at 0, and owns no memory.
  type, public :: treefold_accumulator
    private
    integer(c_int64_t) :: words(160) = 0  ! The struct of this name in <treefold/treefold.h>.
  contains
    procedure :: add => accumulator_add
    procedure :: merge => accumulator_merge
    procedure :: reset => accumulator_reset
    procedure :: sum => accumulator_sum
    procedure :: mean => accumulator_mean
    procedure :: count => accumulator_count
  end type

  interface treefold_sum
    module procedure sum_real64, sum_real32
  end interface

  interface treefold_mean
    module procedure mean_real64, mean_real32
  end interface

  interface treefold_dot
    module procedure dot_real64, dot_real32
  end interface

  interface
    integer(c_int) function c_reduce(op, x, result, dim, mask, weights, exact, skip_nan, &
                                     correction) bind(c, name="treefold_fortran_reduce")
      import
      character(kind=c_char), intent(in) :: op(*)
      type(*), intent(in) :: x(..)
      type(*), intent(inout) :: result(..)
      type(*), optional, intent(in) :: dim(..), mask(..), weights(..)
      logical(c_bool), value :: exact, skip_nan
      real(c_double), optional, intent(in) :: correction
    end function

    integer(c_int) function c_add(words, x, mask, weights, skip_nan) &
      bind(c, name="treefold_fortran_add")
      import
      integer(c_int64_t), intent(inout) :: words(*)
      type(*), intent(in) :: x(..)
      type(*), optional, intent(in) :: mask(..), weights(..)
      logical(c_bool), value :: skip_nan
    end function

    integer(c_int) function c_merge(words, other) bind(c, name="treefold_accumulator_merge")
      import
      integer(c_int64_t), intent(inout) :: words(*)
      integer(c_int64_t), intent(in) :: other(*)
    end function

    pure real(c_double) function c_sum(words) bind(c, name="treefold_accumulator_sum")
      import
      integer(c_int64_t), intent(in) :: words(*)
    end function

    pure real(c_double) function c_mean(words) bind(c, name="treefold_accumulator_mean")
      import
      integer(c_int64_t), intent(in) :: words(*)
    end function

    pure integer(c_int64_t) function c_count(words) bind(c, name="treefold_accumulator_count")
      import
      integer(c_int64_t), intent(in) :: words(*)
    end function
  end interface

contains

  !> Runs the op of this name, such as "max" or "var", over the dimension or the list of dimensions
  !> `dim`, or else over all. `result` has the shape of the others, and decides the result's type.
  subroutine treefold_reduce(op, x, result, dim, mask, weights, exact, skip_nan, correction, &
                             stat, errmsg)
    character(*), intent(in) :: op
    type(*), intent(in) :: x(..)
    type(*), intent(inout) :: result(..)
    integer, optional, intent(in) :: dim(..)
    logical, optional, intent(in) :: mask(..), exact, skip_nan
    type(*), optional, intent(in) :: weights(..)
    real(c_double), optional, intent(in) :: correction
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg

    call report(c_reduce(trim(op)//c_null_char, x, result, dim, mask, weights, is_set(exact), &
                         is_set(skip_nan), correction), stat, errmsg)
  end subroutine

  real(c_double) function sum_real64(x, mask, exact, skip_nan) result(value)
    real(c_double), intent(in) :: x(..)
    logical, optional, intent(in) :: mask(..), exact, skip_nan

    call treefold_reduce("sum", x, value, mask=mask, exact=exact, skip_nan=skip_nan)
  end function

  real(c_float) function sum_real32(x, mask, exact, skip_nan) result(value)
    real(c_float), intent(in) :: x(..)
    logical, optional, intent(in) :: mask(..), exact, skip_nan

    call treefold_reduce("sum", x, value, mask=mask, exact=exact, skip_nan=skip_nan)
  end function

  real(c_double) function mean_real64(x, mask, exact, skip_nan) result(value)
    real(c_double), intent(in) :: x(..)
    logical, optional, intent(in) :: mask(..), exact, skip_nan

    call treefold_reduce("mean", x, value, mask=mask, exact=exact, skip_nan=skip_nan)
  end function

  real(c_float) function mean_real32(x, mask, exact, skip_nan) result(value)
    real(c_float), intent(in) :: x(..)
    logical, optional, intent(in) :: mask(..), exact, skip_nan

    call treefold_reduce("mean", x, value, mask=mask, exact=exact, skip_nan=skip_nan)
  end function

  real(c_double) function dot_real64(x, y, mask, exact) result(value)
    real(c_double), intent(in) :: x(..), y(..)
    logical, optional, intent(in) :: mask(..), exact

    call treefold_reduce("dot", x, value, mask=mask, weights=y, exact=exact)
  end function

  real(c_float) function dot_real32(x, y, mask, exact) result(value)
    real(c_float), intent(in) :: x(..), y(..)
    logical, optional, intent(in) :: mask(..), exact

    call treefold_reduce("dot", x, value, mask=mask, weights=y, exact=exact)
  end function

  !> Adds a scalar, or all elements of an array, each times its weight if there are `weights`.
  subroutine accumulator_add(self, x, mask, weights, skip_nan, stat, errmsg)
    class(treefold_accumulator), intent(inout) :: self
    type(*), intent(in) :: x(..)
    logical, optional, intent(in) :: mask(..), skip_nan
    type(*), optional, intent(in) :: weights(..)
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg

    call report(c_add(self%words, x, mask, weights, is_set(skip_nan)), stat, errmsg)
  end subroutine

  !> Adds all that `other` holds.
  impure elemental subroutine accumulator_merge(self, other)
    class(treefold_accumulator), intent(inout) :: self
    type(treefold_accumulator), intent(in) :: other

    call report(c_merge(self%words, other%words))
  end subroutine

  elemental subroutine accumulator_reset(self)
    class(treefold_accumulator), intent(inout) :: self

    self%words = 0
  end subroutine

  !> The sum, rounded once.
  elemental real(c_double) function accumulator_sum(self)
    class(treefold_accumulator), intent(in) :: self

    accumulator_sum = c_sum(self%words)
  end function

  !> The sum over the count, rounded once. Weights do not change the count.
  elemental real(c_double) function accumulator_mean(self)
    class(treefold_accumulator), intent(in) :: self

    accumulator_mean = c_mean(self%words)
  end function

  !> The number of terms that were not skipped.
  elemental integer(c_int64_t) function accumulator_count(self)
    class(treefold_accumulator), intent(in) :: self

    accumulator_count = c_count(self%words)
  end function

end module
