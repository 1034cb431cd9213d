// Parses a Python pickle (protocols 2 to 4) into plain data. A call is recorded, never made.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace dyseg {

struct PickleObject {
  enum class Kind { None, Integer, Float, Text, Bytes, Sequence, Dict, Global, Call };

  Kind kind = Kind::None;
  int64_t integer = 0;         ///< Booleans too.
  std::string_view text = {};  ///< Of Text, Bytes, and the name of a Global.
  /// A Sequence's items; a Dict's keys and values in turn. An ordered dict is a Call that has them too.
  std::vector<const PickleObject*> items = {};
  const PickleObject* callee = nullptr;
  const PickleObject* arguments = nullptr;
  const PickleObject* state = nullptr;  ///< What BUILD gave it.
};

/// The objects point into `bytes`, and may refer to each other in cycles.
class Pickle {
 public:
  /// Throws Error, with the cause and the offset.
  explicit Pickle(std::string_view bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleObject& root() const { return *root_; }

 private:
  std::deque<PickleObject> objects_;  // Flat ownership: no depth of nesting makes anything recurse.
  const PickleObject* root_;
};

}  // namespace dyseg
