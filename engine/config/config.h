#pragma once

#include <string>
#include <vector>

#include <dyseg/data/datasets/yaml.h>
#include <dyseg/framework/options.h>

namespace dyseg {

/// "a.b.0=value", and the flag that it came from.
struct Override {
  std::string assignment;
  std::string flag = "--opts";
};

constexpr int64_t kMostFolds = 20;

/// A job's YAML file, merged with its `_base_` files and then overridden. Reading it loads its `plugins`.
class Config {
 public:
  explicit Config(const std::string& path, const std::vector<Override>& overrides = {});
  static std::vector<Option> declared_keys();

  /// Null if the key is missing.
  const Value& operator[](std::string_view key) const { return root_[key]; }
  /// Throws InputError if the key is missing.
  const Value& require(std::string_view key) const;
  /// A required whole number, at least 1.
  int64_t count(std::string_view key) const;
  /// The batches whose mean gradient makes one update.
  int64_t accumulated_batches() const;
  /// Of each rank, in all those batches.
  int64_t images_per_step() const;

  /// Beside each value, a comment says where it was written.
  std::string to_yaml() const { return annotated_yaml(root_); }
  /// The model that a method of distillation names. Null if there is none.
  const Value& teacher() const { return root_["semi_supervised"]["teacher"]; }
  /// In the place of a folder, so that the whole job means one file by it.
  void set_teacher_file(const std::string& file);

 private:
  Value root_;
};

}  // namespace dyseg
