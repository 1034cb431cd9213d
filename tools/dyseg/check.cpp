#include <dyseg/data/check/contact_sheet.h>
#include <dyseg/engine/eval/evaluator.h>
#include <dyseg/engine/jobs/job.h>
#include <dyseg/engine/train/train_plan.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/output_folder.h>

#include "shared_flags.h"

namespace dyseg::cli {
namespace {

class Check : public Command {
 public:
  About about() const override {
    return {"check", "", "Decode a config's data, and report every fault", "dyseg check --config configs/demo.yml"};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{{"--json", &json_path_, "Also write the faults and counts to this file"},
                            {"--save_dir", &save_dir_, "Where the contact sheets go"}};
    job_.declare(flags, true);
    job_.declare_paddleseg_flags(flags);
    return flags;
  }

  void run() override {
    const JobOptions& wanted = job_.start();
    Job job(wanted);
    const Config& config = job.config();
    const Model model(ModelCard::from_config(config), job.start_device_for_config());
    const DataCheck check(config, {kTrainSet, kUnlabeledSet, kValSet}, false);
    check.log_statistics();
    for (const std::string& warning : check.warnings()) log_warning("{}", warning);
    const OutputFolder sheets(save_dir_);
    if (!json_path_.empty()) {
      OutputFolder guard(json_path_, std::vector{wanted.config});
      for (const CheckedSet& set : check.sets()) guard.protect(set.dataset->listing().source);
      write_file(json_path_, check.to_json() + "\n");
    }
    for (const CheckedSet& set : check.sets()) {
      if (set.key != kUnlabeledSet) write_contact_sheet(*set.dataset, fmt::format("{}/{}.jpg", save_dir_, set.key));
    }
    log_info("Look at the overlays in {}.", save_dir_);
    check.require_sound();

    MemoryNeed held;
    for (const CheckedSet& set : check.sets()) {
      if (set.key == kTrainSet) {
        held = plan_training(config, model.card, check, model.device, job.workers()).between_steps;
      } else if (set.key == kValSet) {
        Evaluator(model, set.dataset, InferenceOptions(config["test_config"]), job.workers()).announce(held);
      }
    }
    log_info("No faults.");
  }

 private:
  JobFlags job_;
  std::string json_path_, save_dir_ = "output/check";
};

}  // namespace

std::unique_ptr<Command> make_check_command() { return std::make_unique<Check>(); }

}  // namespace dyseg::cli
