#pragma once

#include <set>

#include <dyseg/data/planes/pixel_source.h>
#include <dyseg/engine/infer/image_plan.h>

namespace dyseg {

/// Takes one image's result as it is finished: in bands from the top down, each in boxes from left to right.
class Receiver {
 public:
  virtual ~Receiver() = default;
  virtual bool wants_logits() const { return false; }
  virtual void start_band(const Box& /*band*/) {}
  /// For Task::unstacked(). Both are on the device. `logits` may be undefined unless they are wanted.
  virtual void take(const Box& box, const Tensor& labels, const Tensor& logits) = 0;
  virtual void finish_band(const Box& /*band*/, PixelSource& /*pixels*/) {}
  virtual void finish() {}
};

struct ImageJob {
  std::string path;
  ImageFacts facts;
  cv::Mat pixels = {};  ///< If the file has been decoded already.
};

/// Runs a model, which must be in evaluation mode, on images of any size.
class Segmenter {
 public:
  Segmenter(const Model& model, const InferenceOptions& options);

  /// Logs the planned peak of a job and what becomes of its hardest image. Throws InputError if one cannot fit.
  void announce(const std::vector<ImageJob>& images, MemoryNeed held = {});

  /// If memory runs out after all, it starts again with smaller tiles and a new receiver. That takes `held`.
  void segment(const ImageJob& image, const std::function<std::unique_ptr<Receiver>()>& make_receiver,
               MemoryNeed held = {});
  /// Frees what is kept from image to image. Call it before the model changes.
  void release_caches() { forward_.release_caches(); }

 private:
  ImagePlan first_plan(const ImageJob& image, MemoryNeed held);
  ImagePlan plan(const ImageJob& image, MemoryNeed held, size_t most_tensor_bytes);
  void run(const ImageJob& image, const ImagePlan& plan, Receiver& receiver);
  Field logits_of(const Field& image, const std::vector<SizeChange>& changes, const ImagePlan& plan);

  const Model& model_;
  InferenceOptions options_;
  Transforms transforms_;
  ImagePlanner planner_;
  ForwardPass forward_;
  std::optional<std::pair<ImageFacts, ImagePlan>> latest_;
  std::set<std::string> told_of_windows_;
};

}  // namespace dyseg
