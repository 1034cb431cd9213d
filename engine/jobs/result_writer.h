#pragma once

#include <dyseg/engine/infer/npy_file.h>
#include <dyseg/engine/infer/segmenter.h>
#include <dyseg/engine/jobs/infer_job.h>
#include <dyseg/engine/report/class_areas.h>

namespace dyseg {

/// What the results of all images share.
struct Results {
  /// Throws InputError for bad options.
  Results(const Model& model, const InferOutputs& wanted, bool classes_overlap);

  int planes() const { return overlapping ? static_cast<int>(palette.size()) : 0; }

  const InferOutputs& outputs;
  ImageCoding coding;
  Palette palette;
  bool overlapping;
  std::unique_ptr<PolygonFiles> polygons;
  // What the images themselves give cause to warn of.
  Remarks remarks;
  ScaleUse scale_use;
};

/// Empty unless the tags describe the image as it is read.
Georeference georeference_of(const RasterReader& image);

/// Writes all of one image's files.
class ResultWriter : public Receiver {
 public:
  ResultWriter(const InferInput& input, Results& results, std::optional<AreaCounts> areas);

  bool wants_logits() const override { return logits_ || probabilities_ || results_.overlapping; }
  void start_band(const Box& band) override;
  void take(const Box& box, const Tensor& labels, const Tensor& logits) override;
  void finish_band(const Box& band, PixelSource& pixels) override;
  void finish() override;

 private:
  void start_masks(const std::string& stem, const Georeference& place);

  Results& results_;
  ImageReader image_;
  uint16_t no_data_;
  std::optional<MapFrame> frame_;
  std::optional<RasterWriter> mask_, placed_mask_, overlay_;
  std::optional<NpyFile> logits_, probabilities_;
  std::optional<PolygonWriter> polygons_;
  std::optional<AreaCounts> areas_;
  cv::Mat ids_;
};

}  // namespace dyseg
