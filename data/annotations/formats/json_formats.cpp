#include <istream>
#include <set>

#include <dyseg/data/annotations/formats/json_formats.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

using annotations::Json;

/// Reads through without keeping anything, and refuses what is too deep for the library's recursion.
std::set<std::string> top_keys(std::streambuf& json) {
  constexpr int kMostDepth = 32;
  std::set<std::string> keys;
  std::istream text(&json);
  std::ignore = Json::parse(text, [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > kMostDepth) throw Error("it is nested deeper than {} levels", kMostDepth);
    if (depth == 1 && event == Json::parse_event_t::key) keys.insert(value.get<std::string>());
    return depth == 0;
  });
  return keys;
}

AnnotationFile parse_whole(std::streambuf& json, const std::string& source) {
  std::istream text(&json);
  const Json root = Json::parse(text);
  if (root.contains("shapes")) return annotations::from_labelme(root, source);
  const Json& first = root.is_array() && !root.empty() ? root[0] : root;
  if (first.contains("data")) return annotations::from_label_studio(root, source);
  if (first.contains("annotation_id")) throw Error("it is Label Studio's JSON-MIN. Export as JSON");
  throw Error("it has neither labelme's 'shapes', COCO's 'annotations' nor Label Studio's 'data'");
}

}  // namespace

std::string_view annotations::cause_of(const Json::exception& error) {
  const std::string_view text = error.what();
  return text.substr(text.find("] ") + 2);
}

double annotations::number_of(const Json& number) {
  const auto parsed = number.is_string() ? parse_number(number.get_ref<const std::string&>()) : std::nullopt;
  return parsed && std::isfinite(*parsed) ? *parsed : number.get<double>();
}

std::string annotations::item_name(const std::string& source, const char* kind, size_t number, const Json& item) {
  return fmt::format("{}: {} {}{:.48}", source, kind, number,
                     has(item, "id") ? fmt::format(", id {}", item["id"].dump()) : "");
}

Region annotations::extent_in(const Json& points, cv::Point2d scale) {
  std::vector<cv::Point2d> found;
  const auto add = [&](const Json& x, const Json& y) {
    found.push_back(checked_point(number_of(x) * scale.x, number_of(y) * scale.y));
  };
  for (size_t i = 0; i < points.size(); ++i) {
    if (points.at(i).is_array()) {
      add(points[i].at(0), points[i].at(1));
    } else if (i % 2 == 1) {
      add(points[i - 1], points[i]);
    }
  }
  return extent_of(found);
}

AnnotationFile parse_annotations(std::streambuf& json, const std::string& source) {
  try {
    const std::set<std::string> keys = top_keys(json);
    json.pubseekpos(0);
    const bool is_coco = keys.contains("annotations") && !keys.contains("data") && !keys.contains("shapes");
    if (is_coco && (!keys.contains("images") || !keys.contains("categories")))
      throw Error("it has COCO's 'annotations', but not both its 'images' and 'categories'");
    return is_coco ? annotations::from_coco(json, source) : parse_whole(json, source);
  } catch (const InputError&) {
    throw;  // It names the file already.
  } catch (const Error& error) {
    throw InputError("{}: {}", source, error.what());
  } catch (const Json::exception& error) {
    throw InputError("{}: it is not laid out as labelme, COCO or Label Studio JSON ({})", source,
                     annotations::cause_of(error));
  }
}

}  // namespace dyseg
