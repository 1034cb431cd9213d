// Yu et al., "BiSeNet V2" (2020): a wide, shallow branch for detail and a thin, deep one for meaning gate each other.
#include <dyseg/framework/registry.h>
#include <dyseg/models/heads.h>
#include <dyseg/models/model.h>

namespace dyseg {
namespace {

using enum Activation;
using Units = std::vector<const ConvBn*>;

constexpr int64_t kWidth = 128, kExpansion = 6;

/// A module that is made of PaddleSeg's units, which pad as SAME.
class Part : public Module {
 protected:
  const ConvBn* unit(const std::string& name, int64_t in, int64_t out, int64_t kernel, Activation activation,
                     int64_t stride = 1) {
    return &add<ConvBn>(name, in, out, Conv2dOptions{.kernel = kernel, .stride = stride, .same_padding = stride > 1},
                        activation);
  }
  const ConvBn* depthwise(const std::string& name, int64_t in, int64_t out, int64_t stride = 1) {
    return &add<ConvBn>(name + ".depthwise_conv", in, out,
                        Conv2dOptions{.kernel = 3, .stride = stride, .groups = in, .same_padding = stride > 1}, None);
  }
};

/// The paper's gather-and-expansion layer. It halves the map if it changes the width.
class Expansion : public Part {
 public:
  Expansion(int64_t in, int64_t out, bool halves) {
    const std::string name = halves ? "branch_1." : "conv.";
    const int64_t hidden = kExpansion * in;
    main_ = {unit(name + "0", in, in, 3, Relu), depthwise(name + "1", in, hidden, halves ? 2 : 1)};
    if (halves) {
      main_.push_back(depthwise(name + "2", hidden, hidden));
      shortcut_ = {depthwise("branch_2.0", in, in, 2), unit("branch_2.1", in, out, 1, None)};
    }
    last_ = unit(name + std::to_string(main_.size()), hidden, out, 1, Relu);
  }

  Tensor operator()(const Tensor& x) const {
    const Tensor y = through(main_, x);
    return (*last_)(y, through(shortcut_, x));
  }

 private:
  Units main_, shortcut_;
  const ConvBn* last_;
};

class SemanticBranch : public Part {
 public:
  /// `widths` are those of the stem and of the three stages.
  SemanticBranch(int64_t in, const std::array<int64_t, 4>& widths)
      : first_(unit("stem.conv", in, widths[0], 3, Relu, 2)),
        fuse_(unit("stem.fuse", 2 * widths[0], widths[0], 3, Relu)),
        context_(unit("ce.conv_1x1", kWidth, kWidth, 1, Relu)),
        left_{unit("stem.left.0", widths[0], widths[0] / 2, 1, Relu),
              unit("stem.left.1", widths[0] / 2, widths[0], 3, Relu, 2)},
        norm_(add<BatchNorm2d>("ce.bn", kWidth)),
        last_(add<Conv2d>("ce.conv_3x3", kWidth, kWidth, Conv2dOptions{.kernel = 3})) {
    constexpr const char* kNames[] = {"stage3", "stage4", "stage5_4"};
    for (int s = 0; s < 3; ++s) {
      for (int j = 0; j < (s == 2 ? 4 : 2); ++j)
        stages_[s].push_back(
            &add<Expansion>(fmt::format("{}.{}", kNames[s], j), widths[j == 0 ? s : s + 1], widths[s + 1], j == 0));
    }
  }

  /// The stem, the three stages, and the last of them with its context.
  std::vector<Tensor> operator()(const Tensor& image) const {
    const auto scope = enter();
    std::vector<Tensor> maps{stem(image)};
    for (const auto& stage : stages_) maps.push_back(through(stage, maps.back()));
    maps.push_back(last_(maps.back() + (*context_)(norm_(cast(mean(maps.back(), {2, 3}), maps.back().dtype())))));
    return maps;
  }

 private:
  Tensor stem(const Tensor& image) const {
    const Tensor x = (*first_)(image);
    return (*fuse_)(concat({through(left_, x), max_pool2d(x, {.kernel = 3, .stride = 2, .padding = 1})}));
  }

  const ConvBn *first_, *fuse_, *context_;
  Units left_;
  const BatchNorm2d& norm_;
  const Conv2d& last_;
  std::array<std::vector<const Expansion*>, 3> stages_;
};

class DetailBranch : public Part {
 public:
  explicit DetailBranch(int64_t in) {
    for (int i = 0; i < 8; ++i) {
      const int64_t out = i < 5 ? kWidth / 2 : kWidth;
      units_.push_back(
          unit(fmt::format("convs.{}", i), std::exchange(in, out), out, 3, Relu, i == 0 || i == 2 || i == 5 ? 2 : 1));
    }
  }

  Tensor operator()(const Tensor& image) const { return through(units_, image); }

 private:
  Units units_;
};

class Aggregation : public Part {
 public:
  explicit Aggregation(bool align_corners)
      : align_corners_(align_corners),
        keep_detail_(depthwise("db_branch_keep.0", kWidth, kWidth)),
        keep_meaning_(depthwise("sb_branch_keep.0", kWidth, kWidth)),
        down_(unit("db_branch_down.0", kWidth, kWidth, 3, None, 2)),
        up_(unit("sb_branch_up", kWidth, kWidth, 3, None)),
        last_(unit("conv", kWidth, kWidth, 3, None)),
        mix_detail_(add<Conv2d>("db_branch_keep.1", kWidth, kWidth, Conv2dOptions{})),
        mix_meaning_(add<Conv2d>("sb_branch_keep.1", kWidth, kWidth, Conv2dOptions{})) {}

  Tensor operator()(const Tensor& detail, const Tensor& meaning) const {
    const auto scope = enter();
    const Tensor gate = sigmoid(resize_like((*up_)(meaning), detail, align_corners_));
    const Tensor fine = mix_detail_((*keep_detail_)(detail)) * gate;
    const Tensor shrunk = avg_pool2d((*down_)(detail), {.kernel = 3, .stride = 2, .padding = 1});
    const Tensor coarse = shrunk * sigmoid(mix_meaning_((*keep_meaning_)(meaning)));
    return (*last_)(fine + resize_like(coarse, detail, align_corners_));
  }

 private:
  bool align_corners_;
  const ConvBn *keep_detail_, *keep_meaning_, *down_, *up_, *last_;
  const Conv2d &mix_detail_, &mix_meaning_;
};

class BiSeNetV2 : public ModelWithoutBackbone {
 public:
  static constexpr bool kRunsTuned = true;

  explicit BiSeNetV2(const Options& options)
      : ModelWithoutBackbone(options),
        align_corners_(options.boolean("align_corners")),
        detail_(add<DetailBranch>("db", in_channels())),
        aggregation_(add<Aggregation>("bga", align_corners_)) {
    const auto thinned = [&](double width) { return static_cast<int64_t>(width * options.number("lambd")); };
    const std::array<int64_t, 4> widths{thinned(64), thinned(128), 64, kWidth};
    semantic_ = &add<SemanticBranch>("sb", in_channels(), widths);
    for (size_t i = 0; i <= widths.size(); ++i) {
      const int64_t width = i == 0 ? kWidth : widths[i - 1];
      const ClassifierHead::Form form{width, options.real("dropout_prob"), "conv_3x3.0", "conv_1x1"};
      heads_.push_back(
          &noted(add<ClassifierHead>(i == 0 ? "head" : fmt::format("aux_head{}", i), width, num_classes(), form)));
    }
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    const Tensor detail = detail_(image);
    const std::vector<Tensor> maps = (*semantic_)(image);
    std::vector<Logits> outputs{{(*heads_[0])(aggregation_(detail, maps.back())), image, align_corners_}};
    for (size_t i = 1; i < heads_.size() && training(); ++i)
      outputs.push_back({(*heads_[i])(maps[i - 1]), image, align_corners_});
    return outputs;
  }

 private:
  bool align_corners_;
  const DetailBranch& detail_;
  const Aggregation& aggregation_;
  const SemanticBranch* semantic_;
  std::vector<const ClassifierHead*> heads_;
};

const Register<SegmentationModel, BiSeNetV2> kBiSeNetV2(
    "BiSeNetV2", "Two branches for real time, which need no pretrained weights. In training it has five outputs.",
    ModelWithoutBackbone::with_common_options({Option("lambd", Option::Type::Number,
                                                      "the deep branch's first widths, over the shallow one's")
                                                   .by_default(0.25)
                                                   .within(1.0 / 32, 4),
                                               align_corners_option(), dropout_option()}));

}  // namespace
}  // namespace dyseg
