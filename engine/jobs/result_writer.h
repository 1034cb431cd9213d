#pragma once

#include <span>

#include <dyseg/engine/infer/segmenter.h>
#include <dyseg/engine/jobs/infer_job.h>
#include <dyseg/engine/report/class_areas.h>
#include <dyseg/framework/box.h>
#include <dyseg/framework/support/files.h>

namespace dyseg {

/// A .npy file of float32 [classes, height, width], which is filled in boxes.
class NpyFile {
 public:
  NpyFile(const std::string& path, int64_t classes, Size2 size);

  /// `values` are [classes, box.height, box.width].
  void write(const Box& box, std::span<const float> values);
  void finish() { file_.commit(); }

 private:
  OutputFile file_;
  Size2 size_;
};

/// What the results of all images share.
struct Results {
  /// Throws InputError for bad options.
  Results(const Model& model, const InferOutputs& wanted);

  const Task& task;
  const InferOutputs& outputs;
  ImageCoding coding;
  Palette palette;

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

  bool wants_logits() const override {
    return results_.outputs.save_logits || results_.outputs.save_probabilities || !results_.task.needs_only_largest();
  }
  void start_band(const Box& band) override;
  void take(const Box& box, const Tensor& labels, const Tensor& logits) override;
  void finish_band(const Box& band, PixelSource& pixels) override;
  void finish() override;

 private:
  void start_masks(const std::string& stem, const Georeference& place);

  const InferInput& input_;
  Results& results_;
  ImageReader image_;
  uint16_t no_data_;
  std::optional<MapFrame> frame_;
  std::optional<RasterWriter> mask_, placed_mask_, overlay_;
  std::map<std::string, NpyFile> arrays_;  // By their folder.
  std::optional<PolygonWriter> polygons_;
  std::optional<AreaCounts> areas_;
  cv::Mat ids_;
};

}  // namespace dyseg
