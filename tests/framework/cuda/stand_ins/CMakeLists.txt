# The stand-ins carry the real libraries' names. Once they are loaded, the back end's dlopen finds them.
add_library(stand_in_runtime SHARED runtime.cpp streams.cpp threads.cpp)
target_include_directories(stand_in_runtime SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
target_include_directories(stand_in_runtime PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(third_party::cuda INTERFACE stand_in_runtime)
target_link_options(dyseg PRIVATE -Wl,--no-as-needed)

function(dyseg_add_stand_in name version)
  add_library(stand_in_${name} SHARED ${ARGN})
  set_target_properties(stand_in_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version})
  target_link_libraries(stand_in_${name} PRIVATE stand_in_runtime dyseg_headers third_party::dnnl)
  target_link_libraries(third_party::cuda INTERFACE stand_in_${name})
endfunction()

dyseg_add_stand_in(cudnn 9 cudnn_attention.cpp cudnn_convolution.cpp cudnn_graph.cpp cudnn_layers.cpp)
dyseg_add_stand_in(cublas ${CUDAToolkit_VERSION_MAJOR} cublas.cpp)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NCCL_INCLUDE_DIR)
  dyseg_add_stand_in(nccl 2 nccl.cpp)
  set_property(GLOBAL APPEND PROPERTY DYSEG_IMPORTERS stand_in_nccl)  # It sums through the ranks.
endif()
# NCCL's header brings in cuda_runtime.h, which has to come before the macros that stand in for gridDim and its kin.
target_compile_options(third_party::cuda INTERFACE
  "$<$<STREQUAL:$<TARGET_PROPERTY:NAME>,dyseg_cuda>:SHELL:-include cuda_runtime.h>"
  "SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/host_kernels.h")
