add_executable(treefold_cli
  main.cpp
  commands.cpp
  support/arguments.cpp
  support/call_arguments.cpp
  support/console.cpp
  support/each_tensor.cpp
  support/input.cpp
  support/json.cpp
  support/parser.cpp
  support/program_arguments.cpp
  support/progress.cpp
  support/table.cpp
  support/tensor_text.cpp
  support/text.cpp
  support/text_file.cpp
  support/workloads.cpp
  # One file for each command.
  devices.cpp
  diff.cpp
  explain.cpp
  plan.cpp
  reduce.cpp
  run.cpp
  stats.cpp
  tune.cpp
)
set_target_properties(treefold_cli PROPERTIES OUTPUT_NAME treefold)
target_include_directories(treefold_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(treefold_cli PRIVATE treefold fmt::fmt Threads::Threads
                                           CLI11::CLI11 nlohmann_json::nlohmann_json)
treefold_precompile_common_headers(treefold_cli)

# They run once, for microseconds, and optimising them would take longer than the rest of the program.
set_source_files_properties(support/parser.cpp support/workloads.cpp PROPERTIES
                            COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
