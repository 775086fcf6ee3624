set(kernels exact/kernels.cpp
            kernels/chains.cpp kernels/copies.cpp kernels/dispatch.cpp kernels/extrema.cpp kernels/maps.cpp
            kernels/shuffles.cpp kernels/states.cpp kernels/trees.cpp scan/kernels.cpp
            matmul/fma_kernels.cpp matmul/group_kernels.cpp segments/sums.cpp attention/row_kernels.cpp
            summary/kernels.cpp
            topk/kernels.cpp)
set(engine
  attention/attention.cpp
  attention/backward.cpp
  attention/forward.cpp
  attention/matrix.cpp
  attention/multiplier.cpp
  attention/setup.cpp
  attention/tiles.cpp
  attention/tiling.cpp
  attention/visibility.cpp
  exact/exact_sum.cpp
  kernels/prefetcher.cpp
  layout/access.cpp
  layout/input_transpose.cpp
  layout/output_transpose.cpp
  layout/shuffles.cpp
  layout/strided_copy.cpp
  matmul/conversion.cpp
  matmul/matmul.cpp
  matmul/split.cpp
  matmul/tile.cpp
  matmul/tiling.cpp
  platform/pool.cpp
  scan/scan.cpp
  scan/stack.cpp
  schedule/composite.cpp
  schedule/retry.cpp
  schedule/skewed_columns.cpp
  schedule/split_points.cpp
  schedule/split_reduce.cpp
  schedule/streaming.cpp
  schedule/tile_shape.cpp
  schedule/tiling.cpp
  schedule/traits.cpp
  segments/batch.cpp
  segments/code.cpp
  segments/folder.cpp
  segments/segments.cpp
  segments/sort.cpp
  summary/summary.cpp
  summary/tile_reader.cpp
  tile/chains.cpp
  tile/code.cpp
  tile/compiler.cpp
  tile/executable.cpp
  tile/folds.cpp
  tile/interpreter.cpp
  tile/stacks.cpp
  topk/by_filter.cpp
  topk/by_lanes.cpp
  topk/operands.cpp
  topk/topk.cpp
)
target_sources(treefold PRIVATE ${kernels} ${engine}
               cpu.cpp index.cpp platform/host.cpp platform/memory.cpp)

set(definitions HWY_BROKEN_EMU128=1 HWY_COMPILE_ALL_ATTAINABLE)
# Highway's HWY_NEON adds the AES instructions, which some Arm processors lack, and GCC then cannot
# inline a vector's constructor into std::array's. Release 1.0.3 has no other NEON target, but leaves
# AES out if it is told that it cannot ask the system for the processor's features.
if(hwy_VERSION VERSION_GREATER 1.0.3)
  set(neon HWY_NEON_WITHOUT_AES)
else()
  set(neon HWY_NEON)
  list(APPEND definitions TOOLCHAIN_MISS_SYS_AUXV_H)
endif()
# Each target costs build time, so there are few. The fallback is always Highway's one-lane target.
set(targets "HWY_AVX2|${neon}|HWY_EMU128|HWY_SCALAR")
# Threads share work in the same way on every instruction set, so ThreadSanitizer needs no more.
if(NOT TREEFOLD_SANITIZE STREQUAL thread)
  string(PREPEND targets "HWY_AVX3|")
endif()
list(APPEND definitions "HWY_DISABLED_TARGETS=(~(${targets}))")
set_source_files_properties(${kernels} TARGET_DIRECTORY treefold PROPERTIES
  COMPILE_DEFINITIONS "${definitions}"
  COMPILE_OPTIONS "$<$<CONFIG:Release,RelWithDebInfo>:-O3>"
  SKIP_PRECOMPILE_HEADERS ON)

# Unscheduled, each vector's long chain of dependent instructions stalls the next vector's.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set_property(SOURCE exact/kernels.cpp kernels/chains.cpp kernels/maps.cpp kernels/trees.cpp
               summary/kernels.cpp TARGET_DIRECTORY treefold
               APPEND PROPERTY COMPILE_OPTIONS -fschedule-insns -fsched-pressure)
endif()

# Only Highway's headers are used, and loading its library takes milliseconds.
target_link_options(treefold PRIVATE LINKER:--as-needed)

# Tuning results are stale once any of this code changes.
set(checksum)
file(GLOB headers RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
     kernels/*.hpp scan/*.hpp schedule/policy.hpp)
foreach(file IN LISTS kernels engine headers)
  file(SHA1 ${CMAKE_CURRENT_SOURCE_DIR}/${file} hash)
  string(SHA1 checksum "${checksum}${hash}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()
set(definitions "TREEFOLD_CPU_SOURCES=\"${checksum}\""
                "TREEFOLD_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
set_source_files_properties(cpu.cpp TARGET_DIRECTORY treefold PROPERTIES
                            COMPILE_DEFINITIONS "${definitions}")
