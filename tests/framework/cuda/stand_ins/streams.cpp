// Streams, events and graphs. Capture follows "Creating a Graph Using Stream Capture" in the CUDA programming guide.
#include <algorithm>
#include <deque>
#include <memory>
#include <thread>
#include <vector>

#include "runtime.h"

namespace {

using Work = std::function<void()>;

/// After the first `count` tasks of a stream.
struct Place {
  bool reached() const;

  CUstream_st* stream = nullptr;
  int64_t count = 0;
};

struct Task {
  Work work;
  Place after = {};
};

struct Capture {
  cudaStream_t origin;
  cudaStreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  std::vector<Work> nodes = {};
  bool invalidated = false;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
struct CUstream_st {
  Place end() { return {this, done + std::ssize(queue)}; }

  std::deque<Task> queue;
  int64_t done = 0;
  std::shared_ptr<Capture> capture;
  int64_t captured = 0, joined = 0;  // Nodes that it has added, and those of them that the origin has waited for.
};

struct CUevent_st {
  bool timed;
  Place place = {};
  std::weak_ptr<Capture> capture = {};  // If it was last recorded in one. The place then counts nodes.
  bool is_captured = false;
  std::shared_ptr<double> time = nullptr;
};

struct CUgraph_st {
  std::vector<Work> nodes;
};

struct CUgraphExec_st {
  std::shared_ptr<std::vector<Work>> nodes;
};
// NOLINTEND(readability-identifier-naming)

namespace stand_in {
namespace {

struct Schedule {
  std::deque<CUstream_st> streams;
  int64_t finished_graphs = 0;
  double clock = 0;
  bool keeps_up = false;
};

Schedule& schedule() {
  static Schedule& only = *new Schedule;  // Static tensors outlive destructors.
  return only;
}

void run_next(CUstream_st& stream) {
  const Task task = std::move(stream.queue.front());
  stream.queue.pop_front();
  if (task.work) task.work();
  ++stream.done;
}

void run_side_streams() {
  for (CUstream_st& stream : schedule().streams) {
    while (&stream != main_stream() && !stream.queue.empty() && stream.queue.front().after.reached()) run_next(stream);
  }
}

void run_to(Place place) {  // NOLINT(misc-no-recursion)
  for (;;) {
    if (faults().side_streams_run_early) run_side_streams();
    if (place.reached()) return;
    const Place before = place.stream->queue.front().after;
    before.reached() ? run_next(*place.stream) : run_to(before);
  }
}

void catch_up(Place place) {
  set_device_memory_accessible(true);
  run_to(place);
  set_device_memory_accessible(false);
}

void wait_for(Place place) {
  ++counters().synchronizations;
  if (!faults().skips_synchronizations) catch_up(place);
}

/// An invalid call also invalidates the capture.
[[noreturn]] void spoil(Capture& capture, const std::string& reason, cudaError_t code) {
  capture.invalidated = true;
  throw Refusal{reason, code};
}

CUstream_st& usable(cudaStream_t stream) {
  if (stream == nullptr || stream == cudaStreamLegacy)
    throw Refusal{"the legacy stream is not ordered with the back end's", cudaErrorStreamCaptureUnsupported};
  if (stream->capture && stream->capture->invalidated)
    throw Refusal{"an earlier error has invalidated the capture", cudaErrorStreamCaptureInvalidated};
  return *stream;
}

void require_floating(const CUevent_st& event) {
  if (!event.is_captured) return;
  if (const auto capture = event.capture.lock()) capture->invalidated = true;
  throw Refusal{"the event was last recorded in a capture", cudaErrorCapturedEvent};
}

void wait_in_capture(CUstream_st& stream, const CUevent_st& event) {
  const auto events_capture = event.capture.lock();
  if (!event.is_captured)
    spoil(*stream.capture, "a capture depends on work outside it", cudaErrorStreamCaptureIsolation);
  if (!events_capture) throw Refusal{"the event's capture is over", cudaErrorCapturedEvent};
  if (stream.capture && stream.capture != events_capture)
    spoil(*stream.capture, "two captures would be merged", cudaErrorStreamCaptureMerge);
  stream.capture = events_capture;
  if (&stream == events_capture->origin) event.place.stream->joined = event.place.count;
}

}  // namespace

cudaStream_t main_stream() { return &schedule().streams.at(0); }
bool is_capturing(cudaStream_t stream) { return usable(stream).capture != nullptr; }
int64_t finished_graphs() { return schedule().finished_graphs; }
void keep_up() { schedule().keeps_up = true; }
void take_time(float milliseconds) { schedule().clock += milliseconds; }

void require_no_capture(const char* call) {
  for (const CUstream_st& stream : schedule().streams) {
    if (!stream.capture || stream.capture->mode == cudaStreamCaptureModeRelaxed) continue;
    if (stream.capture->mode == cudaStreamCaptureModeGlobal || stream.capture->thread == std::this_thread::get_id())
      spoil(*stream.capture, std::string(call) + " is not permitted during capture", cudaErrorStreamCaptureUnsupported);
  }
}

void wait_for_all_streams() {
  wait_for(main_stream()->end());
  for (CUstream_st& stream : schedule().streams) {
    if (!stream.queue.empty() && !faults().skips_synchronizations) catch_up(stream.end());
  }
}

void enqueue(cudaStream_t stream, std::function<void()> work) {
  if (usable(stream).capture) {
    ++stream->captured;
    return stream->capture->nodes.push_back(std::move(work));
  }
  stream->queue.push_back({std::move(work)});
  if (schedule().keeps_up) catch_up(stream->end());
}

}  // namespace stand_in

bool Place::reached() const { return stream == nullptr || stream->done >= count; }

using namespace stand_in;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = &schedule().streams.emplace_back();
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call([&] {
    if (is_capturing(stream))
      spoil(*stream->capture, "a capturing stream cannot be waited for", cudaErrorStreamCaptureUnsupported);
    require_no_capture("cudaStreamSynchronize");
    wait_for(stream->end());
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return call([&] {
    if (is_capturing(stream) || event->is_captured) return wait_in_capture(*stream, *event);
    if (!faults().skips_event_waits) stream->queue.push_back({nullptr, event->place});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{.timed = (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call([&] {
    *event = {event->timed, {stream, 0}, usable(stream).capture, is_capturing(stream), std::make_shared<double>()};
    if (event->timed && !event->is_captured) enqueue(stream, [time = event->time] { *time = schedule().clock; });
    event->place.count = event->is_captured ? stream->captured : stream->end().count;
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const cudaError_t status = call([&] {
    require_floating(*event);
    require_no_capture("cudaEventQuery");
  });
  return status != cudaSuccess || event->place.reached() ? status : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call([&] {
    require_floating(*event);
    require_no_capture("cudaEventSynchronize");
    wait_for(event->place);
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call([&] {
    for (cudaEvent_t event : {start, end}) {
      require_floating(*event);
      require(event->timed && event->time && event->place.reached(), "an event is not timed, or not reached");
    }
    ++counters().timings;
    *milliseconds = static_cast<float>(*end->time - *start->time);
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return call([&] {
    if (is_capturing(stream)) throw Refusal{"the stream is capturing already", cudaErrorIllegalState};
    stream->capture = std::make_shared<Capture>(Capture{stream, mode});
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  return call([&] {
    const std::shared_ptr<Capture> capture = stream->capture;
    if (!capture) throw Refusal{"the stream is not capturing", cudaErrorIllegalState};
    if (capture->origin != stream)
      spoil(*capture, "the capture began in another stream", cudaErrorStreamCaptureUnmatched);
    if (capture->mode != cudaStreamCaptureModeRelaxed && capture->thread != std::this_thread::get_id())
      throw Refusal{"the capture began on another thread", cudaErrorStreamCaptureWrongThread};
    bool all_joined = true;
    for (CUstream_st& member : schedule().streams) {
      if (member.capture != capture) continue;
      all_joined = all_joined && (&member == stream || member.joined == member.captured);
      member.capture = nullptr;
      member.captured = member.joined = 0;
    }
    if (capture->invalidated) throw Refusal{"the capture was invalidated", cudaErrorStreamCaptureInvalidated};
    if (!all_joined) throw Refusal{"a stream has not joined the origin again", cudaErrorStreamCaptureUnjoined};
    ++counters().captures;
    counters().graph_nodes = std::ssize(capture->nodes);
    *graph = new CUgraph_st{std::move(capture->nodes)};
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {  // NOLINT(google-runtime-int)
  return call([&] {
    if (graph == nullptr || faults().refuses_graphs) throw Refusal{"the graph cannot be instantiated"};
    *executable = new CUgraphExec_st{std::make_shared<std::vector<Work>>(graph->nodes)};
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return call([&] {
    if (is_capturing(stream))
      spoil(*stream->capture, "a graph's launch cannot be captured", cudaErrorStreamCaptureUnsupported);
    ++counters().graph_launches;
    enqueue(stream, [nodes = executable->nodes] {
      for (const Work& node : *nodes) node();
      ++schedule().finished_graphs;
    });
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
