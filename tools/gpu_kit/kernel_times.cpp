// Lists, at a program's exit, how long the kernels of its last CUDA graph took in one launch. The driver loads this
// library if CUDA_INJECTION64_PATH names it.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include <cupti.h>
#include <cxxabi.h>

namespace {

struct Total {
  double nanoseconds = 0, runs = 0;
};

struct LastGraph {
  std::mutex mutex;
  uint32_t id = 0;
  std::set<uint32_t> launches;
  std::map<std::string, Total> kernels;
};

LastGraph& last_graph() {
  static auto& only = *new LastGraph;  // CUPTI's thread may outlive destructors.
  return only;
}

void count(const CUpti_ActivityKernel9& kernel) {
  LastGraph& graph = last_graph();
  const std::lock_guard lock(graph.mutex);
  if (kernel.graphId == 0 || kernel.graphId < graph.id) return;
  if (kernel.graphId > graph.id) {
    graph.id = kernel.graphId;
    graph.launches.clear();
    graph.kernels.clear();
  }
  graph.launches.insert(kernel.correlationId);
  Total& total = graph.kernels[kernel.name];
  total = {total.nanoseconds + static_cast<double>(kernel.end - kernel.start), total.runs + 1};
}

void give_buffer(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  constexpr size_t kWords = 1 << 19;
  *buffer = reinterpret_cast<uint8_t*>(new uint64_t[kWords]);
  *bytes = kWords * sizeof(uint64_t);
  *most_records = 0;
}

void take_buffer(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*bytes*/, size_t used) {
  const std::unique_ptr<uint64_t[]> owner(reinterpret_cast<uint64_t*>(buffer));
  CUpti_Activity* record = nullptr;
  while (cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS) {
    // Later versions of the record only add fields at its end.
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) count(*reinterpret_cast<CUpti_ActivityKernel9*>(record));
  }
}

void print_times() {
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  LastGraph& graph = last_graph();
  const std::lock_guard lock(graph.mutex);
  std::vector<std::pair<std::string, Total>> rows(graph.kernels.begin(), graph.kernels.end());
  std::ranges::sort(rows, std::greater(), [](const auto& row) { return row.second.nanoseconds; });
  const auto launches = static_cast<double>(graph.launches.size());
  std::printf("Kernels of the last graph, over %.0f launches:\n", launches);
  for (const auto& [symbol, total] : rows) {
    const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                      std::free);
    std::printf("%10.1f us %6.0f x  %.200s\n", total.nanoseconds / launches / 1000, total.runs / launches,
                name ? name.get() : symbol.c_str());
  }
}

}  // namespace

extern "C" int InitializeInjection() {  // NOLINT(readability-identifier-naming)
  const bool started = cuptiActivityRegisterCallbacks(give_buffer, take_buffer) == CUPTI_SUCCESS &&
                       cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) == CUPTI_SUCCESS;
  if (started) return std::atexit(print_times) == 0 ? 1 : 0;
  std::fputs("kernel_times: CUPTI did not start\n", stderr);
  return 0;
}
