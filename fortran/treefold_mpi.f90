!> Exact sums over the ranks of an MPI communicator, from `use mpi`, `use mpi_f08` or mpif.h.
!>
!> Every rank must call, and all get the same bits, however the terms are spread over them. If one
!> rank's arguments are wrong, the call fails on all. The module also gives all of `treefold`.
module treefold_mpi
  use, intrinsic :: iso_c_binding, only: c_bool, c_int, c_loc, c_ptr
  use treefold
  use treefold_common, only: is_set, report
  implicit none
  private
  public :: treefold_global_sum, treefold_global_merge
  public :: treefold_accumulator, treefold_sum, treefold_mean, treefold_dot, treefold_reduce, &
    treefold_last_error
  public :: treefold_ok, treefold_invalid_argument, treefold_invalid_axis, treefold_invalid_type, &
    treefold_out_of_memory, treefold_unavailable, treefold_mismatch, treefold_failed

  ! As the MPI standard defines it. Two such definitions with bind(c) are one type, so this module
  ! does not depend on MPI's own.
  type, bind(c) :: MPI_Comm
    integer(c_int) :: MPI_VAL
  end type

  !> The sums of all ranks' `fields`, each rounded once. The last dimensions of `fields`, as many as
  !> `sums` has, number the fields. The others are summed, and may differ from rank to rank.
  interface treefold_global_sum
    module procedure global_sum, global_sum_f08
  end interface

  !> Each of the accumulators takes in its namesakes on the other ranks.
  interface treefold_global_merge
    module procedure global_merge, global_merge_f08
  end interface

  interface
    integer(c_int) function c_global_sum(fields, sums, comm, mask, weights, skip_nan) &
      bind(c, name="treefold_fortran_global_sum")
      import
      type(*), intent(in) :: fields(..)
      type(*), intent(inout) :: sums(..)
      integer(c_int), value :: comm
      type(*), optional, intent(in) :: mask(..), weights(..)
      logical(c_bool), value :: skip_nan
    end function

    integer(c_int) function c_global_merge(accumulators, count, comm) &
      bind(c, name="treefold_fortran_global_merge")
      import
      type(c_ptr), value :: accumulators
      integer(c_int), value :: count, comm
    end function
  end interface

contains

  subroutine global_sum(fields, sums, comm, mask, weights, skip_nan, stat, errmsg)
    type(*), intent(in) :: fields(..)
    type(*), intent(inout) :: sums(..)
    integer, intent(in) :: comm
    logical, optional, intent(in) :: mask(..), skip_nan
    type(*), optional, intent(in) :: weights(..)
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg

    call report(c_global_sum(fields, sums, comm, mask, weights, is_set(skip_nan)), stat, errmsg)
  end subroutine

  subroutine global_sum_f08(fields, sums, comm, mask, weights, skip_nan, stat, errmsg)
    type(*), intent(in) :: fields(..)
    type(*), intent(inout) :: sums(..)
    type(MPI_Comm), intent(in) :: comm
    logical, optional, intent(in) :: mask(..), skip_nan
    type(*), optional, intent(in) :: weights(..)
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg

    call global_sum(fields, sums, comm%MPI_VAL, mask, weights, skip_nan, stat, errmsg)
  end subroutine

  subroutine global_merge(accumulators, comm, stat, errmsg)
    type(treefold_accumulator), contiguous, target, intent(inout) :: accumulators(..)
    integer, intent(in) :: comm
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg

    call report(c_global_merge(c_loc(accumulators), size(accumulators), comm), stat, errmsg)
  end subroutine

  subroutine global_merge_f08(accumulators, comm, stat, errmsg)
    type(treefold_accumulator), contiguous, intent(inout) :: accumulators(..)
    type(MPI_Comm), intent(in) :: comm
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg

    call global_merge(accumulators, comm%MPI_VAL, stat, errmsg)
  end subroutine

end module
