treefold_test(api c_test.cpp calls_test.cpp check_test.cpp errors_test.cpp gradients_test.cpp plans_test.cpp
              subtrees_test.cpp tables_test.cpp)
target_link_libraries(api_test PRIVATE test_support)

add_test(NAME headers_declare_errors
         COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER}
                 -DINCLUDE=${PROJECT_SOURCE_DIR}/include
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/headers_declare_errors.cmake)
