# Installs the build, moves the installed tree, and uses it as other projects would.
include(${CMAKE_CURRENT_LIST_DIR}/../support/expect_output.cmake)

file(REMOVE_RECURSE ${SCRATCH})
expect_output("treefoldConfig.cmake" ${CMAKE_COMMAND} --install ${BUILD} --prefix ${SCRATCH}/first)
file(RENAME ${SCRATCH}/first ${SCRATCH}/prefix)
set(libraries ${SCRATCH}/prefix/${LIBDIR})

# build_example(<folder> <target>...)
function(build_example name)
  expect_output("Generating done" ${CMAKE_COMMAND} -S ${SOURCE}/examples/${name} -B ${SCRATCH}/${name}
                -G ${GENERATOR} -DCMAKE_PREFIX_PATH=${SCRATCH}/prefix --no-warn-unused-cli
                -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_Fortran_COMPILER=${FORTRAN})
  expect_output("Linking" ${CMAKE_COMMAND} --build ${SCRATCH}/${name} --target ${ARGN})
endfunction()

# build_with_pkg_config(<package> <source> <compiler> [<flag>...]) makes ${SCRATCH}/<package>.
function(build_with_pkg_config package source)
  set(ENV{PKG_CONFIG_PATH} ${libraries}/pkgconfig)
  execute_process(COMMAND pkg-config --cflags --libs ${package} OUTPUT_VARIABLE flags
                  COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(flags UNIX_COMMAND ${flags})
  execute_process(COMMAND ${ARGN} ${SOURCE}/examples/${source} ${flags} -Wl,-rpath,${libraries}
                          -o ${SCRATCH}/${package} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

expect_output("cpu" ${SCRATCH}/prefix/bin/treefold devices)
build_example(cmake row_sums)
expect_output("row sums: 6, 15\nrefused: .*axis 2" ${SCRATCH}/cmake/row_sums)

# Jobs are slow to start, so the programs that use MPI are only linked here.
set(strict_c -std=c99 -pedantic -Wall -Werror)
set(c_programs ocean_heat)
if(WITH_MPI)
  build_example(mpi one_hash)
  build_with_pkg_config(treefold-mpi c/global_sums.c mpicc ${strict_c})
  list(APPEND c_programs global_sums)
endif()
build_example(c ${c_programs})
build_with_pkg_config(treefold c/ocean_heat.c cc ${strict_c})
foreach(program c/ocean_heat treefold)
  expect_output("total: 7\nrefused: .*total" ${SCRATCH}/${program})
endforeach()

if(NOT FORTRAN)
  return()
endif()
set(fortran_programs ocean_heat)
if(WITH_MPI_FORTRAN)
  build_with_pkg_config(treefold-mpi-fortran fortran/conjugate_gradients.f90 mpifort)
  list(APPEND fortran_programs conjugate_gradients)
endif()
build_example(fortran ${fortran_programs})
build_with_pkg_config(treefold-fortran fortran/ocean_heat.f90 ${FORTRAN})
foreach(program fortran/ocean_heat treefold-fortran)
  expect_output("total: 7.0\nrefused: .mask. has shape" ${SCRATCH}/${program})
endforeach()
