#include <algorithm>
#include <cmath>

#include <dyseg/framework/options.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {

Option::Option(std::string name, Type type, std::string help)
    : name_(std::move(name)), help_(std::move(help)), type_(type) {
  if (type == Type::Size) within(1, 1 << 20);
}

Option& Option::optional() {
  required_ = false;
  return *this;
}

Option& Option::by_default(Value value) {
  default_ = std::move(value);
  return optional();
}

Option& Option::by_default(double number) {
  return by_default(type_ == Type::Boolean ? Value::boolean(number != 0) : Value::number(number));
}

Option& Option::within(double least, double most) {
  least_ = least;
  most_ = most;
  return *this;
}

Option& Option::one_of(std::vector<std::string> choices) {
  choices_ = std::move(choices);
  return *this;
}

void Option::check_bounds(const Value& number) const {
  const bool whole = type_ != Type::Number && type_ != Type::Numbers;
  const double found = whole ? static_cast<double>(number.as_integer()) : number.as_number();
  if (found >= least_ && found <= most_) return;
  if (std::isinf(most_)) number.fail("must be at least {}, found {}", least_, found);
  number.fail("must be from {} to {}, found {}", least_, most_, found);
}

Value Option::resolve_numbers(const Value& given) const {
  Value list = given;
  if (given.kind() == Value::Kind::Scalar) {
    list = Value::list(std::vector<Value>(type_ == Type::Size ? 2 : 1, given));
    list.set_origin(given.origin());
  }
  if (type_ == Type::Size && list.as_list().size() != 2)
    given.fail("expected [width, height], found {}", given.to_json());
  if (list.as_list().empty()) given.fail("the list is empty");
  for (const Value& item : list.as_list()) check_bounds(item);
  return list;
}

Value Option::resolve(const Value& given) const {
  Value value = given.is_null() ? default_ : given;
  if (value.is_null() || type_ == Type::Any) return value;
  if (type_ == Type::Integers || type_ == Type::Numbers || type_ == Type::Size) return resolve_numbers(value);
  if (type_ == Type::Boolean) {
    const auto origin = value.origin();
    value = Value::boolean(value.as_boolean());
    value.set_origin(origin);
  } else if (type_ == Type::Text) {
    value.as_text();
  } else {
    check_bounds(value);
  }
  if (!choices_.empty() && std::find(choices_.begin(), choices_.end(), value.as_text()) == choices_.end()) {
    value.fail("must be one of {}, found '{}'", join(choices_), value.as_text());
  }
  return value;
}

std::string Option::describe() const {
  constexpr const char* kTypes[] = {"true or false", "integer", "number",          "text",
                                    "integers",      "numbers", "[width, height]", ""};
  std::vector<std::string> facts;
  if (!choices_.empty()) {
    facts.push_back("one of " + join(choices_));
  } else if (type_ != Type::Any) {
    facts.emplace_back(kTypes[static_cast<int>(type_)]);
  }
  if (default_.is_null()) {
    facts.emplace_back(required_ ? "required" : "optional");
  } else {
    facts.push_back("default " + default_.to_json());
  }
  return fmt::format("{} ({}): {}", name_, join(facts), help_);
}

Options::Options(const std::string& owner, const std::vector<Option>& declared, const Value& given)
    : values_(Value::map()) {
  std::vector<std::string> names;
  names.reserve(declared.size());
  for (const Option& option : declared) names.push_back(option.name());
  for (const Value& value : given.as_map()) {
    if (value.key() == "type" || std::find(names.begin(), names.end(), value.key()) != names.end()) continue;
    const std::string hint = suggest(value.key(), names);
    value.fail("{} has no such option.{}", owner, hint.empty() ? " It takes: " + join(names) + "." : hint);
  }
  values_.set_origin(given.origin());
  for (const Option& option : declared) {
    if (option.required() && given[option.name()].is_null()) given.fail("{} needs {}", owner, option.describe());
    values_.set(option.name(), option.resolve(given[option.name()]));
  }
}

const Value& Options::operator[](std::string_view name) const {
  DYSEG_CHECK(values_.contains(name), "option '{}' is read but was not declared", name);
  return values_[name];
}

std::vector<int64_t> Options::integers(std::string_view name) const {
  std::vector<int64_t> result;
  for (const Value& item : (*this)[name].as_list()) result.push_back(item.as_integer());
  return result;
}

std::vector<double> Options::numbers(std::string_view name) const {
  std::vector<double> result;
  for (const Value& item : (*this)[name].as_list()) result.push_back(item.as_number());
  return result;
}

Size2 Options::size(std::string_view name) const {
  const auto width_and_height = integers(name);
  return {width_and_height[1], width_and_height[0]};
}

}  // namespace dyseg
