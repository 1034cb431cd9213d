// The real cuDNN plans without a GPU, from a description of one. That shows that it accepts our descriptors and has an
// engine that meets our rules; it does not run them.
#include <set>

#include <dyseg/engine/model_file.h>
#include <dyseg/framework/cuda/convolution_plan.h>
#include <dyseg/framework/op_scopes.h>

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

std::vector<Convolution> convolutions_of_the_reference_job() {
  std::vector<Convolution> found;
  std::set<Convolution::Key> seen;
  const OpObserver observer([&](const Op& op, const Tensor& y) {
    const bool folded = std::string_view(op.name()) == "pyramid_conv2d";
    if (!folded && std::string_view(op.name()) != "conv2d") return;
    const Shape& x = op.inputs()[0].shape();
    const auto number = [&](int i) { return folded ? 1 : static_cast<int64_t>(op.attributes()[i].value); };
    const Convolution c{x,
                        op.inputs()[1].shape().with(1, x[1]),
                        y.shape(),
                        {number(0), number(1)},
                        {number(2), number(3)},
                        {number(4), number(5)},
                        1};
    if (seen.insert(c.key(Convolution::Pass::Forward)).second) found.push_back(c);
  });
  const Model model(ModelCard::from_config(Config(source_path("configs/pspnet_resnet50_vd.yml"))), Device::meta());
  (*model.network)(empty({2, 3, 512, 512}, Device::meta()));

  // The discriminator of adversarial training, on the job's softmax maps.
  Tensor maps = empty({2, 11, 512, 512}, Device::meta());
  for (const int64_t channels : {64, 128, 256, 512, 1})
    maps = conv2d(maps, empty({channels, maps.size(1), 4, 4}, Device::meta()), {}, {.stride = 2, .padding = 1});
  return found;
}

void expect_plans(const Gpu& gpu) {
  using enum Convolution::Pass;
  std::vector<Convolution> convolutions = convolutions_of_the_reference_job();
  ASSERT_GT(convolutions.size(), 30);
  convolutions.push_back({{2, 6, 5, 7}, {9, 2, 3, 3}, {2, 9, 5, 7}, 1, 1, 1, 3});
  const cuda::PlanTarget target = described(gpu);
  for (const Convolution& convolution : convolutions) {
    for (const auto pass : {Forward, DataGradient, WeightGradient}) {
      for (const Precision precision : {Precision::Fp32, Precision::Tf32, Precision::Bf16}) {
        // What is planned in the deterministic mode is also offered outside it.
        EXPECT_NO_THROW(cuda::ConvolutionPlan(convolution, pass,
                                              precision == Precision::Bf16 ? DType::BFloat16 : DType::Float32,
                                              {precision, true}, target));
      }
    }
  }
  Convolution wrong = convolutions[0];
  wrong.y = wrong.y.with(2, wrong.y[2] + 1);
  EXPECT_THAT(message_of([&] { cuda::ConvolutionPlan(wrong, Forward, DType::Float32, {}, target); }),
              HasSubstr("CUDNN_STATUS_BAD_PARAM"));
}
#else
void expect_plans(const Gpu& /*gpu*/) { GTEST_SKIP() << "planning without a GPU needs cuDNN 9.8"; }
#endif

TEST(CudnnPlans, OnAnH100) { expect_plans({"H100", 900, 132, 232448, 52428800, 1980000, 2619000}); }
TEST(CudnnPlans, OnAnA100) { expect_plans({"A100", 800, 108, 166912, 41943040, 1410000, 1593000}); }

}  // namespace
}  // namespace dyseg::test
