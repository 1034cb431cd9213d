#include <dyseg/data/annotations/import.h>

#include "shared_flags.h"

namespace dyseg::cli {
namespace {

class Import : public Command {
 public:
  About about() const override {
    return {"import", "", "Turn a labelling tool's export into masks", "dyseg import annotations/ datasets/mine"};
  }

  std::vector<Flag> flags() override {
    return {{.name = "source",
             .target = &options_.source,
             .help = "A folder or file of labelme, COCO, CVAT, Label Studio, Roboflow, YOLO or VOC",
             .required = true},
            {.name = "output,--save_dir",
             .target = &options_.output,
             .help = "Gets images/, labels/ and class_names.txt",
             .required = true},
            {"--images", &options_.images, "Where the images are, if not beside the annotations"},
            {"--smallest_on_top", &options_.smallest_on_top,
             "Draw shapes from the largest to the smallest, not in their order"},
            encoding_flag(options_.encoding)};
  }

  void run() override { import_annotations(options_); }

 private:
  ImportOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_import_command() { return std::make_unique<Import>(); }

}  // namespace dyseg::cli
