#include <numeric>

#include <dyseg/data/planes/spool.h>
#include <dyseg/engine/infer/tiling.h>
#include <dyseg/engine/support/interrupt.h>
#include <dyseg/engine/support/progress.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

int64_t divide_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }

/// A tile's zero padding spoils only cells within the halo, and at the image's edge it is the true padding.
Field stepped(const Field& input, const LocalStep& step) {
  const Size2 size(divide_up(input.size.height, step.stride), divide_up(input.size.width, step.stride));
  const auto read = [=](const Box& box) {
    const Box cells = box.grown(divide_up(step.reach, step.stride)) & Box::of(size);
    const Tensor output = step.run(input.read(cells.scaled(step.stride) & Box::of(input.size)));
    DYSEG_CHECK(output.plane() == cells.size(), "a local step of stride {} gave {} for {} x {} cells", step.stride,
                output.shape(), cells.height, cells.width);
    return cut(output, cells, box);
  };
  return {size, read};
}

class StashedPlane {
 public:
  StashedPlane(Size2 size, Stash stash) : size_(size), stash_(std::move(stash)) {}

  void write(const Box& box, const Tensor& values) {
    channels_ = values.size(1);
    device_ = values.device();
    if (!spool_) {
      const auto folder = stash_.kind == Stash::Kind::Disk ? std::optional(stash_.folder) : std::nullopt;
      spool_ = std::make_shared<Spool>(size_, channels_ * sizeof(float), folder);
    }
    spool_->write(box, to_float32(values).to(Device::cpu()).raw());
  }

  Field field() const {
    const auto read = [*this](const Box& box) {
      const Tensor values = empty({1, channels_, box.height, box.width}, Device::cpu());
      spool_->read(box, values.mutable_raw());
      return values.to(device_);
    };
    return {size_, read};
  }

 private:
  Size2 size_;
  Stash stash_;
  std::shared_ptr<Spool> spool_;
  int64_t channels_ = 0;
  Device device_;
};

}  // namespace

int64_t trunk_stride(const Tiling& tiling) {
  int64_t stride = 1;
  for (const LocalStep& step : tiling.trunk) stride *= step.stride;
  return stride;
}

int64_t trunk_halo(const Tiling& tiling) {
  return std::accumulate(
      tiling.trunk.rbegin(), tiling.trunk.rend(), tiling.head_reach,
      [](int64_t halo, const LocalStep& step) { return (halo + divide_up(step.reach, step.stride)) * step.stride; });
}

Field trunk_features(const Tiling& tiling, const Field& image) {
  Field features = image;
  for (const LocalStep& step : tiling.trunk) features = stepped(features, step);
  return features;
}

Tensor head_logits(const Tiling& tiling, const Field& features, const Box& tile, const std::vector<Tensor>& averages) {
  const Box held = tile.grown(tiling.head_reach) & Box::of(features.size);
  return cut(tiling.head(features.read(held), {held, features.size}, averages), held, tile);
}

Field tiled_logits(const Tiling& tiling, const Field& image, const Tiles& tiles) {
  Field features = trunk_features(tiling, image);
  const std::vector<Box> boxes = tiles_of(Box::of(features.size), tiles.cells);
  Progress progress("tiles", 2 * std::ssize(boxes));
  int64_t done = 0;
  const auto finish_tile = [&] {
    progress.update(++done);
    throw_if_interrupted();
  };

  std::vector<Tensor> averages(tiling.bins.size());
  StashedPlane kept(features.size, tiles.features);
  for (const Box& box : boxes) {
    const Tensor tile = to_float32(features.read(box));
    for (size_t i = 0; i < averages.size(); ++i) {
      const Tensor part = adaptive_avg_pool2d(tile, tiling.bins[i], {box, features.size});
      averages[i] = averages[i].defined() ? averages[i] + part : part;
    }
    if (tiles.features.kind != Stash::Kind::Nowhere) kept.write(box, tile);
    finish_tile();
  }
  if (tiles.features.kind != Stash::Kind::Nowhere) features = kept.field();

  StashedPlane logits(features.size, tiles.logits);
  for (const Box& box : boxes) {
    logits.write(box, head_logits(tiling, features, box, averages));
    finish_tile();
  }
  return resized(logits.field(), image.size, tiling.align_corners);
}

}  // namespace dyseg
