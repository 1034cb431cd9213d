#pragma once

#include <dyseg/engine/weights/model_file.h>

#include "support/support.h"

namespace dyseg::test {

/// Three channels to three classes, by a function that makes its own weights.
class FunctionModel : public SegmentationModel {
 public:
  using Function = std::function<Tensor(const Tensor&)>;

  static Model of(const Function& function) {
    Model model =
        load_model(source_path("tests/fixtures/format_1/checkpoint/model.safetensors"), nullptr, Device::cpu());
    model.network = std::make_shared<FunctionModel>(function);
    model.task = std::make_shared<Task>(3);
    return model;
  }

  explicit FunctionModel(Function function) : function_(std::move(function)) {}
  std::vector<Logits> operator()(const Tensor& image) const override { return {{function_(image), image}}; }
  int64_t output_count() const override { return 1; }
  int64_t num_classes() const override { return 3; }
  int64_t in_channels() const override { return 3; }
  std::vector<std::string> classifiers() const override { return {}; }

 private:
  Function function_;
};

/// The identity, as an op of a plugin that describes nothing.
inline Tensor undescribed(const Tensor& x) { return Op("mystery", {x}).record(x.clone()); }

}  // namespace dyseg::test
