// What the readers of JSON share. They throw Error, or the library's exception if a key is missing.
#pragma once

#include <nlohmann/json.hpp>

#include <dyseg/data/annotations/annotation.h>

namespace dyseg::annotations {

using Json = nlohmann::json;

AnnotationFile from_labelme(const Json& root, const std::string& source);
AnnotationFile from_coco(const Json& root, const std::string& source);
AnnotationFile from_label_studio(const Json& root, const std::string& source);

inline bool has(const Json& object, const char* key) { return object.contains(key) && !object[key].is_null(); }
/// Some tools write numbers as text.
double number_of(const Json& number);
inline cv::Point2d point_of(const Json& x, const Json& y) { return checked_point(number_of(x), number_of(y)); }
inline cv::Size size_of(const Json& width, const Json& height) {
  return checked_size(number_of(width), number_of(height));
}
inline std::string label_of(const Json& label) { return checked_label(label.get<std::string>()); }

/// As AnnotationFile::attempt, for item `number` of a list, which counts from 1.
void attempt(AnnotationFile& file, const std::string& source, const char* kind, size_t number, const Json& item,
             const std::function<void()>& read);

}  // namespace dyseg::annotations
