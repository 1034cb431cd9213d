#include "support/support.h"

#include <cmath>
#include <cstdlib>
#include <filesystem>

#include <dyseg/data/datasets/yaml.h>
#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/random.h>
#include <dyseg/framework/scopes.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/log.h>

namespace dyseg::test {

namespace {

// Surveys are cached, and tests must neither use nor fill the user's cache.
const TempDir kCache;
const int kCacheIsSet = setenv("XDG_CACHE_HOME", kCache.path().c_str(), 1);
// Nor may `init` fetch weights, or find the user's.
const int kHubIsOff = setenv("HF_HUB_OFFLINE", "1", 1) + setenv("HF_HUB_CACHE", kCache.path().c_str(), 1);

}  // namespace

TempDir::TempDir() : path_(std::filesystem::temp_directory_path() / "dyseg_test_XXXXXX") {
  DYSEG_CHECK(mkdtemp(path_.data()) != nullptr, "cannot create {}", path_);
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempDir::write(const std::string& name, std::string_view content) const {
  write_file(*this / name, content);
  return *this / name;
}

std::string source_path(const std::string& relative) { return DYSEG_SOURCE_DIR "/" + relative; }

Value yaml(const std::string& text) { return parse_yaml(text, {"test.yml", ""}, LineNumbers::Shown); }

Tensor random_tensor(const Shape& shape, uint64_t seed, Device device) {
  std::vector<float> values(shape.count());
  for (int64_t i = 0; i < shape.count(); ++i) values[i] = RandomKey(seed).normal(i);
  return from_vector(shape, values, device);
}

Tensor trainable(Tensor tensor) {
  tensor.set_stop_gradient(false);
  return tensor;
}

double relative_error(const Tensor& found, const Tensor& expected) {
  DYSEG_CHECK(found.shape() == expected.shape(), "found {}, expected {}", found.shape(), expected.shape());
  const auto a = found.to_vector();
  const auto b = expected.to_vector();
  double difference = 0;
  double size = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    difference += std::pow(static_cast<double>(a[i]) - b[i], 2);
    size += std::pow(b[i], 2);
  }
  return std::sqrt(difference / size);
}

std::string why_unavailable(Device device) {
  try {
    backend(device);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

std::string log_of(const std::function<void()>& action) {
  std::string log;
  set_log_sink([&](bool is_warning, const std::string& text) {
    log += fmt::format("[{}]\t{}\n", is_warning ? "WARNING" : "INFO", text);
  });
  const AtScopeEnd stops([] { set_log_sink(nullptr); });
  action();
  return log;
}

}  // namespace dyseg::test
