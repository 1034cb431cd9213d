#include <algorithm>
#include <map>

#include <nlohmann/json.hpp>

#include <dyseg/engine/infer/forward_pass.h>
#include <dyseg/engine/jobs/benchmark.h>
#include <dyseg/engine/support/progress.h>
#include <dyseg/engine/train/train_plan.h>
#include <dyseg/engine/train/train_step.h>
#include <dyseg/framework/device.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/memory/observer.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

using TimesByName = std::map<std::string, LayerTime>;

std::vector<LayerTime> slowest_first(const TimesByName& times) {
  std::vector<LayerTime> sorted;
  for (const auto& [name, time] : times) sorted.push_back({name, time.forward, time.backward});
  std::sort(sorted.begin(), sorted.end(), [](const auto& a, const auto& b) { return a.total() > b.total(); });
  return sorted;
}

using Work = std::function<void(int64_t repeat)>;

int64_t warm_ups(const BenchmarkOptions& options) {
  if (options.device != Device::cpu()) return ForwardPass::kRunsToSettle;
  return options.work == "infer" && options_of(options.device).precision == Precision::Bf16
             ? ForwardPass::kFirstRuns + 1
             : 1;
}

/// That measure() may ask for.
int64_t most_repeats(const BenchmarkOptions& options) {
  return warm_ups(options) +
         (options.device.kind == Device::Kind::Cuda ? 2 * options.repeats + 3 : options.repeats + 1);
}

WorkCount count(const std::function<void()>& repeat) {
  LaunchCounter counter;
  repeat();
  return counter.count();
}

/// Times ops, backward functions and updates. Work inside other work counts with the outer. It waits for the device
/// around each, so a GPU runs slower than it would otherwise.
class Profiler : Observer {
 public:
  explicit Profiler(Device device) : device_(device) {}

  TimesByName layers, ops;

 private:
  void on_work_start() override {
    if (depth_++ > 0) return;
    synchronize(device_);
    clock_ = {};
  }

  void on_work_end(Phase phase) override {
    if (--depth_ > 0) return;
    try {
      synchronize(device_);
    } catch (const Error&) {
      return;  // A device's error is sticky, so the next call reports it.
    }
    const double seconds = clock_.seconds();
    const Context& where = Context::current();
    for (LayerTime* time : {&layers[phase == Phase::Update ? where.op : where.describe()], &ops[where.op]})
      (phase == Phase::Forward ? time->forward : time->backward) += seconds;
  }

  Device device_;
  Stopwatch clock_;
  int depth_ = 0;
};

void profile(Device device, const std::function<void()>& repeat, BenchmarkResult& result) {
  Profiler profiler(device);
  repeat();
  result.layers = slowest_first(profiler.layers);
  result.ops = slowest_first(profiler.ops);
}

double seconds_of(Device device, int64_t repeats, const std::function<void()>& repeat) {
  synchronize(device);
  const Stopwatch clock;
  for (int64_t i = 0; i < repeats; ++i) repeat();
  synchronize(device);
  return clock.seconds() / static_cast<double>(repeats);
}

/// A graph hides its contents, so they are counted and timed without one.
void look_inside(Device gpu, const std::function<void()>& repeat, BenchmarkResult& result) {
  result.from_host = count(repeat);
  const ComputeOptions given = options_of(gpu);
  ComputeOptions eager = given;
  eager.path = std::min(given.path, GpuPath::Eager);
  configure(gpu, eager);
  result.work = count(repeat);
  profile(gpu, repeat, result);
  configure(gpu, given);
}

BenchmarkResult measure(const BenchmarkOptions& options, int64_t images, const Work& work) {
  const Device device = options.device;
  const bool on_gpu = device.kind == Device::Kind::Cuda;
  int64_t next = 0;
  const auto repeat = [&] { work(next++); };
  BenchmarkResult result;
  result.images = images;
  while (next < warm_ups(options)) repeat();
  if (on_gpu) reset_peak_memory(device);
  for (int64_t i = 0; i < options.repeats && device != Device::meta(); ++i)
    result.seconds.push_back(seconds_of(device, 1, repeat));
  if (on_gpu) result.sustained_seconds = seconds_of(device, options.repeats, repeat);
  result.peak_tensor_bytes = memory_stats(device).peak_allocated;
  result.peak_reserved_bytes = memory_stats(device).peak_reserved;
  if (on_gpu) look_inside(device, repeat, result);
  if (device == Device::cpu()) profile(device, repeat, result);
  if (device == Device::meta()) result.work = count(repeat);
  return result;
}

double count_multiply_adds(const ModelCard& card, const Shape& images, bool training) {
  const Model model(card, Device::meta());
  model.network->set_training(training);
  double total = 0;
  const PlainOps plain;
  const OpObserver observer([&](const Op& op, const Tensor& output) {
    const OpCall call = op.call(output);
    if (call.op == nullptr || call.op->cost == nullptr) return;
    const int passes = !training ? 1 : op.inputs()[0].requires_grad() ? 3 : 2;
    total += static_cast<double>(passes * output.count() * call.op->cost(call));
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
  const auto percent = [](size_t part, size_t whole) {
    return 100 * static_cast<double>(part) / static_cast<double>(std::max<size_t>(whole, 1));
  };
  std::string table = fmt::format("\n  {:>8}  {:>9}  {:>4}", "launches", "MB", "wide");
  for (const auto& [name, traffic] : rows) {
    table += fmt::format("\n  {:>8}  {:>9.1f}  {:>3.0f}%  {}", traffic.launches,
                         1e-6 * static_cast<double>(traffic.bytes), percent(traffic.wide_bytes, traffic.bytes), name);
  }
  log_info("By kernel:{}", table);
  const Traffic all = work.all_kernels();
  log_info("A repeat has {} launches. {} are convolutions and products, and the others move {:.2f} GB.",
           work.launches(), work.products, 1e-9 * static_cast<double>(all.bytes));
  log_info("{:.1f}% of that moves in 16-byte accesses, and {:.1f}% only changes its type.",
           percent(all.wide_bytes, all.bytes), percent(work.conversion_bytes(), all.bytes));
  if (work.attention_passes > 0)
    log_info("{} of {} passes of attention are fused.", work.fused_attention_passes, work.attention_passes);
}

}  // namespace

BenchmarkResult run_benchmark(const Config& config, const BenchmarkOptions& options) {
  const std::string& work = options.work;
  if (work != "train" && work != "infer" && work != "load") {
    throw InputError("--work must be train, infer or load, found '{}'", work);
  }
  const RandomKey key(0);
  const Model model(ModelCard::from_config(config), options.device);
  const int64_t batch_size = config.images_per_step();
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
                              : Recompute::Choice();
  model.network->set_training(training);
  BenchmarkResult result;
  if (training) {
    TrainStep step(config, model, *dataset, data.survey.class_weights());
    step.initialize(key);
    step.recompute(recomputed);
    Loader loader(open_streams(step, check, batch_size, key), 0, most_repeats(options), options.workers);
    // The run's last steps, by which every loss term has started.
    const int64_t first = std::max<int64_t>(config.count("iters") - most_repeats(options), 0);
    result = measure(options, shape[0], [&](int64_t i) { step.run(loader.next(), first + i, key); });
  } else {
    model.network->initialize(options.device, key);
    ForwardPass forward(model);
    const Tensor image = full(shape, 0.5, options.device);
    result = measure(options, 1, [&](int64_t /*i*/) { forward.labels(image); });
  }
  if (!training || config["semi_supervised"].is_null())
    result.multiply_adds = count_multiply_adds(model.card, shape, training);
  return result;
}

void BenchmarkResult::log() const {
  log_table("By layer", layers);
  log_table("By op", ops);
  if (work) log_work(*work);
  if (from_host) {
    log_info("For that, the host makes {} graph launch{} and {} others. Without waits, a repeat takes {:.4f} s.",
             from_host->graph_launches, from_host->graph_launches == 1 ? "" : "es", from_host->launches(),
             sustained_seconds);
  }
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
    json["launches"] = work->launches();
    json["kernel_bytes"] = work->all_kernels().bytes;
    json["wide_bytes"] = work->all_kernels().wide_bytes;
    json["conversion_bytes"] = work->conversion_bytes();
    json["attention_passes"] = work->attention_passes;
    json["fused_attention_passes"] = work->fused_attention_passes;
    for (const auto& [name, traffic] : work->kernels) {
      json["kernels"].push_back({{"name", name},
                                 {"launches", traffic.launches},
                                 {"bytes", traffic.bytes},
                                 {"wide_bytes", traffic.wide_bytes}});
    }
  }
  if (from_host) {
    json["sustained_seconds"] = sustained_seconds;
    json["peak_reserved_bytes"] = peak_reserved_bytes;
    json["graph_launches"] = from_host->graph_launches;
    json["launches_beside_graph"] = from_host->launches();
  }
  return json.dump();
}

}  // namespace dyseg
