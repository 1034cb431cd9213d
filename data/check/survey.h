#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include <dyseg/data/datasets/dataset.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/data/images/remarks.h>
#include <dyseg/data/loading/sampler.h>

namespace dyseg {

/// Tells masks that number their objects, as Cellpose, StarDist and ImageJ write them, from masks of classes.
class ObjectNumbers {
 public:
  /// Of a mask that has been read: how many of its values, besides 0, are one small lump.
  static int64_t lumps_in(const LabelReader& mask);

  /// `values` are those of one mask, without the ignored ones.
  void add(std::set<int64_t> values, int64_t lumps);
  /// What gives them away, if anything does.
  std::optional<std::string> finding() const;

 private:
  bool all_count_from_one_ = true;
  std::set<int64_t> counts_, values_;
  int64_t uses_ = 0, lumps_ = 0;
};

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
  size_t largest_read_bytes = 0;                      ///< To hold what training reads of one pair.
  SamplingFacts sampling = {};
};

struct SurveyOptions {
  bool trusts_earlier = false;  ///< Skip files that were sound at the last survey and have not changed.
  std::function<void(int64_t done)> progress = nullptr;
};

/// Reads in bands and in parallel, so its memory does not depend on the size or number of the images.
Survey survey_dataset(const Dataset& dataset, const SurveyOptions& options);

/// Writes small overlays of up to 24 pairs, taken evenly from the list. Pairs with a fault are left out.
void write_contact_sheet(const Dataset& dataset, const std::string& path);

}  // namespace dyseg
