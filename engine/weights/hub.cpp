#include <algorithm>
#include <cstdlib>
#include <fstream>

#include <fmt/format.h>

#include <dyseg/engine/weights/hub.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace fs = std::filesystem;
namespace {

/// The client takes ~ for the home folder, which a container's ENV line leaves as it is.
fs::path path_in(const char* variable, const fs::path& otherwise) {
  const std::string text = variable_or(variable, otherwise);
  return text.starts_with("~/") ? variable_or("HOME", ".") + text.substr(1) : text;
}

fs::path hub_home() { return path_in("HF_HOME", path_in("XDG_CACHE_HOME", "~/.cache") / "huggingface"); }

std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

std::string escaped(const std::string& revision) { return fmt::format("{}", fmt::join(split(revision, "/"), "%2F")); }

bool is_true(const std::string& text) {
  const std::string word = lower_case(text);
  return word == "1" || word == "on" || word == "yes" || word == "true";
}

}  // namespace

std::string variable_or(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? otherwise : value;
}

bool is_plain_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '_' || c == '-'; };
  return !name.empty() && name.size() <= 128 && name[0] != '.' && std::ranges::all_of(name, is_plain);
}

HubModel::HubModel(const Value& location) {
  const std::vector<std::string> halves = split(location.as_text().substr(std::string_view("hf://").size()), "@");
  const std::vector<std::string> names = split(halves[0], "/");
  if (halves.size() == 2) revision_ = fmt::format("{}", fmt::join(split(halves[1], "%2F"), "/"));
  if (halves.size() > 2 || names.size() != 2 || !std::ranges::all_of(names, is_plain_name) ||
      !std::ranges::all_of(split(revision_, "/"), is_plain_name)) {
    location.fail(
        "expected hf://OWNER/NAME or hf://OWNER/NAME@REVISION, such as hf://timm/resnet50d.ra2_in1k, found '{}'",
        location.as_text());
  }
  owner_ = names[0];
  name_ = names[1];
  cache_ = path_in("HF_HUB_CACHE", path_in("HUGGINGFACE_HUB_CACHE", hub_home() / "hub")) /
           fmt::format("models--{}--{}", owner_, name_);
  commit_ = first_word(cache_ / "refs" / revision_);
  if (!is_plain_name(commit_)) commit_ = revision_;
}

fs::path HubModel::folder_name() const {
  return fs::path(owner_) / (revision_ == "main" ? name_ : name_ + "@" + escaped(revision_));
}

std::string HubModel::url_of(const std::string& file) const {
  std::string endpoint = variable_or("HF_ENDPOINT", "https://huggingface.co");
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  return fmt::format("{}/{}/{}/resolve/{}/{}", endpoint, owner_, name_,
                     escaped(cached("model.safetensors") ? commit_ : revision_), file);
}

std::optional<fs::path> HubModel::cached(const std::string& file) const {
  const fs::path path = cache_ / "snapshots" / commit_ / file;
  std::error_code counts_as_missing;
  return fs::is_regular_file(path, counts_as_missing) ? std::optional(fs::absolute(path)) : std::nullopt;
}

bool HubModel::is_known_to_lack(const std::string& file) const {
  std::error_code ignored;
  return fs::exists(cache_ / ".no_exist" / commit_ / file, ignored);
}

bool hub_is_offline() { return is_true(variable_or("HF_HUB_OFFLINE", variable_or("TRANSFORMERS_OFFLINE", ""))); }

std::string hub_token() {
  if (is_true(variable_or("HF_HUB_DISABLE_IMPLICIT_TOKEN", ""))) return "";
  const std::string saved = first_word(path_in("HF_TOKEN_PATH", hub_home() / "token"));
  std::string token(trim(variable_or("HF_TOKEN", variable_or("HUGGING_FACE_HUB_TOKEN", saved))));
  if (!std::ranges::all_of(token, [](unsigned char c) { return std::isgraph(c) != 0; }))
    throw InputError("the Hugging Face token holds a space or a special character. Set HF_TOKEN to the token alone.");
  return token;
}

}  // namespace dyseg
