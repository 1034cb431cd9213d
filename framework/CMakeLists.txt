set(with_kernels tensor_kernels.cpp backend/epilogue.cpp backend/order.cpp)
set(with_mpi ranks/mpi_transport.cpp )
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(FILTER sources EXCLUDE REGEX ^cuda/)
list(REMOVE_ITEM sources ${with_kernels} ${with_mpi})
dyseg_add_layer(framework ${sources})
dyseg_add_ops(dyseg_framework ${with_kernels})
set_source_files_properties(cpu/kernels/avx512.cpp PROPERTIES COMPILE_OPTIONS
  "$<$<IN_LIST:-mavx2,${DYSEG_HOST_FLAGS}>:-mavx512f>")
set_source_files_properties(cpu/kernels/avx512_bf16.cpp PROPERTIES COMPILE_OPTIONS
  "$<$<IN_LIST:-mavx2,${DYSEG_HOST_FLAGS}>:-mavx512f;-mavx512bw;-mavx512vl;-mavx512bf16>")
set_source_files_properties(cpu/kernels/avx512.cpp cpu/kernels/avx512_bf16.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(support/card_notes.cpp plugin.cpp PROPERTIES COMPILE_DEFINITIONS DYSEG_VERSION="${PROJECT_VERSION}")
target_link_libraries(dyseg_framework PRIVATE
  OpenMP::OpenMP_CXX third_party::dnnl nlohmann_json::nlohmann_json ZLIB::ZLIB ${CMAKE_DL_LIBS})

if(DYSEG_HAS_CUDA)
  # Its own target, so that the other files compile alike with and without CUDA.
  file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cuda/*.cpp)
  list(REMOVE_ITEM cuda_sources cuda/not_built.cpp)
  add_library(dyseg_cuda OBJECT ${cuda_sources})
  target_link_libraries(dyseg_cuda PRIVATE dyseg_headers third_party::cuda)
  target_compile_definitions(dyseg_cuda PRIVATE DYSEG_ARCHITECTURES="${DYSEG_ARCHITECTURES}")
  target_link_libraries(dyseg PRIVATE dyseg_cuda)
else()
  target_sources(dyseg_framework PRIVATE cuda/not_built.cpp)
endif()

if(MPI_C_FOUND)
  dyseg_add_part(mpi ${with_mpi})
  target_link_libraries(dyseg_mpi PRIVATE MPI::MPI_C)
  target_compile_definitions(dyseg_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()
