#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <dyseg/framework/error.h>

namespace dyseg {

/// Where a value was written.
struct Origin {
  std::string place;   ///< "configs/a.yml:12" or "--opts".
  std::string folder;  ///< Where a relative path is looked for after the working directory.
};

/// A piece of a config: null, a scalar, a list or a mapping. Scalars stay text until they are read as a type, so that
/// `1e-5` and `"2"` are numbers where numbers are needed. A failed read names the file, the line and the key.
class Value {
 public:
  enum class Kind { Null, Scalar, List, Map };

  Value() = default;
  static Value text(std::string text);
  static Value number(double number);
  static Value integer(int64_t number) { return text(std::to_string(number)); }
  static Value boolean(bool truth) { return text(truth ? "true" : "false"); }
  static Value list(std::vector<Value> items = {});
  static Value numbers(const std::vector<double>& numbers);
  static Value map();
  /// From entries in text, as YAML would have them: Value::map({{"type", "sgd"}, {"momentum", "0.9"}}).
  static Value map(const std::vector<std::pair<std::string, std::string>>& entries);

  Kind kind() const { return kind_; }
  bool is_null() const { return kind_ == Kind::Null; }
  /// The key that this value, or its list, stands under.
  const std::string& key() const { return key_; }
  const Origin& origin() const { return origin_; }
  void set_origin(Origin origin) { origin_ = std::move(origin); }

  const std::string& as_text() const;
  double as_number() const;
  int64_t as_integer() const;
  bool as_boolean() const;
  const std::vector<Value>& as_list() const;
  /// A mapping's values in written order; each knows its key.
  const std::vector<Value>& as_map() const;
  /// The items of a list or the values of a mapping.
  std::vector<Value>& children() { return children_; }

  /// The value under `key`; null if there is none, or if this is no mapping.
  const Value& operator[](std::string_view key) const;
  bool contains(std::string_view key) const { return find(key) != nullptr; }
  const Value* find(std::string_view key) const;
  Value* find(std::string_view key);
  /// A value without an origin takes this mapping's.
  Value& set(const std::string& key, Value value);
  void erase(std::string_view key);
  /// Takes `other`'s content and origin, and stays under its own key.
  void replace(Value other);
  /// Becomes null.
  void clear();

  /// One line of JSON, which is also YAML.
  std::string to_json() const;

  /// "file:line: key: problem"
  std::string locate(const std::string& problem) const;
  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) const {
    throw InputError(locate(fmt::format(format, std::forward<Args>(args)...)));
  }

 private:
  [[noreturn]] void fail_expecting(std::string_view expected) const;
  void set_key(const std::string& key);

  Kind kind_ = Kind::Null;
  std::string text_;
  std::vector<Value> children_;
  std::string key_;
  Origin origin_;
};

/// `text` as a JSON string.
std::string json_quoted(const std::string& text);

}  // namespace dyseg
