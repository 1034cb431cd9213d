// Attention runs fused if the back end can, and otherwise as matrix products.
#include <algorithm>
#include <bit>
#include <cmath>

#include <dyseg/framework/backend/launch_counter.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/ops/nn/attention_by_products.h>
#include <dyseg/ops/shapes.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>
#include <dyseg/ops/support/precision.h>

namespace dyseg {
namespace {

constexpr size_t kRoles = 3;  // q, k and v.

/// The input that holds a role, and how many roles come before it there.
std::pair<size_t, int64_t> place_of(size_t role, size_t inputs) {
  const size_t input = std::min(role, inputs - 1);
  return {input, role - input};
}

int64_t channels_of(const Shape& first_input, size_t inputs) {
  return inputs == 1 ? first_input[1] / 3 : first_input[1];
}

Attention::Channels role_in(const Tensors& inputs, size_t role) {
  const auto [input, before] = place_of(role, inputs.size());
  return {inputs[input], before * channels_of(inputs[0].shape(), inputs.size())};
}

Tensors each_of(Tensors tensors, const std::function<Tensor(const Tensor&)>& function) {
  std::ranges::transform(tensors, tensors.begin(), function);
  return tensors;
}

Attention forward_pass(const Tensors& inputs, int64_t heads, float scale) {
  const Tensor& first = inputs[0];
  const Tensor y =
      empty(first.shape().with(1, channels_of(first.shape(), inputs.size())), first.device(), first.dtype());
  const Tensor log_sums = empty({y.size(0), heads, y.plane().area()}, y.device());
  return {role_in(inputs, 0), role_in(inputs, 1), role_in(inputs, 2), y, log_sums, scale};
}

/// The products can do with less memory than a fused engine asks for.
bool if_it_fits(const std::function<bool()>& work) {
  try {
    return work();
  } catch (const OutOfMemory&) {
    return false;
  }
}

/// With the tokens in one column, whose length is a power of two.
Tensor padded_tokens(const Tensor& x) {
  constexpr uint64_t kLeast = 64;
  const int64_t tokens = x.plane().area();
  const auto length = static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(tokens, kLeast)));
  return pad(x.view(with_plane(x.shape(), {tokens, 1})), 2, 0, length - tokens);
}

/// It gives `a` another y, and leaves its log_sums unwritten.
bool attend_padded(const Tensors& inputs, Attention& a) {
  const Device device = a.y.device();
  Attention padded = forward_pass(each_of(inputs, padded_tokens), a.heads(), a.scale);
  padded.real_queries = full({a.images()}, static_cast<float>(a.queries()), device, DType::Int32);
  padded.real_keys = full({a.images()}, static_cast<float>(a.keys()), device, DType::Int32);
  if (!backend(device).attend(padded)) return false;
  a.y = slice(padded.y, 2, 0, a.queries()).view(a.y.shape());
  return true;
}

void attend(const Tensors& inputs, Attention& a) {
  Backend& device = backend(a.y.device());
  const bool pads = NoGrad::active() && !a.is_backward() && device.wants_padding(a);
  const bool is_fused = if_it_fits([&] { return pads ? attend_padded(inputs, a) : device.attend(a); });
  LaunchCounter::note_attention_pass(is_fused);
  if (!is_fused) attend_by_products(a);
}

/// Of {q, k, v}.
std::string attention_form(const OpCall& call, OnnxWriter& out) {
  const int64_t heads = call.attributes.integer("heads");
  const auto by_head = [&](size_t input) {  // [N, heads, depth, tokens]
    const Shape& x = call.inputs[input];
    const Integers shape{out.has_fixed_size ? x[0] : 0, heads, x[1] / heads, out.has_fixed_size ? x[2] * x[3] : -1};
    return out.node("Reshape", {out.inputs[input], out.integers(shape)});
  };
  const auto transposed = [&](const std::string& x) {
    return out.node("Transpose", {x}, {{"perm", Integers{0, 1, 3, 2}}});
  };
  const std::string queries = transposed(out.node("Mul", {by_head(0), out.number(call.attributes.number("scale"))}));
  const std::string weights = out.node("Softmax", {out.node("MatMul", {queries, by_head(1)})}, {{"axis", 3L}});
  const std::string mixed = transposed(out.node("MatMul", {weights, transposed(by_head(2))}));
  return out.node("Reshape", {mixed, out.extents(out.inputs[0], {0, 1, 2, 3})});
}

Array exact_attention(const Arrays& inputs, const Attributes& a) {
  const int64_t channels = channels_of(inputs[0].shape, inputs.size());
  Arrays in;
  for (size_t role = 0; role < kRoles; ++role) {
    const auto [input, before] = place_of(role, inputs.size());
    in.push_back(exactly("slice", {inputs[input]}, {{"axis", 1}, {"first", before * channels}, {"count", channels}}));
  }
  const Shape& keys = in[1].shape;
  const int64_t depth = keys[1] / a.integer("heads");
  const double scale = a.number("scale");
  Array y(in[0].shape);
  exact::visit(y.shape.with(1, a.integer("heads")), [&](const Index& query) {
    const int64_t first = query[1] * depth;
    const auto at = [&](const Index& token, int64_t c) { return Index{query[0], first + c, token[2], token[3]}; };
    double total = 0;
    exact::visit({1, 1, keys[2], keys[3]}, [&](const Index& key) {
      double score = 0;
      for (int64_t c = 0; c < depth; ++c) score += in[0].at(at(query, c)) * in[1].at(at(key, c));
      const double weight = std::exp(scale * score);
      total += weight;
      for (int64_t c = 0; c < depth; ++c) y.values[y.offset(at(query, c))] += weight * in[2].at(at(key, c));
    });
    for (int64_t c = 0; c < depth; ++c) y.values[y.offset(at(query, c))] /= total;
  });
  return y;
}

OpCases attention_cases() {
  OpCases cases;
  const auto add = [&](const Shape& q, Size2 keys, int64_t heads, float scale) {
    cases.push_back({{{q}, {with_plane(q, keys)}, {with_plane(q, keys)}}, {{"heads", heads}, {"scale", scale}}});
  };
  add({2, 12, 3, 6}, {2, 3}, 3, 0.5F);
  add({1, 38, 2, 3}, {1, 17}, 2, 0.25F);
  add({2, 32, 5, 7}, {3, 11}, 2, 0.25F);  // cuDNN fuses heads whose depth is a multiple of 8.
  add({1, 3, 2, 1}, {270, 1}, 1, 1);
  add({1, 2, 1, 270}, {2, 2}, 1, 1);
  const Attributes two_heads{{"heads", 2}, {"scale", 0.25F}};
  cases.push_back({{{{2, 48, 3, 5}}}, two_heads});
  cases.push_back({{{{2, 16, 3, 5}}, {{2, 32, 2, 2}}}, two_heads});
  return cases;
}

const DescribedOp kAttention({
    .name = "attention",
    .run = [](const Tensors& in, const Attributes& a) { return attention(in, a.integer("heads"), a.real("scale")); },
    .reach = Reach::global,
    .onnx = attention_form,
    .cost = [](const OpCall& call) { return 2 * attended_keys(call); },
    .cases = attention_cases,
    .reference = exact_attention,
});

void check_inputs(const Tensors& inputs, int64_t heads, float scale) {
  DYSEG_CHECK(!inputs.empty() && inputs.size() <= kRoles, "attention takes 1 to 3 tensors, got {}", inputs.size());
  for (const Tensor& x : inputs) check_feature_map(x);
  const Shape& first = inputs[0].shape();
  const Shape& last = inputs.back().shape();
  const int64_t channels = channels_of(first, inputs.size());
  const auto roles_in_last = static_cast<int64_t>(kRoles + 1 - inputs.size());
  DYSEG_CHECK(heads > 0 && channels % heads == 0 && scale >= 0 && last[0] == first[0] &&
                  last[1] == roles_in_last * channels && (inputs.size() < kRoles || inputs[1].shape() == last),
              "attention: {} heads and a scale of {} do not suit queries {}, keys {} and values {}", heads, scale,
              first, role_in(inputs, 1).tensor.shape(), last);
}

Tensor record_attention(const Tensors& inputs, int64_t heads, float scale) {
  const Op op(kAttention, inputs, {{"heads", heads}, {"scale", scale}});
  Attention forward = forward_pass(inputs, heads, scale);
  attend(inputs, forward);
  std::vector<Saved> saved(inputs.size());
  std::ranges::transform(inputs, saved.begin(), save);
  return op.record(forward.y,
                   [saved, y = save(forward.y), log_sums = forward.log_sums, scale](const Tensor& dy, Grads& grads) {
                     Tensors in(saved.size());
                     std::ranges::transform(saved, in.begin(), &Saved::get);
                     const Tensors out = each_of(in, empty_like);
                     Attention backward{role_in(in, 0),  role_in(in, 1),  role_in(in, 2), y.get(), log_sums, scale, dy,
                                        role_in(out, 0), role_in(out, 1), role_in(out, 2)};
                     attend(in, backward);
                     for (size_t i = 0; i < out.size(); ++i) grads.add(i, out[i]);
                   });
}

}  // namespace

Tensor attention(const Tensors& inputs, int64_t heads, float scale) {
  check_inputs(inputs, heads, scale);
  const int64_t channels = channels_of(inputs[0].shape(), inputs.size());
  if (scale == 0) scale = std::sqrt(static_cast<float>(heads) / static_cast<float>(channels));
  if (PlainOps::active() && inputs.size() < kRoles) {
    const auto apart = [&](size_t role) {
      const auto [tensor, first] = role_in(inputs, role);
      return tensor.size(1) == channels ? tensor : slice(tensor, 1, first, channels);
    };
    return attention({apart(0), apart(1), apart(2)}, heads, scale);
  }
  const bool is_bf16 = std::ranges::all_of(inputs, is_bfloat16);
  if (is_bf16 && multiplies_bfloat16(inputs[0].device()) && !backend(inputs[0].device()).fuses_attention() &&
      channels / heads % 8 == 0)
    return record_attention(inputs, heads, scale);
  const Tensor y = record_attention(each_of(inputs, to_float32), heads, scale);
  return is_bf16 ? cast(y, DType::BFloat16) : y;
}

int64_t attended_keys(const OpCall& call) { return call.op == &kAttention ? plane_of(call.inputs.back()).area() : 0; }

}  // namespace dyseg
