// A block of b is packed to stay in the L2 cache while the rows of a stream past it.
#include <dyseg/framework/cpu/products/gemm.h>
#include <dyseg/framework/cpu/products/packing.h>
#include <dyseg/framework/cpu/products/pair_gemm.h>

namespace dyseg::cpu {
namespace {

constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockColumns = 256;
constexpr int64_t kTaskRows = 1024;
constexpr int64_t kGatheredPitch = kBlockDepth + kPanel;

class Product {
 public:
  /// `patches`, if not null, stand in for `a`.
  Product(const Matrix& a, const Patches* patches, const Matrix& b, const Matrix& c, const Epilogue& epilogue,
          const Tensor& partial)
      : patches_(patches),
        a_(a.transpose()),
        b_(b),
        packs_a_(a.transposed),
        c_(c.mutable_data()),
        pitch_(c.pitch),
        partial_(partial.mutable_data()),
        chunk_floats_(partial.size(1)),
        finishes_(!epilogue.empty()),
        finish_(finish_of(epilogue, c.columns)) {}

  void run(const Task& task, float* packed_a, float* packed_b) const {
    const Pieces depths(task.depth, kBlockDepth);
    const Pieces columns(task.columns, kBlockColumns);
    for (int64_t k = 0; k < depths.size(); ++k) {
      if (packs_a_) pack(a_, depths[k], task.rows, packed_a);
      for (int64_t j = 0; j < columns.size(); ++j) {
        pack(b_, depths[k], columns[j], packed_b);
        run_block(task, depths[k], columns[j], packed_a, packed_b);
      }
    }
  }

 private:
  /// With only its left operand.
  Strip strip_of(const Task& task, Span rows, Span depth, float* packed_a) const {
    Strip strip{.rows = rows.count, .depth = depth.count, .accumulate = depth.first != task.depth.first};
    if (patches_ != nullptr) {
      strip.a = packed_a;
      strip.a_pitch = kGatheredPitch;
      if (!patches_->gather(rows, depth, packed_a, kGatheredPitch)) strip.depth = 0;
    } else if (packs_a_) {
      strip.a = packed_a + (rows.first - task.rows.first) / kPanel * panel_pitch(depth.count);
      strip.a_pitch = Strip::kPacked;
    } else {
      strip.a = a_.at(depth.first, rows.first);
      strip.a_pitch = a_.width_step;
      if (rows.first + 2 * kPanel <= task.rows.end()) strip.next_a = a_.at(depth.first, rows.first + kPanel);
    }
    return strip;
  }

  void run_block(const Task& task, Span depth, Span columns, float* packed_a, const float* packed_b) const {
    float* const c = task.chunk == 0 ? c_ : partial_ + (task.chunk - 1) * chunk_floats_;
    const bool finishes = finishes_ && depth.end() == task.depth.end();
    for (int64_t row = task.rows.first; row < task.rows.end(); row += kPanel) {
      const Span rows{row, std::min(kPanel, task.rows.end() - row)};
      if (finishes) fetch_block(static_cast<const float*>(finish_.addend), finish_.channels, rows, columns);
      Strip strip = strip_of(task, rows, depth, packed_a);
      strip.b = packed_b;
      strip.b_pitch = panel_pitch(depth.count);
      strip.c = c + row * pitch_ + columns.first;
      strip.c_pitch = pitch_;
      if (strip.depth > 0 || !strip.accumulate) multiply_ragged(strip, columns.count);
      if (finishes)
        vector_kernels().maps.finish(
            finish_, {strip.c, pitch_, c_, pitch_, rows.first, rows.count, columns.first, columns.count});
    }
  }

  const Patches* patches_;
  Operand a_, b_;
  bool packs_a_;
  float* c_;
  int64_t pitch_;
  float* partial_;
  int64_t chunk_floats_;
  bool finishes_;
  Finish finish_;
};

void run_product(const Matrix& a, const Patches* patches, const Matrix& b, const Matrix& product,
                 const Epilogue& epilogue) {
  if (a.values.dtype() == DType::BFloat16) return multiply_in_pairs(a, patches, b, product, epilogue);
  const ProductShape shape{product.rows, product.columns, b.rows};
  const int64_t floats = shape.rows * shape.columns;
  const bool in_chunks = a.transposed && epilogue.empty() && product.pitch == product.columns;
  const Tasks tasks(shape, {kTaskRows, shape.columns, in_chunks ? chunk_depth(floats, shape.depth) : shape.depth});
  const Tensor partial = empty({tasks.chunks() - 1, floats}, Device::cpu());
  const Product work(a, patches, b, product, epilogue, partial);

  const int64_t per_column = panel_pitch(std::min<int64_t>(shape.depth, kBlockDepth)) / kPanel;
  const int64_t a_floats = a.transposed ? tasks.largest().rows * per_column : kPanel * kGatheredPitch;
  tasks.run(a_floats + std::min<int64_t>(tasks.largest().columns, kBlockColumns) * per_column,
            [&](float* scratch, const Tasks::Next& next) {
              for (Task task{}; next(task);) work.run(task, scratch, scratch + a_floats);
            });
  add_chunks(partial, product.mutable_data());
}

}  // namespace

void blocked_gemm(const Matrix& a, const Matrix& b, const Matrix& product, const Epilogue& epilogue) {
  run_product(a, nullptr, b, product, epilogue);
}

void blocked_gemm(const Patches& a, const Matrix& b, const Matrix& product, const Epilogue& epilogue) {
  run_product(product, &a, b, product, epilogue);
}

}  // namespace dyseg::cpu
