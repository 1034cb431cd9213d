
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
        {.name = "images,--image_path",
         .target = &options_.images,
         .help = "Images, stacks, volumes, videos, folders or list files",
         .required = true},
        {"--save_dir", &options_.save_dir, "Where the results go"},
        {"--save_logits", &options_.save_logits, "Also write logits/<name>.npy, float32 [classes, height, width]"},
        {"--save_probabilities", &options_.save_probabilities,
         "Also write probabilities/<name>.npy, of the same shape"},
        {"--save_areas", &options_.save_areas, "Also write areas.csv, with each class's pixels in each image"},
        {"--save_objects", &options_.save_objects,
         "Also write objects/<name>.csv, with each object's class, size, place and confidence"},
        {"--save_masks", &options_.save_masks, "Of a video, also write each frame's mask"},
        {"--format", &options_.format, "Also write polygons: labelme, coco or geojson"},
        {"--tolerance", &tolerance_, "Pixels by which a polygon may stray, to have fewer points; by default 0"},
        {"--min_area", &options_.min_area, "Leave out objects and polygons, and fill holes, of fewer pixels", 0},
        {"--custom_color", &options_.custom_color, "Red, green and blue of the first classes, such as 0 0 0 255 0 0"}};
    flags.push_back(models_.flag());
    flags.push_back(encoding_flag(options_.encoding));
    declare_view_flags(flags, options_.views);
    job_.declare(flags, false);
    job_.declare_paddleseg_flags(flags);
    return flags;
  }

  void run() override {
    options_.tolerance = tolerance_.value_or(0);
    options_.use_multilabel = job_.uses_multilabel();
    models_.give_to(options_);
    infer(job_.start(), options_);
  }

 private:
  JobFlags job_;
  ModelPaths models_;
  InferOptions options_;
  std::optional<double> tolerance_;
};

}  // namespace

std::unique_ptr<Command> make_infer_command() { return std::make_unique<Infer>(); }

}  // namespace dyseg::cli
