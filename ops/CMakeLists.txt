# Every file here is built, so a new op needs no entry. Those that launch no kernel are spared nvcc.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
set(without_kernels
  loss.cpp optimizer.cpp labels/counted_pixels.cpp losses/detail_losses.cpp losses/sigmoid_losses.cpp losses/standard_losses.cpp  math/matmul.cpp
   nn/attention.cpp nn/batch_norm/batch_norm.cpp nn/conv2d.cpp nn/conv_transpose2d.cpp nn/group_norm.cpp nn/linear.cpp nn/regions.cpp
  optim/schedule.cpp shape/concat.cpp shape/flip.cpp shape/reshape.cpp shape/slice.cpp support/describing.cpp
  support/host_runs.cpp support/row_mixer.cpp)
list(REMOVE_ITEM sources ${without_kernels})
dyseg_add_layer(ops ${without_kernels})
dyseg_add_ops(dyseg_ops ${sources})
