# Whoever includes a header of functions that throw can catch `treefold::Error` with no other.
file(GLOB headers ${INCLUDE}/treefold/*.hpp)
list(FILTER headers EXCLUDE REGEX "/(openmp|version).hpp$")
if(NOT headers)
  message(FATAL_ERROR "There are no headers in ${INCLUDE}")
endif()
foreach(header IN LISTS headers)
  execute_process(COMMAND ${COMPILER} -std=c++20 -nostdinc -M -MG -I${INCLUDE} -x c++ ${header}
                  OUTPUT_VARIABLE included COMMAND_ERROR_IS_FATAL ANY)
  if(NOT included MATCHES "treefold/error.hpp")
    message(SEND_ERROR "${header} does not include treefold/error.hpp")
  endif()
endforeach()
