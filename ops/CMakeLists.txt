dyseg_add_layer(ops loss.cpp matmul.cpp optimizer.cpp relu.cpp schedule.cpp)
dyseg_add_ops(dyseg_ops
  adam.cpp argmax.cpp arithmetic.cpp avg_pool.cpp batch_norm.cpp compare.cpp concat.cpp conv2d.cpp crop.cpp
  cross_entropy.cpp dropout.cpp flip.cpp leaky_relu.cpp max_pool.cpp one_hot.cpp resize.cpp sgd.cpp sigmoid.cpp
  softmax.cpp sum.cpp where.cpp)
