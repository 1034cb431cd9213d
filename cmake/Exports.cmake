# libdyseg exports what the installed headers declare, and beyond that only what dyseg's own program and parts import.
get_property(importers GLOBAL PROPERTY DYSEG_IMPORTERS)
list(TRANSFORM importers REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)
list(TRANSFORM DYSEG_PUBLIC_HEADERS PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE headers)
set(script ${PROJECT_BINARY_DIR}/exports.map)
add_custom_command(OUTPUT ${script}
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DHEADERS=${headers}" "-DOBJECTS=${objects}" -DOUTPUT=${script}
          -P ${CMAKE_CURRENT_LIST_DIR}/WriteExports.cmake
  DEPENDS ${headers} ${importers} ${objects} ${CMAKE_CURRENT_LIST_DIR}/WriteExports.cmake VERBATIM)
target_sources(dyseg PRIVATE ${script})
target_link_options(dyseg PRIVATE -Wl,--version-script=${script})
set_property(TARGET dyseg APPEND PROPERTY LINK_DEPENDS ${script})

# On a CPU without AVX2, the loader then refuses the library before any of its code runs.
include(CheckLinkerFlag)
check_linker_flag(CXX "-Wl,--fatal-warnings;-Wl,-z,x86-64-v3" DYSEG_MARKS_INSTRUCTION_SET)
if(DYSEG_MARKS_INSTRUCTION_SET)
  target_link_options(dyseg PRIVATE -Wl,-z,x86-64-v3)
endif()
