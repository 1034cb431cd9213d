#include <algorithm>
#include <map>

#include <opencv2/core.hpp>

#include <dyseg/data/images/sample.h>
#include <dyseg/data/objects/objects.h>

namespace dyseg {
namespace {

struct Place {
  int64_t z, y, x;
};

template <class Value, class Visit>
void for_each_voxel(const Voxels<Value>& grid, const Visit& visit) {
  size_t i = 0;
  for (int64_t z = 0; z < grid.depth; ++z) {
    for (int64_t y = 0; y < grid.plane.height; ++y) {
      for (int64_t x = 0; x < grid.plane.width; ++x) visit(i++, Place{z, y, x});
    }
  }
}

/// 0 outside the grid.
int32_t number_at(const Voxels<int32_t>& numbers, Place at) {
  const auto [height, width] = numbers.plane;
  const bool is_inside = at.z >= 0 && at.z < numbers.depth && at.y >= 0 && at.y < height && at.x >= 0 && at.x < width;
  return is_inside ? numbers.values[(at.z * height + at.y) * width + at.x] : 0;
}

/// Gives provisional numbers. Returns for each the lowest that it has met, or itself.
std::vector<int32_t> number_provisionally(const Voxels<uint8_t>& marks, Voxels<int32_t>& numbers) {
  constexpr int kEarlierNeighbors = 13, kInEarlierSlice = 9;
  std::vector<int32_t> joined{0};
  const auto root_of = [&](int32_t number) {
    while (joined[number] != number) number = joined[number] = joined[joined[number]];
    return number;
  };
  for_each_voxel(marks, [&](size_t i, Place at) {
    if (marks.values[i] != MaskVolume::kInside) return;
    int32_t own = 0;
    for (int k = at.z == 0 ? kInEarlierSlice : 0; k < kEarlierNeighbors; ++k) {
      const int32_t other = root_of(number_at(numbers, {at.z + k / 9 - 1, at.y + k / 3 % 3 - 1, at.x + k % 3 - 1}));
      if (other == 0) continue;
      if (own != 0) joined[std::max(own, other)] = std::min(own, other);
      own = own == 0 ? other : std::min(own, other);
    }
    numbers.values[i] = own != 0 ? own : joined.emplace_back(static_cast<int32_t>(joined.size()));
  });
  return joined;
}

/// A layer at a time. Those of the layer in the making are negative.
void share_out_contacts(const Voxels<uint8_t>& marks, Voxels<int32_t>& numbers) {
  constexpr int kMostLayers = 16;
  constexpr Place kFaces[] = {{0, 0, -1}, {0, 0, 1}, {0, -1, 0}, {0, 1, 0}, {-1, 0, 0}, {1, 0, 0}};
  bool has_grown = std::ranges::find(marks.values, MaskVolume::kContact) != marks.values.end();
  for (int layer = 0; layer < kMostLayers && std::exchange(has_grown, false); ++layer) {
    for_each_voxel(marks, [&](size_t i, Place at) {
      for (const auto [z, y, x] : kFaces) {
        if (marks.values[i] != MaskVolume::kContact || numbers.values[i] != 0) return;
        numbers.values[i] = -std::max(number_at(numbers, {at.z + z, at.y + y, at.x + x}), 0);
        has_grown = has_grown || numbers.values[i] != 0;
      }
    });
    for (int32_t& number : numbers.values) number = std::abs(number);
  }
}

}  // namespace

cv::Mat MaskVolume::window(int64_t slice, const Box& box) const {
  return rows_(to_cv(Box{slice * size_.height + box.top, box.left, box.height, box.width}));
}

Voxels<uint8_t> MaskVolume::marks_of(int64_t id, std::optional<int64_t> contact) const {
  Voxels<uint8_t> marks(depth_, size_);
  const size_t channels = rows_.channels();
  const auto* stored = rows_.ptr<uint16_t>() + (channels == 1 ? 0 : id);
  const int64_t inside = channels == 1 ? id : 1;
  for (size_t i = 0; i < marks.values.size(); ++i)
    marks.values[i] = stored[i * channels] == inside ? kInside : stored[i * channels] == contact ? kContact : kOutside;
  return marks;
}

NumberedObjects::NumberedObjects(const Voxels<uint8_t>& marks) : numbers(marks.depth, marks.plane) {
  std::vector<int32_t> final_numbers = number_provisionally(marks, numbers);
  for (int32_t own = 1; own < std::ssize(final_numbers); ++own)
    final_numbers[own] = final_numbers[own] == own ? ++count : final_numbers[final_numbers[own]];
  for (int32_t& number : numbers.values) number = final_numbers[number];
  share_out_contacts(marks, numbers);
}

std::vector<ObjectMeasures> measure_objects(const NumberedObjects& objects, const Spacing& spacing,
                                            const cv::Mat& confidence, int channel) {
  const Voxels<int32_t>& numbers = objects.numbers;
  const auto position = [&](Place at) {
    return cv::Point3d(static_cast<double>(at.x) * spacing.x, static_cast<double>(at.y) * spacing.y,
                       static_cast<double>(at.z) * spacing.z);
  };
  std::vector<ObjectMeasures> all(objects.count);
  for_each_voxel(numbers, [&](size_t i, Place at) {
    if (numbers.values[i] == 0) return;
    ObjectMeasures& own = all[numbers.values[i] - 1];
    ++own.voxels;
    own.centre += position(at);
    if (!confidence.empty())
      own.confidence += confidence.ptr<uint16_t>()[i * confidence.channels() + channel] / 65535.0;
  });
  for (ObjectMeasures& own : all) {
    const auto count = static_cast<double>(own.voxels);
    own.size = count * spacing.x * spacing.y * (numbers.depth > 1 ? spacing.z : 1);
    own.centre /= count;
    own.confidence /= count;
  }
  std::vector<cv::Matx33d> spreads(all.size());
  for_each_voxel(numbers, [&](size_t i, Place at) {
    if (numbers.values[i] == 0) return;
    const cv::Matx31d offset = cv::Vec3d(position(at) - all[numbers.values[i] - 1].centre);
    spreads[numbers.values[i] - 1] += offset * offset.t();
  });
  for (size_t i = 0; i < all.size(); ++i) {
    cv::Vec3d variances;
    cv::eigen(spreads[i] * (1 / static_cast<double>(all[i].voxels)), variances);
    all[i].length = std::sqrt((numbers.depth > 1 ? 20 : 16) * std::max(variances[0], 0.0));
  }
  return all;
}

int64_t count_matches(const NumberedObjects& first, const NumberedObjects& second) {
  std::vector<int64_t> own_sizes(first.count + 1);
  std::vector<int64_t> other_sizes(second.count + 1);
  std::map<std::pair<int32_t, int32_t>, int64_t> shared;
  for (size_t i = 0; i < first.numbers.values.size(); ++i) {
    const std::pair both{first.numbers.values[i], second.numbers.values[i]};
    ++own_sizes[both.first];
    ++other_sizes[both.second];
    if (both.first != 0 && both.second != 0) ++shared[both];
  }
  return std::ranges::count_if(shared, [&](const auto& entry) {
    return 3 * entry.second > own_sizes[entry.first.first] + other_sizes[entry.first.second];
  });
}

}  // namespace dyseg
