// The encoder of Tang et al., "PP-MobileSeg" (2023): MobileNetV3's blocks, then attention along the rows and the
// columns of a halved map, after Wan et al., "SeaFormer" (2023). The coarse stages gate the fine one, and the result is
// one map.
#include <cmath>

#include <dyseg/framework/registry.h>
#include <dyseg/models/mobile.h>
#include <dyseg/models/model.h>
#include <dyseg/ops/fused.h>
#include <dyseg/ops/shapes.h>

namespace dyseg {
namespace {

using enum Activation;

constexpr int64_t kStem = 16, kFusedWidth = 256, kTableLength = 16;

std::shared_ptr<ConvBn> unit(int64_t in, int64_t out, Activation activation = None, Conv2dOptions options = {}) {
  options.bias = false;
  return std::make_shared<ConvBn>(in, out, options, activation, ConvBnNames{"c", "bn"});
}

/// Attention between the means of the rows, or of the columns. Values are twice as wide as keys.
class AxialAttention : public Module {
 public:
  AxialAttention(const std::string& name, int averaged_axis, int64_t heads, int64_t depth)
      : averaged_axis_(averaged_axis),
        heads_(heads),
        depth_(depth),
        query_table_(
            add_parameter(fmt::format("pos_emb_{}q.pos_embed", name), {1, heads * depth, kTableLength}, {0, 0.1F})),
        key_table_(
            add_parameter(fmt::format("pos_emb_{}k.pos_embed", name), {1, heads * depth, kTableLength}, {0, 0.1F})),
        encode_(adopt(fmt::format("proj_encode_{}.1", name), unit(2 * heads * depth, 2 * heads * depth))) {}

  Tensor operator()(const Tensor& q, const Tensor& k, const Tensor& v) const {
    const Tensor values = cast(mean(v, {averaged_axis_}), v.dtype());
    const Tensors inputs{placed(q, query_table_), placed(k, key_table_), values};
    const Tensor attended = attention(inputs, heads_, 1 / std::sqrt(static_cast<float>(depth_)));
    return resize_like(encode_(activate(attended, Relu6)), v);  // OpenCV cannot broadcast a convolution's result.
  }

 private:
  /// With their positions, and with zeros behind each head's channels, up to the values' width.
  Tensor placed(const Tensor& x, const Tensor& table) const {
    const Tensor means = mean(x, {averaged_axis_});
    const Shape along = Shape{1, heads_ * depth_, kTableLength, kTableLength}.with(averaged_axis_, 1);
    const Tensor sum = cast(means + resize_like(reshape(table, along), means), x.dtype());
    const Tensor by_head = sum.view({x.size(0), sum.plane().area() * heads_, depth_});
    return pad(by_head, 2, 0, depth_).view(sum.shape().with(1, 2 * sum.size(1)));
  }

  int averaged_axis_;
  int64_t heads_, depth_;
  Tensor query_table_, key_table_;
  const ConvBn& encode_;
};

class SeaAttention : public Module {
 public:
  SeaAttention(int64_t width, int64_t heads, int64_t depth)
      : halve_(add<ConvBn>("stride_conv", width, width, Conv2dOptions{.kernel = 3, .stride = 2, .groups = width}, None,
                           kNumberedNames)),
        query_(adopt("to_q", unit(width, heads * depth))),
        key_(adopt("to_k", unit(width, heads * depth))),
        value_(adopt("to_v", unit(width, 2 * heads * depth))),
        filter_(adopt("dwconv",
                      unit(4 * heads * depth, 4 * heads * depth, Relu6, {.kernel = 3, .groups = 4 * heads * depth}))),
        detail_(adopt("pwconv", unit(4 * heads * depth, width))),
        project_(adopt("proj.1", unit(2 * heads * depth, width))),
        rows_(add<AxialAttention>("", "row", 3, heads, depth)),
        columns_(add<AxialAttention>("", "column", 2, heads, depth)) {}

  Tensor operator()(const Tensor& x) const {
    const auto scope = enter();
    const Tensor halved = halve_(x);
    const Tensor q = query_(halved);
    const Tensor k = key_(halved);
    const Tensor v = value_(halved);
    const Tensor by_rows = v + rows_(q, k, v);
    const Tensor gate = hard_sigmoid(project_(activate(by_rows + columns_(q, k, v), Relu6)));
    return resize_like(gate * detail_(filter_(concat({q, k, v}))), x);
  }

 private:
  const ConvBn &halve_, &query_, &key_, &value_, &filter_, &detail_, &project_;
  const AxialAttention &rows_, &columns_;
};

class SeaBlock : public Module {
 public:
  SeaBlock(int64_t width, int64_t hidden, int64_t heads, int64_t depth, float drop_rate)
      : attention_(add<SeaAttention>("attn", width, heads, depth)),
        widen_(adopt("mlp.fc1", unit(width, hidden))),
        narrow_(adopt("mlp.fc2", unit(hidden, width))),
        filter_(add<Conv2d>("mlp.dwconv", hidden, hidden, Conv2dOptions{.kernel = 3, .groups = hidden})),
        drop_(add<Dropout>("drop_path", drop_rate, Dropout::Unit::Sample)) {}

  Tensor operator()(const Tensor& input) const {
    const auto scope = enter();
    const Tensor x = plus(input, attention_(input));
    return plus(x, narrow_(activate(filter_(widen_(x)), Relu6)));
  }

 private:
  Tensor plus(const Tensor& x, const Tensor& values) const {
    return add_branch(x, {.values = values, .kept = drop_.factors(values, DType::Float32)});
  }

  const SeaAttention& attention_;
  const ConvBn &widen_, &narrow_;
  const Conv2d& filter_;
  const Dropout& drop_;
};

/// Joins three stages into one map, at the finest one's size or at half of it.
class Injection : public Module {
 public:
  Injection(const std::vector<int64_t>& in, bool halves) : halves_(halves) {
    const auto units = [&](const char* list, const std::vector<int64_t>& widths) {
      std::vector<const ConvBn*> made;
      made.reserve(widths.size());
      for (const int64_t width : widths) {
        made.push_back(&add<ConvBn>(fmt::format("{}.{}", list, made.size()), width, kFusedWidth,
                                    Conv2dOptions{.bias = false}, None, ConvBnNames{"conv", "bn"}));
      }
      return made;
    };
    embed_ = units("embedding_list", halves ? in : std::vector{in[0], in[2]});
    gates_ = units("act_embedding_list", halves ? in : std::vector{in[1], in[2]});
  }

  Tensor operator()(const Tensor& fine, const Tensor& middle, const Tensor& coarse) const {
    const auto scope = enter();
    const Tensor a = halves_ ? avg_pool2d(fine, {.kernel = 2, .stride = 2}) : fine;
    const Tensor b = resize_like(middle, a);
    Tensor gate = sigmoid((*gates_[gates_.size() - 2])(b)) * resize_like(sigmoid((*gates_.back())(coarse)), a);
    Tensor local = (*embed_[0])(a);
    if (halves_) {
      gate = gate * sigmoid((*gates_[0])(a));
      local = (*embed_[1])(b, local);
    }
    return gate * local + resize_like((*embed_.back())(coarse), a);
  }

 private:
  bool halves_;
  std::vector<const ConvBn*> embed_, gates_;
};

struct Size {
  int64_t second_hidden, second_out;  ///< Of the first stage's last block.
  struct Stage {
    int64_t kernel, hidden[2], out;
  } later[3];
  int64_t blocks, heads;
};

class StrideFormer : public Backbone {
 public:
  static constexpr bool kRunsTuned = true;

  StrideFormer(const Options& options, const Size& size)
      : in_channels_(options.integer("in_channels")),
        stem_(adopt("smb1.conv", unit(in_channels_, kStem, HardSwish, {.kernel = 3, .stride = 2}))) {
    int64_t width = kStem;
    const auto add_block = [&](int stage, const InvertedResidual::Sizes& sizes) {
      const std::string name = fmt::format("smb{}.blocks.{}", stage + 1, convolutions_[stage].size());
      convolutions_[stage].push_back(
          &add<InvertedResidual>(name, std::exchange(width, sizes.out), sizes, InvertedResidual::Form::of_paddle("c")));
    };
    add_block(0, {3, 16, 16, Relu, 4});
    add_block(0, {3, 64, 32, Relu, 0, 2});
    add_block(0, {3, size.second_hidden, size.second_out, Relu});
    std::vector<int64_t> widths;
    for (int stage = 1; stage < 4; ++stage) {
      const auto& [kernel, hidden, out] = size.later[stage - 1];
      for (const int i : {0, 1}) add_block(stage, {kernel, hidden[i], out, HardSwish, hidden[i] / 4, 2 - i});
      widths.push_back(out);
    }
    exempt_from_decay(batch_norm_parameters(*this));
    for (const int64_t group : {0, 1}) {
      const int64_t own = widths[group + 1];
      for (int64_t j = 0; j < size.blocks; ++j) {
        const float rate = options.real("drop_path_rate") * static_cast<float>(j) / static_cast<float>(size.blocks - 1);
        attention_[group].push_back(&add<SeaBlock>(fmt::format("trans{}.transformer_blocks.{}", group + 1, j), own,
                                                   own * (2 + 2 * group), size.heads, 16 + 8 * group, rate));
      }
    }
    if (options.has("out_feat_chs") && options.integers("out_feat_chs") != widths)
      options["out_feat_chs"].fail("this backbone's stages have [{}, {}, {}]", widths[0], widths[1], widths[2]);
    injection_ = &add<Injection>("inj_module", widths, options.text("inj_type") == "AAM");
  }

  std::vector<Tensor> operator()(const Tensor& image) const override {
    const Tensor fine = through(convolutions_[1], through(convolutions_[0], stem_(image)));
    const Tensor middle = through(attention_[0], through(convolutions_[2], fine));
    return {(*injection_)(fine, middle, through(attention_[1], through(convolutions_[3], middle)))};
  }

  std::vector<int64_t> stage_channels() const override { return {kFusedWidth}; }
  int64_t in_channels() const override { return in_channels_; }

 private:
  int64_t in_channels_;
  const ConvBn& stem_;
  std::array<std::vector<const InvertedResidual*>, 4> convolutions_;
  std::array<std::vector<const SeaBlock*>, 2> attention_;
  const Injection* injection_;
};

std::vector<Option> declared() {
  using enum Option::Type;
  return with_backbone_options(
      {Option("inj_type", Text, "the map has a cell for 16 pixels, or with AAMSx8 for 8")
           .by_default("AAM")
           .one_of({"AAM", "AAMSx8"}),
       Option("out_feat_chs", Integers, "only the stages' own widths").optional(),
       Option("drop_path_rate", Number, "how often a group's last block is skipped").by_default(0.1).within(0, 0.99)});
}

const Register<Backbone, StrideFormer> kSizes[] = {
    {"MobileSeg_Tiny", "PPMobileSeg's encoder. It has one stage, of 256 channels.", declared(),
     Size{48, 24, {{5, {96, 96}, 32}, {5, {160, 160}, 64}, {3, {384, 384}, 128}}, 2, 4}},
    {"MobileSeg_Base", "PPMobileSeg's encoder. It has one stage, of 256 channels.", declared(),
     Size{96, 32, {{5, {128, 240}, 64}, {5, {384, 384}, 128}, {5, {768, 768}, 192}}, 3, 8}}};

}  // namespace
}  // namespace dyseg
