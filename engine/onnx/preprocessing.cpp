#include <dyseg/engine/onnx/preprocessing.h>
#include <dyseg/framework/registry.h>

namespace dyseg {
namespace {

constexpr int64_t kFloat64 = 11;

std::string per_channel(OnnxGraph& graph, const std::vector<float>& values) {
  return graph.constant(from_vector({1, std::ssize(values), 1, 1}, values));
}

/// Arithmetic in float64, as the transforms do it, so that sizes round alike.
struct Sizes {
  Sizes(OnnxGraph& into, const std::string& plane)
      : graph(into), both(into.node("Cast", {plane}, {{"to", kFloat64}})) {}

  std::string side(int64_t axis) const { return graph.node("Gather", {both, graph.integers({axis})}); }
  std::string longer() const { return graph.node("Max", {side(0), side(1)}); }
  std::string shorter() const { return graph.node("Min", {side(0), side(1)}); }
  std::string with(const char* type, const std::string& value, double number) const {
    return graph.node(type, {value, graph.exact_number(number)});
  }
  /// So that the side `from` becomes `to`.
  std::string scaled(const std::string& from, const std::string& to) const {
    return with("Max", graph.node("Round", {graph.node("Mul", {both, graph.node("Div", {to, from})})}), 1);
  }
  std::string whole(const std::string& value) const {
    return graph.node("Cast", {value}, {{"to", OnnxWriter::kInt64}});
  }

  OnnxGraph& graph;
  std::string both;
};

}  // namespace

Preprocessing::Preprocessing(OnnxGraph& graph, const ModelCard& card, const std::string& image, int64_t channels,
                             std::optional<Size2> plane)
    : graph_(graph), image_(image), x_(image), channels_(channels), plane_(plane) {
  if (const ValueRange& range = card.range; !range.empty()) {
    std::vector<float> steps(range.low.size());
    for (size_t c = 0; c < steps.size(); ++c) steps[c] = static_cast<float>((range.high[c] - range.low[c]) / 255);
    normalize({range.low.begin(), range.low.end()}, steps);
  }
  for (const Value& config : card.transforms.as_list()) add(config);
}

void Preprocessing::add(const Value& config) {
  if (config["type"].as_text() == kAddsBackground) return;
  const Transforms transform(Value::list({config}));
  transform.require_fit_for_evaluation();
  auto by = transform.final_normalization(channels_);
  if (!by) return change_size(config, transform);
  for (std::vector<float>* values : {&by->mean, &by->deviation}) {
    for (float& value : *values) value *= 255;
  }
  normalize(by->mean, by->deviation);
}

void Preprocessing::normalize(const std::vector<float>& subtracted, const std::vector<float>& divisors) {
  x_ = graph_.node("Div", {graph_.node("Sub", {x_, per_channel(graph_, subtracted)}), per_channel(graph_, divisors)});
}

void Preprocessing::change_size(const Value& config, const Transforms& transform) {
  const std::string& type = config["type"].as_text();
  const Options options = resolve_options(find_component(Transform::kKind, config), config, Value::map());
  const std::string method = type == "Resize" ? options.text("interp") : "LINEAR";
  if (method != "LINEAR" && method != "CUBIC" && method != "NEAREST") {
    throw InputError(
        "cannot export the transform Resize: ONNX has no {} interpolation. Give a --config whose "
        "val_dataset.transforms use LINEAR, or leave it out and resize before you call the model.",
        method);
  }
  const std::optional<Size2> fixed_before = plane_;
  const std::string before = plane_ ? graph_.integers({plane_->height, plane_->width}) : graph_.extents(x_, {2, 3});
  const bool has_one_size = type == "Padding" || (type == "Resize" && !options.boolean("keep_ratio"));
  if (plane_ || has_one_size) plane_ = transform.bounds(plane_.value_or(1), channels_).size;
  if (fixed_before && plane_ == fixed_before) return;
  const std::string after =
      plane_ ? graph_.integers({plane_->height, plane_->width}) : size_in_nodes(type, options, before);
  changes_.push_back({type.starts_with("Padding"), before});
  if (changes_.back().padded) return pad(before, after, options.numbers("im_padding_value"));
  if (method == "NEAREST") return take_nearest(before, after, fixed_before);
  x_ = resized(x_, channels_, after, method == "CUBIC" ? "cubic" : "linear");
}

std::string Preprocessing::size_in_nodes(const std::string& type, const Options& options, const std::string& before) {
  const Sizes sizes(graph_, before);
  const auto number = [&](const char* key, double otherwise) {
    return options.has(key) ? options.number(key) : otherwise;
  };
  if (type == "ResizeByLong")
    return sizes.whole(sizes.scaled(sizes.longer(), graph_.exact_number(options.number("long_size"))));
  if (type == "LimitLong") {
    const std::string limited =
        sizes.with("Min", sizes.with("Max", sizes.longer(), number("min_long", 1)), number("max_long", 1e18));
    return sizes.whole(sizes.scaled(sizes.longer(), limited));
  }
  if (type == "ResizeByShort") {
    const std::string fitting =
        graph_.node("Div", {sizes.with("Mul", sizes.shorter(), options.number("max_size")), sizes.longer()});
    const std::string side =
        sizes.whole(sizes.with("Min", fitting, static_cast<double>(options.integers("short_size")[0])));
    return sizes.whole(sizes.scaled(sizes.shorter(), Sizes(graph_, side).both));
  }
  if (type == "PaddingByAspectRatio") {
    const double ratio = options.number("aspect_ratio");
    const std::string wanted = graph_.node(
        "Concat", {sizes.with("Div", sizes.side(1), ratio), sizes.with("Mul", sizes.side(0), ratio)}, {{"axis", 0L}});
    return sizes.whole(graph_.node("Max", {sizes.both, wanted}));
  }
  const auto raised = [&](const std::string& plane) {
    const std::string divisor = graph_.integers({options.integer("size_divisor")});
    const std::string more = graph_.node("Add", {plane, graph_.integers({options.integer("size_divisor") - 1})});
    return graph_.node("Mul", {graph_.node("Div", {more, divisor}), divisor});
  };
  if (type == "PaddingToMultiple") return raised(before);
  if (type != "Resize")
    throw InputError("cannot export the transform {} for images of any size. Give --input_shape.", type);
  const auto [height, width] = options.size("target_size");
  const std::string fitted = graph_.node(
      "Min", {sizes.scaled(sizes.longer(), graph_.exact_number(static_cast<double>(std::max(height, width)))),
              sizes.scaled(sizes.shorter(), graph_.exact_number(static_cast<double>(std::min(height, width))))});
  return raised(sizes.whole(fitted));
}

std::string Preprocessing::resized(const std::string& x, int64_t channels, const std::string& plane, const char* mode) {
  const std::string shape =
      graph_.node("Concat", {graph_.extents(image_, {0}), graph_.integers({channels}), plane}, {{"axis", 0L}});
  return graph_.node("Resize", {x, "", "", shape},
                     {{"mode", std::string(mode)}, {"coordinate_transformation_mode", std::string("half_pixel")}});
}

/// Pixel i is that at floor(i / (after / before)), with OpenCV's reciprocal.
void Preprocessing::take_nearest(const std::string& before, const std::string& after,
                                 std::optional<Size2> fixed_before) {
  for (const int64_t axis : {0, 1}) {
    std::string sources;
    if (fixed_before && plane_) {
      const auto side_of = [&](Size2 size) { return static_cast<double>(axis == 0 ? size.height : size.width); };
      const double step = 1 / (side_of(*plane_) / side_of(*fixed_before));
      std::vector<int64_t> positions(static_cast<size_t>(side_of(*plane_)));
      for (size_t i = 0; i < positions.size(); ++i) positions[i] = static_cast<int64_t>(static_cast<double>(i) * step);
      sources = graph_.integers(positions);
    } else {
      const Sizes from(graph_, before);
      const std::string count = Sizes(graph_, after).side(axis);
      const auto scalar = [&](const std::string& value) { return graph_.node("Squeeze", {value}); };
      const std::string step = graph_.node("Reciprocal", {graph_.node("Div", {count, from.side(axis)})});
      const std::string positions =
          graph_.node("Range", {scalar(graph_.exact_number(0)), scalar(count), scalar(graph_.exact_number(1))});
      sources = from.whole(graph_.node("Mul", {positions, step}));
    }
    x_ = graph_.node("Gather", {x_, sources}, {{"axis", axis + 2}});
  }
}

// ONNX pads with one value. So each channel is moved until its own is 0, and back again.
void Preprocessing::pad(const std::string& before, const std::string& after, const std::vector<double>& values) {
  const std::string more = graph_.node("Add", {after, graph_.node("Mul", {before, graph_.integers({-1})})});
  const std::string pads = graph_.node("Concat", {graph_.integers({0, 0, 0, 0, 0, 0}), more}, {{"axis", 0L}});
  std::vector<float> fill(channels_);
  for (size_t c = 0; c < fill.size(); ++c) fill[c] = static_cast<float>(values[c % values.size()]);
  const std::string shift = per_channel(graph_, fill);
  x_ = graph_.node("Add", {graph_.node("Pad", {graph_.node("Sub", {x_, shift}), pads}), shift});
}

std::string Preprocessing::undo(std::string logits, int64_t classes) {
  for (size_t i = changes_.size(); i-- > 0;) {
    const auto& [padded, before] = changes_[i];
    logits = padded ? graph_.node("Slice", {logits, graph_.integers({0, 0}), before, graph_.integers({2, 3})})
                    : resized(logits, classes, before, "linear");
  }
  return logits;
}

}  // namespace dyseg
