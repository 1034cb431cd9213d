# Every file here is built, so a new op needs no entry. Those without kernels are named only to spare them nvcc.
set(without_kernels
  batch_norm.cpp conv2d.cpp convert.cpp counted_pixels.cpp loss.cpp matmul.cpp optimizer.cpp schedule.cpp
  standard_losses.cpp sum_over_ranks.cpp)
file(GLOB with_kernels CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM with_kernels ${without_kernels})
dyseg_add_layer(ops ${without_kernels})
dyseg_add_ops(dyseg_ops ${with_kernels})
