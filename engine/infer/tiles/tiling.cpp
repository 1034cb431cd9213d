#include <dyseg/data/planes/spool.h>
#include <dyseg/engine/infer/tiles/tiling.h>
#include <dyseg/engine/support/progress.h>

namespace dyseg {
namespace {

/// A spool for each image of the value's batch axis, which a reshape may have used for channels.
class StashedPlane {
 public:
  StashedPlane(const Shape& shape, DType dtype, Device device, const Stash& stash)
      : shape_(shape), dtype_(dtype), device_(device) {
    const auto folder = stash.kind == Stash::Kind::Disk ? std::optional(stash.folder) : std::nullopt;
    for (int64_t n = 0; n < shape[0]; ++n)
      spools_.push_back(std::make_shared<Spool>(size(), shape[1] * size_of(dtype), folder));
  }

  Size2 size() const { return {shape_[2], shape_[3]}; }

  void write(const Box& box, const Tensor& values) const {
    const Tensor on_host = cast(values, dtype_).to(Device::cpu());
    for (size_t n = 0; n < spools_.size(); ++n)
      spools_[n]->write(box, static_cast<const char*>(on_host.raw()) + n * (on_host.bytes() / spools_.size()));
  }

  Tensor read(const Box& box) const {
    const Tensor values = empty({shape_[0], shape_[1], box.height, box.width}, Device::cpu(), dtype_);
    for (size_t n = 0; n < spools_.size(); ++n)
      spools_[n]->read(box, static_cast<char*>(values.mutable_raw()) + n * (values.bytes() / spools_.size()));
    return values.to(device_);
  }

 private:
  Shape shape_;
  DType dtype_;
  Device device_;
  std::vector<std::shared_ptr<Spool>> spools_;
};

struct Planes : TileStore {
  explicit Planes(const Field& source) : image(source) {}
  Tensor read(int value, const Box& box) override {
    return value == Trace::kInput ? image.read(box) : stashed.at(value).read(box);
  }
  void write(int value, const Box& box, const Tensor& values) override { stashed.at(value).write(box, values); }

  const Field& image;
  std::map<int, StashedPlane> stashed;
};

}  // namespace

Field tiled_logits(const TracedPass& pass, const Field& image, const Tiles& tiles) {
  const TilePasses passes(pass, tiles.most_halo);
  DYSEG_CHECK(passes.obstacle().empty(), "the model cannot be tiled: {}", passes.obstacle());
  const Trace& trace = passes.trace();
  const bool keeps = tiles.features.kind != Stash::Kind::Nowhere;
  const Size2 count = tiles.count_in(image.size);
  const Progress progress("tiles", passes.count() * count.area());
  Tensors whole = trace.constants_on(pass.device);
  Planes planes(image);
  for (int number = 0; number < passes.count(); ++number) {
    for (const auto& [value, kept] : passes.kept()) {
      if (keeps && kept.first_pass == number)
        planes.stashed.try_emplace(value, trace.shapes[value], trace.dtypes[value], pass.device, tiles.features);
    }
    if (number == passes.count() - 1)
      planes.stashed.try_emplace(passes.output(), trace.shapes[passes.output()], DType::Float32, pass.device,
                                 tiles.logits);
    passes.prepare(number, whole);
    for (int64_t tile = 0; tile < count.area(); ++tile) {
      passes.run(number, {{tile / count.width, tile % count.width}, count}, keeps, whole, planes);
      progress.update(number * count.area() + tile + 1);
    }
    std::erase_if(planes.stashed, [&](const auto& plane) {
      return plane.first != passes.output() && passes.kept().at(plane.first).last_pass == number;
    });
  }
  const StashedPlane& logits = planes.stashed.at(passes.output());
  return resized({logits.size(), [logits](const Box& box) { return logits.read(box); }}, image.size,
                 pass.align_corners);
}

}  // namespace dyseg
