// How a grid is dealt to a GPU's blocks. There are only as many as run at a time, and their threads take several rows.
#include <bit>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/launch_detail.h>

namespace dyseg::detail {
namespace {

int64_t divide_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }

Geometry dealt(Grid grid, int width, int64_t most_across, int64_t resident_blocks) {
  constexpr int64_t kMostBlocksDown = 65535;
  const int64_t packets = grid.columns / width;
  const int64_t blocks_across = divide_up(packets, most_across);
  const int64_t across = divide_up(packets, blocks_across);
  const int64_t down = kBlockThreads / across;
  const int64_t blocks_down = std::min({divide_up(grid.rows, down), resident_blocks / blocks_across, kMostBlocksDown});
  return {{std::max<int64_t>(blocks_down, 1), blocks_across}, {down, across}};
}

}  // namespace

Geometry visit_geometry(Grid grid, int width, int64_t resident_blocks) {
  return dealt(grid, width, kBlockThreads, resident_blocks);
}

// A warp lies across, so a block has at least as many threads as columns, and each column gets one to finish it.
Geometry sum_geometry(Grid grid, int width, int64_t resident_blocks) {
  constexpr int64_t kRowsNotWorthALaunch = 12;  // For each thread.
  Geometry geometry = dealt(grid, width, kWarp, resident_blocks);
  const bool few_rows = grid.rows <= kRowsNotWorthALaunch * std::min<int64_t>(geometry.threads.rows, kWarp);
  // Never one block for want of room, so that the number of launches follows from the shape alone.
  geometry.blocks.rows = few_rows ? 1 : std::max<int64_t>(geometry.blocks.rows, 2);
  return geometry;
}

Geometry partial_sum_geometry(Grid partial) {
  constexpr int64_t kSectorFloats = 8;  // The least that memory delivers. Narrow blocks keep each thread's loop short.
  return dealt(partial, 1, kSectorFloats, 1);
}

// A warp needs no barrier, so a block shares a row only where each of its threads gets a packet.
Geometry row_geometry(Grid grid, int width, int64_t resident_blocks) {
  const auto packets = static_cast<uint64_t>(divide_up(grid.columns, width));
  const auto across = static_cast<int64_t>(
      packets >= kBlockThreads ? kBlockThreads : std::min<uint64_t>(std::bit_ceil(packets), kWarp));
  const int64_t down = kBlockThreads / across;
  return {{1, std::min(divide_up(grid.rows, down), resident_blocks)}, {down, across}};
}

bool takes_tuned_path(Device device) {
  return device.kind != Device::Kind::Cpu && backend(device).options().path != GpuPath::Plain;
}

int64_t multiprocessor_count(Device device) { return backend(device).multiprocessor_count(); }

}  // namespace dyseg::detail
