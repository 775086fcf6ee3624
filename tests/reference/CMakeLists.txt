# It cannot include src/, and takes only shapes and views from the library.
add_library(reference STATIC attention.cpp elementary.cpp elements.cpp matmul.cpp reference.cpp rows.cpp
                             scans.cpp)
target_include_directories(reference PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(reference PUBLIC treefold)
# Sanitizers are there to watch the library, and only slow this down.
target_compile_options(reference PRIVATE -O1 -fno-sanitize=all)
