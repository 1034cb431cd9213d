#include <dyseg/engine/jobs/selfcheck.h>
#include <dyseg/framework/plugin.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/log.h>

#include "shared_flags.h"

namespace dyseg::cli {
namespace {

class Selfcheck : public Command {
 public:
  About about() const override {
    return {"selfcheck", "", "Compare every op and each model's training step on a device with the CPU",
            "dyseg selfcheck --device cuda"};
  }

  std::vector<Flag> flags() override {
    return {{"--device", &device_, "auto, cpu, cuda or cuda:N"},
            {"--nccl", &nccl_, "Also try NCCL, which several GPUs need"},
            plugin_flag(plugins_)};
  }

  void run() override {
    for (const std::string& path : plugins_) load_plugin(path);
    const auto [device, description] = choose_device(device_);
    log_info("Device: {}.", description);
    const int failures = run_self_checks(device, self_checks());
    if (nccl_) {
      if (device == Device::cpu()) throw InputError("--nccl needs a GPU");
      check_sum_over_ranks(device);
      log_info("NCCL works in a world of one.");
    }
    if (failures > 0) throw Error("{} checks failed on {}. Please report the table above.", failures, description);
  }

 private:
  std::string device_ = "auto";
  std::vector<std::string> plugins_;
  bool nccl_ = false;
};

}  // namespace

std::unique_ptr<Command> make_selfcheck_command() { return std::make_unique<Selfcheck>(); }

}  // namespace dyseg::cli
