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

  void run() override { export_onnx(job_.start(), model_path_, output_); }

 private:
  JobFlags job_;
  std::string model_path_ = "output";
  std::string output_ = "model.onnx";
};

}  // namespace

std::unique_ptr<Command> make_export_command() { return std::make_unique<Export>(); }

}  // namespace dyseg::cli
