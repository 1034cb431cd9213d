#include "ops/op_cases.h"

#include <cmath>
#include <numeric>

#include <dyseg/ops/losses/rare_class_losses.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg::test {
namespace {

namespace ref = reference;
using Cases = std::vector<OpCase>;
using enum Input::Kind;
using T = const Tensors&;
using A = const Arrays&;

// Odd sizes; one channel; channels that pass a vector's width without filling the next; enough work for threads.
const std::vector<std::pair<std::string, Shape>> kMaps{
    {"odd", {2, 3, 5, 7}}, {"one_channel", {3, 1, 7, 3}}, {"wide", {1, 37, 3, 5}}, {"threaded", {2, 9, 33, 35}}};

void add_convolutions(Cases& cases) {
  const auto add = [&](const std::string& name, const Shape& x, const Shape& w, bool bias, ConvOptions options) {
    std::vector<Input> inputs{Input(x), Input(w)};
    if (bias) inputs.emplace_back(Shape{w[0]});
    cases.push_back({"conv2d_" + name, inputs, [=](T t) { return conv2d(t[0], t[1], bias ? t[2] : Tensor(), options); },
                     [=](A a) { return ref::conv2d(a[0], a[1], bias ? &a[2] : nullptr, options); }});
  };
  add("pointwise", {2, 19, 5, 7}, {11, 19, 1, 1}, true, {});
  add("pointwise_on_one_pixel", {2, 32, 1, 1}, {16, 32, 1, 1}, true, {});
  add("pointwise_strided", {1, 16, 7, 5}, {32, 16, 1, 1}, false, {.stride = 2});
  add("3x3", {2, 16, 7, 9}, {16, 16, 3, 3}, false, {.padding = 1});
  add("stem", {2, 3, 13, 11}, {32, 3, 3, 3}, false, {.stride = 2, .padding = 1});
  add("one_channel", {1, 1, 7, 9}, {1, 1, 3, 3}, true, {.padding = 1});
  add("dilated", {2, 5, 9, 11}, {7, 5, 3, 3}, true, {.padding = 2, .dilation = 2});
  add("dilated_past_the_map", {2, 16, 3, 5}, {16, 16, 3, 3}, false, {.padding = 4, .dilation = 4});
  add("grouped", {2, 6, 5, 7}, {9, 2, 3, 3}, true, {.padding = 1, .groups = 3});
  add("depthwise", {1, 16, 7, 5}, {16, 1, 3, 3}, true, {.stride = 2, .padding = 1, .groups = 16});
  add("4x4", {2, 11, 9, 10}, {8, 11, 4, 4}, true, {.stride = 2, .padding = 1});
  add("unequal_axes", {1, 3, 11, 8}, {4, 3, 3, 2}, false, {.stride = {2, 1}, .padding = {0, 2}, .dilation = {1, 3}});
}

void add_fused(Cases& cases, const std::string& suffix, const Shape& x) {
  const Shape c{x[1]};
  const auto rectified = [](const ref::Array& y) { return ref::map(y, [](double v) { return std::max(v, 0.0); }); };
  const std::vector<Input> norm{Input(x), Input(c), Input(c), Input(c, Fixed), Input(c, Fixed)};
  cases.push_back({"batch_norm_relu_" + suffix, norm,
                   [](T t) {
                     return batch_norm(t[0], {t[1], t[2], t[3], t[4]}, {}, {.relu = true});
                   },
                   [=](A a) { return rectified(ref::batch_norm(a[0], a[1], a[2])); }});
  std::vector<Input> with_shortcut = norm;
  with_shortcut.emplace_back(x);
  cases.push_back({"batch_norm_add_relu_" + suffix, with_shortcut,
                   [](T t) {
                     return batch_norm(t[0], {t[1], t[2], t[3], t[4]}, {}, {t[5], true});
                   },
                   [=](A a) { return rectified(ref::zip(ref::batch_norm(a[0], a[1], a[2]), a[5], std::plus())); }});

  const Shape by_channel{1, x[1], 1, 1};
  cases.push_back(
      {"normalize_pixels_" + suffix,
       {Input(x, Classes, 256), Input(by_channel, Fixed), Input(by_channel, Fixed)},
       [=](T t) { return normalize_pixels(cast(t[0], DType::UInt8), t[1].view(c), t[2].view(c)); },
       [=](A a) { return ref::generate(x, [&](auto& i) { return (a[0].at(i) / 255 - a[1].at(i)) / a[2].at(i); }); },
       false});

  for (const bool corners : {false, true}) {
    const std::string name = fmt::format("_corners_{}_{}", corners, suffix);
    const Size2 plane{x[2], x[3]};
    cases.push_back({"pyramid_conv2d" + name,
                     {Input(x), {x[0], 2, 2, 3}, {x[0], 3, 1, 1}, {4, x[1] + 5, 3, 3}, {4}},
                     [=](T t) {
                       return pyramid_conv2d(t[0], {t[1], t[2]}, t[3], t[4], corners);
                     },
                     [=](A a) {
                       const auto all =
                           ref::concat({a[0], ref::resize(a[1], plane, corners), ref::resize(a[2], plane, corners)}, 1);
                       return ref::conv2d(all, a[3], &a[4], {.padding = 1});
                     }});
    const Input labels({x[0], 19, 21}, Labels, static_cast<int>(x[1]));
    cases.push_back({"enlarged_cross_entropy" + name,
                     {Input(x), labels, Input(c, Fixed)},
                     [=](T t) {
                       return cross_entropy(Logits{t[0], t[1], corners}, t[1], t[2]);
                     },
                     [=](A a) {
                       return ref::cross_entropy(ref::resize(a[0], {19, 21}, corners), a[1], &a[2], 255);
                     }});
    cases.push_back({"enlarged_argmax" + name,
                     {Input(x), labels},
                     [=](T t) {
                       return argmax(Logits{t[0], t[1], corners});
                     },
                     [=](A a) {
                       return ref::argmax(ref::resize(a[0], {19, 21}, corners));
                     },
                     false});
  }
}

void add_batch_norms(Cases& cases, const std::string& name, const Shape& x) {
  const Shape c{x[1]};
  const std::vector<Input> inputs{Input(x), Input(c), Input(c), Input(c, Fixed), Input(c, Fixed)};
  const auto run = [](T t, bool batch) {
    return batch_norm(t[0], {t[1], t[2], t[3], t[4]}, {.use_batch_statistics = batch});
  };
  const auto by_running = [](A a) { return ref::normalize(a[0], a[1], a[2], a[3], a[4]); };
  cases.push_back({"batch_norm_training_" + name, inputs, [=](T t) { return run(t, true); },
                   [=](A a) { return x.count() == x[1] ? by_running(a) : ref::batch_norm(a[0], a[1], a[2]); }});
  cases.push_back({"batch_norm_eval_" + name, inputs, [=](T t) { return run(t, false); }, by_running});
  cases.push_back({"batch_norm_frozen_" + name,
                   {Input(x), Input(c, Fixed), Input(c, Fixed), Input(c, Fixed), Input(c, Fixed)},
                   [=](T t) { return run(t, false); },
                   by_running});
}

void add_pointwise(Cases& cases, const std::string& suffix, const Shape& x) {
  const auto add = [&](const std::string& name, const std::function<Tensor(const Tensor&)>& op,
                       const std::function<double(double)>& function) {
    cases.push_back({name + "_" + suffix,
                     {Input(x)},
                     [=](T t) { return op(t[0]); },
                     [=](A a) { return ref::map(a[0], function); }});
  };
  add("relu", relu, [](double v) { return std::max(v, 0.0); });
  add(
      "leaky_relu", [](auto& t) { return leaky_relu(t, 0.2F); }, [](double v) { return std::max(v, 0.2 * v); });
  add(
      "sigmoid", [](auto& t) { return sigmoid(t * 4); }, [](double v) { return 1 / (1 + std::exp(-4 * v)); });
  add(
      "with_numbers", [](auto& t) { return (1 - (2 * -t + 3) / 4) - 0.5F; },
      [](double v) { return 0.5 - (3 - 2 * v) / 4; });

  // The mask is defined by position in channels-last order.
  const LayerRandomness randomness{RandomKey(5), 3};
  cases.push_back({"dropout_" + suffix,
                   {Input(x)},
                   [=](T t) { return dropout(t[0], 0.25F, randomness); },
                   [=](A a) {
                     return ref::generate(x, [&](const ref::Index& i) {
                       const int64_t position = (((i[0] + 3) * x[2] + i[2]) * x[3] + i[3]) * x[1] + i[1];
                       return randomness.key.uniform(position) < 0.25 ? 0 : a[0].at(i) / 0.75;
                     });
                   }});
}

void add_pools(Cases& cases, const std::string& suffix, const Shape& x) {
  const auto add = [&](const std::string& name, PoolOptions options, Size2 plane) {
    cases.push_back({"max_pool_" + name + "_" + suffix,
                     {Input(x)},
                     [=](T t) { return max_pool2d(t[0], options); },
                     [=](A a) { return ref::pool(a[0], options, plane, ref::Pool::Max); }});
    cases.push_back({"avg_pool_" + name + "_" + suffix,
                     {Input(x)},
                     [=](T t) { return avg_pool2d(t[0], options); },
                     [=](A a) { return ref::pool(a[0], options, plane, ref::Pool::Average); }});
  };
  add("padded", {.kernel = 3, .stride = 2, .padding = 1}, {(x[2] + 1) / 2, (x[3] + 1) / 2});
  add("ceil", {.kernel = 2, .stride = 2, .ceil_mode = true}, {(x[2] + 1) / 2, (x[3] + 1) / 2});
  add("with_gaps", {.kernel = {2, 1}, .stride = {3, 2}}, {(x[2] + 1) / 3, (x[3] + 1) / 2});
  for (const Size2 bins : {Size2(1), Size2(2, 3), Size2(6)}) {
    cases.push_back({fmt::format("adaptive_avg_pool_{}_{}", bins.width, suffix),
                     {Input(x)},
                     [=](T t) { return adaptive_avg_pool2d(t[0], bins); },
                     [=](A a) { return ref::adaptive_avg_pool(a[0], bins); }});
  }
}

void add_resizes(Cases& cases, const std::string& suffix, const Shape& x) {
  for (const bool corners : {false, true}) {
    for (const Size2 size : {Size2(41, 23), Size2(2, 9), Size2(1, 1), Size2(x[2], x[3])}) {
      cases.push_back({fmt::format("resize_to_{}x{}_corners_{}_{}", size.height, size.width, corners, suffix),
                       {Input(x)},
                       [=](T t) { return resize(t[0], size, corners); },
                       [=](A a) { return ref::resize(a[0], size, corners); }});
    }
  }
}

void add_along_axes(Cases& cases, const std::string& suffix, const Shape& x) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::string name = fmt::format("_axis_{}_{}", axis, suffix);
    cases.push_back({"softmax" + name,
                     {Input(x)},
                     [=](T t) { return softmax(t[0], axis); },
                     [=](A a) { return ref::softmax(a[0], axis); }});
    cases.push_back({"concat" + name,
                     {Input(x), Input(x.with(axis, 1), Fixed), Input(x.with(axis, 4))},
                     [=](T t) { return concat(t, axis); },
                     [=](A a) { return ref::concat(a, axis); }});
    cases.push_back({"sum" + name,
                     {Input(x)},
                     [=](T t) { return sum(t[0], {axis}); },
                     [=](A a) { return ref::sum(a[0], {axis}); }});
    cases.push_back({"flip" + name,
                     {Input(x)},
                     [=](T t) { return flip(t[0], axis); },
                     [=](A a) {
                       return ref::generate(x, [&](ref::Index i) {
                         i[4 - x.rank() + axis] = x[axis] - 1 - i[4 - x.rank() + axis];
                         return a[0].at(i);
                       });
                     }});
  }
  const auto total = [](A a) { return std::accumulate(a[0].values.begin(), a[0].values.end(), 0.0); };
  cases.push_back({"sum_all_" + suffix,
                   {Input(x, Positive)},
                   [](T t) { return sum(t[0]); },
                   [=](A a) { return ref::scalar(total(a)); }});
  cases.push_back({"mean_all_" + suffix,
                   {Input(x, Positive)},
                   [](T t) { return mean(t[0]); },
                   [=](A a) { return ref::scalar(total(a) / static_cast<double>(x.count())); }});
}

void add_on_feature_maps(Cases& cases, const std::string& suffix, const Shape& x) {
  for (const std::vector<int>& axes : {std::vector{0, 2, 3}, {2, 3}}) {
    cases.push_back({fmt::format("mean_over_{}_axes_{}", axes.size(), suffix),
                     {Input(x, Positive)},
                     [=](T t) { return mean(t[0], axes); },
                     [=](A a) { return ref::mean(a[0], axes); }});
  }
  cases.push_back({"crop_" + suffix,
                   {Input(x)},
                   [](T t) {
                     return crop(t[0], {1, 2}, {2, 1});
                   },
                   [=](A a) {
                     return ref::generate({x[0], x[1], 2, 1}, [&](const ref::Index& i) {
                       return a[0].at({i[0], i[1], i[2] + 1, i[3] + 2});
                     });
                   }});
  cases.push_back(
      {"argmax_" + suffix, {Input(x)}, [](T t) { return argmax(t[0]); }, [](A a) { return ref::argmax(a[0]); }, false});
}

void add_on_labels(Cases& cases, const std::string& suffix, const Shape& x) {
  const Input labels({x[0], x[2], x[3]}, Labels, static_cast<int>(x[1]));
  cases.push_back({"cross_entropy_" + suffix,
                   {Input(x), labels},
                   [](T t) { return cross_entropy(t[0], t[1]); },
                   [](A a) { return ref::cross_entropy(a[0], a[1], nullptr, 255); }});
  cases.push_back({"cross_entropy_weighted_" + suffix,
                   {Input(x), labels, Input({x[1]}, Fixed)},
                   [](T t) { return cross_entropy(t[0], t[1], t[2]); },
                   [](A a) { return ref::cross_entropy(a[0], a[1], &a[2], 255); }});
  cases.push_back({"cross_entropy_ignoring_a_class_" + suffix,
                   {Input(x), Input(labels.shape, Classes, labels.classes)},
                   [](T t) { return cross_entropy(t[0], t[1], {}, 0); },
                   [](A a) { return ref::cross_entropy(a[0], a[1], nullptr, 0); }});
  cases.push_back({"one_hot_" + suffix,
                   {labels},
                   [=](T t) { return one_hot(t[0], x[1]); },
                   [=](A a) {
                     return ref::generate(x, [&](const ref::Index& i) {
                       return a[0].at({0, i[0], i[2], i[3]}) == static_cast<double>(i[1]);
                     });
                   },
                   false});
}

void add_rare_class_losses(Cases& cases, const std::string& suffix, const Shape& x) {
  const Input labels({x[0], x[2], x[3]}, Labels, static_cast<int>(x[1]));
  const std::vector<Input> weighted{Input(x), labels, Input({x[1]}, Fixed)};
  cases.push_back({"label_probability_" + suffix,
                   {Input(x), labels},
                   [](T t) { return label_probability(t[0], t[1]); },
                   [](A a) { return ref::label_probability(a[0], a[1]); },
                   false});
  const auto add_ohem = [&](const std::string& name, float threshold, int64_t min_kept) {
    cases.push_back({fmt::format("ohem_{}_{}", name, suffix), weighted,
                     [=](T t) {
                       return ohem_cross_entropy({t[0], t[0]}, t[1], {threshold, min_kept}, t[2]);
                     },
                     [=](A a) { return ref::ohem_cross_entropy(a[0], a[1], a[2], threshold, min_kept); }});
  };
  add_ohem("by_threshold", 0.3F, 1);
  add_ohem("by_count", 0, labels.shape.count() / 3);
  add_ohem("of_too_few_pixels", 0, labels.shape.count() - 1);
  if (x[1] > 1)  // With one class the loss is 0 but for its epsilon, so there is no relative error.
    cases.push_back({"dice_" + suffix, weighted, [](T t) { return dice_loss(t[0], t[1], 1, t[2]); },
                     [](A a) { return ref::dice_loss(a[0], a[1], a[2], 1); }});
  for (const bool present_only : {true, false}) {
    cases.push_back(
        {fmt::format("lovasz_present_only_{}_{}", present_only, suffix),
         {Input(x), labels},
         [=](T t) { return lovasz_softmax(t[0], t[1], present_only ? Tensor() : full({x[1]}, 1, t[0].device())); },
         [=](A a) { return ref::lovasz_softmax(a[0], a[1], present_only); }});
  }
}

void add_cut_mix(Cases& cases, const std::string& suffix, const Input& x) {
  const int sample_axis = 4 - x.shape.rank();
  cases.push_back(
      {"cut_mix_" + suffix,
       {x},
       [](T t) {
         return cut_mix(t[0], [] { return std::vector<Patch>{{2, {1, 2, 3, 4}}, {0, {}}, {1, {0, 0, 5, 1}}}; });
       },
       [=](A a) {
         return ref::generate(x.shape, [&](ref::Index i) {
           int64_t& sample = i[sample_axis];
           if (sample == 2 && i[3] == 0) {
             sample = 1;
           } else if (sample == 0 && i[2] >= 1 && i[2] < 4 && i[3] >= 2 && i[3] < 6) {
             sample = 2;
           }
           return a[0].at(i);
         });
       },
       false});
}

void add_binary(Cases& cases, const std::string& suffix, const Shape& left, const Shape& right) {
  const auto add = [&](const std::string& name, auto function) {
    cases.push_back({name + "_" + suffix,
                     {Input(left), Input(right, Positive)},
                     [=](T t) { return function(t[0], t[1]); },
                     [=](A a) { return ref::zip(a[0], a[1], function); }});
  };
  add("add", std::plus());
  add("subtract", std::minus());
  add("multiply", std::multiplies());
  add("divide", std::divides());
  cases.push_back({"where_" + suffix,
                   {Input(left), Input(right)},
                   [](T t) { return where(compare(t[0], Comparison::Greater, t[1]), t[0], t[1]); },
                   [](A a) { return ref::zip(a[0], a[1], [](double u, double v) { return std::max(u, v); }); },
                   false});
}

void add_comparisons(Cases& cases) {
  const Input small({2, 5, 7}, Classes, 3);
  const auto add = [&](const std::string& name, Comparison comparison, auto holds) {
    cases.push_back({"compare_" + name,
                     {small, Input({5, 1}, Classes, 3)},
                     [=](T t) { return compare(t[0], comparison, t[1]); },
                     [=](A a) { return ref::zip(a[0], a[1], holds); },
                     false});
  };
  add("less", Comparison::Less, std::less());
  add("less_equal", Comparison::LessEqual, std::less_equal());
  add("equal", Comparison::Equal, std::equal_to());
  add("not_equal", Comparison::NotEqual, std::not_equal_to());
  add("greater_equal", Comparison::GreaterEqual, std::greater_equal());
  add("greater", Comparison::Greater, std::greater());
  cases.push_back({"where_on_labels",
                   {small},
                   [](T t) {
                     return where(compare(t[0], Comparison::Less, 1.5F), t[0],
                                  full({}, 255, t[0].device(), DType::Int32));
                   },
                   [](A a) { return ref::map(a[0], [](double v) { return v < 1.5 ? v : 255; }); },
                   false});
}

Cases all_cases() {
  Cases cases;
  add_convolutions(cases);
  for (const auto& [name, shape] : kMaps) {
    for (const auto add : {add_batch_norms, add_fused, add_pointwise, add_pools, add_resizes, add_along_axes,
                           add_on_feature_maps, add_on_labels, add_rare_class_losses}) {
      add(cases, name, shape);
    }
    add_binary(cases, name, shape, shape);
  }
  add_batch_norms(cases, "four_values", {4, 5, 1, 1});
  add_batch_norms(cases, "one_value", {1, 5, 1, 1});
  add_along_axes(cases, "matrix", {5, 7});
  add_along_axes(cases, "three_axes", {3, 5, 7});
  add_binary(cases, "by_channel", {2, 3, 5, 7}, {1, 3, 1, 1});
  add_binary(cases, "by_plane", {2, 3, 5, 7}, {5, 7});
  add_binary(cases, "by_scalar", {2, 3, 5, 7}, {});
  add_binary(cases, "both_broadcast", {2, 1, 5, 1}, {1, 3, 1, 7});
  add_binary(cases, "matrix_by_row", {5, 7}, {7});
  add_comparisons(cases);
  add_cut_mix(cases, "images", {3, 2, 5, 7});
  add_cut_mix(cases, "labels", Input({3, 5, 7}, Classes, 9));
  cases.push_back({"softplus",
                   {{2, 3, 5, 7}},
                   [](T t) { return softplus(t[0] * 40); },
                   [](A a) { return ref::map(a[0], [](double v) { return std::log1p(std::exp(40 * v)); }); }});
  cases.push_back({"number_over_tensor",
                   {Input({5, 7}, Positive)},
                   [](T t) { return 2 / t[0]; },
                   [](A a) { return ref::map(a[0], [](double v) { return 2 / v; }); }});
  for (const bool corners : {false, true}) {
    cases.push_back({fmt::format("resize_like_from_one_pixel_corners_{}", corners),
                     {{2, 5, 1, 1}, Input({1, 1, 7, 9}, Fixed)},
                     [=](T t) { return resize_like(t[0], t[1], corners); },
                     [=](A a) {
                       return ref::resize(a[0], {7, 9}, corners);
                     }});
  }
  for (const auto [m, k, n] : {std::array<int64_t, 3>{5, 7, 3}, {1, 9, 1}, {33, 1, 17}}) {
    cases.push_back({fmt::format("matmul_{}x{}x{}", m, k, n),
                     {{m, k}, {k, n}},
                     [](T t) { return matmul(t[0], t[1]); },
                     [](A a) { return ref::matmul(a[0], a[1]); }});
  }
  return cases;
}

}  // namespace

const std::vector<OpCase>& op_cases() {
  static const Cases cases = all_cases();
  return cases;
}

}  // namespace dyseg::test
