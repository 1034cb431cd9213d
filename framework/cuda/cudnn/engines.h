// Asks cuDNN which of its engines can run a graph.
#pragma once

#include <optional>

#include <dyseg/framework/cuda/cudnn/descriptor.h>
#include <dyseg/framework/device.h>

namespace dyseg::cuda {

/// What cuDNN plans for: a GPU's handle or, where there is no GPU, a description of one.
struct PlanTarget {
  cudnnHandle_t handle = nullptr;
  std::optional<Descriptor> device_properties = std::nullopt;
};

/// An engine that is compiled at run time takes about a second to plan, and only a GPU can finish that.
enum class Engines { Precompiled, All };

/// Best first, and only those whose numerics the options allow.
std::vector<Descriptor> allowed_configs(const Descriptor& graph, cudnnBackendHeurMode_t mode, Engines engines,
                                        const ComputeOptions& options, const PlanTarget& target);

std::optional<Descriptor> try_plan(const Descriptor& config, const PlanTarget& target);
int64_t workspace_bytes_of(const Descriptor& plan);

}  // namespace dyseg::cuda
