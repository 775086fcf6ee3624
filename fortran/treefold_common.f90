!> Statuses, and what else the other modules share. Programs use `treefold`, and never this.
module treefold_common
  use, intrinsic :: iso_c_binding, only: c_bool, c_char, c_f_pointer, c_int, c_ptr, c_size_t
  implicit none
  private
  public :: treefold_last_error, report, is_set

  !> The values of `stat`, as in <treefold/treefold.h>.
  integer, parameter, public :: treefold_ok = 0, treefold_invalid_argument = 1, &
    treefold_invalid_axis = 2, treefold_invalid_type = 3, treefold_out_of_memory = 4, &
    treefold_unavailable = 5, treefold_mismatch = 6, treefold_failed = 7

  interface
    type(c_ptr) function c_last_error() bind(c, name="treefold_last_error")
      import
    end function

    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  !> Why this thread's last failed call failed, or "".
  function treefold_last_error() result(message)
    character(:), allocatable :: message
    character(kind=c_char), pointer :: letters(:)

    call c_f_pointer(c_last_error(), letters, [strlen(c_last_error())])
    allocate (character(size(letters)) :: message)
    if (size(letters) > 0) message = transfer(letters, message)
  end function

  !> Treats `stat` and `errmsg` as Fortran's own statements do.
  subroutine report(status, stat, errmsg)
    integer(c_int), intent(in) :: status
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    character(:), allocatable :: message

    if (present(stat)) stat = status
    if (status == treefold_ok) return
    message = "treefold: "//treefold_last_error()
    if (.not. present(stat)) error stop message
    if (present(errmsg)) errmsg = treefold_last_error()
  end subroutine

  logical(c_bool) function is_set(flag)
    logical, optional, intent(in) :: flag

    is_set = .false.
    if (present(flag)) is_set = logical(flag, c_bool)
  end function

end module
