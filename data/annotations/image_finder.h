#pragma once

#include <filesystem>

#include <dyseg/data/annotations/annotation.h>
#include <dyseg/data/annotations/imported_set.h>

namespace dyseg {

/// Finds the picture that an annotation was drawn on.
class ImageFinder {
 public:
  /// `images` is the folder that the user has named, if any.
  ImageFinder(std::string root, std::string images) : root_(std::move(root)), images_(std::move(images)) {}

  ImportedSet::Image at(const std::filesystem::path& file) const { return {file, "", name_below_root(file)}; }
  /// As in labelme, an embedded image comes before the path. Throws InputError.
  ImportedSet::Image of(const Annotation& annotation) const;

 private:
  /// It never leads out of a folder.
  std::filesystem::path name_below_root(const std::filesystem::path& path) const;
  /// Empty if there is none.
  std::filesystem::path find_file(const Annotation& annotation, const std::filesystem::path& named) const;

  std::string root_, images_;
};

}  // namespace dyseg
