// What `infer` writes: the parts that images, stacks and videos share.
#pragma once

#include <dyseg/data/objects/objects.h>
#include <dyseg/data/polygons/polygon_files.h>
#include <dyseg/engine/infer/segmenter.h>
#include <dyseg/engine/jobs/infer/infer_job.h>
#include <dyseg/engine/jobs/infer/npy_file.h>
#include <dyseg/engine/report/class_areas.h>

namespace dyseg {

/// Of all inputs.
struct Results {
  /// Throws InputError for bad options.
  Results(const Model& of_model, const InferOptions& wanted);

  std::string path(const std::string& folder, const std::string& name) const;
  /// With the planes of overlapping classes side by side.
  RasterHeader mask_header(Size2 size, bool may_lack_data) const;

  const Model& model;
  const Task& task;
  const InferOptions& options;
  ImageCoding coding;
  Palette palette;
  uint16_t no_data;
  std::unique_ptr<PolygonFiles> polygons;
  // What the images themselves give cause to warn of.
  Remarks remarks;
  ScaleUse scale_use;
};

cv::Mat side_by_side(const cv::Mat& mask);

/// A band of one picture's result.
struct ResultRows {
  int64_t top;
  cv::Mat ids, overlay;
  cv::Mat confidence;  ///< In the ids' layout, for an ObjectTable; or empty.
};

/// Hands each row of a picture on once, even if the picture has to start again. It writes the picture's arrays itself.
/// `stem` names those.
void segment_picture(Segmenter& segmenter, const ImageJob& picture, MemoryNeed held, Results& results,
                     const std::string& stem, const std::function<void(const ResultRows&)>& take);

/// objects/<name>.csv. It holds a mask or a volume whole.
class ObjectTable {
 public:
  /// `repeats` says that several time points will come.
  ObjectTable(const Results& results, const std::string& stem, int64_t depth, Size2 size, Spacing spacing, bool repeats,
              std::optional<MapFrame> frame = {});
  static size_t bytes_for(const Results& results, int64_t depth, Size2 size);

  /// Those of all slices and time points in turn.
  void add(const ResultRows& rows);
  void finish() { file_.commit(); }

 private:
  void write_class(int64_t id);

  const Results& results_;
  std::string stem_;
  int64_t depth_, next_row_ = 0, time_ = 0, objects_ = 0;
  Spacing spacing_;
  bool repeats_;
  std::optional<MapFrame> frame_;
  MaskVolume ids_, confidence_;
  OutputFile file_;
};

/// areas/<name>.csv, with a row for each slice or frame and each class.
class SliceAreas {
 public:
  /// `depth` is 1 for frames alone.
  SliceAreas(const Results& results, const std::string& stem, int64_t depth, Spacing spacing);

  void add(const ResultRows& rows);
  void end_slice();
  void finish() { file_.commit(); }

 private:
  const Results& results_;
  int64_t depth_, index_ = 0;
  Spacing spacing_;
  std::vector<int64_t> numbers_;
  OutputFile file_;
};

/// An input whose headers have been read.
struct OpenedInput {
  using Segment = void (*)(const OpenedInput&, Segmenter&, Results&, const std::optional<AreaCounts>&);

  const InferInput* input;
  ImageJob picture;   ///< The first.
  size_t held_bytes;  ///< By its writers.
  Segment segment;
  bool is_on_a_map = false;
};

OpenedInput open_image_input(const InferInput& input, const Results& results);
OpenedInput open_stack_input(const InferInput& input, const Results& results);
OpenedInput open_video_input(const InferInput& input, const Results& results);

}  // namespace dyseg
