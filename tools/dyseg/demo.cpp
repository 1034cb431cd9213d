#include <filesystem>

#include <dyseg/data/datasets/demo_scenes.h>
#include <dyseg/data/datasets/folders.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/log.h>

#include "command_line.h"

namespace dyseg::cli {
namespace {

constexpr const char* kUsualFolder = "datasets/demo";

/// The installed copy, or else the one in a checkout.
std::string demo_config() {
  std::error_code ignored;
  const auto programs = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  const auto installed = (programs / DYSEG_BIN_TO_DATA / "dyseg/configs/demo.yml").lexically_normal();
  return std::filesystem::exists(installed, ignored) ? installed.string() : "configs/demo.yml";
}

class Demo : public Command {
 public:
  About about() const override {
    return {"demo", "", "Draw the small data set that configs/demo.yml trains on", "dyseg demo datasets/demo"};
  }

  std::vector<Flag> flags() override { return {{"folder", &folder_, "A new or empty folder"}}; }

  void run() override {
    constexpr int64_t kTrainImages = 200;
    constexpr int64_t kValImages = 24;
    if (std::filesystem::exists(folder_) && !std::filesystem::is_empty(folder_)) {
      throw InputError("{} is not empty. Name a new folder.", folder_);
    }
    write_demo_dataset(folder_, kTrainImages, kValImages);
    log_info("Drew {} training and {} validation scenes in {}.", kTrainImages, kValImages, folder_);
    log_info(
        "To train on them: dyseg train --do_eval --config {}{}", shell_word(demo_config()),
        folder_ == kUsualFolder
            ? ""
            : fmt::format(" --opts train_dataset.dataset_root={0} val_dataset.dataset_root={0}", shell_word(folder_)));
  }

 private:
  std::string folder_ = kUsualFolder;
};

}  // namespace

std::unique_ptr<Command> make_demo_command() { return std::make_unique<Demo>(); }

}  // namespace dyseg::cli
