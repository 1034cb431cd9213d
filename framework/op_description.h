// All that dyseg knows of an op, besides how to call it. Tiling, recomputation, folding, export and `dyseg selfcheck`
// work from this. What a description leaves out is done without the op, or refused with its name.
#pragma once

#include <optional>
#include <string_view>
#include <variant>

#include <dyseg/framework/box.h>
#include <dyseg/framework/exact.h>
#include <dyseg/framework/op.h>

namespace dyseg {

/// The last two extents.
inline Size2 plane_of(const Shape& shape) { return {shape[shape.rank() - 2], shape[shape.rank() - 1]}; }

/// An op's settings. Reading one that is missing throws.
struct Attributes : std::vector<Attribute> {
  using std::vector<Attribute>::vector;

  double number(std::string_view name) const;
  float real(std::string_view name) const { return static_cast<float>(number(name)); }
  int64_t integer(std::string_view name) const { return static_cast<int64_t>(number(name)); }
  int axis() const { return static_cast<int>(number("axis")); }
  /// False if it is missing.
  bool flag(std::string_view name) const;
  /// Of <name>_h and <name>_w.
  Size2 pair(const std::string& name) const { return {integer(name + "_h"), integer(name + "_w")}; }
  /// All of that name.
  std::vector<int64_t> list(std::string_view name) const;
};

/// One call of an op, without its values. The shapes come from running the op itself on the meta device.
struct OpCall {
  bool has(size_t input) const { return input < inputs.size() && inputs[input] != Shape{0}; }

  const OpDescription* op;
  std::vector<Shape> inputs;  ///< [0] for one that is left out.
  Shape output;
  Attributes attributes;
};

/// How far an op's result looks into its inputs' planes, and so how it runs on tiles.
struct Reach {
  enum class Kind {
    Local,   ///< A box of the result needs only a box of each plane.
    Pooled,  ///< The result is small, and joins what each box of input 0 contributes.
    Global,  ///< It needs all of the plane at once.
  };

  /// Each pixel of the result reads the same pixel of each four-axis input.
  static Reach of_pixel(const OpCall& call);
  /// Each reads a window of `extent` of input 0. The op itself pads, and pixel j's window starts at j stride - padding.
  static Reach of_window(const OpCall& call, Size2 extent, Size2 stride, Size2 padding);
  static Reach global(const OpCall& /*call*/) { return {}; }

  Kind kind = Kind::Global;
  /// The box of an input that `box` needs. Nothing, for one that is taken whole, as a weight is. An empty box, for one
  /// of which only the size counts.
  std::function<std::optional<Box>(size_t input, const Box& box)> source = nullptr;
  /// From those sources: at least `box` of the result or, if Pooled, what `box` contributes.
  std::function<Tensor(const Tensors& sources, const Box& box)> compute = nullptr;
  /// Where that starts in the result, if not at the box's own corner.
  std::function<Size2(const Box& box)> corner = nullptr;
  /// Of two contributions, if that is not their sum.
  Tensor (*join)(const Tensor&, const Tensor&) = nullptr;
};

/// Writes one call of an op as nodes of ONNX's opset 13. Each function returns the name of the value that it made.
/// Every input and result of an op is float32 there. An export is refused if the nodes differ with the image's size.
class OnnxWriter {
 public:
  using Setting = std::pair<const char*, std::variant<int64_t, float, std::string, std::vector<int64_t>>>;
  static constexpr int64_t kFloat = 1, kInt64 = 7, kBool = 9;  ///< For Cast.

  virtual ~OnnxWriter() = default;
  /// An empty name stands for an input that is left out.
  virtual std::string node(const char* type, std::vector<std::string> from, const std::vector<Setting>& settings) = 0;
  std::string node(const char* type, std::vector<std::string> from) { return node(type, std::move(from), {}); }
  /// An int64 tensor stays one.
  virtual std::string constant(const Tensor& tensor) = 0;
  /// The attributes of that name, as an int64 vector. Unlike a constant, it may follow the image's size.
  virtual std::string sizes(std::string_view attribute) = 0;

  std::string number(double value);
  std::string integers(const std::vector<int64_t>& values);
  /// Of `value` along those axes, as an int64 vector.
  std::string extents(const std::string& value, const std::vector<int64_t>& axes);

  std::vector<std::string> inputs;
  /// The file is for the call's shapes alone, so a form may use those. Arithmetic on sizes then leaves no node.
  bool has_fixed_size = false;
};

/// Inputs and attributes to test an op on.
struct OpCase {
  struct Input {
    enum class Kind {
      Normal,    ///< Trainable; tested in bfloat16 too.
      Positive,  ///< The same, from 0.5 to 1.5.
      Weight,    ///< As Normal, but always float32.
      Fixed,     ///< As Positive, but float32 and without a gradient.
      Classes,   ///< int32 below `range`.
      Labels,    ///< As Classes, with a quarter set to 255.
      Absent,
    };

    Shape shape;
    Kind kind = Kind::Normal;
    int64_t range = 1;  ///< For normal values, their deviation.
  };

  std::vector<Input> inputs;
  Attributes attributes = {};
  double leeway = 1;  ///< Times `dyseg selfcheck`'s tolerance.
};
using OpCases = std::vector<OpCase>;

/// One op that does the work of two. Its inputs are the first's, and then the second's others.
struct Fold {
  const OpDescription* op;
  Attributes attributes;
};

struct OpDescription {
  const char* name;
  /// Calls the op, given the inputs and attributes that its Op was given.
  Tensor (*run)(const Tensors& inputs, const Attributes& attributes);
  Reach (*reach)(const OpCall& call) = nullptr;
  std::string (*onnx)(const OpCall& call, OnnxWriter& writer) = nullptr;
  /// Multiply-adds for each value of the result. To save memory, backward may then run the op again.
  int64_t (*cost)(const OpCall& call) = nullptr;
  /// In inference, `next` alone reads the result, as its input `position`.
  std::optional<Fold> (*absorb)(const OpCall& call, const OpCall& next, size_t position) = nullptr;
  OpCases (*cases)() = nullptr;
  /// The op by its definition. An input that is left out has no values.
  exact::Array (*reference)(const exact::Arrays& inputs, const Attributes& attributes) = nullptr;
  bool has_gradient = true;
};

/// Registers a description while the library loads. The op hands it to its Op.
struct DescribedOp : OpDescription {
  explicit DescribedOp(const OpDescription& description);
  DescribedOp(const DescribedOp&) = delete;
  DescribedOp& operator=(const DescribedOp&) = delete;
};

/// dyseg's own come first.
const std::vector<const OpDescription*>& described_ops();
/// The first of that name. So an op needs no declaration in a header: described_op("swish").run({x}, {}).
const OpDescription& described_op(std::string_view name);

/// Of the ops that give elements other axes.
inline Attributes extents_of(const Shape& shape) {
  Attributes attributes;
  for (const int64_t extent : shape) attributes.emplace_back("extent", extent);
  return attributes;
}

}  // namespace dyseg
