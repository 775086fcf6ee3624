# treefold_embed(<target> <file>...) makes the text of each file under src/ available to <target>:
#
#   constexpr std::string_view text =
#   #include "embedded/numerics/portable/casts.inc"
#       ;
if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${SOURCE} text)
  file(WRITE ${OUTPUT} "R\"embedded(${text})embedded\"\n")
  return()
endif()

# Makes all such files and compiles nothing, for tools that only read the sources.
add_custom_target(treefold_embedded)

function(treefold_embed target)
  set(outputs)
  foreach(file IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH file NORMALIZE OUTPUT_VARIABLE source)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/src OUTPUT_VARIABLE name)
    set(output ${PROJECT_BINARY_DIR}/generated/embedded/${name})
    add_custom_command(
      OUTPUT ${output}
      COMMAND ${CMAKE_COMMAND} -DSOURCE=${source} -DOUTPUT=${output}
              -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${source}
      COMMENT "Embedding ${name}")
    list(APPEND outputs ${output})
  endforeach()
  # A generated file's rule is visible only in its own directory, so it needs a target there.
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  add_custom_target(treefold_embed_${folder} DEPENDS ${outputs})
  add_dependencies(${target} treefold_embed_${folder})
  add_dependencies(treefold_embedded treefold_embed_${folder})
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/generated)
endfunction()
