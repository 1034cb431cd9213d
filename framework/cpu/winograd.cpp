// After the transforms, a 3 x 3 convolution is 36 matrix products, one for each cell of a 6 x 6 tile:
//
//   pass              rows              columns          depth
//   forward           tiles             output channels  input channels
//   data gradient     tiles             input channels   output channels, with the weights turned by 180 degrees
//   weight gradient   output channels   input channels   tiles
//
// A task transforms its own blocks of both operands, so the workspace does not grow with the image or the weights.
#include <dyseg/framework/cpu/blocks.h>
#include <dyseg/framework/cpu/winograd.h>
#include <dyseg/framework/cpu/winograd_tiles.h>
#include <dyseg/framework/cpu/winograd_transforms.h>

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

  int64_t row_pitch, panel_pitch, cell_pitch;
  float* values = nullptr;

 private:
  static int64_t odd_lines(int64_t floats) { return floats | kPanel; }
  static Stack padded(int64_t rows, int64_t row, int64_t panel) { return {row, panel, odd_lines(rows * row)}; }
};

DYSEG_INLINE auto writer_of(const Stack& stack, int64_t row, int64_t column) {
  return [to = stack.at(row, column), pitch = stack.cell_pitch](int cell, Floats v) { store(to + cell * pitch, v); };
}

DYSEG_INLINE auto reader_of(const Stack& stack, int64_t row, int64_t column) {
  return [from = stack.at(row, column), pitch = stack.cell_pitch](int cell) { return load(from + cell * pitch); };
}

struct Maps {
  explicit Maps(const Tensor& tensor) : values(tensor.data()), channels(tensor.size(1)) {}
  const float* values;
  int64_t channels;
};

/// Fills `to` as tiles by channels.
template <class Transform>
void transform_maps(const Maps& maps, const Tiles& all, Span tiles, Span channels, const Stack to) {
  static constexpr float kZeros[kMostChannelsAtOnce] = {};
  constexpr int kPixels = Transform::kIn * Transform::kIn;
  for (int64_t t = 0; t < tiles.count; ++t) {
    const auto pixels = all.pixels<Transform::kIn>(tiles.first + t);
    const float* from[kPixels];
    for (int i = 0; i < kPixels; ++i) {
      from[i] = pixels[i] == Tiles::kOutside ? kZeros : maps.values + pixels[i] * maps.channels + channels.first;
    }
    for (int64_t c = 0; c < channels.count; c += kLanes) {
      transform_tile<Transform>([&](int i) { return load(from[i] + c); }, writer_of(to, t, c));
    }
  }
}

/// The forward pass, or the data gradient.
class MapPass {
 public:
  MapPass(const Tiles& tiles, const Tensor& in, const Tensor& w, bool turned, const Tensor& out,
          const Epilogue& epilogue)
      : tiles_(tiles),
        in_(in),
        weights_(w),
        turned_(turned),
        out_(out.mutable_data()),
        finish_(epilogue, out.size(1)) {}

  void prepare_left(Span rows, Span depth, const Stack& to) const {
    transform_maps<Input>(in_, tiles_, rows, depth, to);
  }

  void prepare_right(Span depth, Span columns, const Stack& to) const {
    if (turned_) {
      transform_turned_weights(depth, columns, to);
    } else {
      transform_weights(depth, columns, to);
    }
  }

  void finish(const Task& task, const Stack from) const {
    const EpilogueKernel epilogue = finish_;
    float* const out = out_;
    for (int64_t t = 0; t < task.rows.count; ++t) {
      const auto pixels = tiles_.pixels<4>(task.rows.first + t);
      for (int64_t j = 0; j < task.columns.count; j += kLanes) {
        Floats results[16];
        transform_tile<Output>(reader_of(from, t, j), [&](int i, Floats value) { results[i] = value; });
        const int64_t c = task.columns.first + j;
        for (int i = 0; i < 16; ++i) {
          if (pixels[i] != Tiles::kOutside)
            store(out + pixels[i] * epilogue.channels + c, epilogue(results[i], pixels[i], c));
        }
      }
    }
  }

 private:
  const float* tap(int64_t output, int64_t number, int64_t input) const {
    return weights_.values + (output * kTaps + number) * weights_.channels + input;
  }

  // Vectors must run along the outputs, but the inputs are stored innermost.
  void transform_weights(Span inputs, Span outputs, const Stack to) const {
    for (int64_t k = 0; k < outputs.count; k += kPanel) {
      for (int64_t c = 0; c < inputs.count; c += kLanes) {
        float taps[kTaps][kLanes][kPanel];
        for (int64_t half = 0; half < kPanel; half += kLanes) {
          for (int i = 0; i < kTaps; ++i) {
            transpose_block(tap(outputs.first + k + half, i, inputs.first + c), kTaps * weights_.channels,
                            &taps[i][0][half], kPanel);
          }
        }
        for (int64_t at = 0; at < kLanes * kPanel; at += kLanes) {
          transform_tile<Weight>([&](int i) { return load(&taps[i][at / kPanel][at % kPanel]); },
                                 writer_of(to, c + at / kPanel, k + at % kPanel));
        }
      }
    }
  }

  void transform_turned_weights(Span outputs, Span inputs, const Stack to) const {
    const int64_t pitch = weights_.channels;
    for (int64_t k = 0; k < outputs.count; ++k) {
      const float* last = tap(outputs.first + k, kTaps - 1, inputs.first);
      for (int64_t c = 0; c < inputs.count; c += kLanes) {
        transform_tile<Weight>([&](int i) { return load(last - i * pitch + c); }, writer_of(to, k, c));
      }
    }
  }

  const Tiles& tiles_;
  Maps in_, weights_;
  bool turned_;
  float* out_;
  EpilogueKernel finish_;
};

class WeightPass {
 public:
  WeightPass(const Tiles& tiles, const Tensor& x, const Tensor& dy, const Tensor& dw, const Tensor& partial)
      : tiles_(tiles), x_(x), dy_(dy), dw_(dw.mutable_data()), partial_(partial.mutable_data()), count_(dw.count()) {}

  void prepare_left(Span rows, Span depth, const Stack& to) const {
    transform_maps<OutputGradient>(dy_, tiles_, depth, rows, to);
  }
  void prepare_right(Span depth, Span columns, const Stack& to) const {
    transform_maps<Input>(x_, tiles_, depth, columns, to);
  }

  void finish(const Task& task, const Stack from) const {
    float* const dw = task.chunk == 0 ? dw_ : partial_ + (task.chunk - 1) * count_;
    const int64_t pitch = x_.channels;
    for (int64_t k = 0; k < task.rows.count; ++k) {
      float* const taps = dw + (task.rows.first + k) * kTaps * pitch + task.columns.first;
      for (int64_t c = 0; c < task.columns.count; c += kLanes) {
        transform_tile<WeightGradient>(reader_of(from, k, c), [&](int i, Floats v) { store(taps + i * pitch + c, v); });
      }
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
  for (int cell = 0; cell < kCells; ++cell) {
    for (int64_t row = 0; row < shape.rows; row += kPanel) {
      multiply({.a = (left_in_panels ? w.left.at(0, row) : w.left.at(row, 0)) + cell * w.left.cell_pitch,
                .a_pitch = left_in_panels ? Strip::kPacked : w.left.row_pitch,
                .b = w.right.values + cell * w.right.cell_pitch,
                .b_pitch = w.right.panel_pitch,
                .c = w.sums.at(row, first_column) + cell * w.sums.cell_pitch,
                .c_pitch = w.sums.row_pitch,
                .rows = std::min(kPanel, shape.rows - row),
                .panels = shape.columns / kPanel,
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

bool suits_winograd(const Convolution& c) {
  if (c.w[2] != 3 || c.w[3] != 3 || c.stride != 1 || c.padding != c.dilation || c.groups != 1) return false;
  if (c.w[0] % kPanel != 0 || c.w[1] % kPanel != 0) return false;
  return winograd::Tiles(c.x, c.dilation).size() * winograd::kCells < c.x[0] * c.x[2] * c.x[3] * winograd::kTaps;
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
