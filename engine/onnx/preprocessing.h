#pragma once

#include <dyseg/data/transforms/transform.h>
#include <dyseg/engine/config/model_card.h>
#include <dyseg/engine/onnx/graph.h>

namespace dyseg {

/// A model's value range and evaluation transforms, as nodes.
class Preprocessing {
 public:
  /// `plane` is the image's, if that is fixed. Throws InputError for a transform that no nodes can stand for.
  Preprocessing(OnnxGraph& graph, const ModelCard& card, const std::string& image, int64_t channels,
                std::optional<Size2> plane);

  const std::string& output() const { return x_; }
  /// Of the output, if it is the same for every image.
  std::optional<Size2> plane() const { return plane_; }
  /// Takes back the resizing and the padding.
  std::string undo(std::string logits, int64_t classes);

 private:
  struct Change {
    bool padded;
    std::string before;  ///< The height and the width.
  };

  void add(const Value& config);
  void normalize(const std::vector<float>& subtracted, const std::vector<float>& divisors);
  void change_size(const Value& config, const Transforms& transform);
  std::string size_in_nodes(const std::string& type, const Options& options, const std::string& before);
  std::string resized(const std::string& x, int64_t channels, const std::string& plane, const char* mode);
  void take_nearest(const std::string& before, const std::string& after, std::optional<Size2> fixed_before);
  void pad(const std::string& before, const std::string& after, const std::vector<double>& values);

  OnnxGraph& graph_;
  std::string image_, x_;
  int64_t channels_;
  std::optional<Size2> plane_;
  std::vector<Change> changes_;
};

}  // namespace dyseg
