#include <algorithm>

#include <dyseg/engine/weights/model_file.h>

namespace dyseg {
namespace {

class Ensemble : public SegmentationModel {
 public:
  explicit Ensemble(const std::vector<Model>& members) : members_(members) {
    for (size_t i = 0; i < members.size(); ++i) adopt(std::to_string(i), members[i].network);
    set_training(false);
  }

  /// Each member's thresholds are in its logits.
  std::vector<Logits> operator()(const Tensor& image) const override {
    std::vector<Logits> sums;
    for (const Model& member : members_) {
      const std::vector<Logits> own = member.task->own_of((*member.network)(image));
      for (size_t i = 0; i < own.size(); ++i) {
        if (i == sums.size()) {
          sums.push_back({to_float32(own[i].coarse), image, own[i].align_corners});
        } else if (member.card.model.to_json() == members_[0].card.model.to_json() &&
                   sums[i].coarse.shape() == own[i].coarse.shape()) {
          sums[i].coarse = sums[i].coarse + to_float32(own[i].coarse);
        } else {
          sums[i].coarse = sums[i].full_size() + own[i].full_size();
        }
      }
    }
    for (Logits& sum : sums) sum.coarse = sum.coarse / static_cast<float>(members_.size());
    return sums;
  }

  int64_t output_count() const override { return members_[0].network->output_count(); }
  int64_t num_classes() const override { return members_[0].network->num_classes(); }
  int64_t in_channels() const override { return members_[0].network->in_channels(); }
  std::vector<std::string> classifiers() const override { return {}; }

 private:
  std::vector<Model> members_;
};

/// All that must be the same, each with its name.
std::vector<std::pair<std::string, std::string>> terms_of(const Model& model) {
  const ModelCard& card = model.card;
  return {{"class names", card.to_metadata().at("class_names")},
          {"channels", std::to_string(model.network->in_channels())},
          {"value_range", card.range.to_json()},
          {"way of reading files", card.form.to_json()},
          {"transforms", card.transforms.to_json()},
          {"task", model.task->layout().name() + card.test_config["task"].to_json()}};
}

ModelCard common_card(const std::vector<Model>& members, const std::vector<std::string>& paths) {
  ModelCard card = members.at(0).card;
  card.test_config.erase("thresholds");
  for (size_t i = 1; i < members.size(); ++i) {
    const auto first = terms_of(members[0]);
    const auto own = terms_of(members[i]);
    if (const auto [a, b] = std::ranges::mismatch(first, own); a != first.end())
      throw InputError("{} and {} cannot make an ensemble, as they differ in their {}: {:.200} and {:.200}", paths[0],
                       paths[i], a->first, a->second, b->second);
    if (!members[i].card.tuned_on.empty()) card.tuned_on += " " + members[i].card.tuned_on;
  }
  return card;
}

}  // namespace

Model::Model(const std::vector<Model>& members, const std::vector<std::string>& paths)
    : card(common_card(members, paths)),
      network(std::make_shared<Ensemble>(members)),
      task(card.build_task(network->num_classes())),
      device(members[0].device) {}

}  // namespace dyseg
