#include <dyseg/data/annotations/json_formats.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

/// Before parsing, because the library's own callback for this takes quadratic time on long arrays.
void check_depth(std::string_view json) {
  constexpr int kMostDepth = 32;
  int64_t depth = 0;
  bool in_text = false;
  for (size_t i = 0; i < json.size(); ++i) {
    const char letter = json[i];
    if (in_text && letter == '\\') ++i;
    if (letter == '"') in_text = !in_text;
    if (!in_text && (letter == '[' || letter == '{')) ++depth;
    if (!in_text && (letter == ']' || letter == '}')) --depth;
    if (depth > kMostDepth) throw Error("it is nested deeper than {} levels", kMostDepth);
  }
}

/// Without the library's "[json.exception.type_error.302]".
std::string_view cause_of(const nlohmann::json::exception& error) {
  const std::string_view text = error.what();
  return text.substr(text.find("] ") + 2);
}

/// `dyseg infer` lists its model's, from class 0 on.
AnnotationFile with_own_classes(AnnotationFile file, const nlohmann::json& root) {
  if (!annotations::has(root, "dyseg_classes") || root["dyseg_classes"].empty()) return file;
  file.labels.clear();
  for (const auto& name : root["dyseg_classes"]) file.labels.push_back(annotations::label_of(name));
  file.lists_background = true;
  return file;
}

}  // namespace

double annotations::number_of(const Json& number) {
  const auto parsed = number.is_string() ? parse_number(number.get_ref<const std::string&>()) : std::nullopt;
  return parsed && std::isfinite(*parsed) ? *parsed : number.get<double>();
}

void annotations::attempt(AnnotationFile& file, const std::string& source, const char* kind, size_t number,
                          const Json& item, const std::function<void()>& read) {
  const auto what = [&] {
    return fmt::format("{}: {} {}{:.48}", source, kind, number,
                       has(item, "id") ? fmt::format(", id {}", item["id"].dump()) : "");
  };
  file.attempt(what, [&] {
    try {
      read();
    } catch (const Json::exception& error) {
      throw Error("{}", cause_of(error));
    }
  });
}

AnnotationFile parse_annotations(const std::string& json, const std::string& source) {
  using namespace annotations;  // NOLINT(google-build-using-namespace)
  try {
    check_depth(json);
    const Json root = Json::parse(json);
    if (root.contains("shapes")) return with_own_classes(from_labelme(root, source), root);
    if (root.contains("annotations") && !root.contains("data")) return with_own_classes(from_coco(root, source), root);
    const Json& first = root.is_array() && !root.empty() ? root[0] : root;
    if (first.contains("data")) return from_label_studio(root, source);
    if (first.contains("annotation_id")) throw Error("it is Label Studio's JSON-MIN. Export as JSON");
    throw Error("it has neither labelme's 'shapes', COCO's 'annotations' nor Label Studio's 'data'");
  } catch (const Error& error) {
    throw InputError("{}: {}", source, error.what());
  } catch (const Json::exception& error) {
    throw InputError("{}: it is not laid out as labelme, COCO or Label Studio JSON ({})", source, cause_of(error));
  }
}

}  // namespace dyseg
