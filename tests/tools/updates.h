#pragma once

#include <dyseg/framework/weights/weight_files.h>

#include "support/support.h"

namespace dyseg::test {

/// How far two runs' changes from `start` are apart, over the size of the second's. The arguments are checkpoints.
inline double update_error(const std::string& start, const std::string& found, const std::string& expected) {
  const auto read = [](const std::string& folder) { return read_weights(folder + "/model.safetensors").tensors; };
  const NamedTensors ours = read(found);
  const NamedTensors theirs = read(expected);
  double difference = 0;
  double size = 0;
  for (const auto& [name, before] : read(start)) {
    const auto a = ours.at(name).to_vector();
    const auto b = theirs.at(name).to_vector();
    const auto origin = before.to_vector();
    for (size_t i = 0; i < a.size() && !name.ends_with("._mean") && !name.ends_with("._variance"); ++i) {
      difference += (a[i] - b[i]) * (a[i] - b[i]);
      size += (b[i] - origin[i]) * (b[i] - origin[i]);
    }
  }
  return std::sqrt(difference / size);
}

/// Starts `count` ranks on this machine's shared memory.
inline std::string mpirun(int count) {
  // Open MPI 5 will not start with the interface as a flag, and lets it pass in the environment.
  return fmt::format(
      "exec env OMPI_MCA_oob_tcp_if_include=lo {} --allow-run-as-root --oversubscribe --bind-to none "
      "--mca btl self,vader --mca btl_vader_single_copy_mechanism none -n {}",
      DYSEG_MPIRUN, count);
}

}  // namespace dyseg::test
