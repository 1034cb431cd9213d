#include <dyseg/engine/jobs/benchmark.h>
#include <dyseg/engine/jobs/job.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/output_folder.h>

#include "shared_flags.h"

namespace dyseg::cli {
namespace {

class Bench : public Command {
 public:
  About about() const override {
    return {"bench", "", "Time a config's job, layer by layer", "dyseg bench --config configs/demo.yml --work infer"};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{
        {"--work", &options_.work, "train (a step), infer (one crop) or load (a batch, on one thread)"},
        {"--repeats", &options_.repeats, "Timed runs, after warming up", 1},
        {"--json", &json_path_, "Also write the times to this file"},
        job_.workers_flag()};
    job_.declare(flags, true);
    return flags;
  }

  void run() override {
    const JobOptions& wanted = job_.start();
    std::optional<OutputFolder> guard;
    if (!json_path_.empty()) guard.emplace(json_path_, std::vector{wanted.config});
    Job job(wanted);
    const Config& config = job.config();
    options_.device = job.start_device_for_config(true);
    options_.workers = job.workers();
    const BenchmarkResult result = run_benchmark(config, options_);
    result.log();
    if (!json_path_.empty()) write_file(json_path_, result.to_json() + "\n");
  }

 private:
  JobFlags job_;
  BenchmarkOptions options_;
  std::string json_path_;
};

}  // namespace

std::unique_ptr<Command> make_bench_command() { return std::make_unique<Bench>(); }

}  // namespace dyseg::cli
