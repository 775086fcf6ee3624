# Looks for what the Python package needs, and offers TREEFOLD_BUILD_PYTHON accordingly.
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module NumPy)
set(can_build_python OFF)
if(Python_FOUND AND Python_NumPy_VERSION VERSION_GREATER_EQUAL 2)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_hint OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind 2.12 CONFIG QUIET HINTS ${nanobind_hint})
  set(can_build_python ${nanobind_FOUND})
endif()

option(TREEFOLD_BUILD_PYTHON "Build the Python package" ${can_build_python})
if(TREEFOLD_BUILD_PYTHON AND NOT can_build_python)
  message(FATAL_ERROR "The Python package needs Python 3.11 or later with its headers, NumPy 2 and "
                      "nanobind 2.12: pip install numpy nanobind, and set Python_EXECUTABLE")
endif()
if(NOT TREEFOLD_BUILD_PYTHON)
  return()
endif()

# Assembles an importable package in <build>/python/treefold.
set(package ${PROJECT_BINARY_DIR}/python/treefold)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(treefold_python NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(treefold_python PRIVATE treefold Python::NumPy)
# A RUNPATH would hide the interpreter's own RPATH. Under conda the module would then load the
# system's older libstdc++, and PyTorch could not be imported after it.
target_link_options(treefold_python PRIVATE LINKER:--disable-new-dtags)
set_target_properties(treefold_python PROPERTIES OUTPUT_NAME _core
                                                 LIBRARY_OUTPUT_DIRECTORY ${package})

add_custom_command(
  TARGET treefold_python POST_BUILD
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/generate_stubs.py ${package}
  COMMENT "Generating the stubs of treefold._core")

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/treefold
     treefold/*.py treefold/py.typed)
foreach(module IN LISTS modules)
  add_custom_command(
    OUTPUT ${package}/${module}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/treefold/${module}
            ${package}/${module}
    DEPENDS treefold/${module}
    COMMENT "Copying treefold/${module}")
  target_sources(treefold_python PRIVATE ${package}/${module})
endforeach()

if(SKBUILD)
  include(Wheel.cmake)
endif()
