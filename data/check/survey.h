#pragma once

#include <functional>
#include <map>
#include <set>

#include <dyseg/data/check/object_numbers.h>
#include <dyseg/data/datasets/dataset.h>
#include <dyseg/data/images/remarks.h>

namespace dyseg {

/// What decoding every file of a data set shows.
struct Survey {
  /// The weights 1 / ln(1.02 + pixel share) of ENet.
  std::vector<double> class_weights() const;

  std::vector<DataFault> faults = {};
  std::string advice = {};  ///< A label_map to paste, if one would help.
  int64_t decoded = 0;      ///< Pairs that were not known from an earlier survey.
  std::vector<int64_t> class_pixels = {}, class_images = {};
  int64_t ignored_pixels = 0;
  int64_t missing_pixels = 0;  ///< Without data, and not among those.
  Remarks remarks = {};
  ScaleUse scale_use = {};
  ObjectNumbers object_numbers = {};
  std::vector<uint32_t> marks = {};  ///< One for each pair, which stays the same on any machine and in any release.
  std::map<Size2, int64_t> sizes = {};
  std::set<StoredLabel> stored_labels = {};
  std::map<uint64_t, int64_t> index_by_content = {};  ///< A hash of each image's pixels.
  size_t largest_read_bytes = 0;                      ///< To hold one decoded pair.
};

struct SurveyOptions {
  bool trusts_earlier = false;  ///< Skip files that were sound at the last survey and have not changed.
  std::function<void(int64_t done)> progress = nullptr;
};

/// Reads in bands and in parallel, so its memory does not depend on the size or number of the images.
Survey survey_dataset(const Dataset& dataset, const SurveyOptions& options);

}  // namespace dyseg
