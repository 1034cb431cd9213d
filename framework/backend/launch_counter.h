// Counts what a GPU is given to do, or would be given if the work runs on the meta device.
#pragma once

#include <initializer_list>
#include <map>
#include <set>
#include <string>

#include <dyseg/framework/memory/observer.h>

namespace dyseg {

struct Traffic {
  int64_t launches = 0;
  size_t bytes = 0;
  size_t wide_bytes = 0;  ///< Those of them that a thread moves 16 at a time.
};

struct WorkCount {
  /// By the name of the kernel's functor, or of the library call or copy. Convolutions and products are not among them.
  std::map<std::string, Traffic> kernels;
  int64_t products = 0;                                      ///< Convolutions and matrix products.
  int64_t attention_passes = 0, fused_attention_passes = 0;  ///< A fused one is one product.
  int64_t graph_launches = 0;

  Traffic all_kernels() const;
  /// Of the kernels that only change between float32 and bfloat16.
  size_t conversion_bytes() const;
  /// Of kernels and products.
  int64_t launches() const { return all_kernels().launches + products; }
};

/// Within its scope, counts this thread's launches. A launch is charged with the tensors whose addresses were taken
/// since the one before: each whole, once for reading and once for writing. So no kernel has to declare its bytes.
class LaunchCounter : public Observer {
 public:
  const WorkCount& count() const { return count_; }

  // These do nothing without a counter.

  static void note_kernel(const char* mangled_name, int lanes);
  static void note_library_call(const char* name, std::initializer_list<Tensor> operands);
  static void note_product();
  static void note_attention_pass(bool is_fused);
  /// Only a copy within the device counts as a launch.
  static void note_copy(size_t bytes, bool within_device);
  static void note_graph_launch();

 private:
  void on_address_taken(const Tensor& tensor, bool for_writing) override;
  void charge(Traffic& traffic, size_t bytes);
  void forget_addresses();

  WorkCount count_;
  std::set<std::pair<const Storage*, bool>> taken_;
  std::map<size_t, size_t> taken_bytes_;  // By the size of the elements.
};

}  // namespace dyseg
