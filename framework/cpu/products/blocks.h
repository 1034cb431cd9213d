// How a matrix product is cut into tasks for the threads.
#pragma once

#include <algorithm>
#include <functional>

#include <dyseg/framework/backend/epilogue.h>
#include <dyseg/framework/cpu/kernels/vector_kernels.h>
#include <dyseg/framework/tensor.h>

namespace dyseg::cpu {

constexpr int64_t divide_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
constexpr int64_t whole_panels(int64_t count) { return divide_up(count, kPanel) * kPanel; }

inline Finish finish_of(const Epilogue& epilogue, int64_t channels) {
  const auto values_of = [](const Tensor& tensor) { return tensor.defined() ? tensor.data() : nullptr; };
  return {values_of(epilogue.scale),
          values_of(epilogue.shift),
          epilogue.addend.defined() ? epilogue.addend.raw() : nullptr,
          channels,
          epilogue.relu,
          epilogue.curve};
}

struct Span {
  int64_t first, count;

  int64_t end() const { return first + count; }
  bool operator==(const Span&) const = default;
};

/// Brings a block of a matrix into the L2 cache, if there is a matrix.
template <class T>
void fetch_block(const T* values, int64_t pitch, Span rows, Span columns) {
  for (int64_t i = rows.first; i < rows.end() && values != nullptr; ++i) {
    for (int64_t j = columns.first; j < columns.end(); j += 64 / sizeof(T))
      __builtin_prefetch(values + i * pitch + j, 0, 2);
  }
}

/// `whole` in nearly equal pieces of at most `most`, which start at multiples of kPanel.
class Pieces {
 public:
  Pieces(Span whole, int64_t most)
      : whole_(whole), longest_(whole_panels(divide_up(whole.count, divide_up(whole.count, most)))) {}
  Pieces(int64_t count, int64_t most) : Pieces(Span{0, count}, most) {}

  int64_t size() const { return divide_up(whole_.count, longest_); }
  int64_t longest() const { return longest_; }
  Span operator[](int64_t i) const {
    return {whole_.first + i * longest_, std::min(longest_, whole_.count - i * longest_)};
  }

 private:
  Span whole_;
  int64_t longest_;
};

struct ProductShape {
  int64_t rows, columns, depth;
};

struct Task {
  Span rows, columns, depth;
  int64_t chunk;  ///< Which piece of the depth.
};

/// Tasks no larger than `most`, and enough of them for the threads. Only the cut of the depth affects the result, and
/// it does not depend on the threads.
class Tasks {
 public:
  Tasks(const ProductShape& shape, ProductShape most);

  int64_t chunks() const { return depths_.size(); }
  ProductShape largest() const { return {rows_.longest(), columns_.longest(), depths_.longest()}; }

  /// Calls worker(scratch, next) on each thread, with `scratch_floats` of its own. `next` hands out the tasks
  /// until it returns false. Workers must not throw.
  using Next = std::function<bool(Task&)>;
  void run(int64_t scratch_floats, const std::function<void(float*, const Next&)>& worker) const;

 private:
  int64_t size() const { return rows_.size() * columns_.size() * depths_.size(); }

  ProductShape shape_;
  Pieces rows_, columns_, depths_;
};

/// The longest chunk of depth. A small result with a long sum, as in a weight gradient, would otherwise keep few
/// threads busy; so chunks are summed apart, into at most a few MiB.
int64_t chunk_depth(int64_t result_floats, int64_t depth);

/// Adds the rows of `partial` ([chunks - 1, count]) to the `count` floats of `total`, in order.
void add_chunks(const Tensor& partial, float* total);

}  // namespace dyseg::cpu
