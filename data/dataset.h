#pragma once

#include <string>
#include <vector>

#include <dyseg/data/list_file.h>
#include <dyseg/data/transform.h>
#include <dyseg/framework/options.h>

namespace dyseg {

/// What a data set's config says, short of its files.
struct DatasetFacts {
  explicit DatasetFacts(const Options& options);
  /// From a config's `train_dataset` or `val_dataset`. The data need not be on this machine.
  static DatasetFacts of(const Value& config);

  int64_t num_classes, ignore_index, channels;
  std::vector<std::string> class_names;  ///< Empty if none are given or found.
};

/// Image files with their labels. A subclass says where they are.
class Dataset {
 public:
  static constexpr const char* kKind = "dataset";

  virtual ~Dataset() = default;
  /// `own` plus the options that every data set has.
  static std::vector<Option> with_common_options(std::vector<Option> own);

  int64_t size() const { return std::ssize(files_); }
  const FilePair& files(int64_t index) const { return files_.at(index); }
  const DatasetFacts& facts() const { return facts_; }
  const Transforms& transforms() const { return transforms_; }

  // Both are thread-safe, and return only labels that are a class or the ignore_index.
  // A final normalization is left to PixelFeed.
  Sample load_for_training(int64_t index, RandomKey key) const;
  /// The label keeps the file's size.
  Sample load_for_evaluation(int64_t index) const;

 protected:
  Dataset(const Options& options, std::vector<FilePair> files);

 private:
  Sample read(int64_t index) const;
  void transform(Sample& sample, int64_t index, RandomKey key) const;

  DatasetFacts facts_;
  Transforms transforms_;
  std::vector<FilePair> files_;
};

/// Builds a config's `train_dataset` or `val_dataset`.
std::shared_ptr<Dataset> build_dataset(const Value& config);

}  // namespace dyseg
