// A component declares its options once; checks, defaults and `dyseg list` all come from that declaration.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include <dyseg/framework/shape.h>
#include <dyseg/framework/value.h>

namespace dyseg {

class Option {
 public:
  enum class Type {
    Boolean,
    Integer,
    Number,
    Text,
    Integers,  ///< A list; one number stands for a list of one.
    Numbers,   ///< Likewise.
    Size,      ///< [width, height], or one number for both.
    Any,       ///< Checked by the component.
  };

  /// An option is required until it is given a default or made optional.
  Option(std::string name, Type type, std::string help);
  Option& optional();
  Option& by_default(Value value);
  Option& by_default(double number);
  Option& by_default(const char* text) { return by_default(Value::text(text)); }
  /// Bounds, both included, on the number or on each number.
  Option& within(double least, double most);
  Option& at_least(double least) { return within(least, most_); }
  Option& one_of(std::vector<std::string> choices);

  const std::string& name() const { return name_; }
  /// `given` checked and in canonical form, or the default if it is null.
  Value resolve(const Value& given) const;
  bool required() const { return required_; }
  /// "prob (number, default 0.5): help"
  std::string describe() const;

 private:
  void check_bounds(const Value& number) const;
  Value resolve_numbers(const Value& given) const;

  std::string name_, help_;
  Type type_;
  bool required_ = true;
  Value default_;
  double least_ = -std::numeric_limits<double>::infinity();
  double most_ = std::numeric_limits<double>::infinity();
  std::vector<std::string> choices_;
};

/// A mapping that has been checked against a declaration, with the defaults filled in.
class Options {
 public:
  /// `owner` names the component in messages. A key that is not declared, other than `type`, is an error.
  Options(const std::string& owner, const std::vector<Option>& declared, const Value& given);

  const Value& operator[](std::string_view name) const;
  bool has(std::string_view name) const { return !(*this)[name].is_null(); }
  bool boolean(std::string_view name) const { return (*this)[name].as_boolean(); }
  int64_t integer(std::string_view name) const { return (*this)[name].as_integer(); }
  double number(std::string_view name) const { return (*this)[name].as_number(); }
  float real(std::string_view name) const { return static_cast<float>(number(name)); }
  const std::string& text(std::string_view name) const { return (*this)[name].as_text(); }
  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<double> numbers(std::string_view name) const;
  Size2 size(std::string_view name) const;

  const Value& all() const { return values_; }

 private:
  Value values_;
};

}  // namespace dyseg
