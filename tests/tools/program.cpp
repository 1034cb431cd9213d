#include "tools/program.h"

#include <cstdlib>
#include <filesystem>

#include <sys/wait.h>

#include <dyseg/data/demo_scenes.h>
#include <dyseg/framework/files.h>

namespace dyseg::test {

ProgramTest::ProgramTest() {
  write_demo_dataset(dir / "scenes", 5, 2);
  dir.write("job.yml", fmt::format(R"(
_base_: {}
batch_size: 2
iters: 6
model: {{pp_out_channels: 16, backbone: {{output_stride: 32}}}}
train_dataset:
  dataset_root: scenes
  transforms:
    - type: ResizeStepScaling
    - {{type: RandomPaddingCrop, crop_size: [64, 48]}}
    - type: RandomHorizontalFlip
    - type: RandomDistort
    - type: Normalize
val_dataset: {{dataset_root: scenes}}
)",
                                   source_path("configs/demo.yml")));
}

Outcome ProgramTest::run(const std::string& arguments, const std::string& prefix) const {
  const std::string command =
      fmt::format("cd '{}' && {} '{}' {} > log 2>&1", dir.path(), prefix, DYSEG_PROGRAM, arguments);
  const int result = std::system(command.c_str());
  return {WIFEXITED(result) ? WEXITSTATUS(result) : -1, read_file(dir / "log")};
}

std::string ProgramTest::expect_exit(int expected, const std::string& arguments) const {
  const Outcome outcome = run(arguments);
  EXPECT_EQ(outcome.status, expected) << "dyseg " << arguments << "\n" << outcome.output;
  return outcome.output;
}

bool ProgramTest::exists(const std::string& name) const { return std::filesystem::exists(dir / name); }

bool ProgramTest::same_bytes(const std::string& first, const std::string& second) const {
  return read_file(dir / first) == read_file(dir / second);
}

}  // namespace dyseg::test
