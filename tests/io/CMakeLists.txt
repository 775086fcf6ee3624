treefold_test(io files_test.cpp folders_test.cpp mutation_test.cpp npy_test.cpp save_test.cpp
              ${PROJECT_SOURCE_DIR}/fuzz/readers.cpp)
target_include_directories(io_test PRIVATE ${PROJECT_SOURCE_DIR}/fuzz)
target_link_libraries(io_test PRIVATE test_support)
target_compile_definitions(io_test PRIVATE CORPUS="${PROJECT_SOURCE_DIR}/fuzz/corpus")
