#include <algorithm>

#include <dyseg/engine/weights/foreign_weights.h>
#include <dyseg/ops/shapes.h>

namespace dyseg {
namespace {

constexpr std::string_view kDinov2Mark = "embeddings.cls_token",
                           kSegFormerMark = "encoder.patch_embeddings.0.proj.weight";

bool has_name_ending_in(const NamedTensors& tensors, std::string_view end) {
  return std::ranges::any_of(tensors, [&](const auto& entry) { return entry.first.ends_with(end); });
}

using Replacements = std::vector<std::pair<std::string, std::string>>;

/// They apply in this order.
Replacements for_segformer() {
  Replacements all{{"segformer.encoder.", "encoder."},
                   {".layer_norm_1.", ".norm1."},
                   {".layer_norm_2.", ".norm2."},
                   {"attention.self.query", "attn.q"},
                   {"attention.self.key", "attn.kv"},
                   {"attention.self.sr", "attn.sr"},
                   {"attention.self.layer_norm", "attn.norm"},
                   {"attention.output.dense", "attn.proj"},
                   {"mlp.dense", "mlp.fc"},
                   {"decode_head.linear_fuse", "linear_fuse._conv"},
                   {"decode_head.batch_norm", "linear_fuse._batch_norm"},
                   {"decode_head.classifier", "linear_pred"},
                   {"running_mean", "_mean"},
                   {"running_var", "_variance"}};
  for (int i = 0; i < 4; ++i) {
    const auto add = [&](const char* theirs, const char* ours) {
      all.emplace_back(fmt::format(fmt::runtime(theirs), i), fmt::format(fmt::runtime(ours), i + 1));
    };
    add("encoder.patch_embeddings.{}.proj", "backbone.patch_embed{}.proj");
    add("encoder.patch_embeddings.{}.layer_norm", "backbone.patch_embed{}.norm");
    add("encoder.block.{}", "backbone.block{}");
    add("encoder.layer_norm.{}", "backbone.norm{}");
    add("decode_head.linear_c.{}", "linear_c{}");
  }
  return all;
}

std::string replaced(std::string name, const Replacements& replacements) {
  for (const auto& [from, to] : replacements) {
    if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  }
  return name;
}

/// Keys and values become one layer. An ImageNet classifier is left out.
NamedTensors from_segformer_names(const NamedTensors& stored) {
  const Replacements replacements = for_segformer();
  NamedTensors renamed;
  for (const auto& [name, tensor] : stored) {
    if (name.starts_with("classifier.") || name.ends_with("num_batches_tracked") ||
        name.find("self.value") != std::string::npos)
      continue;
    const auto values = stored.find(replaced(name, {{"self.key", "self.value"}}));
    const bool joins = values != stored.end() && values->first != name && values->second.shape() == tensor.shape();
    renamed.emplace(replaced(name, replacements), joins ? concat({tensor, values->second}, 0) : tensor);
  }
  return renamed;
}

}  // namespace

bool has_transformers_names(const NamedTensors& stored) {
  return stored.contains(std::string(kDinov2Mark)) || has_name_ending_in(stored, kSegFormerMark);
}

NamedTensors in_own_form(WeightFile file, const NamedTensors& own) {
  NamedTensors& stored = file.tensors;
  if (has_smp_names(stored) && !has_smp_names(own)) stored = from_smp_names(stored);
  if (has_name_ending_in(stored, kSegFormerMark) && !has_name_ending_in(own, kSegFormerMark))
    stored = from_segformer_names(stored);
  if (!own.contains("embeddings.mask_token")) stored.erase("embeddings.mask_token");  // It serves DINOv2's pretraining.
  for (auto& [name, tensor] : stored) {
    const auto wanted = own.find(own.contains(name) ? name : replaced(name, {{"backbone.", ""}}));
    if (tensor.rank() != 2 || wanted == own.end() || wanted->second.rank() != 4) continue;
    if (file.is_from_paddle) tensor = permute(tensor, {1, 0});
    tensor = tensor.view({tensor.size(0), tensor.size(1), 1, 1});
  }
  return std::move(stored);
}

}  // namespace dyseg
