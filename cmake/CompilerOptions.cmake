if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Only the CPU kernels gain from -O3, and they ask for it themselves.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# The first two are part of the numerics: they come after the user's flags, and so overrule them.
set(treefold_cxx_options -fno-fast-math -ffp-contract=off -fno-math-errno -fno-trapping-math
                         -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
# GCC would clear each `Dims` with `rep stos`, whose slow start is a tenth of a small call's time.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(APPEND treefold_cxx_options -mstringop-strategy=libcall)
endif()
if(TREEFOLD_WERROR)
  list(APPEND treefold_cxx_options -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${treefold_cxx_options}>")

if(TREEFOLD_SANITIZE)
  add_compile_options(-fsanitize=${TREEFOLD_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TREEFOLD_SANITIZE})
  # AddressSanitizer aligns the frames that it makes to 32 bytes, and AVX-512 arguments need 64.
  if(TREEFOLD_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
    add_compile_options("SHELL:-mllvm -asan-realign-stack=64")
  endif()
endif()

# Parsing these takes a quarter of an optimised build, and half of one that is not optimised.
function(treefold_precompile_common_headers target)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <array> <atomic> <chrono> <cmath> <filesystem> <functional> <map> <memory> <mutex>
    <numeric> <optional> <span> <string> <unordered_map> <variant> <vector> <fmt/core.h>)
endfunction()
