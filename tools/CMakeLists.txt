# The Python module has these too, for plugins in Python.
add_library(dyseg_commands OBJECT
  dyseg/bench.cpp dyseg/check.cpp dyseg/command_line.cpp dyseg/console.cpp dyseg/demo.cpp dyseg/eval.cpp
  dyseg/export.cpp dyseg/import.cpp
  dyseg/infer.cpp dyseg/init.cpp dyseg/list.cpp dyseg/program.cpp dyseg/selfcheck.cpp dyseg/shared_flags.cpp
  dyseg/signals.cpp  dyseg/train.cpp)
target_link_libraries(dyseg_commands PRIVATE dyseg_headers CLI11::CLI11 spdlog::spdlog third_party::opencv_core)
add_executable(dyseg_program dyseg/main.cpp)
add_dependencies(dyseg_program dyseg_parts)
set_target_properties(dyseg_program PROPERTIES OUTPUT_NAME dyseg)
target_link_libraries(dyseg_program PRIVATE dyseg_commands dyseg)
# CLI11 is slow to optimise, and parsing a command line needs no speed.
set_source_files_properties(dyseg/command_line.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

include(../third_party/Versions.cmake)
file(RELATIVE_PATH bin_to_data ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR})
set_source_files_properties(dyseg/program.cpp PROPERTIES
  COMPILE_DEFINITIONS "DYSEG_VERSION_TEXT=\"dyseg ${PROJECT_VERSION}\\n${DYSEG_BUILD_FACTS}\"")
set_source_files_properties(dyseg/demo.cpp PROPERTIES COMPILE_DEFINITIONS DYSEG_BIN_TO_DATA="${bin_to_data}")

if(DYSEG_TESTS AND DYSEG_HAS_CUDA AND NOT DYSEG_STAND_INS AND TARGET CUDA::cupti)  # For the GPU kit.
  add_library(kernel_times MODULE gpu_kit/kernel_times.cpp)
  target_link_libraries(kernel_times PRIVATE CUDA::cupti)
endif()
