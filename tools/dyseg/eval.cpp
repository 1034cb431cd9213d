#include <filesystem>

#include <dyseg/engine/report/page.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/files.h>

#include "shared_flags.h"

namespace dyseg::cli {
namespace {

/// The save_dir that a model file lies in, or "".
std::string run_folder_of(const std::string& model_file) {
  const auto folder = (std::filesystem::path(model_file).parent_path() / "..").lexically_normal();
  return std::filesystem::exists(folder / kMetricsFileName) ? folder.string() : "";
}

class Eval : public Command {
 public:
  About about() const override {
    return {"eval", "val", "Score a model on a config's val_dataset",
            "dyseg eval --config configs/demo.yml --json scores.json"};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{{"--json", &json_path_, "Also write the scores to this file"},
                            {"--report", &report_path_, "Write the report here, instead of into the model's save_dir"},
                            job_.workers_flag()};
    inference_.declare(flags);
    job_.declare(flags, true);
    return flags;
  }

  void run() override {
    const Config config = job_.config();
    const InferenceOptions options = inference_.options(config["test_config"], job_);
    const Device device = job_.start_device();
    const auto dataset = build_dataset(config.require("val_dataset"));
    const std::string file = inference_.model_file();
    const Model model = load_and_report(file, config, device);
    Evaluator evaluator(model, dataset, options, job_.workers());
    evaluator.announce();
    const std::optional evaluation = evaluator.run();
    evaluation->metrics.log();
    if (rank() != 0) return;
    if (!json_path_.empty()) write_file(json_path_, evaluation->metrics.to_json(2) + "\n");
    const Report report{model.card, run_folder_of(file), file, evaluation};
    if (!report_path_.empty()) return write_report(report, report_path_);
    if (!report.run_folder.empty()) refresh_report(report);
  }

 private:
  JobFlags job_;
  InferenceFlags inference_;
  std::string json_path_, report_path_;
};

}  // namespace

std::unique_ptr<Command> make_eval_command() { return std::make_unique<Eval>(); }

}  // namespace dyseg::cli
