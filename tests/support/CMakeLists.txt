# Helpers for any test: target_link_libraries(<name>_test PRIVATE test_support). It brings the
# reference along.
add_library(test_support STATIC compare.cpp coverage.cpp devices.cpp emulated_planes.cpp tensors.cpp)
target_include_directories(test_support PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_support PUBLIC reference GTest::gtest PRIVATE fmt::fmt)
target_compile_options(test_support PRIVATE -O1)
# Like the reference, it is slow under a sanitizer and shows it nothing of the library.
set_source_files_properties(tensors.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
