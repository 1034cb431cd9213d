#pragma once

#include <functional>
#include <map>
#include <vector>

#include <dyseg/framework/scopes.h>
#include <dyseg/framework/tensor.h>

namespace dyseg {

struct Storage;

/// Keeps weights in the layouts that oneDNN's primitives prefer. It takes no more memory than the float32 weights do.
class KeptWeights {
 public:
  /// While the result lives, this thread repacks each weight only once.
  ScopedValue<KeptWeights*> use();

  /// What `repack` makes of `weight` and `scale`, which may be undefined. `layout` stands for the rest of its inputs.
  static Tensor repacked(const Tensor& weight, const Tensor& scale, const std::vector<int64_t>& layout,
                         const std::function<Tensor()>& repack);

 private:
  struct Entry {
    std::weak_ptr<Storage> source;  ///< A weight that a pass computes takes its entry with it.
    uint64_t version;
    std::vector<float> scale;
    std::vector<int64_t> layout;
    Tensor packed;
  };

  std::map<const Storage*, Entry> entries_;
};

}  // namespace dyseg
