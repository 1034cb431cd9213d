# Every file here is built, so a new op needs no entry. Those without kernels are named only to spare them nvcc.
set(without_kernels
  nn/batch_norm.cpp nn/conv2d.cpp math/convert.cpp labels/counted_pixels.cpp loss.cpp math/matmul.cpp optimizer.cpp optim/schedule.cpp
  losses/standard_losses.cpp math/sum_over_ranks.cpp)
file(GLOB_RECURSE with_kernels CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM with_kernels ${without_kernels})
dyseg_add_layer(ops ${without_kernels})
dyseg_add_ops(dyseg_ops ${with_kernels})
