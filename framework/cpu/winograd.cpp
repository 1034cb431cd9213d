// After the transforms, a 3 x 3 convolution is 36 matrix products, one for each cell of a 6 x 6 tile:
//
//   pass              rows              columns          depth
//   forward           tiles             output channels  input channels
//   data gradient     tiles             input channels   output channels, with the weights turned by 180 degrees
//   weight gradient   output channels   input channels   tiles
//
// A task transforms its own blocks of both operands, so the workspace does not grow with the image or the weights.
#include <dyseg/framework/cpu/convolutions.h>
#include <dyseg/framework/cpu/products/blocks.h>
#include <dyseg/framework/cpu/simd.h>
#include <dyseg/framework/cpu/winograd_tiles.h>

namespace dyseg::cpu {
namespace winograd {
namespace {

constexpr int kCells = 36;
constexpr int kTaps = 9;
constexpr int64_t kMostChannelsAtOnce = 1024;
constexpr int64_t kBlockDepth = 128;
constexpr int64_t kBlockColumns = 128;
constexpr int64_t kTaskRows = 256;
constexpr int64_t kTaskColumns = 512;

/// One matrix for each cell.
struct Stack {
  /// Row-major. Pitches are odd numbers of cache lines, so that rows and cells do not compete for cache sets.
  static Stack of_rows(int64_t rows, int64_t columns) { return padded(rows, odd_lines(columns), kPanel); }
  static Stack of_panels(int64_t rows, int64_t columns) {
    return {kPanel, odd_lines(rows * kPanel), odd_lines(columns / kPanel * odd_lines(rows * kPanel))};
  }

  int64_t floats() const { return kCells * cell_pitch; }
  float* at(int64_t row, int64_t column) const {
    return values + row * row_pitch + column / kPanel * panel_pitch + column % kPanel;
  }
  /// `column` starts a panel.
  Cells cells(int64_t row, int64_t column = 0) const { return {at(row, column), panel_pitch, cell_pitch}; }

  int64_t row_pitch, panel_pitch, cell_pitch;
  float* values = nullptr;

 private:
  static int64_t odd_lines(int64_t floats) { return floats | kPanel; }
  static Stack padded(int64_t rows, int64_t row, int64_t panel) { return {row, panel, odd_lines(rows * row)}; }
};

struct Maps {
  explicit Maps(const Tensor& tensor)
      : values(static_cast<const std::byte*>(tensor.raw())),
        channels(tensor.size(1)),
        element(size_of(tensor.dtype())),
        kernels(map_kernels(tensor.dtype())) {}
  const void* at(int64_t pixel, int64_t channel) const { return values + (pixel * channels + channel) * element; }

  const std::byte* values;
  int64_t channels;
  size_t element;
  const MapKernels& kernels;
};

/// Fills `to` as tiles by channels: the input's from 6 x 6 pixels, or the result's gradient from 4 x 4.
template <int Side>
void transform_maps(const Maps& maps, const Tiles& all, Span tiles, Span channels, const Stack to) {
  static constexpr float kZeros[kMostChannelsAtOnce] = {};
  const auto transform = Side == 6 ? maps.kernels.input : maps.kernels.output_gradient;
  for (int64_t t = 0; t < tiles.count; ++t) {
    const auto pixels = all.pixels<Side>(tiles.first + t);
    const void* from[Side * Side];
    for (int i = 0; i < Side * Side; ++i) from[i] = pixels[i] < 0 ? kZeros : maps.at(pixels[i], channels.first);
    transform(from, channels.count, to.cells(t));
  }
}

/// The forward pass, or the data gradient.
class MapPass {
 public:
  MapPass(const Tiles& tiles, const Tensor& in, const Tensor& w, bool turned, const Tensor& out,
          const Epilogue& epilogue)
      : tiles_(tiles),
        in_(in),
        weights_(w.data()),
        weight_pitch_(w.size(1)),
        turned_(turned),
        out_(out.mutable_raw()),
        finish_(finish_of(epilogue, out.size(1))) {}

  void prepare_left(Span rows, Span depth, const Stack& to) const { transform_maps<6>(in_, tiles_, rows, depth, to); }

  void prepare_right(Span depth, Span columns, const Stack& to) const {
    if (turned_) {
      transform_turned_weights(depth, columns, to);
    } else {
      transform_weights(depth, columns, to);
    }
  }

  void finish(const Task& task, const Stack from) const {
    const auto transform = in_.kernels.output;
    for (int64_t t = 0; t < task.rows.count; ++t) {
      const auto pixels = tiles_.pixels<4>(task.rows.first + t);
      transform(from.cells(t), task.columns.count, {pixels.data(), out_, task.columns.first, finish_});
    }
  }

 private:
  const float* tap(int64_t output, int64_t number, int64_t input) const {
    return weights_ + (output * kTaps + number) * weight_pitch_ + input;
  }

  using Transposed = float[kTaps][kLanes][kPanel];

  void transpose_taps(Span inputs, Span outputs, Transposed& taps) const {
    const int64_t pitch = kTaps * weight_pitch_;
    const int64_t in_blocks = inputs.count == kLanes ? outputs.count / kLanes * kLanes : 0;
    for (int i = 0; i < kTaps; ++i) {
      const float* first = tap(outputs.first, i, inputs.first);
      for (int64_t k = 0; k < in_blocks; k += kLanes) transpose_block(first + k * pitch, pitch, &taps[i][0][k], kPanel);
      for (int64_t k = in_blocks; k < outputs.count; ++k) {
        for (int64_t c = 0; c < inputs.count; ++c) taps[i][c][k] = first[k * pitch + c];
      }
    }
  }

  // Vectors must run along the outputs, but the inputs are stored innermost.
  void transform_weights(Span inputs, Span outputs, const Stack to) const {
    const auto transform = vector_kernels().weights;
    for (int64_t k = 0; k < outputs.count; k += kPanel) {
      const Span panel{outputs.first + k, std::min(kPanel, outputs.count - k)};
      for (int64_t c = 0; c < inputs.count; c += kLanes) {
        const Span some{inputs.first + c, std::min(kLanes, inputs.count - c)};
        alignas(64) Transposed taps;
        transpose_taps(some, panel, taps);
        for (int64_t i = 0; i < some.count; ++i)
          transform(taps[0][i], kLanes * kPanel, panel.count, to.cells(c + i, k));
      }
    }
  }

  void transform_turned_weights(Span outputs, Span inputs, const Stack to) const {
    const auto transform = vector_kernels().weights;
    for (int64_t k = 0; k < outputs.count; ++k)
      transform(tap(outputs.first + k, kTaps - 1, inputs.first), -weight_pitch_, inputs.count, to.cells(k));
  }

  const Tiles& tiles_;
  Maps in_;
  const float* weights_;
  int64_t weight_pitch_;
  bool turned_;
  void* out_;
  Finish finish_;
};

class WeightPass {
 public:
  WeightPass(const Tiles& tiles, const Tensor& x, const Tensor& dy, const Tensor& dw, const Tensor& partial)
      : tiles_(tiles), x_(x), dy_(dy), dw_(dw.mutable_data()), partial_(partial.mutable_data()), count_(dw.count()) {}

  void prepare_left(Span rows, Span depth, const Stack& to) const { transform_maps<4>(dy_, tiles_, depth, rows, to); }
  void prepare_right(Span depth, Span columns, const Stack& to) const {
    transform_maps<6>(x_, tiles_, depth, columns, to);
  }

  void finish(const Task& task, const Stack from) const {
    float* const dw = task.chunk == 0 ? dw_ : partial_ + (task.chunk - 1) * count_;
    const int64_t pitch = x_.channels;
    for (int64_t k = 0; k < task.rows.count; ++k) {
      float* const taps = dw + (task.rows.first + k) * kTaps * pitch + task.columns.first;
      vector_kernels().weight_gradient(from.cells(k), task.columns.count, taps, pitch);
    }
  }

 private:
  const Tiles& tiles_;
  Maps x_, dy_;
  float *dw_, *partial_;
  int64_t count_;
};

struct Workspace {
  Stack left, right, sums;

  int64_t floats() const { return left.floats() + right.floats() + sums.floats(); }
  Workspace placed_at(float* memory) const {
    Workspace placed = *this;
    placed.left.values = memory;
    placed.right.values = memory + left.floats();
    placed.sums.values = placed.right.values + right.floats();
    return placed;
  }
};

/// Adds left times right to the sums' columns from `first_column` on.
void multiply_stacks(const Workspace& w, bool left_in_panels, const ProductShape& shape, int64_t first_column,
                     bool accumulate) {
  const auto multiply = vector_kernels().multiply;
  for (int cell = 0; cell < kCells; ++cell) {
    for (int64_t row = 0; row < shape.rows; row += kPanel) {
      multiply({.a = (left_in_panels ? w.left.at(0, row) : w.left.at(row, 0)) + cell * w.left.cell_pitch,
                .a_pitch = left_in_panels ? Strip::kPacked : w.left.row_pitch,
                .b = w.right.values + cell * w.right.cell_pitch,
                .b_pitch = w.right.panel_pitch,
                .c = w.sums.at(row, first_column) + cell * w.sums.cell_pitch,
                .c_pitch = w.sums.row_pitch,
                .rows = std::min(kPanel, shape.rows - row),
                .panels = divide_up(shape.columns, kPanel),
                .depth = shape.depth,
                .accumulate = accumulate});
    }
  }
}

/// How a pass is cut into tasks, and a task into blocks.
struct Schedule {
  static Schedule of(const Convolution& c, Convolution::Pass pass, int64_t tiles) {
    if (pass == Convolution::Pass::WeightGradient) {
      const bool narrow = c.w[0] * c.w[1] <= 64 * 64;
      return {Tasks({c.w[0], c.w[1], tiles}, {kTaskRows, kTaskColumns, chunk_depth(c.w.count(), tiles)}),
              narrow ? 2 * kPanel : kBlockDepth, true};
    }
    const bool forward = pass == Convolution::Pass::Forward;
    const ProductShape shape{tiles, c.w[forward ? 0 : 1], c.w[forward ? 1 : 0]};
    const bool narrow = shape.columns <= kBlockColumns && shape.depth <= kBlockDepth;
    return {Tasks(shape, {narrow ? kPanel : kTaskRows, kTaskColumns, shape.depth}), kBlockDepth, false};
  }

  int64_t block_depth() const { return std::min(tasks.largest().depth, most_depth); }
  int64_t block_columns() const { return std::min(tasks.largest().columns, kBlockColumns); }

  Workspace layout() const {
    const ProductShape most = tasks.largest();
    return {left_in_panels ? Stack::of_panels(block_depth(), most.rows) : Stack::of_rows(most.rows, block_depth()),
            Stack::of_panels(block_depth(), block_columns()), Stack::of_rows(most.rows, most.columns)};
  }

  Tasks tasks;
  int64_t most_depth;
  bool left_in_panels;
};

template <class Operands>
void run(const Operands& pass, const Schedule& schedule) {
  const Workspace layout = schedule.layout();
  schedule.tasks.run(layout.floats(), [&](float* scratch, const Tasks::Next& next) {
    const Workspace workspace = layout.placed_at(scratch);
    std::pair<Span, Span> in_right{};  // A narrow layer's weights are one block, which serves all tasks.
    for (Task task{}; next(task);) {
      const Pieces depths(task.depth, schedule.block_depth());
      const Pieces columns(task.columns, schedule.block_columns());
      for (int64_t k = 0; k < depths.size(); ++k) {
        pass.prepare_left(task.rows, depths[k], workspace.left);
        for (int64_t j = 0; j < columns.size(); ++j) {
          const std::pair block{depths[k], columns[j]};
          if (std::exchange(in_right, block) != block) pass.prepare_right(depths[k], columns[j], workspace.right);
          multiply_stacks(workspace, schedule.left_in_panels, {task.rows.count, columns[j].count, depths[k].count},
                          columns[j].first - task.columns.first, k > 0);
        }
      }
      pass.finish(task, workspace.sums);
    }
  });
}

}  // namespace
}  // namespace winograd

double winograd_gain(const Convolution& c) {
  if (c.w[2] != 3 || c.w[3] != 3 || c.stride != 1 || c.padding != c.dilation || c.groups != 1) return 0;
  return static_cast<double>(c.x[0] * c.x[2] * c.x[3] * winograd::kTaps) /
         static_cast<double>(winograd::Tiles(c.x, c.dilation).size() * winograd::kCells);
}

size_t winograd_workspace_bytes(const Convolution& convolution, Convolution::Pass pass) {
  const auto schedule =
      winograd::Schedule::of(convolution, pass, winograd::Tiles(convolution.x, convolution.dilation).size());
  const int64_t partial_sums = (schedule.tasks.chunks() - 1) * convolution.w.count();
  return (thread_count() * schedule.layout().floats() + partial_sums) * sizeof(float);
}

void convolve_by_winograd(const Convolution& convolution, Convolution::Pass pass, const Tensor& x, const Tensor& w,
                          const Tensor& y, const Epilogue& epilogue) {
  const winograd::Tiles tiles(convolution.x, convolution.dilation);
  const auto schedule = winograd::Schedule::of(convolution, pass, tiles.size());
  if (pass == Convolution::Pass::WeightGradient) {
    const Tensor partial = empty({schedule.tasks.chunks() - 1, w.count()}, Device::cpu());
    run(winograd::WeightPass(tiles, x, y, w, partial), schedule);
    return add_chunks(partial, w.mutable_data());
  }
  const bool forward = pass == Convolution::Pass::Forward;
  run(winograd::MapPass(tiles, forward ? x : y, w, !forward, forward ? y : x, epilogue), schedule);
}

}  // namespace dyseg::cpu
