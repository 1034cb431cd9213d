#include <algorithm>

#include <dyseg/engine/train/freezing.h>
#include <dyseg/framework/options.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

bool is_within(const std::string& tensor, const std::string& part) { return (tensor + ".").starts_with(part + "."); }

/// Names what there is at the first word of `part` that leads nowhere.
[[noreturn]] void refuse(const Value& part, const NamedTensors& state) {
  std::string above;
  for (const std::string& word : split(part.as_text(), ".")) {
    if (std::ranges::none_of(state, [&](const auto& entry) { return entry.first.starts_with(above + word + "."); }))
      break;
    above += word + ".";
  }
  std::set<std::string> found;
  for (const auto& [name, tensor] : state) {
    if (name.starts_with(above)) found.insert(name.substr(0, name.find('.', above.size())));
  }
  const std::vector<std::string> names(found.begin(), found.end());
  part.fail("the model has no part '{}'.{} There it has {}.", part.as_text(), suggest(part.as_text(), names),
            join(names, 30));
}

}  // namespace

Freezing::Freezing(const Value& config, Module& network) : network_(network) {
  if (config.is_null()) return;
  Value parts = config;
  if (config.kind() == Value::Kind::Map) {
    using enum Option::Type;
    const Options options("freeze", {Option("parts", Any, ""), Option("iters", Integer, "").optional().at_least(0)},
                          config);
    parts = options["parts"];
    if (options.has("iters")) steps_ = options.integer("iters");
  }
  const NamedTensors state = network.state();
  for (const Value& part : parts.kind() == Value::Kind::List ? parts.as_list() : std::vector{parts}) {
    const auto is_chosen = [&](const auto& entry) { return is_within(entry.first, part.as_text()); };
    if (std::ranges::none_of(state, is_chosen)) refuse(part, state);
    for (const auto& entry : state) {
      if (is_chosen(entry)) tensors_.insert(entry.first);
    }
  }
  // What the model itself holds must not thaw with the rest.
  for (const std::string& name : network.frozen_tensors()) tensors_.erase(name);
  bool learns = false;
  for (const auto& [name, parameter] : network.parameters()) {
    if (!parameter.requires_grad()) tensors_.erase(name);
    learns |= parameter.requires_grad() && !tensors_.contains(name);
  }
  if (!learns) config.fail("that leaves nothing to train");
}

bool Freezing::prepare(int64_t step) {
  const bool freezes = !tensors_.empty() && step < steps_;
  if (std::exchange(is_frozen_, freezes) != freezes) network_.set_frozen(freezes, tensors_);
  return freezes;
}

std::string Freezing::describe() const {
  if (tensors_.empty()) return "";
  return fmt::format("{} of the model's {} tensors are frozen{}.", tensors_.size(), network_.state().size(),
                     steps_ == INT64_MAX ? "" : fmt::format(" for the first {} iterations", steps_));
}

}  // namespace dyseg
