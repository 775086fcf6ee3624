# Runs a command, and checks both how it ends and what it prints. ctest's PASS_REGULAR_EXPRESSION
# cannot do that: it ignores the exit status.
#
#   cmake -DPATTERN=<regular expression> [-DMUST_FAIL=ON] -P expect_output.cmake -- <command>...
#
# Another script can include this one, and call the function.
function(expect_output pattern)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output ERROR_VARIABLE output
                  RESULT_VARIABLE status)
  message("${output}")
  if((MUST_FAIL AND status EQUAL 0) OR (NOT MUST_FAIL AND NOT status EQUAL 0))
    message(FATAL_ERROR "${ARGN}\nshould not have ended with '${status}'")
  endif()
  if(NOT output MATCHES "${pattern}")
    message(FATAL_ERROR "${ARGN}\nshould have printed '${pattern}'")
  endif()
endfunction()

if(CMAKE_SCRIPT_MODE_FILE STREQUAL CMAKE_CURRENT_LIST_FILE)
  foreach(index RANGE ${CMAKE_ARGC})
    list(APPEND arguments ${CMAKE_ARGV${index}})
  endforeach()
  list(FIND arguments -- separator)
  list(SUBLIST arguments ${separator} -1 command)
  list(POP_FRONT command)
  expect_output("${PATTERN}" ${command})
endif()
