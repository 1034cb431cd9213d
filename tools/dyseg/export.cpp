#include "shared_flags.h"

namespace dyseg::cli {
namespace {

class Export : public Command {
 public:
  About about() const override {
    return {"export", "", "Write a model, with its preprocessing, as ONNX",
            "dyseg export --model_path output/best_model --output model.onnx"};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{
        model_path_flag(model_path_),
        {"--output", &output_, "The file to write"},
        {"--input_shape", &options_.input_shape,
         "Batch, channels, height and width, for a static graph; by default any size"},
        {"--output_op", &options_.output_op, "argmax, softmax or none; by default the file gives logits and labels"},
        {"--dtype", &options_.dtype, "float32; float16 for the weights; or int8, which needs --config"},
        {"--calibration_images", &options_.calibration_images, "Training crops that int8 is calibrated on", 1}};
    job_.declare(flags, false);
    return flags;
  }

  void run() override { export_onnx(job_.start(), model_path_, output_, options_); }

 private:
  JobFlags job_;
  ExportOptions options_;
  std::string model_path_ = "output";
  std::string output_ = "model.onnx";
};

}  // namespace

std::unique_ptr<Command> make_export_command() { return std::make_unique<Export>(); }

}  // namespace dyseg::cli
