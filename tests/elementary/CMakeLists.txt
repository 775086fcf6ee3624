add_library(elementary_error STATIC error.cpp)
target_include_directories(elementary_error PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(elementary_error PUBLIC treefold)

treefold_test(elementary elementary_test.cpp)
target_link_libraries(elementary_test PRIVATE elementary_error)

# It takes minutes of processor time, so it is no test.
add_executable(measure_elementary measure.cpp)
target_link_libraries(measure_elementary PRIVATE elementary_error Threads::Threads)
