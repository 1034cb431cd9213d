dyseg_add_layer(framework
  memory/allocator.cpp graph/autograd.cpp backend/backend.cpp replay/captured_work.cpp support/card_notes.cpp support/cgroups.cpp device.cpp error.cpp support/files.cpp
  gradcheck.cpp graph/gradient_sum.cpp launch.cpp backend/launch_geometry.cpp support/log.cpp ranks/machine_share.cpp backend/memory_limit.cpp backend/meta_backend.cpp
  module.cpp support/on_demand.cpp op.cpp
  options.cpp weights/pdparams.cpp weights/pickle.cpp plugin.cpp memory/pool_layout.cpp profiler.cpp random.cpp ranks/ranks.cpp replay/recording.cpp
  registry.cpp replay/replay.cpp graph/rounded_weights.cpp weights/safetensors.cpp shape.cpp weights/stored_array.cpp memory/system_memory.cpp backend/tally.cpp
  tensor.cpp support/text.cpp value.cpp
  cpu/backend.cpp cpu/batch_norm.cpp cpu/blocks.cpp cpu/convolution.cpp cpu/gemm.cpp cpu/host_memory.cpp
  cpu/instruction_check.cpp cpu/onednn.cpp cpu/strip.cpp cpu/strip_avx512.cpp cpu/winograd.cpp)
dyseg_add_ops(dyseg_framework backend/epilogue.cpp backend/order.cpp tensor_kernels.cpp)
set_source_files_properties(cpu/strip_avx512.cpp PROPERTIES COMPILE_OPTIONS
  "$<$<IN_LIST:-mavx2,${DYSEG_HOST_FLAGS}>:-mavx512f>")
set_source_files_properties(cpu/instruction_check.cpp PROPERTIES COMPILE_OPTIONS
  "$<$<IN_LIST:-mavx2,${DYSEG_HOST_FLAGS}>:-mno-avx>")
set_source_files_properties(cpu/instruction_check.cpp cpu/strip_avx512.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(support/card_notes.cpp plugin.cpp PROPERTIES COMPILE_DEFINITIONS DYSEG_VERSION="${PROJECT_VERSION}")
target_link_libraries(dyseg_framework PRIVATE
  OpenMP::OpenMP_CXX third_party::dnnl spdlog::spdlog nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

if(DYSEG_HAS_CUDA)
  # Its own target, so that the other files compile alike with and without CUDA.
  add_library(dyseg_cuda OBJECT
    cuda/architectures.cpp cuda/backend.cpp cuda/communicator.cpp cuda/convolution_graph.cpp cuda/convolution_plan.cpp cuda/convolve.cpp
    cuda/graph.cpp cuda/layers.cpp cuda/libraries.cpp cuda/staging.cpp)
  target_link_libraries(dyseg_cuda PRIVATE dyseg_headers third_party::cuda)
  target_compile_definitions(dyseg_cuda PRIVATE DYSEG_ARCHITECTURES="${DYSEG_ARCHITECTURES}")
  target_link_libraries(dyseg PRIVATE dyseg_cuda)
else()
  target_sources(dyseg_framework PRIVATE cuda/not_built.cpp)
endif()

if(MPI_C_FOUND)
  dyseg_add_part(mpi ranks/ring_sums.cpp ranks/mpi_transport.cpp)
  target_link_libraries(dyseg_mpi PRIVATE MPI::MPI_C)
  target_compile_definitions(dyseg_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()
