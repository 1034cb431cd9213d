# The library's targets. Each source folder is an object library, and all of them end up in the one shared libdyseg.
add_library(dyseg_headers INTERFACE)
target_include_directories(dyseg_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(dyseg_headers INTERFACE fmt::fmt)
target_compile_features(dyseg_headers INTERFACE cxx_std_20)
set_target_properties(dyseg_headers PROPERTIES EXPORT_NAME headers)

# The flags that dyseg_add_ops() gives. Under nvcc, fmt 9 turns off its constexpr functions and then calls them at
# compile time.
add_library(dyseg_kernels INTERFACE)
add_library(dyseg::kernels ALIAS dyseg_kernels)
list(JOIN DYSEG_VECTOR_FLAGS "," joined_vector_flags)
target_compile_options(dyseg_kernels INTERFACE
  $<$<CONFIG:>:-O3>
  "$<$<COMPILE_LANGUAGE:CXX>:${DYSEG_VECTOR_FLAGS}>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${joined_vector_flags};--expt-relaxed-constexpr;-DFMT_USE_CONSTEXPR=1>")
set_target_properties(dyseg_kernels PROPERTIES EXPORT_NAME kernels)

add_library(dyseg SHARED)
add_library(dyseg::dyseg ALIAS dyseg)
target_link_libraries(dyseg PUBLIC dyseg_headers)
# Source stays compatible from release to release, but binaries do not.
set_target_properties(dyseg PROPERTIES
  SOVERSION ${PROJECT_VERSION} DYSEG_VERSION ${PROJECT_VERSION} EXPORT_PROPERTIES "DYSEG_VERSION;DYSEG_CUDA_ARCHITECTURES")
if(DYSEG_HAS_CUDA AND DYSEG_STAND_INS)
  target_link_libraries(dyseg_kernels INTERFACE $<BUILD_INTERFACE:third_party::cuda>)
elseif(DYSEG_HAS_CUDA)
  set_target_properties(dyseg PROPERTIES DYSEG_CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
endif()

add_library(dyseg_predictor INTERFACE)
add_library(dyseg::predictor ALIAS dyseg_predictor)
target_link_libraries(dyseg_predictor INTERFACE dyseg third_party::opencv_core)

# dyseg_add_layer(<folder> <source>...): makes the target dyseg_<folder>, whose headers are <dyseg/<folder>/...>.
function(dyseg_add_layer folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/dyseg)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/include/dyseg/${folder} SYMBOLIC)
  add_library(dyseg_${folder} OBJECT ${ARGN})
  target_link_libraries(dyseg_${folder} PRIVATE dyseg_headers)
  target_link_libraries(dyseg PRIVATE dyseg_${folder})
endfunction()

# dyseg_add_part(<name> <source>...): makes the target dyseg_<name>, and of it libdyseg_<name>.so, which loads on demand.
# See framework/support/on_demand.h.
add_custom_target(dyseg_parts ALL)
function(dyseg_add_part name)
  add_library(dyseg_${name} OBJECT ${ARGN})
  target_link_libraries(dyseg_${name} PRIVATE dyseg_headers)
  add_library(dyseg_${name}_part MODULE)
  set_target_properties(dyseg_${name}_part PROPERTIES OUTPUT_NAME dyseg_${name})
  target_link_libraries(dyseg_${name}_part PRIVATE dyseg_${name} dyseg)
  add_dependencies(dyseg_parts dyseg_${name}_part)
endfunction()
