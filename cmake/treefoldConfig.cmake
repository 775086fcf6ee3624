# Gives treefold::treefold, for C++ and C, and a target for each of these components:
#
#   mpi           treefold::mpi, with MPI's own library for C++, or else for C
#   fortran       treefold::fortran, the module `treefold`
#   mpi_fortran   treefold::mpi_fortran, that and the module `treefold_mpi`, with MPI for Fortran
include(${CMAKE_CURRENT_LIST_DIR}/treefold-targets.cmake)
foreach(treefold_component mpi fortran mpi_fortran)
  include(${CMAKE_CURRENT_LIST_DIR}/treefold_${treefold_component}-targets.cmake OPTIONAL)
endforeach()

foreach(treefold_component IN LISTS treefold_FIND_COMPONENTS)
  set(treefold_cause "")
  if(NOT TARGET treefold::${treefold_component})
    set(treefold_cause "this installation of Treefold has no component '${treefold_component}'")
  elseif(treefold_component MATCHES "^mpi")
    # CMake finds MPI only for a language that the project has enabled.
    if(treefold_component STREQUAL "mpi_fortran")
      set(treefold_language Fortran)
    elseif(CMAKE_CXX_COMPILER_LOADED)
      set(treefold_language CXX)
    else()
      set(treefold_language C)
    endif()
    find_package(MPI 3 QUIET COMPONENTS ${treefold_language})
    if(MPI_${treefold_language}_FOUND)
      target_link_libraries(treefold::${treefold_component} INTERFACE MPI::MPI_${treefold_language})
    else()
      set(treefold_cause
          "Treefold's component '${treefold_component}' needs MPI for ${treefold_language}")
    endif()
  endif()

  set(treefold_${treefold_component}_FOUND TRUE)
  if(treefold_cause)
    set(treefold_${treefold_component}_FOUND FALSE)
    if(treefold_FIND_REQUIRED_${treefold_component})
      set(treefold_FOUND FALSE)
      set(treefold_NOT_FOUND_MESSAGE ${treefold_cause})
    endif()
  endif()
endforeach()
