add_executable(dyseg_program
  dyseg/bench.cpp dyseg/check.cpp dyseg/command_line.cpp dyseg/demo.cpp dyseg/eval.cpp dyseg/import.cpp dyseg/infer.cpp
  dyseg/init.cpp dyseg/list.cpp dyseg/main.cpp dyseg/selfcheck.cpp dyseg/shared_flags.cpp dyseg/train.cpp)
add_dependencies(dyseg_program dyseg_parts)
set_target_properties(dyseg_program PROPERTIES OUTPUT_NAME dyseg)
target_link_libraries(dyseg_program PRIVATE dyseg CLI11::CLI11 third_party::opencv_core)
# CLI11 is slow to optimise, and parsing a command line needs no speed.
set_source_files_properties(dyseg/command_line.cpp PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS DYSEG_VERSION="${PROJECT_VERSION}")
