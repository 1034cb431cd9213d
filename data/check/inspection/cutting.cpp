// Splits one stack or one scene. Lists name the parts, and no crop leaves its part.
#include <algorithm>

#include <dyseg/data/check/inspection/splitting.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace {

/// A scene as bands along its longer side, each cut into cells. One cell of each band is held out.
class SceneGrid {
 public:
  SceneGrid(const InspectedPair& scene, const SplitOptions& options)
      : scene_(scene),
        is_tall_(scene.size.height > scene.size.width),
        length_(std::max(scene.size.height, scene.size.width)),
        breadth_(std::min(scene.size.height, scene.size.width)),
        cells_(options.folds > 1 ? options.folds
                                 : std::clamp<int64_t>((100 + options.val_percent / 2) / options.val_percent, 2, 20)),
        bands_(std::clamp<int64_t>(breadth_ / kLeastBand, 1, kMostBands)),
        gap_(std::min(kWidestGap, std::min(length_ / cells_, breadth_ / bands_) / 8)) {
    if (length_ / cells_ < kLeastCell)
      throw InputError("{} is the only image, and its {} x {} pixels are too few to hold a part back. Add more.",
                       scene.files.image, scene.size.width, scene.size.height);
    count_classes(options.coding);
  }

  /// Of some random choices of a cell in each band, the one that gives each class the most even share.
  std::vector<int64_t> choose_cells(RandomKey key) const {
    constexpr int kTries = 256;
    RandomStream random(key);
    std::vector<std::vector<int64_t>> choices(kTries, std::vector<int64_t>(bands_));
    for (auto& choice : choices) std::ranges::generate(choice, [&] { return random.integer(0, cells_ - 1); });
    return std::ranges::min(choices, {}, [&](const std::vector<int64_t>& choice) { return unevenness(choice); });
  }

  InspectedPairs parts(const std::vector<int64_t>& choice, int64_t fold) const {
    InspectedPairs all;
    for (int64_t band = 0; band < bands_; ++band) {
      const int64_t cell = (choice[band] + fold) % cells_;
      const Box whole = cells_between(band, 0, cells_);
      const Box held = cells_between(band, cell, cell + 1);
      add(all, Box::between(whole.corner(), {whole.bottom(), held.left}), Split::Train);
      add(all, Box::between({whole.top, held.right()}, {whole.bottom(), whole.right()}), Split::Train);
      const auto inside = [&](int64_t edge, int64_t end, int64_t step) {
        return edge == 0 || edge == end ? edge : edge + step;
      };
      add(all,
          Box::between({inside(held.top, breadth_, gap_), inside(held.left, length_, gap_)},
                       {inside(held.bottom(), breadth_, -gap_), inside(held.right(), length_, -gap_)}),
          Split::Val);
    }
    return all;
  }

  void announce() const {
    log_info("{} is the only image, so {} of its {} blocks {} held out, {} pixels away from the rest.",
             scene_.files.image, bands_, bands_ * cells_, bands_ == 1 ? "is" : "are", gap_);
  }

 private:
  static constexpr int64_t kLeastBand = 768, kMostBands = 5, kWidestGap = 64, kLeastCell = 16;

  /// With the longer side as the width.
  Box cells_between(int64_t band, int64_t first, int64_t end) const {
    return Box::between({breadth_ * band / bands_, length_ * first / cells_},
                        {breadth_ * (band + 1) / bands_, length_ * end / cells_});
  }

  void add(InspectedPairs& all, Box box, Split side) const {
    if (box.empty()) return;
    if (is_tall_) box = {box.left, box.top, box.width, box.height};
    const auto narrowed = [&](const std::string& name) { return FilePart::parse(name).narrowed(box).name(); };
    all.push_back({{narrowed(scene_.files.image), scene_.files.label},
                   side,
                   {{narrowed(scene_.pictures[0].image), narrowed(scene_.pictures[0].label)}},
                   box.size()});
  }

  void count_classes(const LabelCoding& coding) {
    pixels_.assign(coding.num_classes, std::vector<double>(bands_ * cells_));
    LabelReader mask(scene_.pictures[0].label, coding, scene_.pictures[0].image);
    const int64_t step = 1 + scene_.size.width / 4096;
    for (int64_t y = 0; y < scene_.size.height; ++y) {
      const cv::Mat row = mask.next(1);
      for (int64_t x = 0; x < row.cols; x += step) {
        const int64_t cell = (is_tall_ ? x : y) * bands_ / breadth_ * cells_ + (is_tall_ ? y : x) * cells_ / length_;
        if (const uint16_t id = row.ptr<uint16_t>()[x]; id < pixels_.size()) ++pixels_[id][cell];
      }
    }
  }

  double unevenness(const std::vector<int64_t>& choice) const {
    double total = 0;
    for (const std::vector<double>& of_class : pixels_) {
      double held = 0;
      double rest = 0;
      for (int64_t cell = 0; cell < bands_ * cells_; ++cell)
        (cell % cells_ == choice[cell / cells_] ? held : rest) += of_class[cell];
      // A class that is never trained on is far worse than one that is never scored.
      const double off = std::log((held * static_cast<double>(cells_ - 1) + 1) / (rest + 1));
      total += held + rest == 0 ? 0 : off * off * (off > 0 ? 4 : 1);
    }
    return total;
  }

  const InspectedPair& scene_;
  bool is_tall_;
  int64_t length_, breadth_, cells_, bands_, gap_;
  std::vector<std::vector<double>> pixels_;  // By class, then by cell.
};

}  // namespace

HeldRun::HeldRun(int64_t count, int64_t gap, const SplitOptions& options, int64_t fold)
    : first_(options.folds > 1 ? count * fold / options.folds
                               : count - std::max<int64_t>(1, count * options.val_percent / 100)),
      end_(options.folds > 1 ? count * (fold + 1) / options.folds : count),
      gap_(std::min(gap, (count - (end_ - first_)) / 3)) {}

Split HeldRun::side_of(int64_t index) const {
  if (index >= first_ && index < end_) return Split::Val;
  return index >= first_ - gap_ && index < end_ + gap_ ? Split::None : Split::Train;
}

std::vector<InspectedPairs> cut_stack(const InspectedPair& stack, const SplitOptions& options) {
  const auto count = std::ssize(stack.pictures);
  const auto slice_of = [&](int64_t i) {
    return FilePart::parse(stack.pictures[i].image).slices.value_or(FilePart::Interval{}).first;
  };
  std::vector<InspectedPairs> folds(options.folds);
  for (int64_t fold = 0; fold < options.folds; ++fold) {
    const HeldRun held(count, std::max(options.gap_slices, count / 50), options, fold);
    for (int64_t first = 0, end = 0; first < count; first = end) {
      while (end < count && held.side_of(end) == held.side_of(first)) ++end;
      FilePart run = FilePart::parse(stack.files.image);
      run.slices = {slice_of(first), slice_of(end - 1) + 1};
      folds[fold].push_back({{run.name(), stack.files.label},
                             held.side_of(first),
                             {stack.pictures.begin() + first, stack.pictures.begin() + end},
                             stack.size});
    }
  }
  log_info("{} is the only stack, so a run of its slices is held out, with a gap.", stack.files.image);
  return folds;
}

std::vector<InspectedPairs> cut_scene(const InspectedPair& scene, const SplitOptions& options) {
  const SceneGrid grid(scene, options);
  const std::vector<int64_t> choice = grid.choose_cells(options.key);
  std::vector<InspectedPairs> folds(options.folds);
  for (int64_t fold = 0; fold < options.folds; ++fold) folds[fold] = grid.parts(choice, fold);
  grid.announce();
  return folds;
}

}  // namespace dyseg
