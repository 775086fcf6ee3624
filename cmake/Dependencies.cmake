include(FetchContent)

# treefold_dependency(<package> <least version> <Debian package> <repository> <tag> <commit>
#                     [<option>...])
#
# Uses an installed copy, or else fetches the tagged release and builds it, as a static library
# with the given NAME=VALUE options, when a target needs it.
macro(treefold_dependency package version debian repository tag commit)
  find_package(${package} ${version} CONFIG QUIET)
  if(NOT ${package}_FOUND)
    treefold_fetch(${package} ${version} ${debian} ${repository} ${tag} ${commit} ${ARGN})
  endif()
endmacro()

# Leaves the sources of a release in `source`, unbuilt, with `binary` as a folder to build them in.
macro(treefold_download name what debian repository tag commit)
  set(missing "${what} is not installed (on Debian and Ubuntu: ${debian})")
  if(NOT TREEFOLD_FETCH)
    message(FATAL_ERROR "${missing}. Install it, or configure with -DTREEFOLD_FETCH=ON.")
  endif()
  message(NOTICE "${missing}. Fetching ${tag} from ${repository}; if that fails, install it.")
  # Only a tag can be cloned without its history, but one can be moved: the patch step fails then.
  FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW TRUE
                       GIT_SUBMODULES "" SOURCE_SUBDIR none
                       PATCH_COMMAND git diff --quiet ${commit} HEAD --)
  FetchContent_MakeAvailable(${name})
  FetchContent_GetProperties(${name} SOURCE_DIR source BINARY_DIR binary)
endmacro()

function(treefold_fetch package version debian repository tag commit)
  treefold_download(${package} "${package} ${version} or newer" ${debian} ${repository} ${tag}
                    ${commit})
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
  foreach(option IN LISTS ARGN ITEMS BUILD_SHARED_LIBS=OFF BUILD_TESTING=OFF)
    string(REPLACE "=" ";" name_and_value ${option})
    set(${name_and_value})
  endforeach()
  # This keeps the dependency's programs and install rules out of ours.
  add_subdirectory(${source} ${binary} EXCLUDE_FROM_ALL)
endfunction()

# treefold_headers(<name> <header> <Debian package> <repository> <tag> <commit>)
#
# The same for a dependency of which only headers are used. It makes the target treefold_<name>.
function(treefold_headers name header debian repository tag commit)
  find_path(${name}_INCLUDE_DIR ${header})
  set(source ${${name}_INCLUDE_DIR})
  if(NOT source)
    treefold_download(${name} ${header} ${debian} ${repository} ${tag} ${commit})
  endif()
  add_library(treefold_${name} INTERFACE IMPORTED)
  target_include_directories(treefold_${name} INTERFACE ${source})
endfunction()

# treefold_installed(<package> <Debian package>): a dependency that is never fetched.
macro(treefold_installed package debian)
  find_package(${package} QUIET)
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR "${package} is not installed (on Debian and Ubuntu: ${debian}). Install it.")
  endif()
endmacro()

find_package(Threads REQUIRED)
treefold_installed(ZLIB zlib1g-dev)
treefold_dependency(fmt 9 libfmt-dev https://github.com/fmtlib/fmt 9.1.0
                    a33701196adfad74917046096bf5a2aa0ab0bb50)
treefold_dependency(hwy 1.0.3 libhwy-dev https://github.com/google/highway 1.0.3
                    58746ca5b9f9444a2a3549704602ecc6239f8f41
                    HWY_ENABLE_CONTRIB=OFF HWY_ENABLE_EXAMPLES=OFF HWY_ENABLE_TESTS=OFF)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()
treefold_dependency(nlohmann_json 3.11 nlohmann-json3-dev https://github.com/nlohmann/json v3.11.2
                    bc889afb4c5bf1c0d8ee29ef35eaaf4c8bef8a5d)
treefold_dependency(CLI11 2.1 libcli11-dev https://github.com/CLIUtils/CLI11 v2.1.2
                    70f8072f9dd2292fd0b9f9e5f58e279f60483ed3)
treefold_headers(xxhash xxhash.h libxxhash-dev https://github.com/Cyan4973/xxHash v0.8.1
                 35b0373c697b5f160d3db26b1cbb45a0d5ba788c)
treefold_headers(opencl_headers CL/cl.h opencl-c-headers
                 https://github.com/KhronosGroup/OpenCL-Headers v2023.02.06
                 4c82e9cfaaad18c340f48af3cf5d09ff33e8c1b7)

if(TREEFOLD_USE_MPI AND NOT SKBUILD)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI 3 QUIET COMPONENTS CXX)
  if(NOT MPI_CXX_FOUND)
    message(STATUS "MPI was not found (on Debian and Ubuntu: libopenmpi-dev): no MPI component")
  endif()
endif()

if(TREEFOLD_BUILD_TESTS)
  treefold_dependency(GTest 1.11 libgmock-dev https://github.com/google/googletest release-1.12.1
                      58d77fa8070e8cec2dc1ed015d66b454c8d78850)
endif()

if(TREEFOLD_BUILD_BENCHMARKS)
  treefold_installed(Eigen3 libeigen3-dev)
endif()
