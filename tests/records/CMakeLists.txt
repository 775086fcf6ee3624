treefold_test(records forms_test.cpp run_test.cpp)
target_link_libraries(records_test PRIVATE test_support)
target_compile_definitions(records_test PRIVATE BURN_FORMS="${CMAKE_CURRENT_SOURCE_DIR}/burn_forms.jsonl")
