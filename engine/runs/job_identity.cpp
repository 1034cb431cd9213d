#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include <dyseg/data/datasets/yaml.h>
#include <dyseg/engine/runs/job_identity.h>
#include <dyseg/engine/runs/run_folder.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

constexpr const char* kTeacher = "teacher_checksum";

/// The model is not among them, as its own file describes it.
Value settings_of(const Config& config) {
  Value settings = Value::map();
  for (const char* key :
       {"loss", "optimizer", "lr_scheduler", "batch_size", "accumulate_steps", "use_ema", "freeze", "semi_supervised"})
    settings.set(key, config[key]);
  for (const char* key : {"unlabeled_dataset", "teacher"}) settings.find("semi_supervised")->erase(key);
  if (!config.teacher().is_null()) settings.set(kTeacher, Value::text("of " + checksum_of(config.teacher().as_text())));
  settings.set("train_dataset", Value::map()).set("transforms", config["train_dataset"]["transforms"]);
  return settings;
}

bool is_same_scalar(const std::string& a, const std::string& b) {
  return lower_case(a) == lower_case(b) || (parse_number(a) && parse_number(a) == parse_number(b));
}

std::optional<std::string> first_change(const Value& before, const Value& now, const std::string& key) {
  if (now.origin().place.starts_with("--")) return std::nullopt;
  std::vector<std::tuple<std::string, const Value*, const Value*>> parts;
  if (before.kind() == Value::Kind::Map && now.kind() == Value::Kind::Map) {
    for (const Value* side : {&now, &before}) {
      for (const Value& part : side->as_map()) parts.emplace_back(part.key(), &before[part.key()], &now[part.key()]);
    }
  } else if (before.kind() == Value::Kind::List && now.kind() == Value::Kind::List &&
             before.as_list().size() == now.as_list().size()) {
    for (size_t i = 0; i < now.as_list().size(); ++i)
      parts.emplace_back(std::to_string(i), &before.as_list()[i], &now.as_list()[i]);
  } else if (!is_same_scalar(before.to_json(), now.to_json())) {
    return fmt::format("{} was {:.120} and is {:.120}. If this is the same job, give the change by --opts", key,
                       before.to_json(), now.to_json());
  }
  for (const auto& [name, old_part, new_part] : parts) {
    if (auto change = first_change(*old_part, *new_part, key.empty() ? name : fmt::format("{}.{}", key, name)))
      return change;
  }
  return std::nullopt;
}

}  // namespace

JobIdentity JobIdentity::of(const Config& config, std::vector<uint32_t> train_marks,
                            const std::vector<uint32_t>& val_marks) {
  constexpr size_t kSample = 64;
  std::ranges::sort(train_marks);
  train_marks.erase(std::unique(train_marks.begin(), train_marks.end()), train_marks.end());
  train_marks.resize(std::min(train_marks.size(), kSample));
  return {settings_of(config).to_json(), fmt::format("{}", fmt::join(train_marks, " ")),
          val_marks.empty() ? "" : std::to_string(std::accumulate(val_marks.begin(), val_marks.end(), uint64_t{0}))};
}

std::optional<std::string> JobIdentity::difference(const Config& config, const std::vector<uint32_t>& train_marks,
                                                   bool keeps_global_batch) const {
  if (settings.empty()) return std::nullopt;
  const std::vector<std::string> sample = split(train_data, " ");
  const auto still_there = std::ranges::count_if(sample, [&](const std::string& mark) {
    return std::ranges::find(train_marks, parse_integer(mark).value_or(-1)) != train_marks.end();
  });
  if (2 * still_there < std::ssize(sample)) return "most of the pairs that it trained on are not in train_dataset";
  Value before = parse_yaml(settings, {"the checkpoint", ""}, LineNumbers::Hidden);
  for (const char* key : {"batch_size", "accumulate_steps"}) {
    if (keeps_global_batch) before.set(key, config[key]);
  }
  const Value now = settings_of(config);
  if (before[kTeacher].to_json() != now[kTeacher].to_json()) return "its teacher was not the model that this job names";
  return first_change(before, now, "");
}

}  // namespace dyseg
