#include <algorithm>
#include <map>

#include <nlohmann/json.hpp>

#include <dyseg/engine/benchmark.h>
#include <dyseg/engine/progress.h>
#include <dyseg/engine/train_plan.h>
#include <dyseg/engine/train_step.h>
#include <dyseg/framework/log.h>
#include <dyseg/framework/op_scopes.h>
#include <dyseg/framework/text.h>

namespace dyseg {
namespace {

using TimesByName = std::map<std::string, LayerTime>;

std::vector<LayerTime> slowest_first(const TimesByName& times) {
  std::vector<LayerTime> sorted;
  for (const auto& [name, time] : times) sorted.push_back({name, time.forward, time.backward});
  std::sort(sorted.begin(), sorted.end(), [](const auto& a, const auto& b) { return a.total() > b.total(); });
  return sorted;
}

/// Calls `work` with 0 up to repeats + 1.
BenchmarkResult measure(const BenchmarkOptions& options, int64_t images, const std::function<void(int64_t)>& work) {
  BenchmarkResult result;
  result.images = images;
  if (options.device == Device::meta()) {
    work(0);
    const Tally tally;
    work(1);
    result.work = tally.count();
    result.peak_tensor_bytes = memory_stats(options.device).peak_allocated;
    return result;
  }
  for (int64_t i = 0; i <= options.repeats; ++i) {
    const Stopwatch clock;
    work(i);
    synchronize(options.device);
    if (i > 0) result.seconds.push_back(clock.seconds());
  }
  result.peak_tensor_bytes = memory_stats(options.device).peak_allocated;

  TimesByName layers;
  TimesByName ops;
  const Profiler profiler(options.device, [&](const Context& where, Phase phase, double seconds) {
    for (LayerTime* time : {&layers[phase == Phase::Update ? where.op : where.describe()], &ops[where.op]}) {
      (phase == Phase::Forward ? time->forward : time->backward) += seconds;
    }
  });
  work(options.repeats + 1);
  result.layers = slowest_first(layers);
  result.ops = slowest_first(ops);
  return result;
}

double count_multiply_adds(const ModelCard& card, const Shape& images, bool training) {
  const Model model(card, Device::meta());
  model.network->set_training(training);
  double total = 0;
  const PlainOps plain;
  const OpObserver observer([&](const Op& op, const Tensor& output) {
    if (std::string_view(op.name()) != "conv2d") return;
    const int passes = !training ? 1 : op.inputs()[0].requires_grad() ? 3 : 2;
    total += static_cast<double>(passes * output.count() * op.inputs()[1].shape().stride(0));
  });
  (*model.network)(empty(images, Device::meta()));
  return total;
}

void log_table(const char* heading, const std::vector<LayerTime>& rows) {
  double total = 0;
  for (const LayerTime& row : rows) total += row.total();
  std::string table = fmt::format("\n  {:>6}  {:>10}  {:>11}", "share", "forward ms", "backward ms");
  for (const LayerTime& row : rows) {
    table += fmt::format("\n  {:>5.1f}%  {:>10.2f}  {:>11.2f}  {}", 100 * row.total() / total, 1000 * row.forward,
                         1000 * row.backward, row.name);
  }
  if (!rows.empty()) log_info("{}:{}", heading, table);
}

void log_work(const WorkCount& work) {
  std::vector<std::pair<std::string, Traffic>> rows(work.kernels.begin(), work.kernels.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.bytes; });
  std::string table = fmt::format("\n  {:>8}  {:>9}", "launches", "MB");
  for (const auto& [name, traffic] : rows)
    table += fmt::format("\n  {:>8}  {:>9.1f}  {}", traffic.launches, 1e-6 * static_cast<double>(traffic.bytes), name);
  log_info("By kernel:{}", table);
  const Traffic kernels = work.all_kernels();
  log_info("A repeat has {} launches. {} are convolutions and products, and the others move {:.2f} GB.",
           kernels.launches + work.products.launches, work.products.launches,
           1e-9 * static_cast<double>(kernels.bytes));
}

}  // namespace

BenchmarkResult run_benchmark(const Config& config, const BenchmarkOptions& options) {
  const std::string& work = options.work;
  if (work != "train" && work != "infer" && work != "load") {
    throw InputError("--work must be train, infer or load, found '{}'", work);
  }
  const RandomKey key(0);
  const Model model(ModelCard::from_config(config), options.device);
  const int64_t batch_size = batch_size_of(config);
  const DataCheck check(config, {config.require(kTrainSet).key(), kUnlabeledSet}, true);
  check.require_sound();
  const CheckedSet& data = check[kTrainSet];
  const auto& dataset = data.dataset;
  const Batches batches(dataset, batch_size, key);
  if (work == "load") {
    set_thread_count(1);
    const PixelFeed feed(dataset->transforms(), dataset->facts().channels, options.device);
    return measure(options, batch_size, [&](int64_t i) { feed(batches.at(i).images); });
  }

  const bool training = work == "train";
  const Shape shape = batches.at(0).images.shape().with(0, training ? batch_size : 1);
  const auto recomputed = training
                              ? plan_training(config, model.card, check, options.device, options.workers).recomputed
                              : std::set<std::string>();
  model.network->set_training(training);
  BenchmarkResult result;
  if (training) {
    TrainStep step(config, model, *dataset, data.survey.class_weights());
    step.initialize(key);
    const Recompute recompute(recomputed);
    Loader loader(open_streams(step, check, batch_size, key), 0, options.repeats + 2, options.workers);
    // The run's last steps, by which every loss term has started.
    const int64_t first = std::max<int64_t>(config.count("iters") - options.repeats - 2, 0);
    result = measure(options, shape[0], [&](int64_t i) { step.run(loader.next(), first + i, key); });
  } else {
    model.network->initialize(options.device, key);
    const NoGrad no_grad;
    const Tensor image = full(shape, 0.5, options.device);
    result = measure(options, 1, [&](int64_t /*i*/) { argmax((*model.network)(image).front()); });
  }
  if (!training || config["semi_supervised"].is_null())
    result.multiply_adds = count_multiply_adds(model.card, shape, training);
  return result;
}

void BenchmarkResult::log() const {
  log_table("By layer", layers);
  log_table("By op", ops);
  if (work) log_work(*work);
  if (seconds.empty())
    return log_info("Tensors peaked at {}, without cuDNN's workspaces.", format_bytes(peak_tensor_bytes));
  std::vector<double> sorted = seconds;
  std::sort(sorted.begin(), sorted.end());
  const double median = (sorted[sorted.size() / 2] + sorted[(sorted.size() - 1) / 2]) / 2;
  log_info("Median {:.4f} s of {} repeats ({:.4f} to {:.4f}): {:.2f} images/s. Tensors peaked at {}.", median,
           sorted.size(), sorted.front(), sorted.back(), static_cast<double>(images) / median,
           format_bytes(peak_tensor_bytes));
  if (multiply_adds > 0)
    log_info("Direct convolutions would need {:.0f} GFLOP/s for that.", 2e-9 * multiply_adds / median);
}

std::string BenchmarkResult::to_json() const {
  using Json = nlohmann::ordered_json;
  Json json{{"seconds", seconds},
            {"images", images},
            {"multiply_adds", multiply_adds},
            {"peak_tensor_bytes", peak_tensor_bytes},
            {"layers", Json::array()}};
  for (const LayerTime& layer : layers)
    json["layers"].push_back({{"name", layer.name}, {"forward", layer.forward}, {"backward", layer.backward}});
  if (work) {
    json["launches"] = work->all_kernels().launches + work->products.launches;
    json["kernel_bytes"] = work->all_kernels().bytes;
    for (const auto& [name, traffic] : work->kernels)
      json["kernels"].push_back({{"name", name}, {"launches", traffic.launches}, {"bytes", traffic.bytes}});
  }
  return json.dump();
}

}  // namespace dyseg
