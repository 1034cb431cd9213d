#include <algorithm>
#include <cmath>

#include <opencv2/core.hpp>

#include <dyseg/data/check/inspection/inspection.h>
#include <dyseg/data/datasets/slices.h>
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

/// Takes a picture's rows, and tells whether it has colour.
class Glance {
 public:
  explicit Glance(Size2 size) : size_(size), sums_(cv::Mat::zeros(kSide, kSide, CV_32F)) {}

  void add_row(int64_t y, const cv::Mat& row) {
    const cv::Mat values = as_float(row);
    for (int x = 0; x < values.cols; ++x) {
      const auto* pixel = values.ptr<float>(0, x);
      if (std::isfinite(pixel[0]))
        sums_.at<float>(static_cast<int>(y * kSide / size_.height), x * kSide / values.cols) += pixel[0];
      has_color = has_color || (values.channels() == 3 && (pixel[0] != pixel[1] || pixel[0] != pixel[2]));
    }
  }

  cv::Mat likeness() const {
    const auto in_cell = [](int64_t i, int64_t whole) {
      return ((i + 1) * whole + kSide - 1) / kSide - (i * whole + kSide - 1) / kSide;
    };
    cv::Mat_<float> means = sums_.clone();
    for (int i = 0; i < kSide * kSide; ++i)
      means(i) /=
          static_cast<float>(std::max<int64_t>(in_cell(i / kSide, size_.height) * in_cell(i % kSide, size_.width), 1));
    means -= cv::mean(means);
    return means / std::max(cv::norm(means), 1e-6);
  }

  bool has_color = false;

 private:
  static constexpr int kSide = 8;
  Size2 size_;
  cv::Mat sums_;
};

/// What may be bands is so if the mask has none of it.
int64_t bands_beside_mask(const InspectedPair& pair) {
  const auto stack = open_sliced(FilePart::parse(pair.files.image));
  if (!stack || stack->possible_bands < 2) return 0;
  const auto masks = has_vector_extension(pair.files.label) ? nullptr : open_sliced(FilePart::parse(pair.files.label));
  return (masks ? masks->count() : 1) * stack->possible_bands == stack->count() ? stack->possible_bands : 0;
}

/// A scan is sharpest across its thickest step.
SlicePlane sharpest_plane(const Spacing& axial) {
  constexpr double kClearlyThicker = 1.5;
  if (axial.y > kClearlyThicker * std::max(axial.x, axial.z)) return SlicePlane::Coronal;
  return axial.x > kClearlyThicker * std::max(axial.y, axial.z) ? SlicePlane::Sagittal : SlicePlane::Axial;
}

/// Returns the image's bands.
int64_t note_samples(const InspectedPair& pair, const std::vector<std::string>& files, ImageFindings& findings) {
  const int64_t wanted = files.size() == 1 ? bands_beside_mask(pair) : 0;
  int64_t bands = 0;
  for (const std::string& file : files) {
    const RasterReader image(FilePart{file}.at_slice(0).name(), {wanted});
    const Decoder& stored = image.stored();
    bands += !stored.header.palette.empty()
                 ? 3
                 : CV_MAT_CN(stored.header.type) - (stored.alpha == Decoder::Alpha::None ? 0 : 1);
    (CV_MAT_DEPTH(stored.header.type) == CV_8U ? findings.shallow : findings.deep) = file;
  }
  return std::max(bands, wanted);
}

std::optional<cv::Rect2d> footprint_of(const RasterReader& image) {
  const auto frame = MapFrame::of(image.georeference());
  return frame ? std::optional(cv::Rect2d(frame->place({0, 0}), frame->place(cv::Point2d(to_cv(image.size())))))
               : std::nullopt;
}

ImageCoding with_any_range(ImageCoding coding) {
  coding.range = ValueRange(Value::numbers({0, 1}), coding.channels);
  return coding;
}

/// Returns whether it has colour. `sample` may be null.
bool read_pixels(InspectedPair& pair, const ImageCoding& coding, PixelSample* sample, Remarks& remarks) {
  Glance glance(pair.size);
  for (const FilePair& picture : pair.pictures) {
    ImageReader image(picture.image, coding);
    for (int64_t y = 0; y < pair.size.height; ++y) {
      const cv::Mat row = image.next_unscaled(1);
      pair.content = hash_rows(pair.content, row);
      if (&picture == pair.pictures.data()) glance.add_row(y, row);
      if (sample != nullptr) sample->add(row, image.missing());
    }
    remarks.add(image.remarks(), pair.files.image);
  }
  pair.likeness = glance.likeness();
  return glance.has_color;
}

}  // namespace

void inspect_each(InspectedPairs& pairs, const std::function<void(InspectedPair&)>& inspect) {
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

ImageFindings inspect_headers(InspectedPairs& pairs, const std::vector<std::string>& band_files) {
  ImageFindings findings{{1, {}, {band_files}}, {}};
  ImageCoding& coding = findings.coding;
  std::map<SlicePlane, int64_t> votes;
  bool has_pages_as_bands = false;
  inspect_each(pairs, [&](InspectedPair& pair) {
    coding.channels =
        std::max(coding.channels, note_samples(pair, coding.form.files_of(file_of(pair.files.image)), findings));
    has_pages_as_bands = has_pages_as_bands || bands_beside_mask(pair) > 0;
    if (const auto stack = open_sliced({file_of(pair.files.image)}); stack && stack->is_nifti)
      ++votes[sharpest_plane(stack->spacing)];
  });
  if (has_pages_as_bands)
    log_warning("Each image has {} pages or volumes and one mask, so these are read as its channels.", coding.channels);
  findings.know_their_anatomy = !votes.empty();
  if (!votes.empty())
    coding.form.plane = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
  std::vector<double> anisotropies;
  inspect_each(pairs, [&](InspectedPair& pair) {
    pair.pictures = pictures_of(pair.files, coding);
    const ImageReader image(pair.pictures[0].image, with_any_range(coding));
    pair.size = image.size();
    pair.footprint = footprint_of(image.raster());
    const auto stack = image.raster().stack();
    if (stack && stack->depth > 1)
      anisotropies.push_back(stack->spacing.is_known() ? stack->spacing.z / stack->spacing.x : 0);
  });
  findings.are_volumes = !anisotropies.empty();
  if (!findings.are_volumes) return findings;
  std::ranges::sort(anisotropies);
  const double steps = findings.anisotropy = anisotropies[anisotropies.size() / 2];
  const int64_t worth_seeing = steps == 0 ? 1 : steps <= 1.5 ? 3 : steps <= 3 ? 2 : steps <= 8 ? 1 : 0;
  findings.neighbors = std::min(worth_seeing, (CV_CN_MAX / coding.channels - 1) / 2);
  return findings;
}

void inspect_pixels(InspectedPairs& pairs, ImageFindings& findings) {
  constexpr double kAirInHounsfieldUnits = -500;
  const bool is_mixed =
      !findings.deep.empty() && !findings.shallow.empty() && findings.coding.form.band_files.size() < 2;
  const bool measures = !findings.deep.empty() && (!is_mixed || findings.are_volumes);
  if (is_mixed && !measures)
    log_warning(
        "{} has 8 bits and {} has more, so no one value_range suits them. Each is read over its own depth's range.",
        findings.shallow, findings.deep);
  const ImageCoding coding = measures ? with_any_range(findings.coding) : findings.coding;
  PixelSample sample(coding.channels);
  Remarks remarks;
  bool has_color = false;
  const bool only_tests =
      std::ranges::all_of(pairs, [](const InspectedPair& pair) { return pair.split == Split::Test; });
  inspect_each(pairs, [&](InspectedPair& pair) {
    const bool counts = measures && (pair.split != Split::Test || only_tests);
    has_color = read_pixels(pair, coding, counts ? &sample : nullptr, remarks) || has_color;
  });
  remarks.log();
  findings.are_photographs = has_color && findings.deep.empty() && !findings.are_volumes;
  if (measures) sample.describe(findings);
  // A CT's numbers mean the same in every scan. Those of MRI and of microscopes do not.
  if (!findings.are_volumes || (measures && std::ranges::min(findings.coding.range.low) < kAirInHounsfieldUnits))
    return;
  findings.coding.form.standardizes = true;
  findings.coding.range = {};
  findings.statistics = {{0.5F}, {0.125F}};
}

}  // namespace dyseg
