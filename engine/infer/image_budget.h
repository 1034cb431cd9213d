#pragma once

#include <dyseg/engine/infer/image_plan.h>

namespace dyseg {

/// What every plan for one image starts from, and what it must fit into.
struct ImageBudget {
  ImageBudget(const Model& of_model, const InferenceOptions& with_options, const Transforms& transforms,
              const ImageFacts& facts, MemoryNeed already_held, size_t tensor_limit);

  MemoryOutlook outlook(const ImagePlan& plan) const;
  bool fits(const ImagePlan& plan) const { return plan.need.tensors <= most_tensor_bytes && outlook(plan).fits(); }
  /// Throws InputError, with the least limit under which `plan` or `other` would fit.
  ImagePlan require_fit(const ImagePlan& plan, const ImagePlan* other = nullptr) const;

  size_t view_count() const { return views.size() * flips_of(options).size(); }
  /// Rows of the file that lie behind `rows` of the smallest view.
  int64_t source_rows(int64_t rows) const;
  /// Lets the window on the file hold `rows`, as far as 1 / `share` of the spare memory goes. With no share, it must.
  ImagePlan with_rows(ImagePlan plan, int64_t rows, size_t share) const;
  /// What goes to or from a GPU passes through the host.
  void stage_for_gpu(ImagePlan& plan, int64_t pixels, size_t feature_bytes) const;

  /// What source_rows() and with_rows() add, for resizing and for the decoder's bands.
  static constexpr int64_t kRowsForResizing = 32, kRowsForDecoder = 16;

  const Model& model;
  const InferenceOptions& options;
  ImageFacts image;
  MemoryNeed held;
  size_t most_tensor_bytes, row_bytes;
  std::vector<Field> views;  ///< On the meta device, the smallest first.
  ImagePlan base;            ///< What no method can do without.
};

/// In the largest exact tiles that fit; or only with an obstacle. A refusal also considers running `whole`.
ImagePlan plan_tiles(const ImageBudget& budget, const ImagePlan& whole);

}  // namespace dyseg
