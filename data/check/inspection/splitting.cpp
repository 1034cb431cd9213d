#include <algorithm>
#include <filesystem>
#include <numeric>

#include <dyseg/data/check/inspection/splitting.h>
#include <dyseg/data/images/remarks.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace {

using Pairs = InspectedPairs;

int64_t count_on(const Pairs& pairs, Split side) { return std::ranges::count(pairs, side, &InspectedPair::split); }

void move_to(const Group& group, Split side) {
  for (InspectedPair* pair : group) pair->split = side;
}

/// A copy of an image that is held out is held out with it.
void keep_copies_together(Pairs& pairs) {
  std::map<uint64_t, Split> sides;
  for (const InspectedPair& pair : pairs) sides[pair.content] = std::max(sides[pair.content], pair.split);
  Remarks remarks;
  for (InspectedPair& pair : pairs) {
    if (const Split side = sides[pair.content]; std::exchange(pair.split, side) != side)
      remarks.add(fmt::format("Copies of images in the {0} split are moved to {0} too.", name_of(side)),
                  pair.files.image);
  }
  remarks.log();
}

/// Rarest class first, each gets an image on both sides.
void share_classes(const std::vector<Group>& groups) {
  using Holders = std::vector<const Group*>;
  std::map<StoredLabel, Holders> by_label;
  for (const Group& group : groups) {
    for (const InspectedPair* pair : group) {
      for (const StoredLabel label : pair->labels) by_label[label].push_back(&group);
    }
  }
  std::vector<std::pair<StoredLabel, Holders>> rarest(by_label.begin(), by_label.end());
  std::ranges::stable_sort(rarest, {}, [](const auto& entry) { return entry.second.size(); });
  for (const auto& [label, holders] : rarest) {
    const auto first_on = [&holders = holders](Split side) {
      return std::ranges::find(holders, side, [](const Group* group) { return group->front()->split; });
    };
    for (const Split side : {Split::Train, Split::Val}) {
      if (first_on(side) == holders.end() && first_on(Split::None) != holders.end())
        move_to(**first_on(Split::None), side);
    }
    if (first_on(Split::Val) == holders.end())
      log_warning("Label {} is in too few masks to be validated.", label.to_string());
  }
}

void draw_lots(Pairs& pairs, std::vector<Group> groups, const SplitOptions& options) {
  RandomStream(options.key).shuffle(groups);
  int64_t missing = std::max<int64_t>(1, count_on(pairs, Split::None) * options.val_percent / 100);
  // A few long clips must not take most of the data out of training.
  const int64_t largest = std::max(missing + missing / 2, std::ssize(std::ranges::min(groups, {}, &Group::size)));
  for (const Group& group : groups) {
    if (std::ssize(group) > largest) move_to(group, Split::Train);
  }
  share_classes(groups);
  missing -= count_on(pairs, Split::Val);
  for (const Group& group : groups) {
    if (group[0]->split != Split::None) continue;
    const bool comes_nearer = 2 * missing > std::ssize(group);
    move_to(group, comes_nearer ? Split::Val : Split::Train);
    missing -= comes_nearer ? std::ssize(group) : 0;
  }
  if (count_on(pairs, Split::Val) == 0) move_to(std::ranges::min(groups, {}, &Group::size), Split::Val);
}

/// The largest groups first, each to the fold that has least.
std::vector<int64_t> deal_out(const std::vector<Group>& groups, const SplitOptions& options) {
  std::vector<size_t> order(groups.size());
  std::iota(order.begin(), order.end(), 0);
  RandomStream(options.key).shuffle(order);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return groups[i].size(); });
  std::vector<size_t> sizes(options.folds);
  std::vector<int64_t> folds(groups.size());
  for (const size_t i : order) {
    folds[i] = std::ranges::min_element(sizes) - sizes.begin();
    sizes[folds[i]] += groups[i].size();
  }
  return folds;
}

std::vector<Pairs> split_undecided(Pairs& pairs, const SplitOptions& options) {
  if (count_on(pairs, Split::None) == 1) {
    const auto place = std::ranges::find(pairs, Split::None, &InspectedPair::split);
    std::vector<Pairs> folds = (place->pictures.size() > 1 ? cut_stack : cut_scene)(*place, options);
    pairs.erase(place);
    for (Pairs& fold : folds) fold.insert(fold.end(), pairs.begin(), pairs.end());
    return folds;
  }
  const auto [groups, is_sequence] = Kinship::of(pairs);
  const auto count = std::ssize(groups);
  if (count < options.folds && count > 0)
    throw InputError("--folds is {}, but the images make only {} groups that may lie on different sides", options.folds,
                     count);
  if (options.folds == 1 && !is_sequence) {
    if (count > 0) draw_lots(pairs, groups, options);
    return {pairs};
  }
  const std::vector<int64_t> dealt = deal_out(groups, options);
  std::vector<Pairs> folds;
  for (int64_t fold = 0; fold < options.folds; ++fold) {
    const HeldRun held(count, std::max<int64_t>(1, count / 50), options, fold);
    for (int64_t i = 0; i < count; ++i)
      move_to(groups[i], is_sequence ? held.side_of(i) : dealt[i] == fold ? Split::Val : Split::Train);
    folds.push_back(pairs);
  }
  return folds;
}

}  // namespace

std::vector<Pairs> split_pairs(Pairs pairs, const SplitOptions& options) {
  if (const Split only = pairs.at(0).split; only > Split::Train && count_on(pairs, only) == std::ssize(pairs)) {
    log_warning("All pairs are marked as {}, so that is taken as a name and not as a split.", name_of(only));
    for (InspectedPair& pair : pairs) pair.split = Split::None;
  }
  const bool has_val = count_on(pairs, Split::Val) > 0;
  const bool keeps_val = has_val && options.folds == 1;
  if (has_val)
    log_info("{}", keeps_val ? "The data's own split is kept." : "The folds cover the data's own validation part too.");
  for (InspectedPair& pair : pairs) {
    if (pair.split <= (keeps_val ? Split::Train : Split::Val)) pair.split = keeps_val ? Split::Train : Split::None;
  }
  keep_copies_together(pairs);
  std::vector<Pairs> folds = keeps_val ? std::vector<Pairs>(1, pairs) : split_undecided(pairs, options);
  for (const Pairs& fold : folds) {
    if (count_on(fold, Split::Train) == 0 || count_on(fold, Split::Val) == 0)
      throw InputError(
          "besides the images that the data holds out, and their copies, too few are left to train and validate on. "
          "Add more.");
  }
  return folds;
}

}  // namespace dyseg
