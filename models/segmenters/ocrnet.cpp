// Yuan et al., "Object-Contextual Representations for Semantic Segmentation" (2020), as PaddleSeg builds it.
#include <cmath>

#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>
#include <dyseg/ops/fused.h>

namespace dyseg {
namespace {

constexpr Conv2dOptions kPointwise{.deviation = kSmallDeviation};

/// Gives each pixel a mix of the regions that it resembles.
class RegionAttention : public Module {
 public:
  RegionAttention(int64_t channels, int64_t width)
      : queries_(add_pair("f_pixel", channels, width)),
        keys_(add_pair("f_object", channels, width)),
        values_(add<ConvBn>("f_down", channels, width, kPointwise)),
        widen_(add<Conv2d>("f_up._conv", width, channels, kPointwise)),
        norm_(add<BatchNorm2d>("f_up._batch_norm", channels)),
        scale_(1 / std::sqrt(static_cast<float>(width))) {}

  /// `regions` is [N, channels, classes, 1].
  Tensor operator()(const Tensor& pixels, const Tensor& regions) const {
    const auto scope = enter();
    const Tensor likeness = match_regions(through(queries_, pixels), through(keys_, regions) * scale_);
    // A pixel's shares add up to 1, so the few values can be widened in the place of every pixel's mix of them.
    return norm_(mix_regions(softmax(likeness), widen_(values_(regions))), {.relu = true});
  }

 private:
  std::vector<const ConvBn*> add_pair(const std::string& name, int64_t in, int64_t out) {
    return {&add<ConvBn>(name + ".0", in, out, kPointwise), &add<ConvBn>(name + ".1", out, out, kPointwise)};
  }

  std::vector<const ConvBn*> queries_, keys_;
  ConvBn& values_;
  Conv2d& widen_;
  BatchNorm2d& norm_;
  float scale_;
};

class OcrNet : public ModelOnBackbone {
 public:
  explicit OcrNet(const Options& options)
      : ModelOnBackbone(options, {1, 2, "one stage, or [auxiliary stage, main stage]"}),
        align_corners_(options.boolean("align_corners")) {
    const int64_t shallow = feature_channels().front();
    const int64_t width = options.integer("ocr_mid_channels");
    rough_ = &add<ConvBn>("head.aux_head.0", shallow, shallow, kPointwise);
    rough_classifier_ = &add<Conv2d>("head.aux_head.1", shallow, num_classes(), kPointwise);
    embed_ = &add<ConvBn>("head.conv3x3_ocr", feature_channels().back(), width,
                          Conv2dOptions{.kernel = 3, .deviation = kSmallDeviation});
    attention_ = &add<RegionAttention>("head.spatial_ocr.attention_block", width, options.integer("ocr_key_channels"));
    fuse_ = &add<ConvBn>("head.spatial_ocr.conv1x1.0", 2 * width, width, kPointwise);
    dropout_ = &add<Dropout>("head.dropout", options.real("dropout_prob"), Dropout::Unit::Channel);
    classifier_ = &add<Conv2d>("head.cls_head", width, num_classes(), kPointwise);
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    const std::vector<Tensor> taps = features(image);
    const Tensor rough = (*rough_classifier_)((*rough_)(taps.front()));
    const Tensor pixels = (*embed_)(taps.back());
    const Tensor fused = (*fuse_)(concat({(*attention_)(pixels, pool_regions(rough, pixels)), pixels}));
    std::vector<Logits> outputs{{(*classifier_)((*dropout_)(fused)), image, align_corners_}};
    if (training()) outputs.push_back({rough, image, align_corners_});
    return outputs;
  }

  int64_t output_count() const override { return 2; }
  std::vector<std::string> classifiers() const override { return {classifier_->path(), rough_classifier_->path()}; }

 private:
  bool align_corners_;
  const ConvBn *rough_, *embed_, *fuse_;
  const Conv2d *rough_classifier_, *classifier_;
  const RegionAttention* attention_;
  const Dropout* dropout_;
};

using enum Option::Type;

const Register<SegmentationModel, OcrNet> kOcrNet(
    "OCRNet", "Refines a rough segmentation, by comparing each pixel with the mean of each class's region.",
    ModelOnBackbone::with_common_options(
        {Option("backbone_indices", Integers, "one stage for both heads, or two of one size")
             .by_default(Value::numbers({-1})),
         Option("ocr_mid_channels", Integer, "of the pixels and regions").by_default(512).within(1, 65536),
         Option("ocr_key_channels", Integer, "in which they are compared").by_default(256).within(1, 65536),
         align_corners_option(), dropout_option()}));

}  // namespace
}  // namespace dyseg
