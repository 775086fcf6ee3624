# Looks for a Fortran compiler that can hand array descriptors to C, and offers
# TREEFOLD_BUILD_FORTRAN accordingly.
set(can_build_fortran OFF)
if(NOT SKBUILD AND NOT TREEFOLD_SANITIZE AND (TREEFOLD_BUILD_FORTRAN OR NOT DEFINED TREEFOLD_BUILD_FORTRAN))
  include(CheckLanguage)
  check_language(Fortran)
  if(CMAKE_Fortran_COMPILER)
    enable_language(Fortran)
    # Each compiler has its own layout of a descriptor, so no other copy of this header will do.
    find_file(TREEFOLD_FORTRAN_BINDING ISO_Fortran_binding.h NO_DEFAULT_PATH
              PATHS ${CMAKE_Fortran_IMPLICIT_INCLUDE_DIRECTORIES}
                    ${CMAKE_Fortran_IMPLICIT_LINK_DIRECTORIES}
              PATH_SUFFIXES include)
    # Before release 12, gfortran describes sections and assumed types wrongly.
    if(TREEFOLD_FORTRAN_BINDING AND NOT (CMAKE_Fortran_COMPILER_ID STREQUAL GNU AND
                                         CMAKE_Fortran_COMPILER_VERSION VERSION_LESS 12))
      set(can_build_fortran ON)
    endif()
  endif()
endif()

option(TREEFOLD_BUILD_FORTRAN "Build the Fortran modules" ${can_build_fortran})
if(TREEFOLD_BUILD_FORTRAN AND NOT can_build_fortran)
  message(FATAL_ERROR "The Fortran modules need a Fortran 2018 compiler, such as gfortran 12 (on "
                      "Debian and Ubuntu: gfortran), and a build without sanitizers")
endif()

set(treefold_fortran_options -std=f2018 -Wall -Wextra -Wno-compare-reals -ffp-contract=off)
if(TREEFOLD_WERROR)
  list(APPEND treefold_fortran_options -Werror)
endif()
add_compile_options("$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:${treefold_fortran_options}>")
