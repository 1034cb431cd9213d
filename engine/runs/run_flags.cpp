#include <filesystem>
#include <ranges>

#include <nlohmann/json.hpp>

#include <dyseg/engine/runs/run_flags.h>
#include <dyseg/engine/runs/run_folder.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

using Json = nlohmann::json;

constexpr int64_t kUsualInterval = 1000;

std::string key_of(const Override& change) { return change.assignment.substr(0, change.assignment.find('=')); }

std::vector<Override> overrides_of(const TrainOptions& options, const std::vector<std::string>& opts) {
  std::vector<Override> overrides;
  const auto add = [&](const char* flag, const char* key, const auto& value) {
    if (value) overrides.push_back({fmt::format("{}={}", key, *value), flag});
  };
  add("--iters", "iters", options.iters);
  add("--batch_size", "batch_size", options.batch_size);
  add("--learning_rate", "lr_scheduler.learning_rate", options.learning_rate);
  add("--accumulate_steps", "accumulate_steps", options.accumulate_steps);
  if (options.use_ema) overrides.push_back({"use_ema=true", "--use_ema"});
  if (options.teacher.empty() && !options.unlabeled.empty()) throw InputError("--unlabeled needs --teacher");
  if (!options.teacher.empty()) {
    const std::string images = options.unlabeled.empty() ? ""
                                                         : fmt::format(", unlabeled_dataset: {{train_path: {}}}",
                                                                       json_quoted(options.unlabeled));
    overrides.push_back(
        {fmt::format("semi_supervised={{type: Distillation, teacher: {}{}}}", json_quoted(options.teacher), images),
         "--teacher"});
  }
  for (const std::string& assignment : opts) overrides.push_back({assignment});
  return overrides;
}

/// Of the checkpoint that would be resumed. Empty if there is none.
Metadata resumed_state(const TrainOptions& options) {
  if (options.resume_model != "auto")
    return options.resume_model.empty() ? Metadata() : state_metadata(options.resume_model);
  if (std::error_code ignored; !std::filesystem::is_directory(options.save_dir, ignored)) return {};
  const Checkpoints all = checkpoints_in(options.save_dir);
  for (const auto& [iteration, folder] : std::views::reverse(all)) {
    if (Metadata state = state_metadata(folder); has_sound_flags(state)) return state;
  }
  return {};
}

}  // namespace

RunFlags RunFlags::of(const TrainOptions& options, const std::vector<std::string>& opts) {
  Metadata state = resumed_state(options);
  const Json earlier = has_sound_flags(state) ? Json::parse(state["flags"]) : Json::object();
  RunFlags flags;
  using Number = std::optional<int64_t>;
  const auto settled = [&](const char* name, Number given, Number usual) -> Number {
    if (given || !earlier.contains(name)) return given ? given : usual;
    if (usual != earlier[name].get<int64_t>() && (usual != 0 || earlier[name] != kUsualInterval))
      flags.kept.push_back(fmt::format("--{} {}", name, earlier[name].dump()));
    return earlier[name].get<int64_t>();
  };
  const auto settle = [&](const char* name, int64_t& value, Number given) {
    value = settled(name, given, value).value_or(value);
  };
  settle("save_interval", flags.save_interval, options.save_interval);
  settle("log_iters", flags.log_iters, options.log_iters);
  settle("keep_checkpoint_max", flags.keep_checkpoint_max, options.keep_checkpoint_max);
  flags.early_stop_intervals = settled("early_stop_intervals", options.early_stop_intervals, std::nullopt);
  const auto is_on = [&](const char* name, bool given) {
    if (!given && earlier.value(name, false)) flags.kept.push_back(fmt::format("--{}", name));
    return given || earlier.value(name, false);
  };
  flags.do_eval = is_on("do_eval", options.do_eval);
  flags.use_tensorboard = is_on("use_tensorboard", options.use_tensorboard);

  const std::vector<Override> given = overrides_of(options, opts);
  for (const Json& entry : earlier.value("overrides", Json::array())) {
    const Override change{entry.at(1), entry.at(0)};
    const auto replaces = [key = key_of(change) + "."](const Override& newer) {
      return key.starts_with(key_of(newer) + ".");
    };
    // A length that has been reached makes way for the config's, which is how a trial goes on.
    if (std::ranges::any_of(given, replaces) || change.assignment == "iters=" + state["iteration"]) continue;
    const bool is_for_each_rank = key_of(change) == "batch_size" || key_of(change) == "accumulate_steps";
    if (is_for_each_rank && earlier.value("ranks", 1) != rank_count()) continue;
    flags.overrides.push_back(change);
    flags.kept.push_back(change.assignment);
  }
  flags.overrides.insert(flags.overrides.end(), given.begin(), given.end());
  return flags;
}

void RunFlags::complete(const Config& config) {
  constexpr int64_t kLeastValidations = 4, kShortestInterval = 100;
  do_eval = do_eval || (!config["do_eval"].is_null() && config["do_eval"].as_boolean());
  if (save_interval > 0) return;
  const int64_t share = (config.count("iters") + kLeastValidations - 1) / kLeastValidations;
  save_interval = !config["save_interval"].is_null() ? config.count("save_interval")
                  : do_eval                          ? std::clamp(share, kShortestInterval, kUsualInterval)
                                                     : kUsualInterval;
}

std::string RunFlags::to_json() const {
  Json flags{{"save_interval", save_interval},
             {"log_iters", log_iters},
             {"keep_checkpoint_max", keep_checkpoint_max},
             {"do_eval", do_eval},
             {"use_tensorboard", use_tensorboard},
             {"ranks", rank_count()},
             {"overrides", Json::array()}};
  if (early_stop_intervals) flags["early_stop_intervals"] = *early_stop_intervals;
  for (const Override& change : overrides) flags["overrides"].push_back(Json::array({change.flag, change.assignment}));
  return flags.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace dyseg
