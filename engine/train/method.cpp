#include <dyseg/engine/train/method.h>
#include <dyseg/engine/weights/weight_loading.h>
#include <dyseg/ops/optim/all_tensors.h>

namespace dyseg {

std::vector<Option> Method::with_common_options(std::vector<Option> own) {
  using enum Option::Type;
  own.insert(own.begin(),
             Option("unlabeled_dataset", Any,
                    "a Dataset whose train_path is a list or a folder; what it leaves out is train_dataset's"));
  own.push_back(Option("num_classes", Integer, "a job takes the data set's").at_least(1));
  own.push_back(Option("ignore_index", Integer, "a job takes the data set's").within(INT32_MIN, INT32_MAX));
  own.push_back(Option("iters", Integer, "a job takes its own").at_least(1));
  return own;
}

void Method::follow(const Model& segmenter, bool wanted) {
  segmenter_ = &segmenter;
  if (!wanted && !teacher_decay()) return;
  average_ = std::make_unique<Model>(segmenter.card, segmenter.device);
  average_->network->set_training(false);
  average_->network->set_stop_gradient(true);
}

void Method::restart_average() const {
  if (average_) average_->network->load(segmenter_->network->state(), average_->device);
}

// Until the decay holds it back, the average is a plain mean. PaddleSeg's counts the first values too, unlike a
// teacher.
void Method::finish_step(int64_t step) const {
  constexpr double kDecayOfPaddleSeg = 0.999;
  if (!average_) return;
  const auto count = static_cast<double>(step + (teacher_decay() ? 1 : 2));
  const double share = std::max(1 / count, 1 - teacher_decay().value_or(kDecayOfPaddleSeg));
  move_towards(average_->network->state(), segmenter_->network->state(), static_cast<float>(share));
}

NamedTensors Method::state() {
  NamedTensors state;
  for (const Trainee* trainee : own_trainees()) {
    state.merge(trainee->network().state());
    state.merge(trainee->optimizer_state());
  }
  return state;
}

void Method::take_state(NamedTensors& stored) {
  const auto first_word = [](const std::string& name) { return name.substr(0, name.find('.')); };
  const auto refuse = [](const char* article, const std::string& network) {
    throw InputError(
        "the checkpoint has {} {}, unlike the job. To start a new run from its weights, set model.pretrained.", article,
        network);
  };
  for (Trainee* trainee : own_trainees()) {
    const NamedTensors needed = trainee->network().state();
    const std::string word = first_word(needed.begin()->first);
    NamedTensors own;
    NamedTensors weights;
    for (auto entry = stored.lower_bound(word + "."); entry != stored.end() && first_word(entry->first) == word;) {
      NamedTensors& part = needed.contains(entry->first) ? weights : own;
      part.insert(stored.extract(entry++));
    }
    if (weights.empty()) refuse("no", word);
    load_strictly(trainee->network(), std::move(weights), segmenter_->device, "the " + word);
    trainee->load_optimizer_state(std::move(own));
  }
  std::set<std::string> words;
  for (const auto& [name, parameter] : segmenter_->network->parameters()) words.insert(first_word(name));
  for (const auto& [name, tensor] : stored) {
    if (!words.contains(first_word(name))) refuse("a", first_word(name));
  }
}

}  // namespace dyseg
