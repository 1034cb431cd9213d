// What export refuses. tests/parity/check_readers.py runs the files that it writes.
#include <filesystem>

#include <dyseg/engine/onnx/export.h>
#include <dyseg/framework/support/on_demand.h>
#include <dyseg/ops/elementwise.h>

#include "support/function_model.h"

namespace dyseg::test {
namespace {

/// The error, or "written".
std::string export_of(const FunctionModel::Function& function, const std::string& transforms = "[{type: Normalize}]") {
  const TempDir dir;
  Model model = FunctionModel::of(function);
  model.card.transforms = yaml(transforms);
  const std::string error = input_error([&] {
    DYSEG_PART_FUNCTION("onnx", dyseg_export_onnx)
    (model, dir / "a.onnx", {}, nullptr);
  });
  return std::filesystem::exists(dir / "a.onnx") ? "written" : error;
}

TEST(Export, RefusesAnOpWithoutAFormOnlyIfTheResultNeedsIt) {
  EXPECT_THAT(export_of(undescribed), HasSubstr("mystery: this op has no ONNX form"));
  EXPECT_EQ(export_of([](const Tensor& x) {
              undescribed(x);
              return relu(x);
            }),
            "written");
}

TEST(Export, RefusesWhatWouldHoldForOneImageOnly) {
  EXPECT_THAT(export_of([](const Tensor& x) {
                return x - sum(x, {2, 3}) / static_cast<float>(x.plane().area());
              }),
              HasSubstr("affine: one of its numbers follows the image's size"));
  EXPECT_THAT(export_of([](const Tensor& x) { return resize(x, std::max(x.size(2), x.size(3))); }),
              HasSubstr("resize: one of its numbers follows the image's size"));
  EXPECT_THAT(export_of([](const Tensor& x) { return x + zeros(x.shape(), x.device()); }),
              HasSubstr("add: a constant follows the image"));
  EXPECT_THAT(export_of([](const Tensor& x) { return relu(elementwise(std::negate<float>(), x)); }),
              HasSubstr("an input of relu was made or changed outside any op"));
  EXPECT_THAT(export_of([](const Tensor& x) { return x.size(2) < 1000 ? relu(x) : sigmoid(x); }),
              HasSubstr("other steps for another image"));
  EXPECT_THAT(export_of(relu, "[{type: Resize, interp: AREA}]"), HasSubstr("cannot export the transform Resize"));
}

TEST(Export, SaysSoIfTheModelTakesOnlyEvenSizes) {
  const auto halves_and_doubles = [](const Tensor& x) {
    return x + resize(max_pool2d(x, {2, 2}), {x.size(2) / 2 * 2, x.size(3) / 2 * 2});
  };
  EXPECT_THAT(log_of([&] { EXPECT_EQ(export_of(halves_and_doubles), "written"); }), HasSubstr("multiples of 32"));
}

TEST(Export, TakesASizeThatWasReadFromATensor) {
  EXPECT_EQ(log_of([] { EXPECT_EQ(export_of([](const Tensor& x) { return resize(x, x.plane()); }), "written"); }), "");
}

}  // namespace
}  // namespace dyseg::test
