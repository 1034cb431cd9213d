dyseg_add_layer(ops
  batch_norm.cpp conv2d.cpp convert.cpp counted_pixels.cpp loss.cpp matmul.cpp optimizer.cpp schedule.cpp
  standard_losses.cpp sum_over_ranks.cpp)
dyseg_add_ops(dyseg_ops
  adam.cpp argmax.cpp arithmetic.cpp avg_pool.cpp compare.cpp concat.cpp count_confusion.cpp crop.cpp cross_entropy.cpp
  cut_mix.cpp dice_loss.cpp divergence_guard.cpp dropout.cpp enlarged_cross_entropy.cpp enlarged_logits.cpp flip.cpp
  fused_norm.cpp label_probability.cpp leaky_relu.cpp lovasz_softmax.cpp max_pool.cpp norm_statistics.cpp
  normalize_pixels.cpp ohem_cross_entropy.cpp one_hot.cpp pyramid_conv2d.cpp relu.cpp resize.cpp sgd.cpp sigmoid.cpp
  softmax.cpp softplus.cpp sum.cpp where.cpp)
