#include <dyseg/engine/jobs/infer_job.h>
#include <dyseg/engine/jobs/job.h>
#include <dyseg/engine/runs/run_folder.h>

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
        {"--save_areas", &outputs_.save_areas, "Also write areas.csv, with each class's pixels in each image"},
        {"--format", &outputs_.polygons.format, "Also write polygons: labelme, coco or geojson"},
        {"--tolerance", &tolerance_, "Pixels by which a polygon may stray, to have fewer points; by default 0"},
        {"--min_area", &outputs_.polygons.min_area, "Leave out polygons, and fill holes, of fewer pixels", 0},
        {"--custom_color", &outputs_.custom_color, "Red, green and blue of the first classes, such as 0 0 0 255 0 0"}};
    flags.push_back(model_path_flag(model_path_));
    flags.push_back(encoding_flag(encoding_));
    declare_view_flags(flags, views_);
    job_.declare(flags, false);
    job_.declare_paddleseg_flags(flags);
    return flags;
  }

  void run() override {
    Job job(job_.start());
    const auto inputs = find_infer_inputs(sources_, encoding_);
    const std::string file = find_model_file(model_path_);
    Model model = job.load(file, job.start_device());
    job_.apply_to(model);
    const InferenceOptions options = job.inference_options(model.card.test_config, views_);

    outputs_.polygons.tolerance = tolerance_.value_or(0);
    outputs_.other_inputs = sources_;
    infer_files(model, inputs, options, outputs_);
  }

 private:
  JobFlags job_;
  std::string model_path_ = "output", encoding_;
  ViewOptions views_;
  std::vector<std::string> sources_;
  InferOutputs outputs_;
  std::optional<double> tolerance_;
};

}  // namespace

std::unique_ptr<Command> make_infer_command() { return std::make_unique<Infer>(); }

}  // namespace dyseg::cli
