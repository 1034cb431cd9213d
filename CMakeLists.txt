cmake_minimum_required(VERSION 3.25)
project(dyseg VERSION 0.1.0 LANGUAGES C CXX)

set(DYSEG_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO (if a toolkit and cuDNN are found), ON or OFF")
option(DYSEG_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(DYSEG_WERROR "Treat warnings as errors" OFF)
option(DYSEG_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

option(DYSEG_FUZZ "Build the libFuzzer program; needs Clang and DYSEG_SANITIZE" OFF)
option(DYSEG_STAND_INS "For tests: run the CUDA back end on the host, on stand-ins for NVIDIA's libraries" OFF)

include(cmake/Compiler.cmake)
include(third_party/Dependencies.cmake)
include(third_party/Cuda.cmake)
include(cmake/Layers.cmake)

add_library(dyseg SHARED)
add_library(dyseg::dyseg ALIAS dyseg)
target_link_libraries(dyseg PUBLIC dyseg_headers)

if(DYSEG_HAS_CUDA AND DYSEG_STAND_INS)
  add_subdirectory(tests/cuda/stand_ins)
endif()
add_subdirectory(framework)
add_subdirectory(ops)
add_subdirectory(models)
add_subdirectory(data)
add_subdirectory(engine)
add_subdirectory(tools)

if(DYSEG_FUZZ)
  target_compile_options(dyseg_framework PRIVATE -fsanitize=fuzzer-no-link)
  target_compile_options(dyseg_data PRIVATE -fsanitize=fuzzer-no-link)
  # The layers that the parsers need, without the rest of the library.
  add_executable(fuzzer tests/fuzz/targets.cpp)
  target_link_libraries(fuzzer PRIVATE dyseg_headers dyseg_framework dyseg_ops dyseg_data third_party::opencv_core -fsanitize=fuzzer)
endif()

if(DYSEG_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
