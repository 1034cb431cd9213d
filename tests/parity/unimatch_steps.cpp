// unimatch_steps CONFIG FILE: runs the job's steps, and writes what a peer needs to repeat them, and what they gave.
#include <dyseg/engine/train/train_step.h>
#include <dyseg/engine/weights/pretrained.h>

namespace dyseg {

static void write_steps(const Config& config, const std::string& path) {
  const DataCheck data(config, {kTrainSet, kUnlabeledSet}, false);
  const Model model(ModelCard::from_config(config), Device::cpu());
  const Dataset& labeled = *data[kTrainSet].dataset;
  TrainStep step(config, model, labeled, {});
  const RandomKey key(0);
  step.initialize(key);
  Pretrained(config["model"]).load_into(model, labeled.transforms().final_normalization(3));
  step.method().restart_average();
  const std::vector<Batches> streams = open_streams(step, data, config.images_per_step(), key);

  WeightFile file;
  const auto keep = [&](const std::string& name, const Tensor& x) {
    file.tensors[name] = cast(x.detach(), DType::Float32).clone();
  };
  for (int64_t n = 0; n < config.count("iters"); ++n) {
    std::vector<Batch> batches;
    for (const Batches& stream : streams) {
      const std::string name = fmt::format("{}/stream{}/", n, batches.size());
      const Batch& batch = batches.emplace_back(stream.at(n));
      keep(name + "images", batch.images);
      keep(name + "labels", batch.labels);
      if (batch.strong_images.defined()) keep(name + "strong", batch.strong_images);
    }
    int view = -1;
    const OpObserver observer([&](const Op& op, const Tensor& output) {
      const std::string where = Context::current().describe();
      if (where == "cut_mix" && output.rank() == 4) {
        keep(fmt::format("{}/view{}/pasted", n, ++view), compare(output, Comparison::NotEqual, op.inputs()[0]));
      } else if (where == "multiply" && output.rank() == 4 && op.inputs()[0].requires_grad()) {
        keep(fmt::format("{}/view{}/factors", n, view), op.inputs()[1]);
      }
    });
    const StepResult result = step.run(batches, n, key);
    keep(fmt::format("{}/loss", n), result.loss);
    for (const auto& [name, figure] : result.figures) keep(fmt::format("{}/{}", n, name), figure);
    for (const auto& [name, tensor] : step.method().average()->network->state())
      keep(fmt::format("{}/teacher/{}", n, name), tensor);
  }
  write_safetensors(path, file);
}

}  // namespace dyseg

int main(int count, char** words) try {
  if (count != 3) return 2;
  dyseg::write_steps(dyseg::Config(words[1]), words[2]);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
