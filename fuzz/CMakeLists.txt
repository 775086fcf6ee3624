# One libFuzzer program, fuzz_<reader>, for each folder of corpus/. The target `fuzzers` builds them.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR NOT TREEFOLD_SANITIZE)
  message(FATAL_ERROR "The fuzzers need Clang and sanitizers: configure with "
                      "-DCMAKE_CXX_COMPILER=clang++ -DTREEFOLD_SANITIZE=address,undefined")
endif()

# The fuzzer steers by the branches that the library takes.
target_compile_options(treefold PRIVATE -fsanitize=fuzzer-no-link)

add_library(fuzz_readers OBJECT readers.cpp)
target_include_directories(fuzz_readers PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fuzz_readers PUBLIC treefold fmt::fmt)
target_link_options(fuzz_readers PUBLIC -fsanitize=fuzzer)

add_custom_target(fuzzers)
file(GLOB readers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/corpus corpus/*)
foreach(reader IN LISTS readers)
  add_executable(fuzz_${reader} main.cpp)
  target_compile_definitions(fuzz_${reader} PRIVATE TREEFOLD_READER="${reader}")
  target_link_libraries(fuzz_${reader} PRIVATE fuzz_readers)
  add_dependencies(fuzzers fuzz_${reader})
endforeach()
