add_library(treefold SHARED)
add_library(treefold::treefold ALIAS treefold)
target_compile_features(treefold PUBLIC cxx_std_20)
target_include_directories(treefold
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(treefold
  PRIVATE fmt::fmt hwy::hwy nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(treefold PRIVATE -fno-semantic-interposition)
treefold_precompile_common_headers(treefold)
target_link_options(treefold PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# A minor release may add fields to public structs, so an older program must not load it.
set(abi_version ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set_target_properties(treefold PROPERTIES VERSION ${PROJECT_VERSION}
                                          SOVERSION ${abi_version}
                                          VISIBILITY_INLINES_HIDDEN ON)

# A folder includes only those above it.
add_subdirectory(core)
add_subdirectory(numerics)
add_subdirectory(serial)
add_subdirectory(io)
add_subdirectory(graph)
add_subdirectory(ops)
add_subdirectory(backend)
add_subdirectory(tune)
add_subdirectory(runtime)
add_subdirectory(records)
add_subdirectory(collective)
add_subdirectory(windowed)
add_subdirectory(program)
add_subdirectory(c)
