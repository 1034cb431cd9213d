// What the readers of JSON share. They throw Error, or the library's exception if a key is missing.
#pragma once

#include <nlohmann/json.hpp>

#include <dyseg/data/annotations/annotation.h>
#include <dyseg/framework/error.h>

namespace dyseg::annotations {

using Json = nlohmann::json;

AnnotationFile from_labelme(const Json& root, const std::string& source);
AnnotationFile from_coco(std::streambuf& json, const std::string& source);
AnnotationFile from_label_studio(const Json& root, const std::string& source);

inline bool has(const Json& object, const char* key) { return object.contains(key) && !object[key].is_null(); }
/// Some tools write numbers as text.
double number_of(const Json& number);
inline cv::Point2d point_of(const Json& x, const Json& y) { return checked_point(number_of(x), number_of(y)); }
inline cv::Size size_of(const Json& width, const Json& height) {
  return checked_size(number_of(width), number_of(height));
}
inline std::string label_of(const Json& label) { return checked_label(label.get<std::string>()); }

/// Of the list in which `dyseg infer` names its model's classes, from class 0 on.
constexpr const char* kOwnClasses = "dyseg_classes";

/// Without the library's "[json.exception.type_error.302]".
std::string_view cause_of(const Json::exception& error);

/// `read`, but it throws Error in the place of the library's exceptions.
template <class Read>
auto plainly(Read read) {
  return [read] {
    try {
      return read();
    } catch (const Json::exception& error) {
      throw Error("{}", cause_of(error));
    }
  };
}

/// Of item `number` of a list, which counts from 1.
std::string item_name(const std::string& source, const char* kind, size_t number, const Json& item);
/// The box around points that are given as pairs, or as numbers in turn.
Region extent_in(const Json& points, cv::Point2d scale = {1, 1});

}  // namespace dyseg::annotations
