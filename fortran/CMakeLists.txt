# Each Fortran module is a library, with the C++ that reads its arrays' descriptors.
configure_file(${TREEFOLD_FORTRAN_BINDING} binding/ISO_Fortran_binding.h COPYONLY)

function(treefold_fortran_library component)
  set(target treefold_${component})
  add_library(${target} SHARED ${ARGN})
  add_library(treefold::${component} ALIAS ${target})
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/modules>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/treefold/fortran>
    PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/binding)
  target_link_libraries(${target} PRIVATE treefold fmt::fmt)
  set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                        Fortran_MODULE_DIRECTORY ${PROJECT_BINARY_DIR}/modules
                        EXPORT_NAME ${component})
endfunction()

treefold_fortran_library(fortran treefold_common.f90 treefold.f90 descriptors.cpp local.cpp)

if(TARGET treefold_mpi)
  treefold_fortran_library(mpi_fortran treefold_mpi.f90 global.cpp)
  target_link_libraries(treefold_mpi_fortran PUBLIC treefold_fortran PRIVATE treefold_mpi)
endif()
