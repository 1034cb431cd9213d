dyseg_add_layer(framework
  allocator.cpp autograd.cpp backend.cpp captured_work.cpp card_notes.cpp cgroups.cpp device.cpp error.cpp files.cpp
  gradcheck.cpp gradient_sum.cpp launch.cpp launch_geometry.cpp log.cpp machine_share.cpp memory.cpp meta_backend.cpp
  module.cpp on_demand.cpp op.cpp
  options.cpp pdparams.cpp pickle.cpp plugin.cpp pool_layout.cpp profiler.cpp random.cpp ranks.cpp recording.cpp
  registry.cpp replay.cpp rounded_weights.cpp safetensors.cpp shape.cpp stored_array.cpp system_memory.cpp tally.cpp
  tensor.cpp text.cpp value.cpp
  cpu/backend.cpp cpu/batch_norm.cpp cpu/blocks.cpp cpu/convolution.cpp cpu/gemm.cpp cpu/host_memory.cpp
  cpu/instruction_check.cpp cpu/onednn.cpp cpu/strip.cpp cpu/strip_avx512.cpp cpu/winograd.cpp)
dyseg_add_ops(dyseg_framework epilogue.cpp order.cpp tensor_kernels.cpp)
set_source_files_properties(cpu/strip_avx512.cpp PROPERTIES COMPILE_OPTIONS
  "$<$<IN_LIST:-mavx2,${DYSEG_HOST_FLAGS}>:-mavx512f>")
set_source_files_properties(cpu/instruction_check.cpp PROPERTIES COMPILE_OPTIONS
  "$<$<IN_LIST:-mavx2,${DYSEG_HOST_FLAGS}>:-mno-avx>")
set_source_files_properties(cpu/instruction_check.cpp cpu/strip_avx512.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(card_notes.cpp plugin.cpp PROPERTIES COMPILE_DEFINITIONS DYSEG_VERSION="${PROJECT_VERSION}")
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
  dyseg_add_part(mpi mpi/ring_sums.cpp mpi/transport.cpp)
  target_link_libraries(dyseg_mpi PRIVATE MPI::MPI_C)
  target_compile_definitions(dyseg_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()
