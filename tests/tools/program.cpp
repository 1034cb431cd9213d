#include "tools/program.h"

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <dyseg/data/datasets/demo_scenes.h>
#include <dyseg/data/datasets/text_file.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/text.h>

namespace dyseg::test {

ProgramTest::ProgramTest() {
  write_demo_dataset(dir / "scenes", 5, 2);
  dir.write("job.yml", fmt::format(R"(
_base_: {}
batch_size: 2
iters: 6
model: {{pp_out_channels: 16, backbone: {{output_stride: 32, base_channels: 8}}}}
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
  const std::string block = "_base_: job.yml\nsemi_supervised: {unlabeled_dataset: {train_path: train.txt}, ";
  dir.write("adversarial.yml",
            block + "type: Adversarial, discriminator_channels: 4, lambda_adv: 0.1, mask_T: 0.5, semi_start: 0}");
  dir.write("weak_to_strong.yml", block + "type: WeakToStrong, threshold: 0.3}");
  dir.write("unimatch.yml",
            block + "type: WeakToStrong, threshold: 0.3, teacher_decay: 0.7, strong_views: 2, channel_dropout: true}");
  dir.write("distilled.yml", block + "type: Distillation, teacher: teacher, on_labeled: true}");
}

void ProgramTest::train_teacher(const std::string& flags) const {
  succeed(
      "train --config job.yml --device cpu --save_dir teacher --overwrite --opts 'model={type: UNet, base_channels: "
      "4}' loss.coef=[1] " +
      flags);
}

int ProgramTest::start(const std::string& arguments, const std::string& prefix, const std::string& log) const {
  dir.write(log, "");
  const std::string command = fmt::format("cd '{}' && {} '{}' {} >> {} 2>&1", dir.path(),
                                          prefix.empty() ? "exec" : prefix, DYSEG_PROGRAM, arguments, log);
  const char* words[] = {"sh", "-c", command.c_str(), nullptr};
  std::signal(SIGHUP, SIG_DFL);  // Or tests that run under nohup would hand that on.
  pid_t process = 0;
  posix_spawn(&process, "/bin/sh", nullptr, nullptr, const_cast<char**>(words), environ);
  return process;
}

Outcome ProgramTest::finish(int process, const std::string& log) const {
  int result = 0;
  rusage usage{};
  wait4(process, &result, 0, &usage);
  return {WIFEXITED(result) ? WEXITSTATUS(result) : -1, read_file(dir / log), usage.ru_maxrss >> 10};
}

Outcome ProgramTest::run(const std::string& arguments, const std::string& prefix) const {
  return finish(start(arguments, prefix));
}

void ProgramTest::shell(const std::string& command) const {
  const Outcome outcome = run("", command + " 2>> log && true");  // dyseg's path becomes true's argument.
  ASSERT_EQ(outcome.status, 0) << command << "\n" << outcome.output;
}

void ProgramTest::wait_for(const std::string& text, const std::string& log) const {
  for (int tries = 0; read_file(dir / log).find(text) == std::string::npos; ++tries) {
    ASSERT_LT(tries, 30'000) << "no '" << text << "' in:\n" << read_file(dir / log);
    usleep(2000);
  }
}

Tensor read_npy(const std::string& path) {
  constexpr size_t kHeaderBytes = 128;
  const std::string bytes = read_file(path);
  const std::string shape = bytes.substr(bytes.find('(') + 1, bytes.find(')') - bytes.find('(') - 1);
  const std::vector<std::string> extents = split(shape, ", ");
  std::vector<float> values((bytes.size() - kHeaderBytes) / sizeof(float));
  std::memcpy(values.data(), &bytes[kHeaderBytes], values.size() * sizeof(float));
  return from_vector({1, std::stol(extents.at(0)), std::stol(extents.at(1)), std::stol(extents.at(2))}, values);
}

int64_t number_after(const std::string& text, const std::string& log) {
  const size_t at = log.rfind(text);
  EXPECT_NE(at, std::string::npos) << "no '" << text << "' in:\n" << log;
  return at == std::string::npos ? -1 : std::stoll(log.substr(at + text.size()));
}

std::string ProgramTest::expect_exit(int expected, const std::string& arguments) const {
  const Outcome outcome = run(arguments);
  EXPECT_EQ(outcome.status, expected) << "dyseg " << arguments << "\n" << outcome.output;
  return outcome.output;
}

std::string ProgramTest::train_on_set(const std::string& flags) const {
  std::string config = read_file(dir / "set/config.yml");
  const std::string key = "base_channels: ";
  dir.write("set/config.yml", config.replace(config.find(key) + key.size(), 2, "4"));
  return succeed("train --config set/config.yml --device cpu " + flags);
}

std::vector<std::map<std::string, std::string>> ProgramTest::read_table(const std::string& name) const {
  const std::vector<TextLine> lines = read_lines(dir / name);
  const std::vector<std::string> titles = cells_of(lines.at(0).text, ',');
  std::vector<std::map<std::string, std::string>> rows(lines.size() - 1);
  for (size_t row = 0; row < rows.size(); ++row) {
    const std::vector<std::string> cells = cells_of(lines[row + 1].text, ',');
    for (size_t i = 0; i < cells.size(); ++i) rows[row][titles.at(i)] = cells[i];
  }
  return rows;
}

bool ProgramTest::exists(const std::string& name) const { return std::filesystem::exists(dir / name); }

bool ProgramTest::same_bytes(const std::string& first, const std::string& second) const {
  return read_file(dir / first) == read_file(dir / second);
}

}  // namespace dyseg::test
