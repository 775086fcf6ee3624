# The library, its headers, the command, and the files that find_package(treefold) reads. Every
# dependency is private to the shared library, so the package has none to find.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/treefold)

install(TARGETS treefold EXPORT treefold)
install(DIRECTORY include/treefold TYPE INCLUDE)
install(EXPORT treefold NAMESPACE treefold:: FILE treefoldConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(treefoldConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/treefoldConfigVersion.cmake DESTINATION ${package_dir})

if(TARGET treefold_cli)
  file(RELATIVE_PATH library_dir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET treefold_cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${library_dir})
  install(TARGETS treefold_cli)
endif()
