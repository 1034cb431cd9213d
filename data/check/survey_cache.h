#pragma once

#include <optional>
#include <unordered_map>

#include <dyseg/data/datasets/dataset.h>
#include <dyseg/framework/support/files.h>

namespace dyseg {

/// What a survey learns of a sound pair.
struct PairSummary {
  struct Spot {
    uint32_t id;
    int x, y;
  };

  Size2 size;
  uint64_t content = 0;                       ///< 0 for a blank part of a file, which may well recur.
  size_t decoder_bytes = 0, pixel_bytes = 0;  ///< That reading it takes.
  ScaleUse scale_use;
  int64_t missing_pixels = 0, lumps = 0;
  std::vector<LabelCount> counts;
  std::vector<Spot> spots;
};

/// The summaries of a data set's last survey, in the user's cache folder. It only saves time: a file that cannot be
/// read, written or understood is passed over.
class SurveyCache {
 public:
  explicit SurveyCache(const Dataset& dataset);

  /// Changes with either file's path, size or time, and with how the data set reads them.
  uint64_t key_of(const FilePair& files) const;
  /// As many as half the spare memory holds.
  void load();
  const PairSummary* find(uint64_t key) const;
  /// save() writes what was kept, and forgets the rest.
  void keep(uint64_t key, const PairSummary& summary);
  void save();

 private:
  void write_kept(bool is_last);

  ImageForm form_;
  std::string settings_, path_, kept_;
  std::optional<OutputFile> file_;
  bool can_write_ = true;
  std::unordered_map<uint64_t, PairSummary> loaded_;
};

}  // namespace dyseg
