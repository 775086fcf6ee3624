# Installs the build, moves the installed tree, and uses it as another project would.
include(${CMAKE_CURRENT_LIST_DIR}/../support/expect_output.cmake)

file(REMOVE_RECURSE ${SCRATCH})
expect_output("treefoldConfig.cmake" ${CMAKE_COMMAND} --install ${BUILD} --prefix ${SCRATCH}/first)
file(RENAME ${SCRATCH}/first ${SCRATCH}/prefix)

function(build_example name)
  expect_output("Generating done" ${CMAKE_COMMAND} -S ${SOURCE}/examples/${name} -B ${SCRATCH}/${name}
                -G ${GENERATOR} -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_PREFIX_PATH=${SCRATCH}/prefix)
  expect_output("Linking" ${CMAKE_COMMAND} --build ${SCRATCH}/${name})
endfunction()

expect_output("cpu" ${SCRATCH}/prefix/bin/treefold devices)
build_example(cmake)
expect_output("row sums: 6, 15\nrefused: .*axis 2" ${SCRATCH}/cmake/row_sums)
if(WITH_MPI)
  build_example(mpi)
endif()
