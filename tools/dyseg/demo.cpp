#include <filesystem>

#include <dyseg/data/demo_scenes.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/log.h>

#include "command_line.h"

namespace dyseg::cli {
namespace {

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
  }

 private:
  std::string folder_ = "datasets/demo";
};

}  // namespace

std::unique_ptr<Command> make_demo_command() { return std::make_unique<Demo>(); }

}  // namespace dyseg::cli
