// Writes masks as polygons, for labelling tools and for a GIS.
#pragma once

#include <dyseg/data/images/geo/map_frame.h>
#include <dyseg/data/images/remarks.h>
#include <dyseg/data/labels.h>
#include <dyseg/data/polygons/patches.h>

namespace dyseg {

struct PolygonOptions {
  std::string format = {};  ///< labelme, coco or geojson.
  double tolerance = 0;     ///< In pixels.
  int64_t min_area = 0;     ///< Smaller patches are left out, and smaller holes are filled.
};

struct MaskSource {
  std::string image;
  std::string name;  ///< Of its own file, without the extension.
  cv::Size size;
  std::optional<MapFrame> frame = {};
};

/// One image's polygons, in a format. Nothing shows before finish().
class Shapes {
 public:
  virtual ~Shapes() = default;
  /// The patch's value is its class, or past the classes where there is no data.
  virtual void add(const MaskPatch& patch) = 0;
  virtual void finish() = 0;
};

class PolygonFiles {
 public:
  /// The files go into `save_dir`/<format>. A process that is not the first has a `number` for any file that all its
  /// images share. Throws InputError for bad options.
  static std::unique_ptr<PolygonFiles> open(const PolygonOptions& options, const std::string& save_dir,
                                            const std::vector<std::string>& class_names, const LabelLayout& layout,
                                            int number = 0);

  virtual ~PolygonFiles() = default;
  virtual std::unique_ptr<Shapes> start(const MaskSource& source, Remarks& remarks) = 0;
  virtual void finish() {}
};

/// Takes one image's mask in bands of rows.
class PolygonWriter {
 public:
  static constexpr size_t kMostRuns = 1 << 18;
  static size_t working_bytes(int64_t width, int planes) { return 128 * kMostRuns + 256 * width * planes; }

  PolygonWriter(PolygonFiles& files, const MaskSource& source, const LabelLayout& layout, Remarks& remarks,
                size_t most_runs = kMostRuns);

  void add_rows(const cv::Mat& ids);
  void finish();

 private:
  std::unique_ptr<Shapes> shapes_;
  std::vector<PatchFinder> finders_;
};

}  // namespace dyseg
