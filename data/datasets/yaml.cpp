#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <dyseg/data/datasets/yaml.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

constexpr size_t kMostBytes = 1 << 20;
constexpr int kMostDepth = 64;
constexpr size_t kMostKeys = 8192;    // Of one mapping, whose keys are searched one by one.
constexpr int kMostValues = 100'000;  // After aliases are expanded.

class Converter {
 public:
  Converter(Origin source, LineNumbers lines) : source_(std::move(source)), lines_(lines) {}

  Origin origin_at(int zero_based_line) const {
    if (lines_ == LineNumbers::Hidden || zero_based_line < 0) return source_;
    return {fmt::format("{}:{}", source_.place, zero_based_line + 1), source_.folder};
  }

  Value convert(const YAML::Node& node, const Origin& origin, int depth) {
    if (depth > kMostDepth || ++values_ > kMostValues) {
      throw InputError(
          "{}: the config is deeper than {} levels or has more than {} values. Does an alias contain itself?",
          origin.place, kMostDepth, kMostValues);
    }
    Value value;
    if (node.IsScalar()) value = Value::text(node.Scalar());
    if (node.IsSequence()) value = Value::list();
    if (node.IsMap()) value = Value::map();
    value.set_origin(origin);
    if (node.IsMap()) fill_map(node, value, depth);
    if (node.IsSequence()) {
      for (const auto& item : node) value.children().push_back(convert(item, origin_at(item.Mark().line), depth + 1));
    }
    return value;
  }

 private:
  void fill_map(const YAML::Node& node, Value& map, int depth) {
    if (node.size() > kMostKeys)
      throw InputError("{}: a mapping has {} keys; the limit is {}", map.origin().place, node.size(), kMostKeys);
    for (const auto& entry : node) {
      const Origin origin = origin_at(entry.first.Mark().line);
      const std::string key = entry.first.Scalar();
      Value value = convert(entry.second, origin, depth + 1);
      // One of PaddleSeg's configs says the same thing twice.
      if (const Value* earlier = map.find(key); earlier != nullptr && earlier->to_json() != value.to_json()) {
        throw InputError("{}: '{}' is already set at {}. Remove one of them.", origin.place, key,
                         earlier->origin().place);
      }
      map.set(key, std::move(value));
    }
    if (!map.contains("<<")) return;
    const Value merged = map["<<"];
    map.erase("<<");
    for (const Value& base : merged.kind() == Value::Kind::List ? merged.as_list() : std::vector{merged}) {
      for (const Value& value : base.as_map()) {
        if (!map.contains(value.key())) map.set(value.key(), value);
      }
    }
  }

  Origin source_;
  LineNumbers lines_;
  int values_ = 0;
};

/// YAML would take these as part of a key or a value, or refuse them without saying why.
void refuse_lookalikes(const std::string& text, const Converter& converter) {
  int number = 0;
  for (const std::string& line : split(text, "\n")) {
    const std::string place = converter.origin_at(number++).place;
    const size_t content = line.find_first_not_of(" \t");
    if (content == std::string::npos || line[content] == '#') continue;
    if (line.find('\t') < content) throw InputError("{}: the indentation holds a tab. Use spaces.", place);
    // Quoted text may hold anything, and so may a path, as long as it follows a plain colon and space.
    const std::string_view plain = std::string_view(line).substr(0, line.find_first_of("#\"'"));
    const size_t key_end = plain.find('{') == std::string::npos ? plain.find(": ") : std::string::npos;
    if (plain.find("\u00a0") != std::string::npos ||
        plain.substr(0, key_end == std::string::npos ? key_end : key_end + 5).find("\u3000") != std::string::npos) {
      throw InputError("{}: the line holds a no-break or full-width space. Use plain spaces.", place);
    }
    if (plain.substr(0, key_end).find("\uff1a") != std::string::npos) {
      throw InputError("{}: the line holds a full-width colon. Use a plain one, and a space after it.", place);
    }
  }
}

void emit_annotated(YAML::Emitter& out, const Value& value) {
  const auto is_scalar = [](const Value& item) { return item.kind() == Value::Kind::Scalar; };
  if (value.kind() == Value::Kind::Map && !value.as_map().empty()) {
    out << YAML::BeginMap;
    for (const Value& entry : value.as_map()) emit_annotated(out << YAML::Key << entry.key() << YAML::Value, entry);
    out << YAML::EndMap;
  } else if (value.kind() == Value::Kind::List && !std::ranges::all_of(value.as_list(), is_scalar)) {
    out << YAML::BeginSeq;
    for (const Value& item : value.as_list()) emit_annotated(out, item);
    out << YAML::EndSeq;
  } else {
    out << YAML::Load(value.to_json());
    if (!value.origin().place.empty()) out << YAML::Comment(value.origin().place);
  }
}

}  // namespace

std::string annotated_yaml(const Value& mapping) {
  YAML::Emitter out;
  emit_annotated(out, mapping);
  return out.c_str();
}

Value parse_yaml(const std::string& text, const Origin& source, LineNumbers lines) {
  if (text.size() > kMostBytes)
    throw InputError("{}: {} bytes of YAML; the limit is {}", source.place, text.size(), kMostBytes);
  Converter converter(source, lines);
  if (lines == LineNumbers::Shown) refuse_lookalikes(text, converter);
  try {
    return converter.convert(YAML::Load(text), source, 0);
  } catch (const YAML::DeepRecursion& error) {
    throw InputError("{}: the config is deeper than {} levels", converter.origin_at(error.mark.line).place, kMostDepth);
  } catch (const YAML::Exception& error) {
    throw InputError("{}: this is not valid YAML: {}", converter.origin_at(error.mark.line).place, error.msg);
  }
}

}  // namespace dyseg
