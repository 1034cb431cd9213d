// What a config's `optimizer` says besides the rule itself: which tensors learn how fast, and how gradients are
// clipped.
#pragma once

#include <memory>

#include <dyseg/framework/options.h>
#include <dyseg/ops/optimizer.h>

namespace dyseg {

class UpdateRecipe {
 public:
  /// The keys that every optimizer takes.
  static std::vector<Option> declared();

  /// Tensors that share a rate and a decay.
  struct Group {
    NamedTensors parameters;
    std::shared_ptr<Optimizer> optimizer;
    double rate_factor;
  };

  UpdateRecipe(const Value& optimizer, const NamedTensors& parameters);

  const std::vector<Group>& groups() const { return groups_; }
  /// Of entries that have no effect.
  const std::vector<std::string>& warnings() const { return warnings_; }
  void clip_gradients() const;

 private:
  void read_clipping(const Value& config, const std::vector<NamedTensors>& by_entry);

  std::vector<Group> groups_;
  std::vector<std::string> warnings_;
  std::vector<NamedTensors> clipped_together_;
  std::function<void(const NamedTensors&)> clip_;
};

}  // namespace dyseg
