#include <dyseg/engine/config/yaml.h>
#include <dyseg/engine/infer/forward_pass.h>
#include <dyseg/engine/jobs/selfcheck.h>
#include <dyseg/engine/train/trainee.h>
#include <dyseg/framework/registry.h>
#include <dyseg/models/model.h>
#include <dyseg/ops/losses/rare_class_losses.h>
#include <dyseg/ops/optim/divergence_guard.h>
#include <dyseg/ops/optimizer.h>
#include <dyseg/ops/support/internal_ops.h>
#include <dyseg/ops/support/precision.h>

namespace dyseg {
namespace {

using Tensors = std::vector<Tensor>;
using T = const Tensors&;

Value yaml(const char* text) { return parse_yaml(text, {"selfcheck", ""}, LineNumbers::Hidden); }

BatchNormTensors norm_of(const Tensor& scale, const Tensor& bias) {
  return {scale, bias, zeros(scale.shape(), scale.device()), full(scale.shape(), 2, scale.device())};
}

Tensors normalized(T t, bool by_batch, const NormTail& tail) {
  const BatchNormTensors norm = norm_of(t[1], t[2]);
  return {batch_norm(for_convolution(t[0]), norm, {.use_batch_statistics = by_batch}, tail), norm.mean, norm.variance};
}

Tensors updated(T t, const char* config) {
  const auto optimizer = build<Optimizer>(yaml(config));
  const DivergenceGuard guard(t[0].device());
  for (int step = 0; step < 2; ++step) {
    const Tensor loss = sum(t[0] * t[0]) + sum(t[1]);
    guard.watch(loss, [step] { return step; });
    loss.backward();
    optimizer->step({{"a", t[0]}, {"b", t[1]}}, 0.1, &guard);
  }
  return {t[0].detach(), t[1].detach()};
}

/// Gives the last loss. Each step has a rate, a dropout mask and a batch of its own.
Tensor train_briefly(const std::shared_ptr<SegmentationModel>& model, const Tensor& images, const Tensor& labels) {
  constexpr int64_t kSteps = Replay::kRunsToSettle + 1;
  Trainee trainee(model, yaml("type: sgd"), yaml("{type: PolynomialDecay, learning_rate: 0.02}"), kSteps);
  const DivergenceGuard guard(images.device());
  int64_t step = 0;
  const auto work = [&](T batch) {
    const auto outputs = (*model)(batch[0]);
    const Tensor loss = cross_entropy(outputs[0], labels) + 0.4F * cross_entropy(outputs[1], labels);
    trainee.finish_backward(loss);
    trainee.update([&step] { return step; }, guard);
    trainee.clear_gradients();
    return Tensors{loss.detach()};
  };
  Replay replay(images.device(), "The check's training step");
  Tensor batch = images.to(Device::cpu());
  Tensor loss;
  for (; step < kSteps; ++step, batch = flip(batch, 2 + static_cast<int>(step % 2))) {
    seed_layers({RandomKey(step)});
    loss = replay.run({batch}, 0, work)[0];
  }
  return loss;
}

/// The loss, the change of all weights, and logits.
Tensors train_and_infer(T t) {
  const Tensor images = t[0].detach();
  const auto model =
      build<SegmentationModel>(yaml("{type: PSPNet, num_classes: 5, pp_out_channels: 16, bin_sizes: [1, 2], backbone: "
                                    "{type: ResNet18_vd, output_stride: 16, base_channels: 8}}"));
  model->initialize(images.device(), RandomKey(1));
  // As in a trained network, most units stay clear of ReLU's bend. Otherwise rounding would flip enough of them to hide
  // a fault.
  for (const auto& [name, tensor] : model->parameters()) {
    if (name.ends_with("_batch_norm.bias")) accumulate(tensor, full(tensor.shape(), 2, tensor.device()));
  }
  const auto all_weights = [&] {
    Tensors parts;
    for (const auto& [name, tensor] : model->parameters()) parts.push_back(tensor.view({tensor.count()}));
    return concat(parts, 0);
  };
  const Tensor before = all_weights();
  const Tensor loss = train_briefly(model, images, argmax(resize_like(t[1].detach(), images)));

  model->set_training(false);
  ForwardPass forward(*model, images.device());
  const Shape one = images.shape().with(0, 1);
  Tensor logits;
  for (int i = 0; i < ForwardPass::kRunsToSettle; ++i)
    logits = forward.logits(images.elements(i % images.size(0) * one.count(), one)).coarse;
  return {loss, all_weights() - before, logits};
}

Tensors without_gradients(T t) {
  const Tensor labels = argmax(t[0]);
  const Tensor counts = zeros({t[0].size(1), t[0].size(1)}, t[0].device(), DType::Int64);
  count_confusion(counts, labels, argmax(t[1]));
  const Tensor totals = zeros({3, t[0].size(1)}, t[0].device(), DType::Int64);
  count_classes(totals, labels, argmax(t[1]), 1);
  const Tensor pixels = cast(compare(t[0], Comparison::Less, t[1]), DType::UInt8);
  const Tensor ones = full({t[0].size(1)}, 1, t[0].device());
  return {labels,
          counts,
          totals,
          one_hot(labels, t[0].size(1)),
          where(pixels, t[0], t[1]),
          cut_mix(t[0],
                  [] {
                    return std::vector<Patch>{{1, {1, 2, 4, 5}}, {0, {}}};
                  }),
          normalize_pixels(pixels, ones * 0.5F, ones),
          argmax(Logits{t[0], t[1], true})};
}

void add_layers(std::vector<SelfCheck>& checks) {
  const auto add_convolution = [&](const char* name, const Shape& x, const Shape& w, ConvOptions options) {
    checks.push_back({name, {x, w, {w[0]}}, [=](T t) { return Tensors{conv2d(t[0], t[1], t[2], options)}; }});
  };
  add_convolution("conv2d 1x1", {2, 24, 7, 9}, {11, 24, 1, 1}, {});
  add_convolution("conv2d 3x3 dilated", {2, 16, 9, 11}, {16, 16, 3, 3}, {.padding = 2, .dilation = 2});
  add_convolution("conv2d stem", {2, 3, 13, 11}, {8, 3, 3, 3}, {.stride = 2, .padding = 1});
  add_convolution("conv2d grouped", {2, 8, 9, 10}, {8, 4, 4, 3}, {.stride = {2, 1}, .padding = {1, 0}, .groups = 2});
  const Shape x{2, 16, 7, 9};
  checks.push_back({"pyramid_conv2d", {x, {2, 8, 3, 3}, {16, 24, 3, 3}, {16}}, [](T t) {
                      return Tensors{pyramid_conv2d(t[0], {t[1]}, t[2], t[3])};
                    }});
  checks.push_back(
      {"conv2d_and_norm", {x, {16, 16, 3, 3}, {16}, {16}}, [](T t) {
         const NoGrad no_grad;
         return Tensors{conv2d_and_norm(t[0], t[1], {}, {.padding = 1}, norm_of(t[2], t[3]), 1e-5F, {t[0], true})};
       }});
  checks.push_back(
      {"pyramid_conv2d_and_norm", {x, {2, 8, 3, 3}, {16, 24, 3, 3}, {16}}, [](T t) {
         const NoGrad no_grad;
         return Tensors{pyramid_conv2d_and_norm(t[0], {t[1]}, t[2], t[3], false, {}, norm_of(t[3], t[3]), 1e-5F, true)};
       }});
  checks.push_back({"conv2d, shared input", {x, {16, 16, 1, 1}, {16, 16, 3, 3}}, [](T t) {
                      const Tensor shared = for_convolution(t[0] * 2);
                      return Tensors{conv2d(shared, t[1], {}) + conv2d(shared, t[2], {}, {.padding = 1})};
                    }});
  checks.push_back({"batch_norm", {x, {16}, {16}}, [](T t) { return normalized(t, true, {}); }});
  checks.push_back(
      {"batch_norm frozen, relu", {x, {16}, {16}}, [](T t) { return normalized(t, false, {.relu = true}); }});
  checks.push_back({"batch_norm, add, relu",
                    {x, {16}, {16}, x},
                    [](T t) {
                      return normalized(t, true, {t[3], true});
                    },
                    3});
}

}  // namespace

SelfCheck small_job() { return {"a training step, inference", {{4, 3, 48, 40}, {4, 5, 3, 3}}, train_and_infer, 10}; }

std::vector<SelfCheck> self_checks() {
  std::vector<SelfCheck> checks;
  add_layers(checks);
  const Shape x{2, 5, 7, 9};
  const auto add = [&](const char* name, const std::function<Tensor(const Tensor&)>& op) {
    checks.push_back({name, {x}, [=](T t) { return Tensors{op(for_convolution(t[0]))}; }});
  };
  add("relu", relu);
  add("leaky_relu, sigmoid, softplus", [](auto& t) { return softplus(sigmoid(leaky_relu(t, 0.2F))); });
  add("softmax", [](auto& t) { return softmax(t); });
  add("dropout", [](auto& t) { return dropout(t, 0.3F, {RandomKey(1)}); });
  add("max_pool2d", [](auto& t) { return max_pool2d(t, {3, 2, 1}); });
  add("avg_pool2d", [](auto& t) { return avg_pool2d(t, {2, 2, 0, true}); });
  add("adaptive_avg_pool2d", [](auto& t) { return adaptive_avg_pool2d(t, 3); });
  add("resize", [](auto& t) { return resize_like(resize(t, {20, 5}, true), t); });
  add("resize_part", [](auto& t) { return resize_part(to_float32(t), Part::all_of(t.plane()), {{3, 4, 9, 9}, 30}); });
  add("concat, flip, crop", [](auto& t) { return crop(concat({t, flip(t, 3)}), 1, 4); });
  add("arithmetic, sum", [](auto& t) { return (t - mean(t, {1})) * t / (mean(t * t) + 1) + t; });
  checks.push_back({"matmul", {{17, 33}, {33, 9}}, [](T t) { return Tensors{matmul(t[0], t[1])}; }});
  checks.push_back({"cross_entropy", {x, x}, [](T t) { return Tensors{cross_entropy(t[0], argmax(t[1]), {}, 2)}; }});
  checks.push_back({"enlarged cross_entropy", {x, {2, 5, 30, 37}}, [](T t) {
                      return Tensors{cross_entropy(Logits{t[0], t[1]}, argmax(t[1]), {}, 2)};
                    }});
  checks.push_back({"OHEM, Dice, Lovasz", {x, x}, [](T t) {
                      const Tensor labels = argmax(t[1]);
                      return Tensors{ohem_cross_entropy({t[0], t[1]}, labels, {0.01F, 40}, {}, 2),
                                     dice_loss(t[0], labels, 1, {}, 2), lovasz_softmax(t[0], labels, {}, 2)};
                    }});
  checks.push_back({"labels and counts", {x, x}, without_gradients});
  checks.push_back({"sgd", {{9000}, {3}}, [](T t) { return updated(t, "type: sgd"); }});
  checks.push_back({"AdamW", {{9000}, {3}}, [](T t) { return updated(t, "type: AdamW"); }});
  checks.push_back(small_job());
  return checks;
}

}  // namespace dyseg
