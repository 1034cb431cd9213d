#include <dyseg/engine/infer/image_plan.h>
#include <dyseg/engine/onnx/export.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/on_demand.h>

#include "shared_flags.h"

namespace dyseg::cli {
namespace {

class Export : public Command {
 public:
  About about() const override {
    return {"export", "", "Write a model, with its preprocessing, as ONNX for images of any size",
            "dyseg export --model_path output/best_model --output model.onnx"};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{model_path_flag(model_path_), {"--output", &output_, "The file to write"}};
    job_.declare(flags, false);
    return flags;
  }

  void run() override {
    if (!output_.ends_with(".onnx")) throw InputError("--output must end in .onnx, found '{}'", output_);
    const auto config = job_.config_if_given();
    const std::string file = find_model_file(model_path_);
    const Model model = load_and_report(file, config, job_.start_device());
    if (const InferenceOptions test(model.card.test_config);
        test.is_slide || flips_of(test).size() * test.scales.size() > 1)
      log_warning("The file runs each image whole and once: test_config's windows, scales and flips are left out.");
    DYSEG_PART_FUNCTION("onnx", dyseg_export_onnx)(model, output_);
    log_info(
        "Wrote {}. It takes `image`, float32 [batch, {}, height, width] from 0 to 255, and gives `logits` and "
        "`labels`.",
        output_, model.network->in_channels());
  }

 private:
  JobFlags job_;
  std::string model_path_ = "output";
  std::string output_ = "model.onnx";
};

}  // namespace

std::unique_ptr<Command> make_export_command() { return std::make_unique<Export>(); }

}  // namespace dyseg::cli
