cmake_minimum_required(VERSION 3.25)
project(dyseg VERSION 0.1.0 LANGUAGES C CXX)

set(DYSEG_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO (if a toolkit and cuDNN are found), ON or OFF")
option(DYSEG_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(DYSEG_WERROR "Treat warnings as errors" OFF)
option(DYSEG_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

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

if(DYSEG_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
