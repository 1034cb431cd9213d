// The real cuDNN plans without a GPU, from a description of one. That shows that it accepts our descriptors and has an
// engine that meets our rules; it does not run them.
#include <map>
#include <set>

#include <dlfcn.h>

#include <dyseg/engine/weights/model_file.h>
#include <dyseg/framework/cuda/cudnn/attention_graph.h>
#include <dyseg/framework/cuda/cudnn/convolution_plan.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

struct Gpu {
  const char* name;
  int version, multiprocessors, shared_bytes, l2_bytes, clock_khz, memory_clock_khz;
};

#if CUDNN_VERSION >= 90800
cuda::PlanTarget described(const Gpu& gpu) {
  const std::string json = fmt::format(
      R"({{"deviceName":"{}","deviceVer":{},"multiProcessorCount":{},"maxSharedMemoryPerBlockOptin":{},"l2CacheSize":{},)"
      R"("smClockRateKHz":{},"memClockRateKHz":{},"driverVer":13000,"warpSize":32,"maxCtasPerSM":32,)"
      R"("maxThreadsPerBlock":1024,"maxThreadsPerSM":2048,"regsPerBlock":65536,"maxRegistersPerSM":65536,)"
      R"("maxSharedMemoryPerBlock":49152,"reservedSharedMemoryPerBlock":1024,"totalGlobalMem":85000000000,)"
      R"("maxBlockSize":[1024,1024,64],"maxGridSize":[2147483647,65535,65535],"supportCoopLaunch":1,)"
      R"("pciDeviceId":0,"isTccDriver":0,"cudaDeviceId":0}})",
      gpu.name, gpu.version, gpu.multiprocessors, gpu.shared_bytes, gpu.l2_bytes, gpu.clock_khz, gpu.memory_clock_khz);
  return {.device_properties = cuda::Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                                   .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                        std::vector(json.begin(), json.end()))
                                   .finalize()};
}

Tensor input(const Shape& shape) { return trainable(empty(shape, Device::meta())); }

/// What `work` asks for on the meta device.
std::map<std::string, cuda::ConvolutionKind> asked_for(Precision precision, const std::function<void()>& work) {
  struct Kinds : ConvolutionObserver {
    void on_convolution(const Convolution& convolution, Convolution::Pass pass, DType dtype, Fusion fusion) override {
      const cuda::ConvolutionKind kind{convolution, pass, dtype, fusion};
      seen.emplace(kind.describe(), kind);
    }
    std::map<std::string, cuda::ConvolutionKind> seen;
  } kinds;
  configure(Device::meta(), {.precision = precision, .fused_norm = true, .path = GpuPath::Graphs});
  work();
  return kinds.seen;
}

void train_and_infer(const std::string& config) {
  const Model model(ModelCard::from_config(Config(source_path("configs/" + config + ".yml"))), Device::meta());
  Tensor total = zeros({}, Device::meta());
  for (const Logits& output : (*model.network)(empty({2, 3, 512, 512}, Device::meta())))
    total = total + sum(output.coarse);
  total.backward();
  const NoGrad no_grad;
  model.network->set_training(false);
  (*model.network)(empty({1, 3, 512, 512}, Device::meta()));
}

/// With an adversarial discriminator on its softmax maps.
void reference_job() {
  train_and_infer("pspnet_resnet50_vd");
  Tensor maps = input({2, 11, 512, 512});
  for (const int64_t channels : {64, 128, 256, 512, 1})
    maps = conv2d(maps, input({channels, maps.size(1), 4, 4}), input({channels}), {.stride = 2, .padding = 1});
  sum(maps).backward();
}

constexpr std::array kOthers{"camvid_dinov2",    "segformer_b0",           "ocrnet_hrnet_w18",
                             "pp_liteseg_stdc1", "deeplabv3p_resnet50_vd", "unet"};
constexpr std::array kDepthwise{"segnext_t",         "bisenet_v2",        "lraspp_mobilenet_v3",
                                "pp_mobileseg_tiny", "sfnet_resnet18_vd", "smp_upernet_convnext_tiny"};

void expect_other_models(const Gpu& gpu, const std::array<const char*, 6>& configs = kOthers) {
  const cuda::PlanTarget target = described(gpu);
  const Precision precision = gpu.version < 800 ? Precision::Fp32 : Precision::Bf16;
  for (const std::string config : configs) {
    for (const auto& [name, kind] : asked_for(precision, [&] { train_and_infer(config); })) {
      EXPECT_NO_THROW(cuda::ConvolutionPlan(kind, {precision, true}, target)) << config << ": " << name;
      if (precision != Precision::Bf16 || (kind.convolution.x[1] != 18 && kind.convolution.x[1] != 36)) continue;
      // So HRNet's channels need no padding. Fp32 stands for the engines without tensor cores.
      const cuda::Descriptor graph = cuda::describe_graph({kind.convolution, kind.pass, kind.dtype}, nullptr);
      const auto engines = [&](Precision allowed) {
        return cuda::allowed_configs(graph, CUDNN_HEUR_MODE_A, cuda::Engines::Precompiled, {allowed}, target).size();
      };
      EXPECT_GT(engines(Precision::Bf16), engines(Precision::Fp32)) << name;
    }
  }
}

void expect_plans(const Gpu& gpu) {
  using enum Convolution::Pass;
  const cuda::PlanTarget target = described(gpu);
  std::vector precisions{Precision::Fp32, Precision::Tf32, Precision::Bf16};
  if (gpu.version < 800) precisions.resize(1);
  for (const Precision precision : precisions) {
    std::set<Fusion> patterns;
    for (const auto& [name, kind] : asked_for(precision, reference_job)) {
      // What is planned in the deterministic mode is also offered outside it.
      const cuda::ConvolutionPlan plan(kind, {precision, true}, target);
      EXPECT_EQ(plan.fuses(), kind.fusion != Fusion()) << name << " in " << name_of(precision);
      patterns.insert(kind.fusion);
    }
    EXPECT_THAT(patterns, testing::IsSupersetOf({Fusion{.accumulates = true}, Fusion{.shifts = true},
                                                 Fusion{.shifts = true, .relu = true},
                                                 Fusion{.adds = true, .shifts = true, .relu = true}}));
  }
  Convolution grouped{{2, 6, 5, 7}, {9, 2, 3, 3}, {2, 9, 5, 7}, 1, 1, 1, 3};
  for (const auto pass : {Forward, DataGradient, WeightGradient}) {
    for (const Precision precision : precisions) {
      const DType dtype = precision == Precision::Bf16 ? DType::BFloat16 : DType::Float32;
      EXPECT_NO_THROW(cuda::ConvolutionPlan({grouped, pass, dtype}, {precision, true}, target));
    }
  }
  grouped.y = grouped.y.with(2, grouped.y[2] - 1);
  EXPECT_THAT(message_of([&] {
                cuda::ConvolutionPlan({grouped, Forward, DType::Float32}, {}, target);
              }),
              HasSubstr("CUDNN_STATUS_BAD_PARAM"));
}

/// Without a GPU, planning ends where cuDNN has compiled its kernel and the driver's stub refuses to load it.
bool compiles(const cuda::Descriptor& config, const cuda::PlanTarget& target) {
  if (cuda::try_plan(config, target)) return true;
  std::array<char, 512> reason{};
  DYSEG_LOADED(Cudnn, cudnnGetLastErrorString)(reason.data(), reason.size());
  return std::string_view(reason.data()).find("cuLibraryLoadData") != std::string_view::npos;
}

void expect_attention(const Gpu& gpu) {
  // cuDNN offers engines that are compiled at run time only if it finds a driver.
  if (dlopen(DYSEG_DRIVER_STUB, RTLD_NOW) == nullptr) GTEST_SKIP() << "the toolkit has no stub of the driver";
  const cuda::PlanTarget target = described(gpu);
  // DINOv2-small's layers, and the first of SegFormer-B0.
  for (cuda::AttentionKind kind :
       {cuda::AttentionKind{4, 6, 257, 257, 64, 1152, 1152}, {2, 1, 16384, 256, 32, 32, 64}}) {
    for (const std::string form : {"forward", "backward", "padded"}) {
      kind.is_backward = form == "backward";
      kind.is_padded = form == "padded";
      SCOPED_TRACE(fmt::format("{} queries, {}", kind.queries, form));
      const auto graph = cuda::describe_graph(kind, nullptr);
      if (!graph) GTEST_SKIP() << "fused attention needs cuDNN 9.15.1";
      const auto configs =
          cuda::allowed_configs(*graph, CUDNN_HEUR_MODE_A, cuda::Engines::All, {Precision::Bf16}, target);
      EXPECT_EQ(!configs.empty() && compiles(configs[0], target), gpu.version >= 800);
    }
  }
}
#else
void expect_plans(const Gpu& /*gpu*/) { GTEST_SKIP() << "planning without a GPU needs cuDNN 9.8"; }
void expect_other_models(const Gpu& gpu) { expect_plans(gpu); }
void expect_attention(const Gpu& gpu) { expect_plans(gpu); }
#endif

constexpr Gpu kH100{"H100", 900, 132, 232448, 52428800, 1980000, 2619000};
constexpr Gpu kA100{"A100", 800, 108, 166912, 41943040, 1410000, 1593000};
constexpr Gpu kT4{"T4", 750, 40, 65536, 4194304, 1590000, 5001000};

TEST(CudnnPlans, OnAnH100) { expect_plans(kH100); }
TEST(CudnnPlans, OnAnA100) { expect_plans(kA100); }
TEST(CudnnPlans, OnAT4) { expect_plans(kT4); }
TEST(CudnnPlans, OtherModelsOnAnH100) { expect_other_models(kH100); }
TEST(CudnnPlans, OtherModelsOnAnA100) { expect_other_models(kA100); }
TEST(CudnnPlans, OtherModelsOnAT4) { expect_other_models(kT4); }
TEST(LongCudnnPlans, SmallModelsOnAnH100) { expect_other_models(kH100, kDepthwise); }
TEST(LongCudnnPlans, SmallModelsOnAT4) { expect_other_models(kT4, kDepthwise); }
TEST(CudnnPlans, AttentionOnAnH100) { expect_attention(kH100); }
TEST(CudnnPlans, AttentionOnAnA100) { expect_attention(kA100); }
TEST(CudnnPlans, NoAttentionOnAT4) { expect_attention(kT4); }

}  // namespace
}  // namespace dyseg::test
