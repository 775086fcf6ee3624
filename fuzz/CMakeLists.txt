# One libFuzzer program, fuzz_<reader>, for each folder of corpus/. The target `fuzzers` builds
# them from the readers' own sources, without the engine.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "The fuzzers need Clang: configure with -DCMAKE_CXX_COMPILER=clang++")
endif()

set(sources
  core/axes.cpp core/dims.cpp core/fail.cpp core/memory.cpp core/names.cpp core/view.cpp
  numerics/types.cpp serial/codec.cpp serial/field.cpp
  ir/op.cpp ir/op_codec.cpp ir/op_fields.cpp
  ir/checker.cpp ir/functions.cpp ir/lexer.cpp ir/listing.cpp ir/literals.cpp ir/parser.cpp
  ir/printer.cpp numerics/combiner.cpp plan/call.cpp plan/cluster_task.cpp plan/footprint.cpp
  plan/fusion.cpp plan/graph.cpp plan/graph_queries.cpp plan/habitat.cpp plan/option_checks.cpp
  plan/program_steps.cpp plan/recipes.cpp plan/stages.cpp plan/task.cpp
  parallel/collectives.cpp parallel/lowering.cpp parallel/splitter.cpp
  io/file.cpp io/formats.cpp io/mapping.cpp io/npy.cpp io/npz.cpp io/safetensors.cpp
  io/stored_tensor.cpp io/zip.cpp io/zip_member.cpp
)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/src/)

add_library(fuzz_readers OBJECT readers.cpp ${sources})
target_include_directories(fuzz_readers PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fuzz_readers PUBLIC fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_compile_definitions(fuzz_readers PRIVATE TREEFOLD_VERSION="${PROJECT_VERSION}" _GLIBCXX_ASSERTIONS)
target_compile_options(fuzz_readers PUBLIC -O1 -g1 -fsanitize=fuzzer-no-link,address,undefined
                                           -fno-sanitize-recover=all)
target_link_options(fuzz_readers PUBLIC -fsanitize=fuzzer,address,undefined)

add_custom_target(fuzzers)
file(GLOB readers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/corpus corpus/*)
foreach(reader IN LISTS readers)
  add_executable(fuzz_${reader} main.cpp)
  target_compile_definitions(fuzz_${reader} PRIVATE TREEFOLD_READER="${reader}")
  target_link_libraries(fuzz_${reader} PRIVATE fuzz_readers)
  add_dependencies(fuzzers fuzz_${reader})
endforeach()
