#include <cmath>

#include <nlohmann/json.hpp>

#include <dyseg/framework/support/text.h>
#include <dyseg/framework/value.h>

namespace dyseg {

std::string json_quoted(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Value Value::text(std::string text) {
  Value value;
  value.kind_ = Kind::Scalar;
  value.text_ = std::move(text);
  return value;
}

Value Value::number(double number) { return text(fmt::format("{}", number)); }

Value Value::list(std::vector<Value> items) {
  Value value;
  value.kind_ = Kind::List;
  value.children_ = std::move(items);
  return value;
}

Value Value::numbers(const std::vector<double>& numbers) {
  Value value = list();
  for (const double item : numbers) value.children_.push_back(number(item));
  return value;
}

Value Value::map(const std::vector<std::pair<std::string, std::string>>& entries) {
  Value result = map();
  for (const auto& [key, entry] : entries) result.set(key, text(entry));
  return result;
}

Value Value::map() {
  Value value;
  value.kind_ = Kind::Map;
  return value;
}

const std::string& Value::as_text() const {
  if (kind_ != Kind::Scalar) fail_expecting("a single value");
  return text_;
}

double Value::as_number() const {
  const auto number = parse_number(text_);
  if (!number) fail_expecting("a number");
  return *number;
}

int64_t Value::as_integer() const {
  if (const auto integer = parse_integer(text_)) return *integer;
  const auto number = parse_number(text_);
  if (!number || *number != std::floor(*number) || std::abs(*number) > 0x1p53) fail_expecting("a whole number");
  return static_cast<int64_t>(*number);
}

bool Value::as_boolean() const {
  const std::string word = lower_case(text_);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word != "false" && word != "no" && word != "off") fail_expecting("true or false");
  return false;
}

const std::vector<Value>& Value::as_list() const {
  if (kind_ != Kind::List) fail_expecting("a list");
  return children_;
}

const std::vector<Value>& Value::as_map() const {
  if (kind_ != Kind::Map) fail_expecting("a mapping of keys to values");
  return children_;
}

const Value* Value::find(std::string_view key) const {
  if (kind_ != Kind::Map) return nullptr;
  for (const Value& child : children_) {
    if (child.key_ == key) return &child;
  }
  return nullptr;
}

Value* Value::find(std::string_view key) { return const_cast<Value*>(std::as_const(*this).find(key)); }

const Value& Value::operator[](std::string_view key) const {
  static const Value null;
  const Value* found = find(key);
  return found == nullptr ? null : *found;
}

Value& Value::set(const std::string& key, Value value) {
  if (kind_ != Kind::Map) fail_expecting("a mapping of keys to values");
  value.set_key(key);
  if (value.origin_.place.empty()) value.origin_ = origin_;
  if (Value* existing = find(key)) return *existing = std::move(value);
  return children_.emplace_back(std::move(value));
}

void Value::erase(std::string_view key) {
  if (kind_ == Kind::Map) std::erase_if(children_, [&](const Value& child) { return child.key_ == key; });
}

void Value::replace(Value other) {
  other.set_key(key_);
  *this = std::move(other);
}

void Value::clear() {
  kind_ = Kind::Null;
  text_.clear();
  children_.clear();
}

void Value::set_key(const std::string& key) {
  key_ = key;
  if (kind_ != Kind::List) return;
  for (Value& item : children_) item.set_key(key);
}

std::string Value::to_json() const {
  if (kind_ == Kind::Null) return "null";
  if (kind_ == Kind::Scalar) {
    const bool is_number = parse_number(text_) && nlohmann::json::accept(text_);
    return is_number || text_ == "true" || text_ == "false" ? text_ : json_quoted(text_);
  }
  std::vector<std::string> parts;
  parts.reserve(children_.size());
  for (const Value& child : children_) {
    parts.push_back(kind_ == Kind::Map ? json_quoted(child.key_) + ": " + child.to_json() : child.to_json());
  }
  return kind_ == Kind::Map ? fmt::format("{{{}}}", join(parts)) : fmt::format("[{}]", join(parts));
}

std::string Value::locate(const std::string& problem) const {
  return (origin_.place.empty() ? "" : origin_.place + ": ") + (key_.empty() ? "" : key_ + ": ") + problem;
}

void Value::fail_expecting(std::string_view expected) const {
  if (kind_ == Kind::Scalar) fail("expected {}, found '{}'", expected, text_);
  if (kind_ == Kind::Null) fail("expected {}, found nothing", expected);
  fail("expected {}, found a {}", expected, kind_ == Kind::List ? "list" : "mapping");
}

}  // namespace dyseg
