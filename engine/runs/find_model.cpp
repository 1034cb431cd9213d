#include <filesystem>
#include <optional>
#include <ranges>
#include <tuple>

#include <dyseg/engine/report/page.h>
#include <dyseg/engine/runs/run_folder.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace fs = std::filesystem;
namespace {

std::optional<fs::path> model_in(const fs::path& folder) {
  for (const char* name : {kModelFileName, "model.pdparams"}) {
    if (std::error_code ignored; fs::is_regular_file(folder / name, ignored)) return folder / name;
  }
  return std::nullopt;
}

/// Of what `find` gives for each folder inside `parent`, the file that was written last.
template <class Find>
std::optional<fs::path> newest_among(const fs::path& parent, const Find& find) {
  const auto age = [](const fs::path& file) { return std::tuple(fs::last_write_time(file), file); };
  std::optional<fs::path> newest;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(parent, ignored)) {
    if (entry.path().filename().string().starts_with('.')) continue;  // Still being written.
    const auto file = find(entry.path());
    if (file && (!newest || age(*file) > age(*newest))) newest = file;
  }
  return newest;
}

std::optional<fs::path> model_of_run(const fs::path& save_dir) {
  if (std::error_code ignored; !fs::is_directory(save_dir, ignored)) return std::nullopt;
  std::optional<fs::path> best = model_in(save_dir / kBestModelFolder);
  const Checkpoints checkpoints = checkpoints_in(save_dir);
  for (const auto& [iteration, folder] : std::views::reverse(checkpoints)) {
    std::optional<fs::path> latest = model_in(folder);
    if (!latest) continue;
    Metadata state = state_metadata(folder);
    if (best && state["best_iteration"] == std::to_string(iteration) && !state["best_checksum"].empty()) {
      if (checksum_of(*best) != state["best_checksum"]) return latest;  // The run was killed before it could copy that.
      log_info("{} is the run's best model, from {}.", best->parent_path().string(), folder);
    }
    if (best && state["validates"] != "false") return best;
    if (best) log_info("Training went on without --do_eval, so {} is taken and not {}.", folder, kBestModelFolder);
    return latest;
  }
  return best ? best : newest_among(save_dir, model_in);
}

}  // namespace

std::string find_model_file(const std::string& given) {
  if (fs::is_regular_file(given)) return given;
  auto file = model_in(given);
  if (!file) file = model_of_run(given);
  if (!file) file = newest_among(given, model_of_run);
  if (!file) throw InputError("there is no model at or under '{}'. Train one, or name one with --model_path.", given);
  return *file;
}

std::string fold_folder(const std::string& save_dir, int64_t fold) {
  return fs::path(save_dir) / fmt::format("fold_{}", fold);
}

std::vector<std::string> find_model_files(const std::string& given, const std::vector<std::string>& more) {
  std::vector<std::string> files;
  for (size_t i = 0; i <= more.size(); ++i) {
    const std::string& path = i == 0 ? given : more[i - 1];
    const size_t before = files.size();
    const bool is_one_run = model_in(path) || fs::exists(fs::path(path) / kMetricsFileName);
    for (int64_t fold = 1; !is_one_run && fold <= kMostFolds; ++fold) {
      if (const auto file = model_of_run(fold_folder(path, fold))) files.push_back(*file);
    }
    if (files.size() == before) files.push_back(find_model_file(path));
  }
  return files;
}

std::string run_folder_of(const std::string& model_file) {
  const auto folder = (std::filesystem::path(model_file).parent_path() / "..").lexically_normal();
  return std::filesystem::exists(folder / kMetricsFileName) ? folder.string() : "";
}

std::string find_teacher_file(const Value& location) {
  const fs::path beside_config = fs::path(location.origin().folder) / location.as_text();
  std::error_code ignored;
  try {
    return find_model_file(fs::exists(location.as_text(), ignored) ? location.as_text() : beside_config.string());
  } catch (const InputError&) {
    location.fail("there is no model at or under '{}'. Train the teacher first.", location.as_text());
  }
}

ModelCard card_of_teacher(const std::string& file) {
  const Metadata metadata = file.ends_with(".pdparams") ? Metadata() : read_safetensors_metadata(file);
  if (!ModelCard::is_in(metadata, file)) {
    throw InputError(
        "{}: a teacher must describe itself, and this file holds only weights. Give them as model.pretrained to "
        "a run of dyseg train, and take that run as the teacher.",
        file);
  }
  return ModelCard::from_metadata(metadata, file);
}

}  // namespace dyseg
