#pragma once

#include <map>

#include "support/support.h"

namespace dyseg::test {

struct Outcome {
  int status;
  std::string output;  ///< Both streams.
  int64_t peak_mib;    ///< Resident, as the system reports it.
};

/// Runs the real program, in a folder with a few demo scenes and a job.yml that trains in seconds.
/// adversarial.yml, weak_to_strong.yml, unimatch.yml and distilled.yml build on it.
class ProgramTest : public testing::Test {
 protected:
  ProgramTest();

  /// `arguments` are shell words; so is `prefix`, which goes before the program.
  Outcome run(const std::string& arguments, const std::string& prefix = "") const;
  /// The same in two halves. Without a prefix, the process is the program itself.
  int start(const std::string& arguments, const std::string& prefix = "", const std::string& log = "log") const;
  Outcome finish(int process, const std::string& log = "log") const;
  /// Fails the test if `text` does not appear within a minute.
  void wait_for(const std::string& text, const std::string& log = "log") const;
  /// Fails the test unless the status is `expected`, and returns the output.
  std::string expect_exit(int expected, const std::string& arguments) const;
  std::string succeed(const std::string& arguments) const { return expect_exit(0, arguments); }
  /// Runs another program in the folder, and fails the test if that fails.
  void shell(const std::string& command) const;
  /// What distilled.yml needs, in teacher/. `flags` may start with further overrides.
  void train_teacher(const std::string& flags = "--iters 1") const;
  /// Makes the U-Net that init has chosen for set/ very thin, and trains it.
  std::string train_on_set(const std::string& flags) const;
  /// A CSV file, as rows of cells by their columns' names.
  std::vector<std::map<std::string, std::string>> read_table(const std::string& name) const;
  bool exists(const std::string& name) const;
  bool same_bytes(const std::string& first, const std::string& second) const;

  TempDir dir;
};

/// What a planned peak holds for code that a job normally does not run, and for the program's varying size.
constexpr int64_t kReserveMib = 28;

/// A file of `infer`'s, as [1, classes, height, width].
Tensor read_npy(const std::string& path);

/// The number after the last `text` in a log.
int64_t number_after(const std::string& text, const std::string& log);

}  // namespace dyseg::test
