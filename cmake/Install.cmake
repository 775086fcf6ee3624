# The libraries, their headers and modules, the command, and the files that find_package(treefold)
# and pkg-config read. All paths in them are relative, so the installed tree can be moved.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/treefold)
file(RELATIVE_PATH library_dir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH library_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH include_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

# Installs a library if it was built. `requires` names pkg-config's packages.
function(treefold_install target description include_folder requires)
  if(NOT TARGET ${target})
    return()
  endif()
  # The libraries load one another.
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN)
  install(TARGETS ${target} EXPORT ${target}-targets)
  install(EXPORT ${target}-targets NAMESPACE treefold:: DESTINATION ${package_dir})

  string(REPLACE _ - name ${target})
  configure_file(cmake/treefold.pc.in pkgconfig/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/pkgconfig/${name}.pc
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

treefold_install(treefold "${PROJECT_DESCRIPTION}" "" "")
treefold_install(treefold_mpi "Treefold over MPI, for mpicc and mpicxx" "" treefold)
treefold_install(treefold_fortran "Treefold's Fortran module" /treefold/fortran "")
treefold_install(treefold_mpi_fortran "Treefold's Fortran module over MPI, for mpifort"
                 /treefold/fortran treefold-fortran)

install(DIRECTORY include/treefold TYPE INCLUDE)
if(TREEFOLD_BUILD_FORTRAN)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/modules/
          DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/treefold/fortran)
endif()

set_property(TARGET treefold_cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${library_dir})
install(TARGETS treefold_cli)

write_basic_package_version_file(treefoldConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/treefoldConfig.cmake ${PROJECT_BINARY_DIR}/treefoldConfigVersion.cmake
        DESTINATION ${package_dir})
