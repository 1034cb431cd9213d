#include <algorithm>

#include <dyseg/data/datasets/accepted.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

const std::vector<std::string>& names() {
  static const std::vector<std::string> by_oddity{"shifted_pairs", "shared_images",    "other_normalize",
                                                  "other_classes", "misplaced_labels", "object_numbers"};
  return by_oddity;
}

}  // namespace

bool accepts(const Value& dataset, Oddity oddity) {
  const Value& given = dataset["accept"];
  if (given.is_null()) return false;
  bool is_named = false;
  for (const Value& item : given.kind() == Value::Kind::List ? given.as_list() : std::vector{given}) {
    const std::string name = lower_case(item.as_text());
    if (std::ranges::find(names(), name) == names().end())
      given.fail("there is no '{}' to accept.{} Known: {}.", item.as_text(), suggest(name, names()), join(names()));
    is_named = is_named || name == names()[static_cast<size_t>(oddity)];
  }
  return is_named;
}

std::string how_to_accept(const std::string& dataset_key, Oddity oddity) {
  return fmt::format("If that is meant, add `accept: [{}]` to {}.", names()[static_cast<size_t>(oddity)], dataset_key);
}

}  // namespace dyseg
