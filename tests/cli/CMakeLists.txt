# Runs the real program: target_link_libraries(<name>_test PRIVATE test_program).
add_library(test_program STATIC program.cpp)
target_include_directories(test_program PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_program PUBLIC test_support treefold fmt::fmt)
target_compile_definitions(test_program PRIVATE TREEFOLD_PROGRAM="$<TARGET_FILE:treefold_cli>")
target_compile_options(test_program PRIVATE -O0)
add_dependencies(test_program treefold_cli)

treefold_test(cli audit_test.cpp reduce_test.cpp)
target_link_libraries(cli_test PRIVATE test_program)
