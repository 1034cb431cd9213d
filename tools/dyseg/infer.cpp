#include <dyseg/engine/jobs/infer_job.h>

#include "shared_flags.h"

namespace dyseg::cli {
namespace {

class Infer : public Command {
 public:
  About about() const override {
    return {"infer", "predict", "Write a mask and an overlay for each image",
            "dyseg infer photo.png --model_path output/best_model"};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{
        {.name = "images,--image_path", .target = &sources_, .help = "Images, folders or list files", .required = true},
        {"--save_dir", &outputs_.save_dir, "Where the results go"},
        {"--save_logits", &outputs_.save_logits, "Also write logits/<name>.npy, float32 [classes, height, width]"},
        {"--save_probabilities", &outputs_.save_probabilities,
         "Also write probabilities/<name>.npy, of the same shape"},
        {"--save_areas", &outputs_.save_areas, "Also write areas.csv, with each class's pixels in each image"}};
    inference_.declare(flags);
    job_.declare(flags, false);
    return flags;
  }

  void run() override {
    const auto config = job_.config_if_given();
    const auto inputs = find_infer_inputs(sources_);
    const std::string file = inference_.model_file();
    const Model model = load_and_report(file, config, job_.start_device());
    infer_files(model, inputs, inference_.options(model.card.test_config, job_), outputs_);
  }

 private:
  JobFlags job_;
  InferenceFlags inference_;
  std::vector<std::string> sources_;
  InferOutputs outputs_;
};

}  // namespace

std::unique_ptr<Command> make_infer_command() { return std::make_unique<Infer>(); }

}  // namespace dyseg::cli
