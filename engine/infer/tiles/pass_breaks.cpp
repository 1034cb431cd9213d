#include <dyseg/engine/infer/tiles/tile_passes.h>

namespace dyseg {

PassBreaks::PassBreaks(const Trace& trace, const std::vector<Reach>& reaches, const std::vector<bool>& is_plane,
                       int64_t most_halo)
    : trace_(trace), reads_(trace.steps.size()), last_read_(trace.shapes.size()) {
  const auto image_width = static_cast<double>(trace.shapes[Trace::kInput][3]);
  for (size_t s = 0; s < trace.steps.size(); ++s) {
    const Trace::Step& step = trace.steps[s];
    for (size_t i = 0; i < step.inputs.size() && is_plane[step.output]; ++i) {
      const int value = step.inputs[i];
      if (value == Trace::kAbsent || !is_plane[value]) continue;
      const Box source = reaches[s].source(i, {step.call.output[2] / 2, step.call.output[3] / 2, 1, 1}).value_or(Box{});
      if (source.empty()) continue;
      reads_[s].push_back({value, static_cast<double>(source.width - 1) / 2 * image_width /
                                      static_cast<double>(trace.shapes[value][3])});
      last_read_[value] = s;
    }
  }
  std::vector<double> halos(trace.shapes.size());
  size_t halfway = 0;  // The first step of this pass whose halo is half of the most.
  for (size_t s = 0; s < trace.steps.size(); ++s) {
    double& own = halos[trace.steps[s].output];
    for (const auto& [value, halo] : reads_[s]) own = std::max(own, halos[value] + halo);
    if (halfway == 0 && 2 * own >= static_cast<double>(most_halo)) halfway = s + 1;
    if (own <= static_cast<double>(most_halo) || halfway > s) continue;
    s = *steps_.insert(cheapest_between(halfway, s)).first - 1;
    halfway = 0;
    std::ranges::fill(halos, 0);
  }
}

std::vector<int> PassBreaks::planes_across(size_t step) const {
  std::vector<int> planes;
  for (size_t s = 0; s < step; ++s) {
    if (last_read_[trace_.steps[s].output] >= step) planes.push_back(trace_.steps[s].output);
  }
  return planes;
}

size_t PassBreaks::cheapest_between(size_t first, size_t last) const {
  std::pair best(INT64_MAX, last);
  for (size_t step = first; step <= last; ++step) {
    int64_t values = 0;
    for (const int plane : planes_across(step)) values += trace_.shapes[plane].count();
    if (values <= best.first) best = {values, step};
  }
  return best.second;
}

}  // namespace dyseg
