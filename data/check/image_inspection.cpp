#include <algorithm>
#include <cmath>

#include <opencv2/core.hpp>

#include <dyseg/data/check/inspection.h>
#include <dyseg/data/images/remarks.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

/// An even draw from any number of pixels.
class PixelSample {
 public:
  explicit PixelSample(int64_t bands) : bands_(bands), most_(std::min<int64_t>(1 << 17, (1 << 22) / bands)) {}

  void add(const cv::Mat& stored, const cv::Mat& missing) {
    cv::Mat values;
    stored.convertTo(values, CV_32F);
    for (size_t p = 0; p < values.total(); ++p) {
      if (!missing.empty() && missing.data[p] != 0) continue;
      const int64_t place = seen_ < most_ ? seen_ : random_.integer(0, seen_);
      ++seen_;
      for (size_t c = 0; c < bands_.size() && place < most_; ++c) {
        bands_[c].resize(std::min(seen_, most_));
        bands_[c][place] = values.ptr<float>()[p * bands_.size() + c];
      }
    }
  }

  /// One pixel in a thousand lies beyond each end, so that a few hot ones do not set the scale.
  void describe(ImageFindings& findings) {
    if (seen_ == 0) throw InputError("no pixel of the images has data");
    for (std::vector<float>& values : bands_) {
      std::ranges::sort(values);
      size_t beyond = values.size() / 1000;
      if (values[beyond] == values[values.size() - 1 - beyond]) beyond = 0;
      const double low = values[beyond];
      const double span = values[values.size() - 1 - beyond] > low ? values[values.size() - 1 - beyond] - low
                                                                   : std::max(std::abs(low), 1.0);
      cv::Scalar mean;
      cv::Scalar deviation;
      for (float& value : values) value = static_cast<float>(std::clamp((value - low) / span, 0.0, 1.0));
      cv::meanStdDev(values, mean, deviation);
      findings.coding.range.low.push_back(low);
      findings.coding.range.high.push_back(low + span);
      findings.statistics.mean.push_back(static_cast<float>(mean[0]));
      findings.statistics.deviation.push_back(static_cast<float>(std::max(deviation[0], 0.01)));
    }
  }

 private:
  std::vector<std::vector<float>> bands_;
  int64_t most_, seen_ = 0;
  RandomStream random_{RandomKey(0)};
};

/// From the headers.
struct Kinds {
  explicit Kinds(std::vector<InspectedPair>& pairs) {
    std::set<int> pages;
    inspect_each(pairs, [&](InspectedPair& pair) {
      const RasterReader image(pair.files.image);
      const Decoder& stored = image.stored();
      pair.size = image.size();
      const int own = CV_MAT_CN(stored.header.type) - (stored.alpha == Decoder::Alpha::None ? 0 : 1);
      bands = std::max(bands, stored.header.palette.empty() ? own : 3);
      (CV_MAT_DEPTH(stored.header.type) == CV_8U ? shallow : deep) = pair.files.image;
      // Beside a stack of masks, the pages are slices.
      pages.insert(stored.like_pages > 1 && RasterReader(pair.files.label).stored().remarks.empty() ? stored.like_pages
                                                                                                    : 1);
    });
    if (pages.size() == 1 && *pages.begin() > 1) {
      bands = *pages.begin();
      log_warning("Each image has {} pages and one mask, so the pages are read as its channels.", bands);
    }
  }

  int bands = 1;
  std::string shallow, deep;
};

}  // namespace

void inspect_each(std::vector<InspectedPair>& pairs, const std::function<void(InspectedPair&)>& inspect) {
  std::vector<std::string> faults;
  for (InspectedPair& pair : pairs) {
    try {
      inspect(pair);
    } catch (const DataFault& fault) {
      faults.emplace_back(fault.what());
    }
  }
  if (!faults.empty()) throw InputError("{} files cannot be used:\n  {}", faults.size(), join(faults, 20));
}

ImageFindings inspect_images(std::vector<InspectedPair>& pairs) {
  const Kinds kinds(pairs);
  const bool measures = !kinds.deep.empty() && kinds.shallow.empty();
  if (!kinds.deep.empty() && !measures)
    log_warning(
        "{} has 8 bits and {} has more, so no one value_range suits them. Each is read over its own depth's range.",
        kinds.shallow, kinds.deep);
  const ImageCoding coding{kinds.bands, measures ? ValueRange(Value::numbers({0, 1}), kinds.bands) : ValueRange()};
  PixelSample sample(kinds.bands);
  Remarks remarks;
  const bool only_tests =
      std::ranges::all_of(pairs, [](const InspectedPair& pair) { return pair.split == Split::Test; });
  inspect_each(pairs, [&](InspectedPair& pair) {
    ImageReader image(pair.files.image, coding);
    for (int64_t y = 0; y < pair.size.height; ++y) {
      const cv::Mat row = image.next_unscaled(1);
      pair.content = hash_rows(pair.content, row);
      if (measures && (pair.split != Split::Test || only_tests)) sample.add(row, image.missing());
    }
    remarks.add(image.remarks(), pair.files.image);
  });
  remarks.log();
  ImageFindings findings{{kinds.bands}, {}};
  if (measures) sample.describe(findings);
  return findings;
}

}  // namespace dyseg
