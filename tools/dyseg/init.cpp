#include <dyseg/engine/jobs.h>

#include "shared_flags.h"

namespace dyseg::cli {
namespace {

class Init : public Command {
 public:
  About about() const override {
    return {"init", "", "Pair images with masks, split them, and write a config", "dyseg init datasets/mine"};
  }

  std::vector<Flag> flags() override {
    return {
        {.name = "folder",
         .target = &options_.folder,
         .help = "Gets train.txt, val.txt and config.yml",
         .required = true},
        {"--preset", &options_.preset, "fast for a light model, or accurate for DINOv2; by default the data decides"},
        {"--minutes", &options_.minutes, "Fit training into this time, on this machine"},
        {"--folds", &options_.folds, "Cross-validate in so many parts", 1},
        {"--label_field", &options_.label_field, "Of a GIS's shapes, the attribute that holds the class; or none"},
        {"--device", &options_.device, "That training will use: auto, cpu, cuda or cuda:N"},
        {"--threads", &options_.threads, "That training will use", 1},
        {"--images", &options_.images, "The images' folder; by default images/"},
        {"--masks", &options_.masks, "The masks' folder; by default labels/ or masks/"},
        {"--val_percent", &options_.val_percent, "The share to validate on", 1},
        {"--seed", &options_.seed, "Of the split"},
        {"--threshold", &options_.threshold,
         "For anti-aliased or JPEG masks, or to merge objects: class 1 is from this value on"},
        encoding_flag(options_.encoding)};
  }

  void run() override { init_dataset(options_); }

 private:
  InitOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_init_command() { return std::make_unique<Init>(); }

}  // namespace dyseg::cli
