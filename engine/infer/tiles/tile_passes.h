// How a model gives its whole-image answer from tiles.
//
// Each value of the trace is a plane, of which a tile computes a box, or is small and held whole. An op that pools a
// plane needs every tile, so what follows it waits for a later pass over the tiles.
//
// 1. Forward over the trace, each value gets its role and its stage: the number of poolings that it waits for.
// 2. A pass must give a tile's share of each plane that it pools, keeps or ends with. Backward over the trace, each
// op's
//    reach turns the box needed of its result into boxes of its inputs. Those grow by the halo, down to the image.
// 3. Forward again, each op runs on its boxes. A box that ends inside the plane is padded wrongly there, but only in
//    pixels outside the needed box, which are cut off.
// 4. A plane that a later pass needs too is kept, in memory or on a disk, or else computed again from the image.
#pragma once

#include <set>

#include <dyseg/engine/infer/traced_pass.h>
#include <dyseg/framework/graph/trace.h>

namespace dyseg {

/// One of `count` tiles. It has the same share of every plane, whatever that plane's grid.
struct TilePlace {
  Box share_of(Size2 plane) const;

  Size2 index, count;
  int64_t margin = 0;  ///< For plans, as shares differ by a cell.
};

/// Where a tile gets what it does not compute, and where its results go.
class TileStore {
 public:
  virtual ~TileStore() = default;
  /// Of the image, or of a plane that an earlier pass has written.
  virtual Tensor read(int value, const Box& box) = 0;
  virtual void write(int value, const Box& box, const Tensor& values) = 0;
};

class TilePasses {
 public:
  /// With a `most_halo`, a pass also ends before its tiles would read more pixels than that around them.
  explicit TilePasses(const TracedPass& pass, std::optional<int64_t> most_halo = {});

  /// Why tiles cannot give the whole image's answer, or "". Only then may the rest be used.
  const std::string& obstacle() const { return obstacle_; }
  const Trace& trace() const { return trace_; }
  /// The trace of a pass has one.
  int output() const { return trace_.outputs.at(0); }
  int count() const { return stage_[output()] + 1; }

  /// A plane that one pass computes and later ones read.
  struct Kept {
    int first_pass, last_pass;
  };
  const std::map<int, Kept>& kept() const { return kept_; }
  size_t bytes_of(int value) const { return trace_.shapes[value].count() * size_of(trace_.dtypes[value]); }

  /// The box of each value that a tile needs in a pass. Unless planes are kept, each pass starts from the image.
  std::vector<Box> needs(int pass, const TilePlace& place, bool keeps) const;
  /// How many values all tiles compute, if each does as much as this one.
  double effort(const TilePlace& place, bool keeps) const;
  /// Adds to `whole`, which starts as the trace's constants, what the passes before `pass` have made known.
  void prepare(int pass, Tensors& whole) const;
  /// Joins what the tile contributes into `whole`, and writes kept planes and the output.
  void run(int pass, const TilePlace& place, bool keeps, Tensors& whole, TileStore& store) const;

 private:
  enum class Role { Whole, Plane, Pooled };
  class Tile;

  std::string assign_roles(const std::set<size_t>& breaks = {});
  std::string assign_role(const Trace::Step& step, const Reach& reach);
  int latest_stage_before(size_t step) const;
  void find_kept();
  /// The box that a step works on: of its result or, if it pools, of its input. It is empty if the step does not run.
  Box work_of(const Trace::Step& step, int pass, const TilePlace& place, bool keeps,
              const std::vector<Box>& needs) const;
  void run_step(size_t index, const Box& work, const TilePlace& place, bool keeps, Tile& tile, Tensors& whole,
                TileStore& store) const;

  Trace trace_;
  std::vector<Reach> reaches_;  // By step.
  std::string obstacle_;
  // By value.
  std::vector<Role> roles_;
  std::vector<int> stage_;  // The passes that must be over before it is known.
  std::vector<int> first_pass_;
  std::map<int, Kept> kept_;
  std::multimap<int, int> due_;  // From a pass that ends at a break to the planes that are read after it.
};

// A network as deep as HRNet looks thousands of pixels far, so its tiles would be nearly all halo. Passes that each
// take it only a part of the way need little.

class PassBreaks {
 public:
  /// `reaches` are by step, and `is_plane` by value.
  PassBreaks(const Trace& trace, const std::vector<Reach>& reaches, const std::vector<bool>& is_plane,
             int64_t most_halo);

  /// Each starts a pass. They lie where the least must be kept.
  const std::set<size_t>& steps() const { return steps_; }
  /// Those that are made before a step, and read by it or later.
  std::vector<int> planes_across(size_t step) const;

 private:
  struct Read {
    int value;
    double halo;  ///< In the image's pixels.
  };
  size_t cheapest_between(size_t first, size_t last) const;

  const Trace& trace_;
  std::vector<std::vector<Read>> reads_;  // By step.
  std::vector<size_t> last_read_;         // By value.
  std::set<size_t> steps_;
};

}  // namespace dyseg
