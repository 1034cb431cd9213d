# How ops and plugins are built, inside dyseg and outside. This file is installed.
# These are macros because CMake cannot enable a language from a function. Do not call them from one.

macro(dyseg_enable_cuda)
  if(NOT CMAKE_CUDA_COMPILER_LOADED)
    if(NOT CMAKE_CUDA_COMPILER)
      set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
    endif()
    enable_language(CUDA)
  endif()
  if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)  # CMake 3.25.1 does not know that nvcc speaks C++20.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
endmacro()

# dyseg_add_ops(<target> <source>...): adds files that launch kernels. If dyseg has its CUDA back end and there is a
# toolkit, they are compiled as CUDA, which gives each kernel a host and a device version.
macro(dyseg_add_ops target)
  target_sources(${target} PRIVATE ${ARGN})
  target_link_libraries(${target} PRIVATE dyseg::kernels)
  get_target_property(dyseg_architectures dyseg::dyseg DYSEG_CUDA_ARCHITECTURES)
  if(dyseg_architectures AND NOT CUDAToolkit_FOUND)
    find_package(CUDAToolkit 12 QUIET)
  endif()
  if(dyseg_architectures AND CUDAToolkit_NVCC_EXECUTABLE)
    if(NOT CMAKE_CUDA_ARCHITECTURES)
      set(CMAKE_CUDA_ARCHITECTURES ${dyseg_architectures})
    endif()
    dyseg_enable_cuda()
    set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CUDA)
    set_target_properties(${target} PROPERTIES CUDA_STANDARD 20 CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
  elseif(dyseg_architectures)
    message(STATUS "dyseg: no CUDA toolkit was found, so the ops of ${target} run on the CPU only")
  endif()
endmacro()

# dyseg_add_plugin(<name> <source>...): makes lib<name>.so, for a config's `plugins` or --plugin.
macro(dyseg_add_plugin name)
  # load_plugin() looks for this text in the file before any of the plugin's code runs.
  get_target_property(dyseg_version dyseg::dyseg DYSEG_VERSION)
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${name}_version.cpp CONTENT [[
extern "C" __attribute__((visibility("default"))) const char dyseg_plugin_version[] = "a plugin for dyseg=@dyseg_version@";
]] @ONLY)
  add_library(${name} SHARED ${CMAKE_CURRENT_BINARY_DIR}/${name}_version.cpp)
  target_link_libraries(${name} PUBLIC dyseg::dyseg)
  dyseg_add_ops(${name} ${ARGN})
endmacro()
