# All that includes CLI11 or nlohmann/json. Those headers take far longer to compile than this code,
# so it is built as one file, and barely optimised: it parses and prints, and touches no elements.
add_library(treefold_commands OBJECT
  main.cpp
  support/call_arguments.cpp
  support/input.cpp
  support/json_output.cpp
  support/program_arguments.cpp
  support/workloads.cpp
  # One file for each command.
  devices.cpp
  diff.cpp
  diff_records.cpp
  explain.cpp
  plan.cpp
  reduce.cpp
  run.cpp
  stats.cpp
  tune.cpp
)
set_target_properties(treefold_commands PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(treefold_commands PRIVATE -O0)
target_include_directories(treefold_commands PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(treefold_commands PUBLIC treefold fmt::fmt Threads::Threads CLI11::CLI11
                                               nlohmann_json::nlohmann_json)

# Never built. It gives each of those files a compile command, which editors and clang-tidy need.
get_target_property(command_sources treefold_commands SOURCES)
add_library(treefold_command_files OBJECT EXCLUDE_FROM_ALL ${command_sources})
target_link_libraries(treefold_command_files PRIVATE treefold_commands)

add_executable(treefold_cli
  stats_text.cpp
  support/console.cpp
  support/each_tensor.cpp
  support/files.cpp
  support/progress.cpp
  support/table.cpp
  support/tensor_text.cpp
  support/text.cpp
  support/values.cpp
)
set_target_properties(treefold_cli PROPERTIES OUTPUT_NAME treefold)
target_link_libraries(treefold_cli PRIVATE treefold_commands)
treefold_precompile_common_headers(treefold_cli)
