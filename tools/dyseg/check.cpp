
#include "shared_flags.h"

namespace dyseg::cli {
namespace {

class Check : public Command {
 public:
  About about() const override {
    return {"check", "", "Decode a config's data, and report every fault", "dyseg check --config configs/demo.yml"};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{{"--json", &options_.json, "Also write the faults and counts to this file"},
                            {"--save_dir", &options_.save_dir, "Where the contact sheets go"}};
    job_.declare(flags, true);
    job_.declare_paddleseg_flags(flags);
    return flags;
  }

  void run() override { check_data(job_.start(), options_); }

 private:
  JobFlags job_;
  CheckOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_check_command() { return std::make_unique<Check>(); }

}  // namespace dyseg::cli
