#include <cstring>
#include <unordered_map>

#include <dyseg/framework/error.h>
#include <dyseg/framework/weights/pickle.h>

namespace dyseg {
namespace {

using Kind = PickleObject::Kind;

constexpr size_t kMostInstructions = 1'000'000;  // A tensor takes about 35.

enum Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kShortBinUnicode = 0x8c,
  kBinUnicode8 = 0x8d,
  kBinBytes8 = 0x8e,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
};

/// The stack machine that a pickle is a program for.
class Machine {
 public:
  Machine(std::string_view bytes, std::deque<PickleObject>& objects) : bytes_(bytes), objects_(objects) {}

  const PickleObject* run() {
    for (size_t executed = 0; executed < kMostInstructions; ++executed) {
      const auto opcode = static_cast<Opcode>(take_unsigned(1));
      if (opcode == kStop) return pop();
      if (!push_literal(opcode) && !change_container(opcode) && !construct(opcode) && !keep_books(opcode)) {
        fail(fmt::format("opcode 0x{:02x} has no place in a weight file", static_cast<int>(opcode)));
      }
    }
    fail(fmt::format("it has more than {} instructions", kMostInstructions));
  }

 private:
  bool push_literal(Opcode opcode) {
    switch (opcode) {
      case kNone:
        return push({Kind::None});
      case kNewTrue:
        return push({Kind::Integer, 1});
      case kNewFalse:
        return push({Kind::Integer, 0});
      case kBinInt:
        return push({Kind::Integer, take_signed(4)});
      case kBinInt1:
        return push({Kind::Integer, static_cast<int64_t>(take_unsigned(1))});
      case kBinInt2:
        return push({Kind::Integer, static_cast<int64_t>(take_unsigned(2))});
      case kLong1:
        return push({Kind::Integer, take_signed(take_unsigned(1))});
      case kBinFloat:
        return push({Kind::Float, 0, take(8)});
      case kShortBinUnicode:
        return push_counted(Kind::Text, 1);
      case kBinUnicode:
        return push_counted(Kind::Text, 4);
      case kBinUnicode8:
        return push_counted(Kind::Text, 8);
      case kShortBinBytes:
      case kShortBinString:
        return push_counted(Kind::Bytes, 1);
      case kBinBytes:
      case kBinString:
        return push_counted(Kind::Bytes, 4);
      case kBinBytes8:
        return push_counted(Kind::Bytes, 8);
      case kEmptyTuple:
      case kEmptyList:
        return push({Kind::Sequence});
      case kEmptyDict:
        return push({Kind::Dict});
      default:
        return false;
    }
  }

  bool change_container(Opcode opcode) {
    switch (opcode) {
      case kTuple:
        return push({Kind::Sequence, 0, {}, pop_items(count_since_mark())});
      case kTuple1:
      case kTuple2:
      case kTuple3:
        return push({Kind::Sequence, 0, {}, pop_items(opcode - kTuple1 + 1)});
      case kAppend:
        return extend_top(1);
      case kSetItem:
        return extend_top(2);
      case kAppends:
      case kSetItems:
        return extend_top(count_since_mark());
      default:
        return false;
    }
  }

  // A global's module is dropped: NumPy 1 and 2 differ in it, and the name alone says what the data means.
  bool construct(Opcode opcode) {
    if (opcode == kGlobal) {
      take_line();
      return push({Kind::Global, 0, take_line()});
    }
    if (opcode == kStackGlobal) return push({Kind::Global, 0, pop_items(2)[1]->text});
    if (opcode == kReduce) {
      const auto call = pop_items(2);
      return push({Kind::Call, 0, {}, {}, call[0], call[1]});
    }
    if (opcode != kBuild) return false;
    const PickleObject* state = pop();
    top()->state = state;
    return true;
  }

  bool keep_books(Opcode opcode) {
    switch (opcode) {
      case kProto:
        take(1);
        return true;
      case kFrame:
        take(8);
        return true;
      case kMark:
        marks_.push_back(stack_.size());
        return true;
      case kMemoize:
        return remember(memo_.size());
      case kBinPut:
        return remember(take_unsigned(1));
      case kLongBinPut:
        return remember(take_unsigned(4));
      case kBinGet:
        return recall(take_unsigned(1));
      case kLongBinGet:
        return recall(take_unsigned(4));
      default:
        return false;
    }
  }

  std::string_view take(uint64_t count) {
    if (count > bytes_.size() - position_) fail("it is truncated");
    position_ += count;
    return bytes_.substr(position_ - count, count);
  }
  std::string_view take_line() {
    const size_t end = bytes_.find('\n', position_);
    if (end == std::string_view::npos) fail("it is truncated");
    const std::string_view line = take(end - position_);
    take(1);
    return line;
  }
  uint64_t take_unsigned(size_t width) {
    if (width > sizeof(uint64_t)) fail("an integer is wider than 64 bits");
    uint64_t value = 0;
    std::memcpy(&value, take(width).data(), width);
    return value;
  }
  int64_t take_signed(size_t width) {
    const uint64_t value = take_unsigned(width);
    const size_t unused_bits = width == 0 ? 0 : 64 - 8 * width;
    return static_cast<int64_t>(value << unused_bits) >> unused_bits;
  }

  bool push(PickleObject object) {
    stack_.push_back(&objects_.emplace_back(std::move(object)));
    return true;
  }
  bool push_counted(Kind kind, size_t width) { return push({kind, 0, take(take_unsigned(width))}); }
  PickleObject* top() const {
    if (stack_.empty()) fail("its stack runs empty");
    return stack_.back();
  }
  const PickleObject* pop() { return pop_items(1)[0]; }
  std::vector<const PickleObject*> pop_items(size_t count) {
    if (count > stack_.size()) fail("its stack runs empty");
    std::vector<const PickleObject*> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  size_t count_since_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) fail("a mark is missing");
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }
  bool extend_top(size_t count) {
    const auto items = pop_items(count);
    top()->items.insert(top()->items.end(), items.begin(), items.end());
    return true;
  }
  bool remember(uint64_t slot) {
    memo_[slot] = top();
    return true;
  }
  bool recall(uint64_t slot) {
    if (!memo_.contains(slot)) fail("it refers to an object that it has not defined");
    stack_.push_back(memo_[slot]);
    return true;
  }

  [[noreturn]] void fail(const std::string& problem) const { throw Error("{} (at byte {})", problem, position_); }

  std::string_view bytes_;
  size_t position_ = 0;
  std::deque<PickleObject>& objects_;
  std::vector<PickleObject*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, PickleObject*> memo_;
};

}  // namespace

Pickle::Pickle(std::string_view bytes) : root_(Machine(bytes, objects_).run()) {}

}  // namespace dyseg
