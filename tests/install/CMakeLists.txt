# A program that is not sanitized cannot load a library that is.
if(NOT TREEFOLD_SANITIZE)
  add_test(NAME install
           COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
                   -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/scratch -DCOMPILER=${CMAKE_CXX_COMPILER}
                   -DGENERATOR=${CMAKE_GENERATOR} -DWITH_MPI=$<TARGET_EXISTS:treefold_mpi>
                   -DLIBDIR=${CMAKE_INSTALL_LIBDIR}
                   -DFORTRAN=$<$<TARGET_EXISTS:treefold_fortran>:${CMAKE_Fortran_COMPILER}>
                   -DWITH_MPI_FORTRAN=$<TARGET_EXISTS:conjugate_gradients>
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/install_test.cmake)
endif()
