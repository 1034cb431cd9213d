#include <dyseg/engine/infer/sliding.h>
#include <dyseg/framework/support/lru_cache.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

/// The windows along one axis that reach into [first, end).
struct Overlaps {
  Overlaps(const std::vector<int64_t>& all, int64_t length, int64_t first, int64_t end)
      : starts(std::upper_bound(all.begin(), all.end(), first - length), std::lower_bound(all.begin(), all.end(), end)),
        shares(end - first) {
    for (const int64_t start : starts) {
      for (int64_t at = std::max(start, first); at < std::min(start + length, end); ++at) ++shares[at - first];
    }
    for (float& share : shares) share = 1 / share;
  }

  std::vector<int64_t> starts;
  std::vector<float> shares;  ///< 1 / (the windows over each position)
};

class Slider {
 public:
  Slider(ForwardPass& network, const Field& image, const Windows& windows)
      : network_(network),
        image_(image),
        window_((Box::of(windows.size) & Box::of(image.size)).size()),
        tops_(window_starts(image.size.height, window_.height, windows.stride.height)),
        lefts_(window_starts(image.size.width, window_.width, windows.stride.width)),
        kept_(windows.kept) {}

  Tensor read(const Box& box) {
    const Overlaps rows(tops_, window_.height, box.top, box.bottom());
    const Overlaps columns(lefts_, window_.width, box.left, box.right());
    Tensor total;
    for (const int64_t top : rows.starts) {
      for (const int64_t left : columns.starts) {
        const Box window{top, left, window_.height, window_.width};
        const Box shared = window & box;
        Tensor logits = kept_.get({top, left}, [&] { return run(window); })->read(shared.relative_to(window));
        if (rows.starts.size() * columns.starts.size() == 1) return logits;
        if (!total.defined()) total = zeros({1, logits.size(1), box.height, box.width}, logits.device());
        add_patch(total, logits, shared.relative_to(box).corner());
      }
    }
    return total * (from_vector({1, 1, box.height, 1}, rows.shares, total.device()) *
                    from_vector({1, 1, 1, box.width}, columns.shares, total.device()));
  }

 private:
  Field run(const Box& window) const {
    const Logits logits = network_.logits(image_.read(window));
    const Size2 size = logits.coarse.plane();
    const auto read = [coarse = logits.coarse, size](const Box& box) { return cut(coarse, Box::of(size), box); };
    return resized({size, read}, window_, logits.align_corners);
  }

  ForwardPass& network_;
  Field image_;
  Size2 window_;
  std::vector<int64_t> tops_, lefts_;
  LruCache<Size2, Field> kept_;
};

}  // namespace

std::vector<int64_t> window_starts(int64_t extent, int64_t crop, int64_t stride) {
  std::vector<int64_t> starts;
  for (int64_t start = 0; start + crop < extent; start += stride) starts.push_back(start);
  starts.push_back(std::max<int64_t>(extent - crop, 0));
  return starts;
}

Field sliding_logits(ForwardPass& network, const Field& image, const Windows& windows) {
  return {image.size,
          [slider = std::make_shared<Slider>(network, image, windows)](const Box& box) { return slider->read(box); }};
}

}  // namespace dyseg
