#include <algorithm>
#include <filesystem>

#include <dyseg/data/check/inspection.h>
#include <dyseg/data/images/remarks.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace {

using Pairs = std::vector<InspectedPair>;
using Group = std::vector<InspectedPair*>;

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

/// The undecided pairs, with equal images in one group. So are Roboflow's variants of one: name.rf.hash.jpg.
std::vector<Group> groups_of(Pairs& pairs, bool joins_copies) {
  std::vector<Group> groups;
  std::map<std::string, size_t> known;
  for (InspectedPair& pair : pairs) {
    if (pair.split != Split::None) continue;
    const std::array keys{std::to_string(pair.content),
                          fmt::format("/{}", pair.files.image.substr(0, pair.files.image.rfind(".rf.")))};
    size_t group = groups.size();
    for (const std::string& key : keys) group = joins_copies && known.contains(key) ? known[key] : group;
    if (group == groups.size()) groups.emplace_back();
    groups[group].push_back(&pair);
    for (const std::string& key : keys) known.emplace(key, group);
  }
  return groups;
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

void draw_lots(Pairs& pairs, int64_t val_percent, RandomKey key) {
  std::vector<Group> groups = groups_of(pairs, true);
  if (groups.size() < 2) {
    groups = groups_of(pairs, false);
    if (groups.size() < 2) return move_to(groups.empty() ? Group() : groups[0], Split::Val);
    log_warning("All images are copies of one, so the validation scores will flatter.");
  }
  RandomStream(key).shuffle(groups);
  int64_t missing = std::max<int64_t>(1, count_on(pairs, Split::None) * val_percent / 100);
  share_classes(groups);
  missing -= count_on(pairs, Split::Val);
  for (const Group& group : groups) {
    if (group[0]->split != Split::None) continue;
    move_to(group, missing > 0 ? Split::Val : Split::Train);
    missing -= std::ssize(group);
  }
  if (count_on(pairs, Split::Val) == 0) move_to(groups.back(), Split::Val);
}

}  // namespace

void split_pairs(Pairs& pairs, int64_t val_percent, RandomKey key) {
  if (const Split only = pairs.at(0).split; only > Split::Train && count_on(pairs, only) == std::ssize(pairs)) {
    log_warning("All pairs are marked as {}, so that is taken as a name and not as a split.", name_of(only));
    for (InspectedPair& pair : pairs) pair.split = Split::None;
  }
  const bool has_val = count_on(pairs, Split::Val) > 0;
  if (has_val) log_info("The data's own split is kept.");
  for (InspectedPair& pair : pairs) {
    if (pair.split <= Split::Train) pair.split = has_val ? Split::Train : Split::None;
  }
  keep_copies_together(pairs);
  if (!has_val) draw_lots(pairs, val_percent, key);
  if (count_on(pairs, Split::Train) == 0 || count_on(pairs, Split::Val) == 0)
    throw InputError(
        "besides the images that the data holds out, and their copies, too few are left to train and validate on. Add "
        "more.");
}

}  // namespace dyseg
