! Sums the wet cells inside a grid's halo.
!
!     gfortran ocean_heat.f90 $(pkg-config --cflags --libs treefold-fortran)
program ocean_heat
  use, intrinsic :: iso_fortran_env, only: real64
  use treefold
  implicit none
  real(real64) :: heat(0:4, 0:3), total
  logical :: wet(3, 2)
  character(200) :: message
  integer :: stat

  heat = -1
  heat(1:3, 1) = [1d30, 1d0, 999d0]
  heat(1:3, 2) = [2d0, -1d30, 4d0]
  wet = heat(1:3, 1:2) /= 999
  print "(a, f0.1)", "total: ", treefold_sum(heat(1:3, 1:2), mask=wet, exact=.true.)

  ! This forgets to leave out the halo.
  call treefold_reduce("sum", heat, total, mask=wet, stat=stat, errmsg=message)
  if (stat /= treefold_ok) print "(2a)", "refused: ", trim(message)
end program
