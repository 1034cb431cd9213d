// Label files, from what they store to class ids.
#pragma once

#include <map>
#include <optional>

#include <dyseg/data/images/raster_file.h>
#include <dyseg/data/labels.h>
#include <dyseg/framework/value.h>

namespace dyseg {

/// What a label file holds at a pixel: a grey value, a palette index, or a colour that is not grey.
struct StoredLabel {
  static constexpr int64_t kColorFlag = int64_t{1} << 40;
  static StoredLabel of_color(uint32_t red, uint32_t green, uint32_t blue);

  bool is_color() const { return code >= kColorFlag; }
  /// As label_map spells it.
  std::string to_string() const;
  auto operator<=>(const StoredLabel&) const = default;

  int64_t code;
};

struct LabelCoding {
  /// Reads a config's label_map.
  void set_map(const Value& label_map);

  int64_t num_classes = 65535;  ///< The layout's value_count().
  int64_t ignore_index = 65535;
  std::map<StoredLabel, uint16_t> map = {};
  std::shared_ptr<const LabelLayout> layout = std::make_shared<LabelLayout>();
  bool in_alpha = false;
  std::optional<double> threshold = {};  ///< Values from this on are read as 1, and others as 0.
  ShapeValues shapes = {};
  bool numbers_objects = false;  ///< See marking_contacts().
  bool keeps_spots = false;
};

/// "label_map: {0: 0, 15: 1}", for the distinct values of a data set. `ignore_index` keeps its meaning unless the
/// classes would otherwise be too few.
std::string propose_label_map(const std::vector<StoredLabel>& values, const LabelCoding& coding);

class LabelReader {
 public:
  /// Pixels at even steps through all those of a value.
  struct Spots {
    void add_run(cv::Point first, int64_t length, size_t most);

    std::vector<cv::Point> places;
    int64_t step = 1, until_next = 0;
  };

  struct Tally {
    std::optional<uint16_t> id;  ///< Empty if it is neither a class nor ignored.
    int64_t pixels;
    cv::Point first;
    cv::Rect bounds = {};
    int64_t solid = 0;  ///< Pixels in runs that start below their like, which those of a smoothed edge seldom do.
    Spots spots = {};
  };

  /// Shapes are burnt on the grid of its `image`, whose size shows whether planes stand side by side or below each
  /// other.
  LabelReader(const std::string& path, const LabelCoding& coding, const std::string& image = {}, Size2 image_size = {});

  const RasterReader& raster() const { return raster_; }
  Size2 size() const { return {raster_.size().height, raster_.size().width / coding_.layout->stored_planes()}; }
  /// In the layout, with 65535 where the file holds no class. Where the image is `missing`, or
  /// the label itself has no data, they are the ignore_index.
  cv::Mat next(int64_t rows, const cv::Mat& missing = {});
  int64_t missing_pixels() const { return missing_pixels_; }
  bool has_transparency() const { return has_transparency_; }
  /// What was left out so far, and how to use it.
  std::vector<std::string> remarks() const;
  /// Of the rows so far. Past a few thousand distinct values, the rest count as the last.
  const std::map<StoredLabel, Tally>& census() const { return census_; }
  /// Throws DataFault if a pixel so far was neither a class nor ignored.
  void require_valid() const;

 private:
  template <class Sample>
  void decode_row(const cv::Mat& stored, int y, const uint8_t* missing, uint16_t* ids);
  /// Empty if the pixel has no data.
  template <class Sample>
  std::optional<StoredLabel> value_of(const Sample* pixel, int x);
  uint16_t ignored_id() const;
  Tally& tally_of(StoredLabel stored, int x);
  std::optional<uint16_t> id_of(StoredLabel stored) const;

  RasterReader raster_;
  const LabelCoding& coding_;
  int bands_, row_ = 0;
  std::map<StoredLabel, Tally> census_;
  int64_t missing_pixels_ = 0;
  bool has_transparency_ = false;
};

cv::Mat read_label(const std::string& path, const LabelCoding& coding = {});

}  // namespace dyseg
