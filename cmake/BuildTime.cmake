# What keeps a cold build short.

# These have no hot loops, and take twice as long to build when fully optimised.
foreach(target IN ITEMS dyseg_engine dyseg_commands dyseg_onnx dyseg_fetch)
  if(TARGET ${target})
    target_compile_options(${target} PRIVATE $<$<BOOL:${DYSEG_SANITIZE}>:-O0> $<$<CONFIG:Release>:-O1>)
  endif()
endforeach()

# clang-tidy reads the sources without these, so a missing include still shows.
set(everywhere <algorithm> <array> <cmath> <functional> <map> <memory> <mutex> <optional> <set> <span> <string> <vector>
  <fmt/core.h>)
set(with_files ${everywhere} <chrono> <filesystem> <fstream> <thread>)
function(dyseg_precompile target)
  list(TRANSFORM ARGN REPLACE "^<(.*)>$" "$<$<COMPILE_LANGUAGE:CXX>:<\\1$<ANGLE-R>>")
  target_precompile_headers(${target} PRIVATE ${ARGN})
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fpch-preprocess>)  # For ccache.
endfunction()

if(NOT DYSEG_STAND_INS)  # Their own header has to come first.
  dyseg_precompile(dyseg_framework ${with_files})
  dyseg_precompile(dyseg_ops ${everywhere})
endif()
dyseg_precompile(dyseg_data ${with_files} <opencv2/core.hpp> <opencv2/imgproc.hpp>)
dyseg_precompile(dyseg_engine ${with_files} <opencv2/core.hpp>)
dyseg_precompile(dyseg_commands ${with_files} <opencv2/core.hpp>)
