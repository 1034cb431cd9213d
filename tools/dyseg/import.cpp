#include <dyseg/data/annotations/import.h>

#include "command_line.h"

namespace dyseg::cli {
namespace {

class Import : public Command {
 public:
  About about() const override {
    return {"import", "", "Turn labelme or COCO annotations into masks", "dyseg import annotations/ datasets/mine"};
  }

  std::vector<Flag> flags() override {
    return {{.name = "source",
             .target = &options_.source,
             .help = "A folder of labelme files, or a COCO file",
             .required = true},
            {.name = "output,--save_dir",
             .target = &options_.output,
             .help = "Gets images/, labels/ and class_names.txt",
             .required = true},
            {"--images", &options_.images, "Where the images are, if not beside the annotations"}};
  }

  void run() override { import_annotations(options_); }

 private:
  ImportOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_import_command() { return std::make_unique<Import>(); }

}  // namespace dyseg::cli
