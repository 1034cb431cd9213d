// Two heads for a plain transformer's four stages, which have one size: a linear one, and that of Ranftl et al.,
// "Vision Transformers for Dense Prediction" (2021), with the widths and tensor names of UniMatch V2.
#include <cmath>

#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>

namespace dyseg {
namespace {

constexpr int kLevels = 4;

/// That of PyTorch's first weights. Without norms, He's rule would let the sums grow.
float deviation_for(int64_t in, int64_t kernel) { return 1 / std::sqrt(static_cast<float>(3 * in * kernel * kernel)); }

Conv2dOptions plain(int64_t in, int64_t kernel, int64_t stride = 1, bool bias = true) {
  return {.kernel = kernel, .stride = stride, .bias = bias, .deviation = deviation_for(in, kernel)};
}

class Residual : public Module {
 public:
  explicit Residual(int64_t width)
      : first_(add<Conv2d>("conv1", width, width, plain(width, 3))),
        second_(add<Conv2d>("conv2", width, width, plain(width, 3))) {}
  Tensor operator()(const Tensor& x) const { return x + second_(relu(first_(relu(x)))); }

 private:
  const Conv2d &first_, &second_;
};

/// Brings a stage to its own scale, and joins it to what comes from the coarser ones.
class Level : public Module {
 public:
  Level(int level, int64_t in, int64_t width) {
    const int64_t own = std::max<int64_t>(in >> (kLevels - 1 - level), 1);
    project_ = &add<Conv2d>(fmt::format("projects.{}", level), in, own, plain(in, 1));
    const std::string resizer = fmt::format("resize_layers.{}", level);
    if (level < 2) upsample_ = &add<ConvTranspose2d>(resizer, own, own, 4 >> level, deviation_for(own, 4 >> level));
    if (level == 3) shrink_ = &add<Conv2d>(resizer, own, own, plain(own, 3, 2));
    narrow_ = &add<Conv2d>(fmt::format("scratch.layer{}_rn", level + 1), own, width, plain(own, 3, 1, false));
    const std::string fusion = fmt::format("scratch.refinenet{}.", level + 1);
    if (level < 3) lateral_ = &add<Residual>(fusion + "resConfUnit1", width);
    joined_ = &add<Residual>(fusion + "resConfUnit2", width);
    out_ = &add<Conv2d>(fusion + "out_conv", width, width, plain(width, 1));
  }

  /// The result is yet to be enlarged: a 1 x 1 convolution commutes with that, and costs less before it.
  Tensor operator()(const Tensor& stage, const Tensor& coarser) const {
    Tensor x = (*project_)(stage);
    if (upsample_ != nullptr) x = (*upsample_)(x);
    if (shrink_ != nullptr) x = (*shrink_)(x);
    x = (*narrow_)(x);
    if (lateral_ != nullptr) x = resize_like(coarser, x, true) + (*lateral_)(x);
    return (*out_)((*joined_)(x));
  }

 private:
  const Conv2d *project_, *narrow_, *out_, *shrink_ = nullptr;
  const ConvTranspose2d* upsample_ = nullptr;
  const Residual *joined_, *lateral_ = nullptr;
};

class DenseHead : public Module {
 public:
  DenseHead(const std::vector<int64_t>& stages, int64_t width)
      : mix_(add<Conv2d>("scratch.output_conv.0", width, width, plain(width, 3))) {
    for (int level = 0; level < kLevels; ++level) levels_[level] = &add<Level>("", level, stages[level], width);
  }

  Tensor operator()(const std::vector<Tensor>& stages) const {
    Tensor x;
    for (int level = kLevels - 1; level >= 0; --level) x = (*levels_[level])(stages[level], x);
    return relu(mix_(resize(x, {2 * x.size(2), 2 * x.size(3)}, true)));
  }

 private:
  const Conv2d& mix_;
  std::array<const Level*, kLevels> levels_{};
};

class Dinov2 : public ModelOnBackbone {
 public:
  explicit Dinov2(const Options& options) : ModelOnBackbone(options, {kLevels, kLevels, "a backbone of four stages"}) {
    const std::vector<int64_t>& stages = feature_channels();
    if (std::ranges::count(stages, stages[0]) != kLevels)
      options["backbone"].fail("this model needs stages of one size, as DINOv2_small and DINOv2_base have");
    const bool is_dense = options.text("head") == "dpt";
    const int64_t width = is_dense ? stages[0] / 6 : kLevels * stages[0];
    if (is_dense) dense_ = &add<DenseHead>("head", stages, width);
    classifier_ = &add<Conv2d>(is_dense ? "head.scratch.output_conv.2" : "head.classifier", width, num_classes(),
                               plain(width, 1));
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    const std::vector<Tensor> stages = features(image);
    return {{(*classifier_)(dense_ == nullptr ? concat(stages) : (*dense_)(stages)), image, dense_ != nullptr}};
  }

  int64_t output_count() const override { return 1; }
  std::vector<std::string> classifiers() const override { return {classifier_->path()}; }

 private:
  const DenseHead* dense_ = nullptr;
  const Conv2d* classifier_;
};

const Register<SegmentationModel, Dinov2> kDinov2(
    "DINOv2", "A light head on a self-supervised transformer.",
    ModelOnBackbone::with_common_options({Option("head", Option::Type::Text,
                                                 "dpt gives eight logits along a patch, and linear one")
                                              .by_default("dpt")
                                              .one_of({"dpt", "linear"})}));

}  // namespace
}  // namespace dyseg
