#include <dyseg/data/planes/field.h>
#include <dyseg/engine/infer/tiles/tile_passes.h>

namespace dyseg {
namespace {

constexpr int kNever = INT32_MAX;
/// A result that reads no plane is one all the same if it has more pixels, as an enlarged average has.
constexpr int64_t kLargestWhole = 4096;

Box around_both(const Box& a, const Box& b) {
  if (a.empty() || b.empty()) return a.empty() ? b : a;
  return Box::between({std::min(a.top, b.top), std::min(a.left, b.left)},
                      {std::max(a.bottom(), b.bottom()), std::max(a.right(), b.right())});
}

}  // namespace

Box TilePlace::share_of(Size2 plane) const {
  const auto edge = [&](int64_t step, int64_t extra) {
    return Size2(plane.height * (index.height + step) / count.height + extra,
                 plane.width * (index.width + step) / count.width + extra);
  };
  return Box::between(edge(0, 0), edge(1, margin)) & Box::of(plane);
}

TilePasses::TilePasses(const TracedPass& pass, std::optional<int64_t> most_halo)
    : trace_(pass.trace), obstacle_(trace_.obstacle()) {
  if (!obstacle_.empty()) return;
  for (const Trace::Step& step : trace_.steps)
    reaches_.push_back(step.call.op->reach == nullptr ? Reach() : step.call.op->reach(step.call));
  obstacle_ = assign_roles();
  if (!obstacle_.empty()) return;
  if (most_halo) {
    std::vector<bool> is_plane(roles_.size());
    std::transform(roles_.begin(), roles_.end(), is_plane.begin(), [](Role role) { return role == Role::Plane; });
    const PassBreaks breaks(trace_, reaches_, is_plane, *most_halo);
    assign_roles(breaks.steps());
    for (const size_t step : breaks.steps()) {
      for (const int value : breaks.planes_across(step)) due_.emplace(latest_stage_before(step), value);
    }
  }
  find_kept();
}

int TilePasses::latest_stage_before(size_t step) const {
  int latest = 0;
  for (size_t s = 0; s < step; ++s) {
    if (roles_[trace_.steps[s].output] == Role::Plane) latest = std::max(latest, stage_[trace_.steps[s].output]);
  }
  return latest;
}

std::string TilePasses::assign_roles(const std::set<size_t>& breaks) {
  roles_.assign(trace_.shapes.size(), Role::Whole);
  stage_.assign(trace_.shapes.size(), 0);
  roles_[Trace::kInput] = Role::Plane;
  int least_stage = 0;
  for (size_t s = 0; s < trace_.steps.size(); ++s) {
    if (breaks.contains(s)) least_stage = latest_stage_before(s) + 1;
    stage_[trace_.steps[s].output] = least_stage;
    const std::string fault = assign_role(trace_.steps[s], reaches_[s]);
    if (!fault.empty()) return trace_.steps[s].where.describe() + fault;
  }
  return roles_[output()] == Role::Plane && !trace_.steps.empty()
             ? ""
             : "no op makes the model's result from a part of the image";
}

std::string TilePasses::assign_role(const Trace::Step& step, const Reach& reach) {
  bool reads_plane = false;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i] == Trace::kAbsent) continue;
    stage_[step.output] = std::max(stage_[step.output], stage_[step.inputs[i]]);
    if (roles_[step.inputs[i]] != Role::Plane) continue;
    if (reach.kind == Reach::Kind::Global && step.call.op->reach == nullptr) return " does not describe its reach";
    if (reach.kind == Reach::Kind::Global || !reach.source(i, Box::of(1))) return " looks at the whole image at once";
    reads_plane = true;
  }
  const Shape& result = step.call.output;
  if (reach.kind == Reach::Kind::Local && result.rank() == 4 &&
      (reads_plane || plane_of(result).area() > kLargestWhole)) {
    roles_[step.output] = Role::Plane;
  } else if (reach.kind == Reach::Kind::Pooled && reads_plane) {
    roles_[step.output] = Role::Pooled;
    ++stage_[step.output];
  } else if (reads_plane) {
    return " makes no plane";
  }
  return "";
}

void TilePasses::find_kept() {
  first_pass_.assign(trace_.shapes.size(), kNever);
  for (int pass = 0; pass < count(); ++pass) {
    for (auto [due, end] = due_.equal_range(pass); due != end; ++due) {
      if (first_pass_[due->second] == kNever) kept_[due->second] = {pass, pass};
    }
    const std::vector<Box> needed = needs(pass, {0, 1}, true);
    for (int value = Trace::kInput + 1; value < std::ssize(needed); ++value) {
      if (roles_[value] != Role::Plane || needed[value].empty()) continue;
      if (first_pass_[value] < pass) kept_[value] = {first_pass_[value], pass};
      first_pass_[value] = std::min(first_pass_[value], pass);
    }
  }
}

Box TilePasses::work_of(const Trace::Step& step, int pass, const TilePlace& place, bool keeps,
                        const std::vector<Box>& needs) const {
  if (roles_[step.output] == Role::Pooled && stage_[step.output] == pass + 1)
    return place.share_of(plane_of(step.call.inputs[0]));
  const bool is_computed = roles_[step.output] == Role::Plane && !(keeps && first_pass_[step.output] < pass);
  return is_computed ? needs[step.output] : Box{};
}

std::vector<Box> TilePasses::needs(int pass, const TilePlace& place, bool keeps) const {
  std::vector<Box> needed(trace_.shapes.size());
  if (pass == count() - 1) needed[output()] = place.share_of(plane_of(trace_.shapes[output()]));
  for (const auto& [value, kept] : kept_) {
    if (keeps && kept.first_pass == pass) needed[value] = place.share_of(plane_of(trace_.shapes[value]));
  }
  for (size_t s = trace_.steps.size(); s-- > 0;) {
    const Trace::Step& step = trace_.steps[s];
    const Box work = work_of(step, pass, place, keeps, needed);
    for (size_t i = 0; i < step.inputs.size() && !work.empty(); ++i) {
      const int input = step.inputs[i];
      if (input != Trace::kAbsent && roles_[input] == Role::Plane)
        needed[input] = around_both(needed[input], reaches_[s].source(i, work).value_or(Box{}));
    }
  }
  return needed;
}

double TilePasses::effort(const TilePlace& place, bool keeps) const {
  int64_t values = 0;
  for (int pass = 0; pass < count(); ++pass) {
    const std::vector<Box> needed = needs(pass, place, keeps);
    for (const Trace::Step& step : trace_.steps) {
      const Box work = work_of(step, pass, place, keeps, needed);
      if (!work.empty() && roles_[step.output] == Role::Plane) values += work.size().area() * step.call.output[1];
    }
  }
  return static_cast<double>(values) * static_cast<double>(place.count.area());
}

void TilePasses::prepare(int pass, Tensors& whole) const {
  for (const Trace::Step& step : trace_.steps) {
    if (stage_[step.output] != pass || roles_[step.output] == Role::Plane) continue;
    if (roles_[step.output] == Role::Pooled) {
      whole[step.output] = cast(whole[step.output], trace_.dtypes[step.output]);
      continue;
    }
    Tensors inputs;
    for (const int input : step.inputs) inputs.push_back(input == Trace::kAbsent ? Tensor() : whole[input]);
    const ContextScope scope({nullptr, step.where.layer});
    whole[step.output] = step.call.op->run(inputs, step.call.attributes);
  }
}

/// The boxes of planes that a tile holds. Each is freed after its last use.
class TilePasses::Tile {
 public:
  Tile(const TilePasses& passes, std::vector<Box> needs, const Tensors& whole, TileStore& store)
      : needed(std::move(needs)),
        reads(needed.size()),
        passes_(passes),
        whole_(whole),
        store_(store),
        held_(needed.size()) {}

  Tensor take(int value, const std::optional<Box>& box) {
    if (passes_.roles_[value] != Role::Plane) {
      if (!box) return whole_[value];
      return box->empty() ? Tensor() : cut(whole_[value], Box::of(whole_[value].plane()), *box);
    }
    Held& own = held_[value];
    Tensor source;
    if (box && !box->empty()) {
      if (!own.values.defined()) own = {store_.read(value, needed[value]), needed[value]};
      source = cut(own.values, own.box, *box);
    }
    if (--reads[value] == 0) own = {};
    return source;
  }

  void put(int value, const Tensor& values, Size2 corner) {
    const Box box{corner.height, corner.width, values.size(2), values.size(3)};
    DYSEG_CHECK((box & needed[value]) == needed[value], "its reach does not give the box that was asked for");
    ++reads[value];
    held_[value] = {values, box};
  }

  std::vector<Box> needed;
  std::vector<int> reads;

 private:
  struct Held {
    Tensor values;
    Box box;
  };

  const TilePasses& passes_;
  const Tensors& whole_;
  TileStore& store_;
  std::vector<Held> held_;
};

void TilePasses::run(int pass, const TilePlace& place, bool keeps, Tensors& whole, TileStore& store) const {
  Tile tile(*this, needs(pass, place, keeps), whole, store);
  std::vector<std::pair<size_t, Box>> works;
  for (size_t s = 0; s < trace_.steps.size(); ++s) {
    const Box work = work_of(trace_.steps[s], pass, place, keeps, tile.needed);
    if (work.empty()) continue;
    works.emplace_back(s, work);
    for (const int input : trace_.steps[s].inputs) {
      if (input != Trace::kAbsent) ++tile.reads[input];
    }
  }
  for (const auto& [s, work] : works) run_step(s, work, place, keeps, tile, whole, store);
}

void TilePasses::run_step(size_t index, const Box& work, const TilePlace& place, bool keeps, Tile& tile, Tensors& whole,
                          TileStore& store) const {
  const Trace::Step& step = trace_.steps[index];
  const Reach& reach = reaches_[index];
  const ContextScope scope(step.where);
  Tensors sources(step.inputs.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    if (step.inputs[i] != Trace::kAbsent) sources[i] = tile.take(step.inputs[i], reach.source(i, work));
  }
  const Tensor result = reach.compute(std::exchange(sources, {}), work);
  if (roles_[step.output] == Role::Pooled) {
    Tensor& total = whole[step.output];
    total = !total.defined() ? result : reach.join == nullptr ? total + result : reach.join(total, result);
    return;
  }
  tile.put(step.output, result, reach.corner ? reach.corner(work) : work.corner());
  const bool is_stored = step.output == output() || (keeps && kept_.contains(step.output));
  const Box share = is_stored ? place.share_of(plane_of(step.call.output)) : Box{};
  const Tensor stored = tile.take(step.output, share);
  if (stored.defined()) store.write(step.output, share, stored);
}

}  // namespace dyseg
