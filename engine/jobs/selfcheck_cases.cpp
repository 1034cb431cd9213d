#include <dyseg/data/datasets/yaml.h>
#include <dyseg/engine/infer/forward_pass.h>
#include <dyseg/engine/jobs/selfcheck.h>
#include <dyseg/engine/train/trainee.h>
#include <dyseg/framework/device.h>
#include <dyseg/framework/graph/op_trial.h>
#include <dyseg/framework/registry.h>
#include <dyseg/models/model.h>
#include <dyseg/ops/optim/all_tensors.h>
#include <dyseg/ops/optimizer.h>
#include <dyseg/ops/shapes.h>
#include <dyseg/ops/support/internal_ops.h>
#include <dyseg/ops/support/precision.h>

namespace dyseg {
namespace {

using T = const Tensors&;

Value yaml(const char* text) { return parse_yaml(text, {"selfcheck", ""}, LineNumbers::Hidden); }

void append(std::vector<float>& values, const Tensor& tensor) {
  std::ranges::copy(cast(tensor.detach(), DType::Float32).to_vector(), std::back_inserter(values));
}

/// The results of all trials, and then the gradients of each input.
CheckResults results_of(const OpDescription& op, const OpCases& cases, Device device) {
  CheckResults results(1);
  for (const OpCase& each : cases) {
    const OpTrial trial(op, each, device, true);
    const Tensor output = trial.run(options_of(device).precision == Precision::Bf16 ? DType::BFloat16 : DType::Float32);
    append(results[0], output);
    if (!output.requires_grad()) continue;
    to_float32(output).backward(tensor_of(draw_values({output.shape()}, trial.key.derive("seed")), device));
    results.resize(std::max(results.size(), trial.leaves.size() + 1));
    for (size_t i = 0; i < trial.leaves.size(); ++i) {
      if (trial.leaves[i].defined() && trial.leaves[i].grad().defined()) append(results[i + 1], trial.leaves[i].grad());
    }
  }
  return results;
}

/// By their leeway.
std::map<double, OpCases> cases_of(const OpDescription& op) {
  constexpr int64_t kLargestInput = 5000;  // Larger cases are there for the CPU's threads.
  OpCases cases = op.cases == nullptr ? OpCases() : op.cases();
  const auto is_large = [](const OpCase& each) { return each.inputs[0].shape.count() > kLargestInput; };
  if (!std::ranges::all_of(cases, is_large)) std::erase_if(cases, is_large);
  std::map<double, OpCases> groups;
  for (const OpCase& each : cases) groups[each.leeway].push_back(each);
  return groups;
}

SelfCheck check_of_op(const OpDescription& op, const OpCases& cases, double leeway) {
  SelfCheck check{leeway == 1 ? op.name : fmt::format("{}, leeway {}", op.name, leeway),
                  [&op, cases](Device device) { return results_of(op, cases, device); }, leeway};
  if (op.reference == nullptr) return check;
  check.exactly = [&op, cases] {
    std::vector<float> values;
    for (const OpCase& each : cases)
      std::ranges::copy(OpTrial(op, each, Device::cpu(), true).expected().values, std::back_inserter(values));
    return values;
  };
  return check;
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
Tensor train_briefly(const std::shared_ptr<SegmentationModel>& model, const Tensor& images, const Tensor& labels,
                     double rate) {
  constexpr int64_t kSteps = Replay::kRunsToSettle + 1;
  Trainee trainee(model, yaml("type: sgd"),
                  yaml(fmt::format("{{type: PolynomialDecay, learning_rate: {}}}", rate).c_str()), kSteps);
  const DivergenceGuard guard(images.device());
  int64_t step = 0;
  const auto work = [&](T batch) {
    const auto outputs = (*model)(batch[0]);
    Tensor loss = cross_entropy(outputs[0], labels);
    for (size_t i = 1; i < outputs.size(); ++i) loss = loss + 0.4F * cross_entropy(outputs[i], labels);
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

/// The options of each, beside its type and classes.
const std::map<std::string, std::string> kSmallModels{
    {"PSPNet",
     "pp_out_channels: 16, bin_sizes: [1, 2], backbone: {type: ResNet18_vd, output_stride: 16, base_channels: 8}"},
    {"DeepLabV3",
     "aspp_out_channels: 16, aspp_ratios: [1, 2], backbone: {type: ResNet18_vd, output_stride: 16, base_channels: 8}"},
    {"DeepLabV3P",
     "aspp_out_channels: 16, aspp_ratios: [1, 2], backbone: {type: ResNet18_vd, output_stride: 16, base_channels: 8}"},
    {"UNet", "base_channels: 8, use_deconv: true"},
    {"FCN", "channels: 16, backbone: {type: HRNet_W18_Small_V1}"},
    {"OCRNet", "ocr_mid_channels: 16, ocr_key_channels: 8, backbone: {type: HRNet_W18_Small_V1}"},
    {"PPLiteSeg",
     "cm_out_ch: 16, cm_bin_sizes: [2], arm_out_chs: 16, seg_head_inter_chs: 16, backbone: {type: STDC1, "
     "base_channels: 8}"},
    {"SegFormer", "embedding_dim: 16, backbone: {type: MixVisionTransformer_B0}"},
    {"DINOv2", "backbone: {type: DINOv2_small, head_channels: 16, blocks: 4}"},
    {"BiSeNetV2", ""},
    {"FastSCNN", ""},
    {"GCNet", "gc_channels: 32, backbone: {type: ResNet18_vd, output_stride: 16, base_channels: 8}"},
    {"LPSNet", "depths: [1, 1, 1, 2, 1], channels: [8, 8, 16, 16, 16], scale_ratios: [1, 0.75]"},
    {"LRASPP", "lraspp_head_out_ch: 16, backbone: {type: MobileNetV3_large_x1_0_os8}"},
    {"PPMobileSeg", "backbone: {type: MobileSeg_Tiny, inj_type: AAMSx8}"},
    {"SegNeXt", "decoder_cfg: {channels: 64, ham_channels: 64, ham_kwargs: {MD_R: 8}}, backbone: {type: MSCAN_T}"},
    {"SFNet", "channels: 16, backbone: {type: ResNet18_vd, output_stride: 16, base_channels: 8}"},
    {"SmpFPN",
     "decoder_pyramid_channels: 16, decoder_segmentation_channels: 64, backbone: {type: ResNet18, base_channels: 8}"},
    {"SmpUnet", "decoder_channels: [16, 16, 8, 8, 8], backbone: {type: ResNet18, base_channels: 8}"},
    {"SmpUPerNet", "decoder_channels: 16, backbone: {type: ConvNeXt_atto}"},
    {"STDCSeg", "use_boundary_8: false, backbone: {type: STDC1, base_channels: 8}"},
    {"UPerNet", "channels: 16, backbone: {type: ResNet18_vd, output_stride: 16, base_channels: 8}"}};

/// Sets the batch norms so that few units lie at a bend, as in a trained network. Otherwise rounding would flip enough
/// of them to hide a fault. ReLU bends at 0, and the hard activations at 3 as well.
void keep_clear_of_bends(const SegmentationModel& model, bool has_hard_activations) {
  const NamedTensors state = model.state();
  for (const auto& [name, tensor] : model.parameters()) {
    if (!state.contains(name.substr(0, name.rfind('.')) + "._mean")) continue;
    if (name.ends_with(".bias"))
      accumulate(tensor, full(tensor.shape(), has_hard_activations ? 1.5F : 2, tensor.device()));
    if (name.ends_with(".weight") && has_hard_activations) accumulate(tensor, tensor.detach() * -0.5F);
  }
}

/// The loss, the change of all weights, and logits.
Tensors train_and_infer(const std::string& type, T t) {
  // Noise alone would give every image the same mean, and batch norm over those would amplify any rounding.
  const Tensor images = t[0].detach() + resize_like(slice(t[1].detach(), 1, 0, 3), t[0].detach());
  const std::string config = fmt::format("{{type: {}, num_classes: 5, {}}}", type, kSmallModels.at(type));
  const Model whole({yaml(config.c_str()), {}, {}, {}}, images.device());
  const auto& model = whole.network;
  model->initialize(images.device(), RandomKey(1));
  keep_clear_of_bends(*model, type == "LRASPP" || type == "PPMobileSeg");
  const auto all_weights = [&] {
    Tensors parts;
    for (const auto& [name, tensor] : model->parameters()) parts.push_back(tensor.detach().view({tensor.count()}));
    return concat(parts, 0);
  };
  const Tensor before = all_weights();
  // Its gradients are so large that long steps would compound tf32's rounding.
  const double rate = type == "PPMobileSeg" ? 0.002 : 0.02;
  const Tensor loss = train_briefly(model, images, argmax(resize_like(t[1].detach(), images)), rate);

  model->set_training(false);
  ForwardPass forward(whole);
  const Shape one = images.shape().with(0, 1);
  Tensor logits;
  for (int i = 0; i < ForwardPass::kRunsToSettle; ++i)
    logits = forward.logits(images.elements(i % images.size(0) * one.count(), one)).coarse;
  return {loss, all_weights() - before, logits};
}

Tensors counted(T t) {
  const Tensor labels = argmax(t[0]);
  const Tensor counts = zeros({t[0].size(1), t[0].size(1)}, t[0].device(), DType::Int64);
  count_confusion(counts, labels, argmax(t[1]));
  const Tensor totals = zeros({3, t[0].size(1)}, t[0].device(), DType::Int64);
  count_classes(totals, labels, argmax(t[1]), 1);
  const Tensor small = empty({1, 3, 4}, labels.device(), DType::Int32);
  sample_labels(small, labels, Part::all_of(labels.plane()));
  return {counts, totals, small};
}

Tensors convolved_twice(T t) {
  const Tensor shared = for_convolution(t[0] * 2);
  return {conv2d(shared, t[1], {}) + conv2d(shared, t[2], {}, {.padding = 1})};
}

Tensors running_statistics(T t) {
  const BatchNormTensors norm{t[1], t[1], zeros(t[1].shape(), t[1].device()), full(t[1].shape(), 2, t[1].device())};
  batch_norm(for_convolution(t[0]), norm);
  return {norm.mean, norm.variance};
}

}  // namespace

SelfCheck check_of(const std::string& name, const std::vector<Shape>& shapes, const std::function<Tensors(T)>& work) {
  return {name, [=](Device device) {
            Tensors inputs;
            for (const Shape& shape : shapes) {
              const Tensor values =
                  tensor_of(draw_values({shape}, RandomKey(0).derive(name).derive(std::ssize(inputs))), device);
              inputs.emplace_back(cast(cast(values, DType::BFloat16), DType::Float32)).set_stop_gradient(false);
            }
            Tensors tensors = work(inputs);
            if (tensors[0].requires_grad())
              to_float32(tensors[0]).backward(tensor_of(draw_values({tensors[0].shape()}, RandomKey(1)), device));
            for (const Tensor& input : inputs) {
              if (input.grad().defined()) tensors.push_back(input.grad());
            }
            CheckResults results;
            for (const Tensor& tensor : tensors) append(results.emplace_back(), tensor);
            return results;
          }};
}

SelfCheck small_job(const std::string& model_type, int draw) {
  constexpr int kDraws = 3;
  const std::string type = kSmallModels.contains(model_type) ? model_type : "PSPNet";
  // Its deepest maps have a cell for 64 pixels, and batch norm over a few values would amplify any rounding.
  const Shape images = type == "PPMobileSeg" ? Shape{4, 3, 80, 72} : Shape{4, 3, 48, 40};
  SelfCheck check =
      check_of(fmt::format("draw {}", draw), {images, {4, 5, 3, 3}}, [type](T t) { return train_and_infer(type, t); });
  if (draw + 1 < kDraws) check.on_other_inputs = [=] { return small_job(type, draw + 1); };
  check.name = type + " job";
  check.leeway = 10;
  return check;
}

std::vector<SelfCheck> self_checks() {
  std::vector<SelfCheck> checks;
  for (const OpDescription* op : described_ops()) {
    for (const auto& [leeway, cases] : cases_of(*op)) checks.push_back(check_of_op(*op, cases, leeway));
  }
  std::ranges::stable_sort(checks, {}, &SelfCheck::name);
  const Shape x{2, 16, 7, 9};
  checks.insert(checks.end(), {check_of("conv2d, shared input", {x, {16, 16, 1, 1}, {16, 16, 3, 3}}, convolved_twice),
                               check_of("running statistics", {x, {16}}, running_statistics),
                               check_of("counts", {x.with(0, 1), x.with(0, 1)}, counted),
                               check_of("sgd", {{9000}, {3}}, [](T t) { return updated(t, "type: sgd"); }),
                               check_of("AdamW", {{9000}, {3}}, [](T t) { return updated(t, "type: AdamW"); })});
  for (const auto& [type, options] : kSmallModels) checks.push_back(small_job(type));
  return checks;
}

}  // namespace dyseg
