# The libraries, their headers, the command, and the files that find_package(treefold) reads.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/treefold)
file(RELATIVE_PATH library_dir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(TARGET treefold_cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${library_dir})

install(TARGETS treefold_cli)
install(TARGETS treefold EXPORT treefoldTargets)
install(EXPORT treefoldTargets NAMESPACE treefold:: DESTINATION ${package_dir})
install(DIRECTORY include/treefold TYPE INCLUDE)

if(TARGET treefold_mpi)
  # Each of the two libraries loads the other.
  set_property(TARGET treefold treefold_mpi APPEND PROPERTY INSTALL_RPATH $ORIGIN)
  install(TARGETS treefold_mpi EXPORT treefoldMpi)
  install(EXPORT treefoldMpi NAMESPACE treefold:: DESTINATION ${package_dir})
endif()

write_basic_package_version_file(treefoldConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/treefoldConfig.cmake ${PROJECT_BINARY_DIR}/treefoldConfigVersion.cmake
        DESTINATION ${package_dir})
