// Which images belong together. Copies always do. A folder or the start of a name stands for a patient, a clip or a
// scene if it is numbered or its images resemble each other; otherwise it may just as well name a kind of picture.
#include <algorithm>
#include <filesystem>
#include <numeric>

#include <opencv2/core.hpp>

#include <dyseg/data/check/inspection/splitting.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

namespace fs = std::filesystem;
using KeyOf = std::function<std::string(const InspectedPair&)>;

constexpr const char* kDigits = "0123456789";

bool has_digit(const std::string& path) {
  return fs::path(path).filename().string().find_first_of(kDigits) != std::string::npos;
}

/// Without its last number, and what follows that.
std::string before_number(const std::string& path) {
  return has_digit(path) ? path.substr(0, path.find_last_not_of(kDigits, path.find_last_of(kDigits)) + 1) : path;
}

/// As tile_3_ or r3_c do, and clip3_frame does not.
bool may_precede_a_column(const std::string& start) {
  std::string word = lower_case(start.substr(start.find_last_of(kDigits) + 1));
  std::erase_if(word, [](char letter) { return letter < 'a' || letter > 'z'; });
  return word.size() <= 1 || word.starts_with("col");
}

/// Roboflow names its variants of one image name.rf.hash.jpg.
std::string stem_of(const InspectedPair& pair) {
  const std::string file = file_of(pair.files.image);
  return file.rfind(".rf.") == std::string::npos ? without_extension(file) : file.substr(0, file.rfind(".rf."));
}

/// Under which frame_9 comes before frame_10.
std::string sorting_key(const InspectedPair* pair) {
  constexpr size_t kWidth = 20;
  std::string key;
  std::string number;
  for (const char letter : stem_of(*pair) + "\n") {
    if (letter >= '0' && letter <= '9') {
      number += letter;
      continue;
    }
    if (!number.empty()) key += fmt::format("{:0>{}}", std::exchange(number, ""), kWidth);
    key += letter;
  }
  return key;
}

/// In the order of their first members.
std::vector<Group> grouped(const Group& pairs, const std::vector<KeyOf>& keys) {
  std::vector<size_t> leaders(pairs.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](size_t i) {
    while (leaders[i] != i) i = leaders[i] = leaders[leaders[i]];
    return i;
  };
  for (const KeyOf& key : keys) {
    std::map<std::string, size_t> first_with;
    for (size_t i = 0; i < pairs.size(); ++i) {
      const auto [low, high] =
          std::minmax({leader_of(i), leader_of(first_with.emplace(key(*pairs[i]), i).first->second)});
      leaders[high] = low;
    }
  }
  std::map<size_t, Group> by_leader;
  for (size_t i = 0; i < pairs.size(); ++i) by_leader[leader_of(i)].push_back(pairs[i]);
  std::vector<Group> groups(by_leader.size());
  std::ranges::transform(by_leader, groups.begin(), [](const auto& entry) { return entry.second; });
  return groups;
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? NAN : values[values.size() / 2];
}

/// Whether those that follow each other in a group are much more alike than any two are.
bool resemble_each_other(const std::vector<Group>& groups, const Group& all) {
  constexpr size_t kLeastToTell = 8;
  constexpr double kMuchNearer = 0.6;
  std::vector<double> near;
  std::vector<double> far(all.size());
  for (const Group& group : groups) {
    for (size_t i = 1; i < group.size(); ++i) near.push_back(cv::norm(group[i]->likeness, group[i - 1]->likeness));
  }
  for (size_t i = 0; i < all.size(); ++i)
    far[i] = cv::norm(all[i]->likeness, all[(i + all.size() / 2) % all.size()]->likeness);
  return all.size() >= kLeastToTell && median_of(near) < kMuchNearer * median_of(far);
}

/// Whether most touch the next on the map.
bool are_tiles_on_a_map(const Group& all) {
  size_t touching = 0;
  for (size_t i = 1; i < all.size(); ++i) {
    const auto& own = all[i]->footprint;
    const auto& other = all[i - 1]->footprint;
    if (own && other && !(cv::Rect2d(own->tl() - cv::Point2d(own->size()) / 100, own->size() * 1.02) & *other).empty())
      ++touching;
  }
  return 2 * touching > all.size();
}

class Families {
 public:
  explicit Families(Group pairs) : all_(std::move(pairs)) {}

  /// Empty unless `key` makes several groups that have several members.
  std::vector<Group> by(const KeyOf& key) const {
    const size_t count = grouped(all_, {key}).size();
    return count < 2 || 2 * count > all_.size() ? std::vector<Group>() : with_copies(key);
  }
  bool are_real(const std::vector<Group>& groups, const KeyOf& key) const {
    const bool are_numbered =
        std::ranges::all_of(all_, [&](const InspectedPair* pair) { return has_digit(key(*pair)); });
    return groups.size() > 1 && (are_numbered || resemble_each_other(groups, all_));
  }
  std::vector<Group> with_copies(const KeyOf& key = stem_of) const {
    return grouped(all_, {key, stem_of, [](const InspectedPair& pair) { return std::to_string(pair.content); }});
  }

 private:
  Group all_;
};

Kinship announced(Kinship kinship, const char* what) {
  log_info("{} ({} groups{}). The first holds {}.", what, kinship.groups.size(),
           kinship.is_sequence ? " in a row, of which a run is held out" : "", kinship.groups[0][0]->files.image);
  return kinship;
}

}  // namespace

Kinship Kinship::of(InspectedPairs& pairs) {
  constexpr size_t kLeastInARow = 5;
  std::multimap<std::string, InspectedPair*> sorted;
  for (InspectedPair& pair : pairs) {
    if (pair.split == Split::None) sorted.emplace(sorting_key(&pair), &pair);
  }
  Group all(sorted.size());
  std::ranges::transform(sorted, all.begin(), [](const auto& entry) { return entry.second; });
  const Families families(all);
  const KeyOf folder = [](const InspectedPair& pair) { return fs::path(stem_of(pair)).parent_path().string(); };
  const KeyOf start = [](const InspectedPair& pair) { return before_number(stem_of(pair)); };
  const KeyOf scene = [&](const InspectedPair& pair) { return before_number(start(pair)); };

  const std::vector<Group> folders = families.by(folder);
  if (families.are_real(folders, folder)) return announced({folders}, "The images of a folder stay on one side");
  if (const auto scenes = families.by(scene); families.are_real(scenes, scene))
    return announced({scenes}, "Images whose names differ only in their last two numbers stay on one side");
  if (const auto clips = families.by(start); families.are_real(clips, start)) {
    const bool are_rows_of_tiles = clips.size() >= kLeastInARow && !resemble_each_other(clips, all) &&
                                   grouped(all, {scene}).size() == 1 && may_precede_a_column(start(*all[0]));
    return announced({clips, are_rows_of_tiles},
                     "Images whose names differ only in their last number stay on one side");
  }
  if (are_tiles_on_a_map(all)) {
    const KeyOf row = [](const InspectedPair& pair) {
      return pair.footprint ? std::to_string(std::lround(pair.footprint->y / pair.footprint->height)) : "";
    };
    std::ranges::stable_sort(all, {},
                             [](const InspectedPair* pair) { return pair->footprint.value_or(cv::Rect2d()).y; });
    if (const auto rows = Families(all).with_copies(row); rows.size() > 1)
      return announced({rows, true}, "The images are tiles of a map, and a row stays on one side");
  }
  const std::vector<Group> singles = families.with_copies();
  // In nnU-Net's layout each is a case of its own.
  const bool are_cases = !all.empty() && lower_case(folder(*all[0])).ends_with("imagestr");
  if (!are_cases && singles.size() >= kLeastInARow && resemble_each_other({all}, all))
    return announced({singles, true}, "Each image resembles the next, as frames do");
  if (!folders.empty())
    log_warning(
        "The folders seem to hold kinds of images, so each lies on both sides. If one is a patient or a scene, number "
        "them, or write train.txt and val.txt.");
  if (singles.size() > 1 || all.size() < 2) return {singles};
  log_warning("All images are copies of one, so the validation scores will flatter.");
  return {grouped(all, {})};
}

}  // namespace dyseg
