treefold_test(ops forms_test.cpp run_test.cpp)
target_link_libraries(ops_test PRIVATE test_support)
target_compile_definitions(ops_test PRIVATE BURN_FORMS="${CMAKE_CURRENT_SOURCE_DIR}/burn_forms.jsonl")
