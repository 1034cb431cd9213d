#include <dyseg/engine/evaluator.h>
#include <dyseg/framework/files.h>
#include <dyseg/framework/ranks.h>

#include "shared_flags.h"

namespace dyseg::cli {
namespace {

class Eval : public Command {
 public:
  About about() const override {
    return {"eval", "val", "Score a model on a config's val_dataset",
            "dyseg eval --config configs/demo.yml --json scores.json"};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{{"--json", &json_path_, "Also write the scores to this file"}, job_.workers_flag()};
    inference_.declare(flags);
    job_.declare(flags, true);
    return flags;
  }

  void run() override {
    const Config config = job_.config();
    const InferenceOptions options = inference_.options(config["test_config"], job_);
    const auto dataset = build_dataset(config.require("val_dataset"));
    const std::string file = inference_.model_file();
    const Model model = load_model(file, &config, job_.start_device());
    Evaluator evaluator(model, dataset, options, job_.workers());
    evaluator.announce();
    const Metrics metrics = evaluator.run();
    metrics.log();
    if (!json_path_.empty() && rank() == 0) write_file(json_path_, metrics.to_json(2) + "\n");
  }

 private:
  JobFlags job_;
  InferenceFlags inference_;
  std::string json_path_;
};

}  // namespace

std::unique_ptr<Command> make_eval_command() { return std::make_unique<Eval>(); }

}  // namespace dyseg::cli
