#pragma once

#include <functional>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include <dyseg/framework/tensor.h>
#include <dyseg/framework/value.h>

namespace dyseg::test {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

/// A new folder that goes away with the object.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  /// Returns the file's path.
  std::string write(const std::string& name, std::string_view content) const;

 private:
  std::string path_;
};

std::string source_path(const std::string& relative);
Value yaml(const std::string& text);
Tensor random_tensor(const Shape& shape, uint64_t seed, Device device = Device::cpu());
Tensor trainable(Tensor tensor);
/// |found - expected| / |expected|, in the L2 norm.
double relative_error(const Tensor& found, const Tensor& expected);
/// Why `device` cannot be used here, or "".
std::string why_unavailable(Device device);

/// The message of the `Thrown` that `action` throws.
template <class Thrown = Error>
std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Thrown& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

inline std::string input_error(const std::function<void()>& action) { return message_of<InputError>(action); }

/// What `action` logs.
std::string log_of(const std::function<void()>& action);

}  // namespace dyseg::test
