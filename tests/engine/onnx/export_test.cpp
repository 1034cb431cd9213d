// What export refuses. tests/parity/check_readers.py runs the files that it writes.
#include <filesystem>

#include <dyseg/engine/onnx/export.h>
#include <dyseg/framework/support/on_demand.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

using Function = std::function<Tensor(const Tensor&)>;

class Plain : public SegmentationModel {
 public:
  explicit Plain(Function function) : function_(std::move(function)) {}
  std::vector<Logits> operator()(const Tensor& image) const override { return {{function_(image), image}}; }
  int64_t output_count() const override { return 1; }
  int64_t num_classes() const override { return 3; }
  int64_t in_channels() const override { return 3; }
  std::vector<std::string> classifiers() const override { return {}; }

 private:
  Function function_;
};

/// The error, or "written".
std::string export_of(const Function& function, const std::string& transforms = "[{type: Normalize}]") {
  const TempDir dir;
  Model model = load_model(source_path("tests/fixtures/format_1/checkpoint/model.safetensors"), nullptr, Device::cpu());
  model.network = std::make_shared<Plain>(function);
  model.card.transforms = yaml(transforms);
  const std::string error = input_error([&] { DYSEG_PART_FUNCTION("onnx", dyseg_export_onnx)(model, dir / "a.onnx"); });
  return std::filesystem::exists(dir / "a.onnx") ? "written" : error;
}

TEST(Export, RefusesAnOpWithoutAFormOnlyIfTheResultNeedsIt) {
  EXPECT_THAT(export_of([](const Tensor& x) { return flip(x, 3); }), HasSubstr("flip: this op has no ONNX form"));
  EXPECT_EQ(export_of([](const Tensor& x) {
              flip(x, 3);
              return relu(x);
            }),
            "written");
}

TEST(Export, RefusesWhatWouldHoldForOneImageOnly) {
  EXPECT_THAT(export_of([](const Tensor& x) { return resize(x, x.plane()); }), HasSubstr("Use resize_like()"));
  EXPECT_THAT(export_of([](const Tensor& x) { return relu(x.clone()); }),
              HasSubstr("relu: an input follows the image"));
  EXPECT_THAT(export_of([](const Tensor& x) { return x.size(2) < x.size(3) ? relu(x) : sigmoid(x); }),
              HasSubstr("other steps for another image"));
  EXPECT_THAT(export_of(relu, "[{type: Resize, keep_ratio: true}]"), HasSubstr("cannot export the transform Resize"));
}

}  // namespace
}  // namespace dyseg::test
