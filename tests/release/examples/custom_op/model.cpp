#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>

#include "smooth_abs.h"

using namespace dyseg;  // NOLINT(google-build-using-namespace)

namespace {

class SquareplusNet : public SegmentationModel {
 public:
  explicit SquareplusNet(const Options& options)
      : classes_(options.integer("num_classes")),
        backbone_(adopt("backbone", build<Backbone>(options["backbone"]))),
        reduce_(add<Conv2d>("reduce", backbone_.stage_channels().back(), 64, Conv2dOptions{})),
        classifier_(add<Conv2d>("classifier", 64, classes_, Conv2dOptions{})) {}

  std::vector<Logits> operator()(const Tensor& image) const override {
    const Tensor x = reduce_(backbone_(image).back());
    const Tensor squareplus = (x + smooth_abs(x, 1)) / 2;  // A smooth ReLU.
    return {{classifier_(squareplus), image}};
  }

  int64_t output_count() const override { return 1; }
  int64_t num_classes() const override { return classes_; }
  int64_t in_channels() const override { return backbone_.in_channels(); }
  std::vector<std::string> classifiers() const override { return {classifier_.path()}; }

 private:
  int64_t classes_;
  Backbone& backbone_;
  Conv2d &reduce_, &classifier_;
};

const Register<SegmentationModel, SquareplusNet> kModel(
    "SquareplusNet", "Two 1 x 1 convolutions on a backbone.",
    {Option("num_classes", Option::Type::Integer, "a job takes its data set's").at_least(1),
     Option("backbone", Option::Type::Any, "a backbone")});

}  // namespace
