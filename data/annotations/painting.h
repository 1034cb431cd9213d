#pragma once

#include <dyseg/data/annotations/annotation.h>

namespace dyseg {

/// The 16-bit mask of an image of `size`. Regions that cannot be drawn, or do not show, are noted in `file`.
cv::Mat paint(Annotation annotation, cv::Size size, const std::function<uint16_t(const std::string&)>& id_of,
              bool smallest_on_top, AnnotationFile& file);

}  // namespace dyseg
