#pragma once

#include <map>

#include <dyseg/data/annotations/annotation.h>

namespace dyseg {

/// Turns annotations into masks.
class Painter {
 public:
  /// It is also asked for kBackgroundLabel and kIgnoredLabel.
  using IdOf = std::function<uint16_t(const std::string& label)>;

  Painter(IdOf id_of, bool smallest_on_top) : id_of_(std::move(id_of)), smallest_on_top_(smallest_on_top) {}

  /// The 16-bit mask of an image of `size`. Regions that cannot be drawn, or do not show, are noted in `file`.
  cv::Mat paint(const Annotation& annotation, cv::Size size, AnnotationFile& file);
  /// Names the classes of which much lies under others, in all masks so far.
  std::vector<std::string> overlaps() const;

 private:
  struct Layer {
    size_t region;
    uint16_t id;
    int pixels;
  };
  struct Tally {
    int64_t drawn = 0, covered = 0;
  };

  cv::Mat paint_segments(const Annotation& annotation, cv::Size size, AnnotationFile& file) const;
  /// Draws what lies beneath all shapes, and returns those.
  std::vector<Layer> lay_ground(const Annotation& annotation, cv::Mat& ids, AnnotationFile& file) const;

  IdOf id_of_;
  bool smallest_on_top_;
  std::map<std::string, Tally> tallies_;
};

}  // namespace dyseg
