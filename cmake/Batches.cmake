# Compiles the sources of each folder as one translation unit, which CMake calls a unity build. Most
# of the time for a file goes to the headers that its neighbours include too, and a batch
# parses those once. A source with flags of its own stays apart.
#
# So two files of one folder cannot use one name in their unnamed namespaces.
function(treefold_batch_target target)
  get_target_property(sources ${target} SOURCES)
  get_target_property(home ${target} SOURCE_DIR)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${home})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} batch)
    set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP ${batch})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

function(treefold_batch_directory directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    treefold_batch_target(${target})
  endforeach()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    treefold_batch_directory(${child})
  endforeach()
endfunction()

treefold_batch_directory(src)
treefold_batch_directory(cli)
if(TREEFOLD_BUILD_TESTS)
  treefold_batch_directory(tests)
endif()
