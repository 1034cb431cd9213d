// Hugging Face's hub, with the variables and the cache of its own client.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include <dyseg/framework/value.h>

namespace dyseg {

class HubModel {
 public:
  /// Of hf://OWNER/NAME, or hf://OWNER/NAME@REVISION.
  explicit HubModel(const Value& location);

  /// OWNER/NAME, and the revision unless it is main, as two plain folder names.
  std::filesystem::path folder_name() const;
  /// If the client's cache has the weights, of their commit, so that the files go together.
  std::string url_of(const std::string& file) const;
  /// In the client's cache.
  std::optional<std::filesystem::path> cached(const std::string& file) const;
  /// As the client has noted.
  bool is_known_to_lack(const std::string& file) const;

 private:
  std::string owner_, name_, revision_ = "main", commit_;
  std::filesystem::path cache_;
};

bool hub_is_offline();
/// "" if the user has none, or keeps it back.
std::string hub_token();

/// The environment variable, unless it is unset or empty.
std::string variable_or(const char* name, const std::string& otherwise);
/// Safe as one part of a path and of a URL.
bool is_plain_name(const std::string& name);

/// The file that a `pretrained` value stands for: a path, an http or https URL, or hf://OWNER/NAME[@REVISION]. What is
/// remote is downloaded once, into the cache. A Hugging Face model's config.json comes to lie beside it.
std::string fetch_weights(const Value& location);

}  // namespace dyseg
