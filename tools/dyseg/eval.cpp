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
    std::vector<Flag> flags{
        {"--json", &options_.json, "Also write the scores to this file"},
        {"--csv", &options_.csv, "Also write the scores of each image or volume to this file"},
        {"--shape_scores", &options_.shape_scores, "Also score HD95, surface Dice, and precision and recall by object"},
        {"--surface_tolerance", &options_.surface_tolerance,
         "Of the surface Dice, in the files' unit; by default a voxel's longest side"},
        {"--report", &options_.report, "Write the report here, instead of into the model's save_dir"},
        {.name = "--auc_roc",
         .target = &options_.views.auc_roc,
         .help = "Also score the area under the ROC curve",
         .takes_truth = true},
        job_.workers_flag(),
        models_.flag()};
    declare_view_flags(flags, options_.views);
    job_.declare(flags, true);
    job_.declare_paddleseg_flags(flags);
    return flags;
  }

  void run() override {
    models_.give_to(options_);
    evaluate(job_.start(), options_);
  }

 private:
  JobFlags job_;
  ModelPaths models_;
  EvaluateOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_eval_command() { return std::make_unique<Eval>(); }

}  // namespace dyseg::cli
