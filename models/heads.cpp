#include <dyseg/models/heads.h>
#include <dyseg/ops/nn.h>

namespace dyseg {

PyramidPooling::PyramidPooling(int64_t in, int64_t out, const std::vector<int64_t>& bins, bool align_corners)
    : align_corners_(align_corners) {
  const int64_t reduced = in / std::ssize(bins);
  for (size_t i = 0; i < bins.size(); ++i) {
    // PaddleSeg concatenates the last bin first.
    levels_.insert(levels_.begin(),
                   {bins[i], &add<ConvBn>(fmt::format("stages.{}.1", i), in, reduced, Conv2dOptions{})});
  }
  fuse_ = &add<ConvBn>("conv_bn_relu2", in + reduced * std::ssize(bins), out, Conv2dOptions{.kernel = 3});
}

Tensor PyramidPooling::operator()(const Tensor& x) const {
  const auto scope = enter();
  std::vector<Tensor> averages;
  averages.reserve(levels_.size());
  for (const Level& level : levels_) averages.push_back(adaptive_avg_pool2d(x, level.bins));
  for (size_t i = 0; i < levels_.size(); ++i) averages[i] = (*levels_[i].reduce)(averages[i]);
  return fuse_->on_pyramid(x, averages, align_corners_);
}

ClassifierHead::ClassifierHead(int64_t in, int64_t classes, const Form& form)
    : unit_(add<ConvBn>(form.unit, in, form.width, Conv2dOptions{.kernel = 3})),
      dropout_(add<Dropout>("dropout", form.dropout)),
      classifier_(add<Conv2d>(form.classifier, form.width, classes, Conv2dOptions{})) {}

ConvGroupNorm::ConvGroupNorm(int64_t in, int64_t out, int64_t kernel, const ConvBnNames& names)
    : conv_(add<Conv2d>(names.conv, in, out, Conv2dOptions{.kernel = kernel, .bias = false})),
      scale_(add_parameter(names.norm + ".weight", {out}, {1})),
      bias_(add_parameter(names.norm + ".bias", {out}, {0})) {}

Tensor ConvGroupNorm::operator()(const Tensor& x) const {
  const auto scope = enter();
  return group_norm(conv_(x), kGroups, scale_, bias_);
}

Tensor concat_resized(std::vector<Tensor> maps, bool align_corners) {
  for (size_t i = 1; i < maps.size(); ++i) maps[i] = resize_like(maps[i], maps[0], align_corners);
  return concat(maps);
}

}  // namespace dyseg
