// What the engine needs to know of a device, beyond the installed device.h.
#pragma once

#include <string>

#include <dyseg/framework/device.h>

namespace dyseg {

/// What configure() last set.
ComputeOptions options_of(Device device);
/// False for a GPU that lacks the precision, and computes in fp32 instead.
bool supports(Device device, Precision precision);
/// Of a GPU: the card, its driver and cuDNN, exactly.
std::string identity_of(Device device);
/// Gives the allocator's idle memory back to the system.
void release_cache(Device device);

}  // namespace dyseg
